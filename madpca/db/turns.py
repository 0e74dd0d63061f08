"""Who may use a connection: one call at a time, and only in the process that opened it."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import psycopg

from madpca.errors import Error


@dataclass
class _Turn:
    lock: threading.Lock = field(default_factory=threading.Lock)
    thread: int | None = None


# By what is shared and not by Database, because two of those may borrow one connection.
_turns: WeakKeyDictionary[object, _Turn] = WeakKeyDictionary()
_processes: WeakKeyDictionary[object, int] = WeakKeyDictionary()


@contextmanager
def turn_on(shared: object) -> Iterator[None]:
    """Waits for other threads. A call inside a call is refused, as it could not commit."""
    if has_turn(shared):
        raise Error(
            "this connection is in the middle of another call",
            "Finish or close the loop over score_batches() first, or use a second connection.",
        )
    turn = _turns.setdefault(shared, _Turn())
    with turn.lock:
        try:
            turn.thread = threading.get_ident()
            yield
        finally:
            turn.thread = None


def has_turn(shared: object) -> bool:
    return _turns.get(shared, _Turn()).thread == threading.get_ident()


def note_process(shared: object) -> None:
    """A connection or pool belongs to the process in which madpca first meets it."""
    _processes.setdefault(shared, os.getpid())


def is_inherited(shared: object) -> bool:
    return _processes.get(shared, os.getpid()) != os.getpid()


def claim(shared: object) -> None:
    note_process(shared)
    if is_inherited(shared):
        raise Error(
            f"this {type(shared).__name__} belongs to the process that this one was forked from",
            "Open a new one after the fork, or give madpca.connect a URL or an engine.",
        )


def _after_fork() -> None:
    # A call that the forking thread was in would unwind here, and roll back or cancel the parent's work.
    for shared in list(_turns):
        if has_turn(shared) and isinstance(shared, psycopg.Connection) and not shared.closed:
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), shared.fileno())
            shared.pgconn.finish()
    _turns.clear()  # the threads that hold the locks do not exist here


if os.name == "posix":
    os.register_at_fork(after_in_child=_after_fork)
