"""The exceptions that madpca raises, and their translation from the server's."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg


class Error(Exception):
    """Base of every madpca error. `hint` says what to do; `sqlstate` is the server's code, if any."""

    def __init__(self, message: str, hint: str | None = None, sqlstate: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.sqlstate = sqlstate

    def __str__(self) -> str:
        return f"{self.message}\nHINT: {self.hint}" if self.hint else self.message


class InputError(Error, ValueError):
    """An option, or the data, is not usable."""


class NotFoundError(Error, LookupError):
    """There is no such model, relation or column."""


class AlreadyExistsError(Error):
    """The model or output exists, and `replace` was not set."""


class InstallationError(Error):
    """madpca is not installed, is of another version, or the schema to use is ambiguous."""


_BY_SQLSTATE: dict[str, type[Error]] = {
    "3F000": NotFoundError,
    "42602": InputError,
    "42703": NotFoundError,
    "42704": NotFoundError,
    "42710": AlreadyExistsError,
    "42804": InputError,
    "42P01": NotFoundError,
    "42P07": AlreadyExistsError,
}
_DATA_EXCEPTION_CLASS = "22"


@contextmanager
def translated() -> Iterator[None]:
    """Raise the driver's errors as madpca's."""
    try:
        yield
    except psycopg.Error as error:
        state = error.sqlstate or ""
        kind = InputError if state.startswith(_DATA_EXCEPTION_CLASS) else _BY_SQLSTATE.get(state, Error)
        message = error.diag.message_primary or str(error).strip()
        if error.diag.message_detail:
            message += f"\nDETAIL: {error.diag.message_detail}"
        raise kind(message, error.diag.message_hint, error.sqlstate) from error
