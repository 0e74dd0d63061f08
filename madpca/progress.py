"""A progress bar that appears only when the work turns out to be long."""

from __future__ import annotations

import sys
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import rich.progress

_DELAY_SECONDS = 0.7
_on_screen = threading.Lock()  # the console has room for one bar, whatever the number of threads


class Progress:
    """With `enabled` None, it shows in a terminal or a notebook."""

    def __init__(self, description: str, enabled: bool | None) -> None:
        self.enabled = (sys.stderr.isatty() or "ipykernel" in sys.modules) if enabled is None else enabled
        self._description = description
        self._done = 0.0
        self._bar: rich.progress.Progress | None = None
        self._lock = threading.Lock()
        self._timer = threading.Timer(_DELAY_SECONDS, self._show)

    def __enter__(self) -> None:
        if self.enabled:
            self._timer.start()

    def __exit__(self, *_: object) -> None:
        if self.enabled:
            self._timer.cancel()
            self._timer.join()
        if self._bar:
            self._bar.stop()
            _on_screen.release()

    def expect(self, seconds: float) -> None:
        if seconds >= 2:
            self._description += f", about {seconds:.0f} s"

    def advance(self, share: float) -> None:
        with self._lock:
            self._done += share
            self._update()

    def _update(self) -> None:
        if self._bar and self._done:
            # Solving and storing follow the scan, so the bar is never quite full.
            self._bar.update(self._bar.task_ids[0], total=1, completed=min(self._done, 0.99))

    def _show(self) -> None:
        from rich import progress

        from madpca.terminal import error_console
        from madpca.text import printable

        if not _on_screen.acquire(blocking=False):
            return
        bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            console=error_console,
            transient=True,
            redirect_stdout=False,
        )
        bar.add_task(printable(self._description), total=None)
        with self._lock:
            self._bar = bar
            self._update()
        bar.start()
