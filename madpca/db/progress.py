"""A progress bar that appears only when the work turns out to be long."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from madpca.text import printable

if TYPE_CHECKING:
    import rich.progress

_DELAY_SECONDS = 0.7
_SECONDS_PER_FRAME = 0.2
_on_screen = threading.Lock()  # the console has room for one bar, whatever the number of threads


class Progress:
    """With `enabled` None, it shows in a terminal or a notebook."""

    def __init__(self, description: str, enabled: bool | None) -> None:
        self.enabled = (sys.stderr.isatty() or "ipykernel" in sys.modules) if enabled is None else enabled
        self._description = description
        self._done = 0.0
        self._lock = threading.Lock()
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._show, daemon=True)

    def __enter__(self) -> None:
        if self.enabled:
            self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        if self.enabled:
            self._thread.join()

    def expect(self, seconds: float) -> None:
        if seconds >= 2:
            self._description += f", about {seconds:.0f} s"

    def advance(self, share: float) -> None:
        with self._lock:
            self._done += share

    def _show(self) -> None:
        if self._finished.wait(_DELAY_SECONDS) or not _on_screen.acquire(blocking=False):
            return
        try:
            self._animate()
        finally:
            _on_screen.release()

    def _animate(self) -> None:
        from rich import console, progress

        bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            console=console.Console(markup=False, highlight=False, emoji=False, stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        )
        task = bar.add_task(printable(self._description), total=None)
        with _drawing(bar) as draw:
            while True:
                if self._done:
                    # Solving and storing follow the scan, so the bar is never quite full.
                    bar.update(task, total=1, completed=min(self._done, 0.99))
                draw()
                if self._finished.wait(_SECONDS_PER_FRAME):
                    return


@contextmanager
def _drawing(bar: rich.progress.Progress) -> Iterator[Callable[[], None]]:
    """A function that draws the bar. In a notebook, rich's own way needs ipywidgets, and warns if it is missing."""
    if not bar.console.is_jupyter:
        with bar:
            yield bar.refresh
        return
    from IPython.display import display

    nothing = {"text/plain": ""}
    output = display(nothing, raw=True, display_id=True)
    yield lambda: output.update(bar.make_tasks_table(bar.tasks))
    output.update(nothing, raw=True)
