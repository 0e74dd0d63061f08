"""More connections that see the rows as a session does. They are a help, and never a need."""

import selectors
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress

import psycopg
from psycopg import pq, sql

from madpca.db.connection import Connection, set_locally
from madpca.db.session import Session
from madpca.errors import Error

_JOIN = sql.SQL("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT {}")
_PATIENCE_SECONDS = 1


@contextmanager
def extra_connections(session: Session, most: int, settings: Mapping[str, str]) -> Iterator[list[Connection]]:
    """As many as the server gives at once, all in one snapshot."""
    join = _JOIN.format(session.value("SELECT pg_catalog.pg_export_snapshot()")).as_bytes()
    # A lock that cannot be had at once means that someone waits for the session, which waits for these.
    settings = {**settings, "lock_timeout": f"{_PATIENCE_SECONDS}s"}
    joined: list[Connection] = []
    with ExitStack() as stack:
        with suppress(Error, psycopg.Error):
            while len(joined) < most:
                connection = stack.enter_context(closing(session.link.open_another()))
                if not _succeeds_soon(connection.pgconn, join):
                    connection.close()
                    break
                set_locally(connection, {**session.link.settings_for(connection), **settings})
                joined.append(connection)
        yield joined


def _succeeds_soon(connection: pq.abc.PGconn, statements: bytes) -> bool:
    """A pooler that has no server connection to spare accepts a client, and then keeps it waiting."""
    connection.send_query(statements)
    with selectors.DefaultSelector() as selector:
        selector.register(connection.socket, selectors.EVENT_READ)
        while True:
            if not connection.is_busy():
                if connection.get_result() is None:
                    return connection.transaction_status == pq.TransactionStatus.INTRANS
            elif selector.select(_PATIENCE_SECONDS):
                connection.consume_input()
            else:
                return False
