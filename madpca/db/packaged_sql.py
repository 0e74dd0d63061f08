"""Assemble `sql/` and `migrations/` into the one script that installs madpca."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
# A wheel has the folders inside the package; a checkout has them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent

VERSION = version("madpca")
# Raise it when a call that reads or applies a model keeps its signature but changes its meaning.
READING_INTERFACE = 1
# An upgrade locks the ledger, and makes the private functions and types anew. So a call takes this lock before it
# uses any of them. The table is never read, so this needs no privilege on it.
AWAIT_UPGRADE = "WHERE false AND EXISTS (SELECT FROM {schema}._madpca_installation)"
_SETTINGS = ("debug", "filling", "found_methods", "installed_in", "schema", "sql")


@dataclass(frozen=True)
class Build:
    """One state of the SQL. `revision` orders the builds between two releases."""

    version: str
    revision: int
    reading_interface: int
    checksum: str

    def __str__(self) -> str:
        return f"{self.version}, revision {self.revision}"

    @property
    def rank(self) -> list[int]:
        major, minor, patch = map(int, re.findall(r"\d+", self.version)[:3])
        return [major, minor, patch, self.revision]


def _source(path: Path) -> str:
    """A file, with the migrations' token for each `madpca.` before a name. Settings are not in the schema."""
    text = path.read_text(encoding="utf-8")
    # A schema with an odd name is written as U&"...", which regproc cannot read.
    text = re.sub(r"'madpca\.(\w+)'::regproc\b", r"E'@escaped@.\1'::regproc", text)
    return re.sub(rf"\bmadpca\.(?=[a-z_])(?!(?:{'|'.join(_SETTINGS)})\b)", "@extschema@.", text)


@cache
def read_sql(name: str) -> str:
    return _source(_ROOT / "sql" / f"{name}.sql")


def _expand(text: str, **aliases: str) -> str:
    """Puts the file of `sql/install` in place of each `@include name@`."""

    def included(match: re.Match[str]) -> str:
        return _expand(read_sql(f"install/{aliases.get(match[1], match[1])}"), **aliases)

    return re.sub(r"@include (\w+)@", included, text)


def _concatenate(path: Path) -> str:
    """A file, or what a folder's `order.txt` lists: an order in which the objects can be created."""
    if path.is_file():
        return _source(path)
    return "\n".join(_concatenate(path / name) for name in _concatenate(path / "order.txt").split())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _quoted(text: str) -> str:
    """An expression for the text. It hides the colons that SQLAlchemy's text() would take for parameters."""
    hidden = re.sub(r"(?<![:\w]):(?=[\w$])|(?<=\\):", "@colon@", text)
    literal = f"$madpca${hidden}$madpca$"
    return literal if hidden == text else f"replace({literal}, '@colon@', ':')"


def _array(texts: list[str]) -> str:
    return f"ARRAY[{', '.join(map(_quoted, texts))}]"


def _names(kind: str, sql: str) -> str:
    """The names of the objects of a kind that the SQL creates, as a literal."""
    names = re.findall(rf"CREATE (?:OR REPLACE )?(?:{kind}) @extschema@\.(\w+)", sql)
    return f"'{{{','.join(dict.fromkeys(names))}}}'::name[]"


def _relations(sql: str) -> str:
    """The one list of madpca's own tables and views. The installer itself creates the ledger."""
    return _names("TABLE|VIEW", f"{sql} CREATE TABLE @extschema@._madpca_installation")


def _kernel_loader(match: re.Match[str]) -> str:
    """PL/Python that runs some kernel modules once per session, in one namespace."""
    sources = [(_PACKAGE / "kernels" / f"{name}.py").read_text(encoding="utf-8") for name in match[1].split()]
    return (
        "if not SD:\n"
        "    import os\n"
        "    # Each parallel worker is a process of its own, so more BLAS threads would only compete.\n"
        '    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")\n'
        '    module = {"__name__": "__main__"}\n'
        f"    for source in {ascii(sources).replace('$', chr(92) + 'x24')}:\n"
        "        exec(source, module)\n"
        "    SD.update(module)"
    )


def _with_signatures(sql: str) -> str:
    """Completes each COMMENT ON FUNCTION: during an upgrade an old overload makes the bare name ambiguous."""

    def complete(comment: re.Match[str]) -> str:
        start = sql.rindex(f"FUNCTION {comment[1]}(", 0, comment.start())
        signature = re.split(r"\s+(?:RETURNS|LANGUAGE)\b", sql[start:], maxsplit=1)[0]
        return f"COMMENT ON {re.sub(r' DEFAULT [^,)]+', '', signature)} IS"

    return re.sub(r"COMMENT ON FUNCTION (@extschema@\.\w+) IS", complete, sql)


