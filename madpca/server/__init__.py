"""A private, temporary PostgreSQL, started from the machine's own binaries."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from psycopg.conninfo import make_conninfo

from madpca.errors import Error
from madpca.server import keeper
from madpca.server.binaries import find_binaries

__all__ = ["Server", "find_binaries", "temporary_server"]


@dataclass(frozen=True)
class Server:
    """A running server: `dsn` connects as its superuser, and `bin_dir` holds its programs."""

    dsn: str
    bin_dir: Path


@contextmanager
def temporary_server(**settings: str) -> Iterator[Server]:
    """Run an empty PostgreSQL that only this user can reach, and delete it afterwards.

    `settings` are PostgreSQL's, such as `shared_buffers="1GB"`.
    A keeper process owns the server, so it goes away however this process ends, even by SIGKILL.
    No signal handler is installed here, and any thread may call this.
    """
    binaries, owner = find_binaries(), os.getpid()
    options = [f"--{name}={value}" for name, value in settings.items()]
    with subprocess.Popen(
        [sys.executable, "-I", "-S", keeper.__file__, binaries.bin_dir, *binaries.to_copy, *options],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # Out of the terminal's process group, so that Ctrl-C in psql does not reach the server.
        start_new_session=True,
    ) as process:
        assert process.stdout is not None
        try:
            folder = process.stdout.readline().decode().strip()
            if folder:
                yield Server(_dsn(folder), binaries.bin_dir)
        finally:
            # Closing the pipe would not do: a forked child of ours may hold it open.
            if os.getpid() == owner:
                _, failure = process.communicate(b"stop")
    if not folder:
        raise Error(
            f"PostgreSQL in {binaries.bin_dir} did not start:\n{failure.decode(errors='replace').strip()}",
            "To use another PostgreSQL, name its bin folder in MADPCA_PG_BIN.",
        )


def _dsn(folder: str) -> str:
    # libpq fills in whatever is left unsaid from the PG* variables, which describe some other server.
    return make_conninfo(
        host=folder,
        hostaddr="",
        port=keeper.PORT,
        user=keeper.SUPERUSER,
        dbname="postgres",
        options="",
        client_encoding="UTF8",
        sslmode="disable",
        gssencmode="disable",
        channel_binding="disable",
        target_session_attrs="any",
    )
