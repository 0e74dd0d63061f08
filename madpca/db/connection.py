"""A psycopg connection inside a transaction, from whatever the user connected with."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import MappingProxyType
from typing import Any, TypeAlias

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from madpca.errors import Error, translated

Connection: TypeAlias = psycopg.Connection[Any]


class Link(ABC):
    """Gives each call a transaction to itself. lenders.py has a subclass for each thing that users connect with."""

    description: str  # for the repr of a Database
    conninfo: str | None = None  # if madpca opened the connection
    is_borrowed = False  # then the transaction is the caller's, and a lost connection cannot be replaced
    settings: Mapping[str, str] = MappingProxyType({})  # for each transaction
    schema_map: Mapping[str | None, str | None] = MappingProxyType({})  # SQLAlchemy's schema_translate_map

    def __str__(self) -> str:
        return self.description

    @abstractmethod
    def lend(self) -> AbstractContextManager[Connection]:
        """A connection that no other call uses meanwhile."""

    def open_another(self) -> Connection:
        """A new connection like the one that madpca opened."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Only what madpca opened is closed."""

    def settings_for(self, connection: Connection) -> dict[str, str]:
        # The server would count the time in which NumPy works as idle.
        settings = {"idle_in_transaction_session_timeout": "0", **self.settings}
        server, client = map(connection.pgconn.parameter_status, (b"server_encoding", b"client_encoding"))
        # A SQL_ASCII database converts nothing, so only its user can say what else than UTF-8 it holds.
        if server != b"SQL_ASCII" or client == b"SQL_ASCII":
            settings["client_encoding"] = "UTF8"
        return settings

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """All or nothing. Inside a caller's transaction this is a savepoint, and commits nothing."""
        with translated(), ExitStack() as stack:
            connection = self._begin(stack, may_retry=not self.is_borrowed)
            if self.is_borrowed:
                stack.enter_context(local_settings(connection, self.settings_for(connection)))
            else:
                set_locally(connection, self.settings_for(connection))
            yield connection

    def _begin(self, stack: ExitStack, may_retry: bool) -> Connection:
        """A connection that the server dropped since the last call fails here, before any work is sent."""
        connection = None
        try:
            with ExitStack() as attempt:
                connection = attempt.enter_context(self.lend())
                is_idle = connection.info.transaction_status == TransactionStatus.IDLE
                if self.is_borrowed and is_idle and not connection.autocommit:
                    # This begins the transaction that the caller will end.
                    connection.execute("SELECT", prepare=False)
                attempt.enter_context(connection.transaction())
                stack.push(attempt.pop_all())
                return connection
        except (psycopg.Error, Error):
            if not (may_retry and connection and connection.closed):
                raise
        return self._begin(stack, may_retry=False)


def set_locally(connection: Connection, settings: Mapping[str, str]) -> dict[str, str]:
    """Changes settings until the transaction ends, and returns their old values."""
    rows = psycopg.RawCursor(connection, row_factory=tuple_row).execute(
        "SELECT pg_catalog.convert_to(pg_catalog.current_setting(name), 'UTF8'),"
        " pg_catalog.set_config(name, value, true) IS NULL"
        " FROM ROWS FROM (pg_catalog.unnest($1::pg_catalog.text[]), pg_catalog.unnest($2::pg_catalog.text[]))"
        " AS s(name, value)",
        [list(settings), list(settings.values())],
        prepare=False,
        binary=True,
    )
    return {name: old.decode() for name, (old, _) in zip(settings, rows, strict=True)}


@contextmanager
def local_settings(connection: Connection, settings: Mapping[str, str]) -> Iterator[None]:
    before = set_locally(connection, settings)
    yield
    set_locally(connection, before)  # after an error, the rollback does this