def _wrap_public_routines(sql: str) -> str:
    """Starts each public routine with the wait for an upgrade, and has it shorten its errors.

    `uninstall` takes a stronger lock itself. An exception block can neither commit nor run in parallel.
    """

    def waiting(match: re.Match[str]) -> str:
        head, body = match.groups()
        if "IMMUTABLE" in head:
            return match[0]
        if "LANGUAGE sql" in head:
            return f"{head} SELECT @await_upgrade@;{body}$$"
        can_catch = "PROCEDURE" not in head and "PARALLEL SAFE" not in head
        handler = read_sql("install/short_errors") if can_catch else ""
        return f"{head} BEGIN PERFORM @await_upgrade@;{body};\n{handler}END $$"

    public = r"CREATE OR REPLACE (?:FUNCTION|PROCEDURE) @extschema@\.(?!_|uninstall)[^;]*? AS \$\$"
    # PL/pgSQL takes its options only at the very start.
    marked = re.sub(rf"({public}(?:\s*#[^\n]*\n)?)(.*?)\$\$", waiting, sql, flags=re.DOTALL)
    return marked.replace("@await_upgrade@", AWAIT_UPGRADE.format(schema="@extschema@"))


@cache
def _parts() -> tuple[dict[str, str], str, str]:
    """The migrations by name, the routines, and the PL/Python functions."""
    migrations = {
        path.stem: path.read_text(encoding="utf-8") for path in sorted(_ROOT.glob("migrations/*.sql"))
    }
    numpy = re.sub(r"@load ([\w ]+)@", _kernel_loader, read_sql("install/numpy"))
    routines = _wrap_public_routines(_with_signatures(_expand(_concatenate(_ROOT / "sql"))))
    routines = routines.replace("@relations@", _relations("".join(migrations.values()) + routines))
    routines = routines.replace("@version@", VERSION).replace("@numpy_checksum@", _digest(numpy))
    return migrations, routines, numpy


@cache
def checksum() -> str:
    """Identifies the SQL that this client needs in the database."""
    migrations, routines, _ = _parts()
    return _digest("".join(migrations.values()) + routines)


@cache
def _revisions() -> list[str]:
    """The checksums that `make revision` has recorded, oldest first."""
    return _concatenate(_ROOT / "sql/install/revisions.txt").split()


def build() -> Build:
    """SQL that has changed since the last recorded revision counts as the next one."""
    revision = len(_revisions()) + (_revisions()[-1] != checksum())
    return Build(VERSION, revision, READING_INTERFACE, checksum())


def install_script(schema: str | None = None, *, extensions: bool = True, plpython: bool = False) -> str:
    """One SQL statement that installs or upgrades madpca."""
    migrations, routines, numpy = _parts()
    digest = _digest(numpy)
    return _statement(
        "install",
        schema,
        extensions=str(bool(extensions)),
        plpython=str(bool(plpython)),
        build=_quoted(json.dumps(asdict(build()) | {"rank": build().rank})),
        migration_names=_array(list(migrations)),
        migration_scripts=_array(list(migrations.values())),
        routines_script=_quoted(routines.replace("@checksum@", checksum())),
        numpy_script=_quoted(
            numpy.replace("@numpy_checksum@", digest).replace("CREATE OR REPLACE ", "CREATE ")
        ),
        numpy_digest=_quoted(digest),
    )


def uninstall_script(schema: str, *, force: bool) -> str:
    """One SQL statement that runs `uninstall` as the installation's owner."""
    return _statement("uninstall", schema, force=str(bool(force)))


def _statement(action: str, schema: str | None, **values: str) -> str:
    migrations, routines, numpy = _parts()
    everything = "".join(migrations.values()) + routines
    values |= {
        # In hexadecimal, so that no name can end the quotes around it.
        "schema": "NULL"
        if schema is None
        else f"convert_from(decode('{schema.encode().hex()}', 'hex'), 'UTF8')",
        "names": _names(r"\w+", everything + numpy),
        "relations": _relations(everything),
        "numpy_names": _names(r"\w+", numpy),
    }
    template = _expand(read_sql("install/everywhere"), action=action)
    return re.sub(r"@(\w+)@", lambda match: values.get(match[1], match[0]), template)
