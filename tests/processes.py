"""For tests that start a temporary server in another process and then look for what it left behind."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def open_folder() -> Iterator[Path]:
    """A folder that a server accepts as TMPDIR. pytest's are too deep, and closed to "nobody"."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o1777)
        yield Path(name).resolve()


def environment(**changes: object) -> dict[str, str]:
    return os.environ | {name: str(value) for name, value in changes.items()}


def leftovers(folder: Path) -> list[str]:
    """The folder's entries, and the processes whose command line names something in it."""
    commands = subprocess.check_output(["ps", "-A", "-ww", "-o", "args="], text=True, errors="replace")
    return [*map(str, folder.iterdir()), *(line for line in commands.splitlines() if f"{folder}/" in line)]


def wait_until(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.01)
