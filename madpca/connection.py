"""Get a psycopg connection, inside a transaction, from whatever the user connected with."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

import psycopg
from psycopg.pq import TransactionStatus

from madpca.errors import Error, InputError, translated

if TYPE_CHECKING:
    import sqlalchemy
    import sqlalchemy.orm

    Target: TypeAlias = (
        str
        | psycopg.Connection[Any]
        | sqlalchemy.URL
        | sqlalchemy.Engine
        | sqlalchemy.Connection
        | sqlalchemy.orm.Session
    )

Connection: TypeAlias = psycopg.Connection[Any]


class Link:
    """A connection that madpca opened and owns, or one that it borrows."""

    def __init__(self, target: Target) -> None:
        self.conninfo: str | None = None
        self._target: Any = target
        self.schema_map: Mapping[str | None, str | None] = {}  # SQLAlchemy's schema_translate_map
        if not isinstance(target, str | psycopg.Connection):
            self._target = _from_sqlalchemy(target)
        if isinstance(self._target, str):
            self.conninfo = re.sub(r"^postgresql\+\w+://", "postgresql://", self._target)
            self._target = self.open_another()

    def __str__(self) -> str:
        if self.is_owned and not self._target.closed:
            info = self._target.info
            return f"{info.user}@{info.host}:{info.port}/{info.dbname}"
        return "a closed connection" if self.is_owned else f"a borrowed {type(self._target).__name__}"

    @property
    def is_owned(self) -> bool:
        return self.conninfo is not None

    def open_another(self) -> Connection:
        """A new connection like the one that madpca opened."""
        assert self.conninfo is not None
        try:
            psycopg.conninfo.conninfo_to_dict(self.conninfo)
        except psycopg.ProgrammingError:
            # libpq's own message quotes the string, password and all.
            raise InputError(
                "the connection string is malformed",
                "Write it as postgresql://user:password@host/database, and percent-encode odd characters.",
            ) from None
        with translated():
            return psycopg.connect(self.conninfo, autocommit=True, fallback_application_name="madpca")

    def close(self) -> None:
        if self.is_owned:
            self._target.close()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """All or nothing. Inside a caller's transaction this is a savepoint, and commits nothing."""
        with translated(), self._borrow() as connection:
            if not connection.autocommit and connection.info.transaction_status == TransactionStatus.IDLE:
                connection.execute("SELECT")  # begins the transaction that the caller will end
            with connection.transaction():
                yield connection

    @contextmanager
    def _borrow(self) -> Iterator[Connection]:
        target = self._target
        if isinstance(target, psycopg.Connection):
            yield target
            return
        import sqlalchemy

        if isinstance(target, sqlalchemy.Engine):
            with target.begin() as connection:
                yield self._driver_connection(connection)
            return
        if not isinstance(target, sqlalchemy.Connection):
            target.flush()
            target = target.connection()
        if not target.in_transaction():
            target.begin()
        yield self._driver_connection(target)

    def _driver_connection(self, connection: sqlalchemy.Connection) -> Connection:
        driver = connection.connection.driver_connection
        if not isinstance(driver, psycopg.Connection):
            raise Error(
                f"madpca needs the driver psycopg 3, not {connection.dialect.driver}",
                "Make the engine from a postgresql+psycopg:// URL.",
            )
        self.schema_map = connection.get_execution_options().get("schema_translate_map") or {}
        return driver


def _from_sqlalchemy(target: object) -> object:
    # Imported here because it takes a fifth of a second, which users of plain psycopg need not pay.
    import sqlalchemy
    import sqlalchemy.orm

    if isinstance(target, sqlalchemy.URL):
        return target.render_as_string(hide_password=False)
    if isinstance(
        target,
        sqlalchemy.Engine | sqlalchemy.Connection | sqlalchemy.orm.Session | sqlalchemy.orm.scoped_session,
    ):
        return target
    raise InputError(
        f"cannot connect with a {type(target).__name__}",
        "Give a URL, a psycopg connection, or a SQLAlchemy engine, connection or session.",
    )
