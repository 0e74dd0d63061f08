"""Assemble `sql/` and `migrations/` into the one script that installs madpca."""

import hashlib
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel has the folders inside the package; a checkout has them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent

VERSION = version("madpca")


@cache
def _read(name: str) -> str:
    return (_ROOT / "sql" / f"{name}.sql").read_text(encoding="utf-8")


def _concatenate(path: Path) -> str:
    """A file, or what a folder's `order.txt` lists: an order in which the objects can be created."""
    if path.is_file():
        return path.read_text(encoding="utf-8")
    return "\n".join(_concatenate(path / name) for name in _concatenate(path / "order.txt").split())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _quoted(text: str) -> str:
    return f"$madpca${text}$madpca$"


def _array(texts: list[str]) -> str:
    return f"ARRAY[{', '.join(map(_quoted, texts))}]"


def _kernel_loader(match: re.Match[str]) -> str:
    """PL/Python that runs a kernel module once per session."""
    source = (_PACKAGE / "kernels" / f"{match[1]}.py").read_text(encoding="utf-8")
    return (
        "if not SD:\n"
        "    import os\n"
        "    # Each parallel worker is a process of its own, so more BLAS threads would only compete.\n"
        '    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")\n'
        '    module = {"__name__": "__main__"}\n'
        f"    exec({ascii(source).replace('$', chr(92) + 'x24')}, module)\n"
        "    SD.update(module)"
    )


def _with_signatures(sql: str) -> str:
    """Completes each COMMENT ON FUNCTION: during an upgrade an old overload makes the bare name ambiguous."""

    def complete(comment: re.Match[str]) -> str:
        start = sql.rindex(f"FUNCTION {comment[1]}(", 0, comment.start())
        signature = re.split(r"\s+(?:RETURNS|LANGUAGE)\b", sql[start:], maxsplit=1)[0]
        return f"COMMENT ON {re.sub(r' DEFAULT [^,)]+', '', signature)} IS"

    return re.sub(r"COMMENT ON FUNCTION (@extschema@\.\w+) IS", complete, sql)


@cache
def _parts() -> tuple[dict[str, str], str, str]:
    """The migrations by name, the routines, and the PL/Python functions."""
    migrations = {
        path.stem: path.read_text(encoding="utf-8") for path in sorted(_ROOT.glob("migrations/*.sql"))
    }
    numpy = re.sub(r"@load (\w+)@", _kernel_loader, _read("install/numpy"))
    routines = _with_signatures(_concatenate(_ROOT / "sql"))
    routines = routines.replace("@version@", VERSION).replace("@numpy_checksum@", _digest(numpy))
    return migrations, routines, numpy.replace("@numpy_checksum@", _digest(numpy))


@cache
def checksum() -> str:
    """Identifies the SQL that this client needs in the database."""
    migrations, routines, _ = _parts()
    return _digest("".join(migrations.values()) + routines)


def find_installations_sql() -> str:
    return _read("install/find")


def install_script(schema: str | None = None, *, extensions: bool = True, plpython: bool = False) -> str:
    """One SQL statement that installs or upgrades madpca."""
    migrations, routines, numpy = _parts()
    values = {
        # In hexadecimal, so that no name can end the quotes around it.
        "schema": "NULL"
        if schema is None
        else f"convert_from(decode('{schema.encode().hex()}', 'hex'), 'UTF8')",
        "extensions": str(extensions).lower(),
        "plpython": str(plpython).lower(),
        "checksum": _quoted(checksum()),
        "find": find_installations_sql(),
        "migration_names": _array(list(migrations)),
        "migration_scripts": _array(list(migrations.values())),
        "routines_script": _quoted(routines.replace("@checksum@", checksum())),
        "numpy_script": _quoted(numpy),
    }
    return re.sub(r"@(\w+)@", lambda match: values.get(match[1], match[0]), _read("install/install"))
