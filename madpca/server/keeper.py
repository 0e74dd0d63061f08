"""The owner of a temporary server: `python keeper.py BIN_DIR [FOLDER_TO_COPY ...] [--NAME=VALUE ...]`.

It prints the socket's folder once the server is ready. When its standard input yields a byte or closes, as
it does when its parent dies, it stops the server and deletes the folder. It imports only the standard
library, so that it starts in milliseconds.
"""

import os
import re
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

PORT = 5432  # Only names the socket file: the server listens on no TCP port.
SUPERUSER = "postgres"

# A socket's whole path must fit in 103 bytes, and libpq splits a host at commas.
_SOCKET_SAFE = re.compile(r"[\w./-]{1,64}", re.ASCII)


def server_account() -> dict[str, Any]:
    """The arguments with which `subprocess` runs a server program: PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    import pwd  # Windows has no such module, and must still be able to import madpca.

    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _parent_folder() -> Path:
    """TMPDIR if the server can have its socket there, else /tmp."""
    folder = Path(tempfile.gettempdir()).resolve()
    open_to_all = all(each.stat().st_mode & stat.S_IXOTH for each in (folder, *folder.parents))
    if _SOCKET_SAFE.fullmatch(str(folder)) and (open_to_all or not server_account()):
        return folder
    return Path("/tmp")


def _furnish(folder: Path, bin_dir: Path, to_copy: list[Path]) -> Path:
    """Hand the folder to the server's account, with any copies it needs; return the bin folder to run."""
    if to_copy:
        root = Path(os.path.commonpath([source.parent for source in to_copy]))
        for source in to_copy:
            shutil.copytree(source, folder / source.relative_to(root))
        bin_dir = folder / bin_dir.relative_to(root)
    if account := server_account():
        for path in [*folder.rglob("*"), folder]:
            os.chown(path, account["user"], account["group"])
    return bin_dir


def _environment(folder: Path, bin_dir: Path) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "PYTHON"))}
    # PL/Python takes its packages from the first python3 on PATH, which must be its own and not the user's.
    path = f"{bin_dir}:/usr/bin:/bin"
    return inherited | {"PATH": path, "PGDATA": str(folder / "data"), "TMPDIR": str(folder), "LC_ALL": "C"}


def _is_ready(folder: Path) -> bool:
    try:
        return "ready" in (folder / "data" / "postmaster.pid").read_text().split()
    except FileNotFoundError:
        return False


def _serve(folder: Path, bin_dir: Path, settings: list[str]) -> None:
    """Run a server in the folder until told to stop. If it cannot start, exit with its log."""
    with tempfile.TemporaryFile("w+", dir=folder, errors="replace") as log:
        launch: dict[str, Any] = {
            "cwd": folder,
            "env": _environment(folder, bin_dir),
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.DEVNULL,
            "stderr": log,
            **server_account(),
        }
        # No password is needed, because only the folder's owner can reach the socket.
        initdb = ["--auth=trust", f"--username={SUPERUSER}", "--locale=C", "--encoding=UTF8", "--no-sync"]
        if subprocess.run([bin_dir / "initdb", *initdb], **launch).returncode == 0:
            options = ["-k", str(folder), f"--port={PORT}", "--listen_addresses=", "--fsync=off"]
            with subprocess.Popen([bin_dir / "postgres", *settings, *options], **launch) as server:
                try:
                    while server.poll() is None:
                        if _is_ready(folder):
                            print(folder, flush=True)
                            sys.stdin.buffer.read(1)
                            return
                        time.sleep(0.01)
                finally:
                    server.send_signal(signal.SIGQUIT)  # No checkpoint for data that is about to be deleted.
        log.seek(0)
        sys.exit(log.read() or "It gave no reason.")


def main() -> None:
    # A supervisor may signal every process at once, and this one must outlast the others to clean up.
    # SIG_IGN would be inherited by the server's programs.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    settings = [word for word in sys.argv[1:] if word.startswith("--")]
    bin_dir, *to_copy = (Path(word) for word in sys.argv[1:] if word not in settings)
    try:
        with tempfile.TemporaryDirectory(prefix="madpca-", dir=_parent_folder()) as name:
            _serve(Path(name), _furnish(Path(name), bin_dir, to_copy), settings)
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
