"""Connection strings for libpq, from what users write. No message here may show a password."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from madpca.errors import InputError

if TYPE_CHECKING:
    import sqlalchemy

_MALFORMED = (
    "the connection string is malformed",
    "Write it as postgresql://user:password@host/database, and percent-encode odd characters.",
)


def from_text(text: str) -> str:
    """A URL that names a driver is SQLAlchemy's, which reads a + in a parameter as a space."""
    if not re.match(r"postgresql\+\w+://", text):
        return _checked(text)
    import sqlalchemy

    try:
        url = sqlalchemy.make_url(text)
    except (ValueError, sqlalchemy.exc.ArgumentError):
        raise InputError(*_MALFORMED) from None
    return from_url(url)


def from_url(url: sqlalchemy.URL) -> str:
    from sqlalchemy.dialects.postgresql import psycopg as driver
    from sqlalchemy.exc import ArgumentError

    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError(f"madpca needs PostgreSQL, not {url.get_backend_name()}")
    try:
        _, parameters = driver.dialect().create_connect_args(url)  # type: ignore[no-untyped-call]
        return _checked(make_conninfo(**parameters))
    except (ArgumentError, psycopg.ProgrammingError) as error:
        raise _refusal(error, "") from None


def _checked(text: str) -> str:
    try:
        parameters = conninfo_to_dict(text)
    except psycopg.ProgrammingError as error:
        raise _refusal(error, text) from None
    # A bare @ or / in a password leaves a piece of it in the host or the port, which libpq's errors quote.
    hosts, ports = (str(parameters.get(name, "")) for name in ("host", "port"))
    if re.search(r"(^|,)[^/@,]+@", hosts) or not re.fullmatch(r"[\d, ]*", ports):
        raise InputError(*_MALFORMED)
    return text


def _refusal(error: Exception, text: str) -> InputError:
    """Names an unknown parameter, unless it could be a piece of a password in `text`."""
    found = re.search(r'invalid (?:URI query parameter:|connection option) "([\w-]+)"', str(error))
    if not found or re.search(rf"{found[1]}=\S*@|password\s*=\s*[^'\s]+\s+{found[1]}\b", text):
        return InputError(*_MALFORMED)
    return InputError(
        f'unknown connection parameter "{found[1]}"', "Remove it: madpca takes only those that libpq knows."
    )
