"""The exceptions that madpca raises, and their translation from the server's."""

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

_PACKAGE = f"{Path(__file__).parent}{os.sep}"


class Error(Exception):
    """Base of every madpca error. `hint` says what to do; `sqlstate` is the server's code, if any."""

    def __init__(self, message: str, hint: str | None = None, sqlstate: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.sqlstate = sqlstate

    def __str__(self) -> str:
        return f"{self.message}\nHINT: {self.hint}" if self.hint else self.message

    def _render_traceback_(self) -> list[str]:
        """IPython shows this: the caller's line and the message, and not a screen of madpca's own frames."""
        frames = traceback.extract_tb(self.__traceback__)
        outside = list(takewhile(lambda frame: not frame.filename.startswith(_PACKAGE), frames))
        return [*map(str.rstrip, traceback.format_list(outside[-1:])), f"{type(self).__name__}: {self}"]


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
    "42622": InputError,
    "42701": InputError,
    "42703": NotFoundError,
    "42704": NotFoundError,
    "42710": AlreadyExistsError,
    "42804": InputError,
    "42P01": NotFoundError,
    "42P07": AlreadyExistsError,
}


@contextmanager
def translated() -> Iterator[None]:
    """Raise the driver's errors as madpca's, without the server's screen of CONTEXT."""
    import psycopg  # here, so that the command line can name errors and options without loading the driver

    try:
        yield
    except psycopg.Error as error:
        state = error.sqlstate or ""
        kind = InputError if isinstance(error, psycopg.DataError) else _BY_SQLSTATE.get(state, Error)
        # The rollback has restored the connection's own encoding, which is not that of the message.
        fields = psycopg.errors.Diagnostic(error.pgresult, "utf-8")
        message = fields.message_primary or str(error).strip()
        if fields.message_detail:
            message += f"\nDETAIL: {fields.message_detail}"
        if (fields.context or "").startswith("COPY "):
            message += f"\nCONTEXT: {fields.context}"  # which names the row and the column
        raise kind(message, fields.message_hint, error.sqlstate) from None
    except UnicodeEncodeError as error:
        raise InputError(f"{error.object[error.start]!a} cannot be written in {error.encoding}") from None
