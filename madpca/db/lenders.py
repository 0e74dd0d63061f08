"""Where a call gets its psycopg connection: one kind of Link for each thing that users connect with."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import psycopg
from psycopg.pq import TransactionStatus

from madpca.db import conninfo, turns
from madpca.db.connection import Connection, Link
from madpca.errors import Error, InputError, translated

if TYPE_CHECKING:
    import psycopg_pool
    import sqlalchemy
    import sqlalchemy.ext.asyncio
    import sqlalchemy.orm

Target: TypeAlias = Union[
    str,
    Connection,
    "psycopg_pool.ConnectionPool[Any]",
    "sqlalchemy.URL",
    "sqlalchemy.Engine",
    "sqlalchemy.ext.asyncio.AsyncEngine",
    "sqlalchemy.Connection",
    "sqlalchemy.orm.Session",
]


class Own(Link):
    """A connection that madpca opens, and opens again when it is lost or was a parent process's."""

    def __init__(self, conninfo: str) -> None:
        self.conninfo: str = conninfo
        self._is_closed = False
        self._connection = self._open()

    def __str__(self) -> str:
        if self._connection.closed:
            return "a closed connection"
        info = self._connection.info
        return f"{info.user}@{info.host}:{info.port}/{info.dbname}"

    def _open(self, **changes: Any) -> Connection:
        with translated():
            connection = psycopg.connect(
                self.conninfo, autocommit=True, fallback_application_name="madpca", **changes
            )
        turns.note_process(connection)
        return connection

    def open_another(self) -> Connection:
        """To the same server, of the several that the string may name."""
        info = self._connection.info
        return self._open(host=info.host, hostaddr=info.hostaddr, port=info.port, connect_timeout=2)

    @contextmanager
    def lend(self) -> Iterator[Connection]:
        with turns.turn_on(self):
            if self._is_closed:
                raise Error("this Database is closed", "Call madpca.connect again.")
            is_idle = self._connection.info.transaction_status == TransactionStatus.IDLE
            if turns.is_inherited(self._connection) or not is_idle:
                self._hang_up()
                self._connection = self._open()
            try:
                with turns.turn_on(self._connection):
                    yield self._connection
            except KeyboardInterrupt:
                self._hang_up()  # it may have come in the middle of the driver's own bookkeeping
                raise

    def _hang_up(self) -> None:
        if not turns.is_inherited(self._connection):
            self._connection.close()

    def close(self) -> None:
        self._is_closed = True
        with nullcontext() if turns.has_turn(self) else turns.turn_on(self):
            self._hang_up()


class EngineUrl(Own):
    """For an engine on another driver. It must reach the same tables as the engine, as the same role."""

    _IDENTITY = (
        "SELECT pg_catalog.hashtextextended(pg_catalog.concat_ws(' ', pg_catalog.current_database(),"
        " session_user, EXTRACT(epoch FROM pg_catalog.pg_postmaster_start_time())), 0)"
    )
    _SETTINGS = "SELECT pg_catalog.current_setting('search_path'), pg_catalog.current_setting('role')"

    def __init__(self, engine: sqlalchemy.Engine) -> None:
        super().__init__(conninfo.from_url(engine.url))
        self.schema_map = _schema_map(engine)
        if engine.dialect.is_async:  # which cannot be asked outside its event loop
            return
        with _translated_sqlalchemy(), engine.connect() as connection:
            identity = connection.exec_driver_sql(self._IDENTITY).scalar_one()
            path, role = connection.exec_driver_sql(self._SETTINGS).one()
        if self._connection.execute(self._IDENTITY).fetchone() != (identity,):
            self.close()
            raise InputError(
                "the engine connects to another server, database or role, but its URL does not say so",
                "Put them in the URL, or make the engine from a postgresql+psycopg:// URL.",
            )
        self.settings = {"search_path": path, "role": role}


class Borrowed(Link):
    description = "a borrowed Connection"
    is_borrowed = True

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        turns.note_process(connection)

    def lend(self) -> AbstractContextManager[Connection]:
        return _exclusive(self._connection)


