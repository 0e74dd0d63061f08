"""The method "client": the server packs chunks of rows, and they are folded into moments here."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import psycopg
from psycopg import sql
from threadpoolctl import ThreadpoolController

from madpca.db.connection import Connection, local_settings
from madpca.db.session import Floats, Session, cursor_of
from madpca.db.snapshot import extra_connections
from madpca.kernels import moments as kernel

Parts = dict[str, kernel.Moments]  # by the JSON text of the group's key
_MOST_CONNECTIONS = 4
_SECONDS_WORTH_A_CONNECTION = 0.05
_CHUNKS_PER_BATCH = 32
# JIT would only add its time and memory to the scan.
_PLANNER_SETTINGS = {"jit": "off", "enable_tidscan": "on"}
_SECONDS_BETWEEN_PINGS = 0.25
_limiting_blas = threading.Lock()


class ClientScan:
    """Runs the scans that the SQL function `_brief_covariance` lists. With `keep_rows`, `blocks` gets the rows."""

    def __init__(self, session: Session, work: Mapping[str, Any], keep_rows: bool = False) -> None:
        self._session = session
        self._work = work
        self.blocks: list[Floats] | None = [] if keep_rows else None

    def parts(self) -> list[tuple[str, kernel.Moments]]:
        """Keys and moments. A group may have several parts."""
        session, work = self._session, self._work
        worthwhile = 1 + int(work["seconds"] / _SECONDS_WORTH_A_CONNECTION)
        wanted = min(_MOST_CONNECTIONS, os.cpu_count() or 1, worthwhile, work["most_connections"])
        connections = wanted if session.link.conninfo is not None and self.blocks is None else 1
        parts: list[Parts] = []
        with local_settings(session.connection, _PLANNER_SETTINGS):
            for scan in work["scans"]:
                if scan["rows_cursor"]:
                    parts.append(self._from_cursor(scan["query"], scan["rows_cursor"]))
                else:
                    parts += self._from_pages(scan["query"], connections)
        return [item for part in parts for item in part.items()]

    def _fold(self, parts: Parts, connection: Connection, query: str, *parameters: int) -> bool:
        """Adds the query's blocks to `parts` as they arrive, and tells whether there were any."""
        work, found = self._work, False
        encoded = query.encode(connection.info.encoding)
        with closing(cursor_of(connection).stream(encoded, parameters, binary=True)) as blocks:  # type: ignore[type-var]
            for key, block in blocks:
                x = kernel.unpack(block)
                if self.blocks is not None:
                    self.blocks.append(x)
                parts[key] = kernel.add_rows(
                    parts.get(key), x, work["layout"]["is_weighted"], work["in_single"], kernel.fill_of(block)
                )
                self._session.progress.advance(len(x) / max(work["rows"], 1))
                found = True
        return found

    def _from_cursor(self, query: str, rows_cursor: str) -> Parts:
        parts: Parts = {}
        while self._fold(parts, self._session.connection, query, 1, _CHUNKS_PER_BATCH):
            pass
        self._session.run(f"CLOSE {sql.Identifier(rows_cursor).as_string()}")
        return parts

    def _from_pages(self, query: str, most_connections: int) -> list[Parts]:
        """Whatever the extra connections fail to read, the session reads again from the start."""
        if most_connections > 1:
            with extra_connections(self._session, most_connections, _PLANNER_SETTINGS) as connections:
                try:
                    if len(connections) > 1:
                        return self._from_connections(query, connections)
                except psycopg.Error as error:
                    if isinstance(error, psycopg.DataError | psycopg.errors.QueryCanceled):
                        raise
        parts: Parts = {}
        self._fold(parts, self._session.connection, query, 0, 1)
        return [parts]

    def _from_connections(self, query: str, connections: list[Connection]) -> list[Parts]:
        count = len(connections)
        parts: list[Parts] = [{} for _ in connections]
        with one_blas_thread(ThreadpoolController()), ThreadPoolExecutor(count) as pool:
            try:
                stripes = [
                    pool.submit(self._fold, parts[i], connections[i], query, i, count) for i in range(count)
                ]
                while True:
                    done, pending = wait(stripes, _SECONDS_BETWEEN_PINGS, FIRST_EXCEPTION)
                    for stripe in done:
                        stripe.result()
                    if not pending:
                        return parts
                    self._session.run("SELECT")  # a pooler may end a transaction that stays idle
            except BaseException:
                for connection in connections:
                    with suppress(psycopg.Error):
                        connection.cancel_safe()
                raise


@contextmanager
def one_blas_thread(threads: ThreadpoolController) -> Iterator[None]:
    """Idle BLAS threads spin, and slow the others. Two scans that both set the limit would leave it set."""
    with ExitStack() as stack:
        if _limiting_blas.acquire(blocking=False):
            stack.callback(_limiting_blas.release)
            stack.enter_context(threads.limit(limits=1, user_api="blas"))
        yield