class Pool(Link):
    description = "a ConnectionPool"

    def __init__(self, pool: psycopg_pool.ConnectionPool[Any]) -> None:
        self._pool = pool
        if not pool.closed:  # otherwise each worker may open it after a fork
            turns.note_process(pool)

    @contextmanager
    def lend(self) -> Iterator[Connection]:
        turns.claim(self._pool)
        with self._pool.connection() as connection, _exclusive(connection):
            try:
                yield connection
            finally:
                if connection.broken:  # then the others may be too
                    self._pool.check()


class Engine(Link):
    description = "an Engine"

    def __init__(self, engine: sqlalchemy.Engine) -> None:
        self._engine = engine
        self.schema_map = _schema_map(engine)
        turns.note_process(engine.pool)

    @contextmanager
    def lend(self) -> Iterator[Connection]:
        with turns.turn_on(self):
            if turns.is_inherited(self._engine.pool):
                self._engine.dispose(close=False)
            turns.note_process(self._engine.pool)
        with _translated_sqlalchemy(), self._engine.connect() as connection:
            driver = _driver_connection(connection)
            # Some pools give all threads one connection, and they roll it back when it is returned.
            with _exclusive(driver), connection, connection.begin():
                self.schema_map = _schema_map(connection)
                yield driver


class SqlAlchemyBorrowed(Link):
    """A SQLAlchemy connection or session."""

    is_borrowed = True

    def __init__(self, target: Any) -> None:
        import sqlalchemy

        self._target = target
        self.description = f"a borrowed {type(target).__name__}"
        if isinstance(target, sqlalchemy.Connection):
            turns.note_process(_driver_connection(target))

    @contextmanager
    def lend(self) -> Iterator[Connection]:
        import sqlalchemy.orm

        target = self._target() if isinstance(self._target, sqlalchemy.orm.scoped_session) else self._target
        with turns.turn_on(target):
            if isinstance(target, sqlalchemy.orm.Session):
                target.flush()
                target = target.connection()
            with _exclusive(_driver_connection(target)) as driver:
                if not target.in_transaction():
                    target.begin()
                self.schema_map = _schema_map(target)
                yield driver


def link_to(target: Any) -> Link:
    if isinstance(target, str):
        return Own(conninfo.from_text(target))
    if isinstance(target, psycopg.Connection):
        return Borrowed(target)
    # By name, because psycopg_pool need not be installed.
    if ("psycopg_pool.pool", "ConnectionPool") in [(c.__module__, c.__name__) for c in type(target).__mro__]:
        return Pool(target)
    # Imported here because it takes a fifth of a second, which users of plain psycopg need not pay.
    import sqlalchemy.orm

    if isinstance(target, sqlalchemy.URL):
        return Own(conninfo.from_url(target))
    if type(target).__name__ == "AsyncEngine":  # importing it needs greenlet
        return EngineUrl(target.sync_engine)
    if isinstance(target, sqlalchemy.Engine):
        is_psycopg = target.driver == "psycopg" and not target.dialect.is_async
        return Engine(target) if is_psycopg else EngineUrl(target)
    if isinstance(target, sqlalchemy.Connection | sqlalchemy.orm.Session | sqlalchemy.orm.scoped_session):
        return SqlAlchemyBorrowed(target)
    raise InputError(
        f"cannot connect with a {type(target).__module__.partition('.')[0]} {type(target).__name__}",
        "Give a URL, a psycopg 3 connection or pool, or a SQLAlchemy engine, connection or session.",
    )


@contextmanager
def _exclusive(connection: Connection) -> Iterator[Connection]:
    turns.claim(connection)
    with turns.turn_on(connection):
        yield connection


@contextmanager
def _translated_sqlalchemy() -> Iterator[None]:
    from sqlalchemy import exc

    try:
        yield
    except exc.DBAPIError as error:
        raise Error(str(error.orig).strip(), sqlstate=getattr(error.orig, "sqlstate", None)) from None
    except exc.TimeoutError as error:
        raise Error(error.args[0]) from None


def _schema_map(source: sqlalchemy.Engine | sqlalchemy.Connection) -> Mapping[str | None, str | None]:
    return source.get_execution_options().get("schema_translate_map") or {}


def _driver_connection(connection: sqlalchemy.Connection) -> Connection:
    driver = connection.connection.driver_connection
    if not isinstance(driver, psycopg.Connection):
        raise InputError(
            f"madpca can join a transaction only on the driver psycopg 3, not {connection.dialect.driver}",
            "Give it the engine, and each call will commit; or use a postgresql+psycopg:// URL.",
        )
    return driver
