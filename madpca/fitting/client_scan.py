"""The method "client": the server packs chunks of rows, and they are folded into moments here."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import reduce

import numpy as np
import psycopg
from psycopg import sql
from threadpoolctl import ThreadpoolController

from madpca.db.connection import Connection, local_settings
from madpca.db.session import Floats, Opaque, Session, cursor_of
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
    """Reads a plan's rows. With `keep_rows`, `blocks` ends up holding them all."""

    def __init__(self, session: Session, plan: Opaque, weighted: bool, keep_rows: bool = False) -> None:
        self._session = session
        self._plan = plan
        self._weighted = weighted
        self._in_single = False
        self._share_per_row = 0.0
        self.blocks: list[Floats] | None = [] if keep_rows else None

    def moments(self) -> Opaque:
        """The checked moments of every group, as the SQL type."""
        folded = [item for part in self._parts() for item in part.items()]
        data = self._session.value(
            "SELECT @._send_moments(@._moments_from_client($1, $2::pg_catalog.text[], $3::integer[], $4))",
            self._plan,
            [key for key, _ in folded],
            [len(moments.anchor) for _, moments in folded],
            np.concatenate([np.empty(0), *(kernel.to_vector(moments) for _, moments in folded)]),
        )
        return Opaque(data)

    def folded_bytes(self, in_single: bool) -> bytes | None:
        """As the SQL function `_folded_bytes`, for a plan without groups."""
        self._in_single = in_single
        found = [moments for part in self._parts() for moments in part.values()]
        return kernel.to_vector(reduce(kernel.merge, found)).tobytes() if found else None

    def _parts(self) -> list[Parts]:
        session = self._session
        rows, seconds, is_parallel, most = session.row(
            "SELECT ($1::@._plan).rows, ($1).seconds, ($1).source.is_parallel, @._most_processes($1)",
            self._plan,
        )
        self._share_per_row = 1 / max(rows, 1)
        wanted = min(_MOST_CONNECTIONS, os.cpu_count() or 1, 1 + int(seconds / _SECONDS_WORTH_A_CONNECTION))
        can_share = session.link.is_owned and is_parallel and self.blocks is None
        connections = min(wanted, most) if can_share else 1
        parts: list[Parts] = []
        scans = (
            "SELECT c.query, c.rows_cursor::pg_catalog.text FROM @._scans($1) AS s, @._client_scan(s) AS c"
        )
        with local_settings(session.connection, _PLANNER_SETTINGS):
            for query, rows_cursor in session.rows(scans, self._plan):
                if rows_cursor:
                    parts.append(self._from_cursor(query, rows_cursor))
                else:
                    parts += self._from_pages(query, connections)
        return parts

    def _fold(self, parts: Parts, connection: Connection, query: str, *parameters: int) -> bool:
        """Adds the query's blocks to `parts` as they arrive, and tells whether there were any."""
        found = False
        encoded = query.encode(connection.info.encoding)
        with closing(cursor_of(connection).stream(encoded, parameters, binary=True)) as blocks:  # type: ignore[type-var]
            for key, block in blocks:
                x = kernel.unpack(block)
                if self.blocks is not None:
                    self.blocks.append(x)
                parts[key] = kernel.add_rows(
                    parts.get(key), x, self._weighted, self._in_single, kernel.fill_of(block)
                )
                self._session.progress.advance(len(x) * self._share_per_row)
                found = True
        return found

    def _from_cursor(self, query: str, rows_cursor: str) -> Parts:
        parts: Parts = {}
        while self._fold(parts, self._session.connection, query, 1, _CHUNKS_PER_BATCH):
            pass
        self._session.run(f"CLOSE {sql.Identifier(rows_cursor).as_string()}")
        return parts

    def _from_stripe(self, connection: Connection, query: str, stripe: int, stripes: int) -> Parts:
        parts: Parts = {}
        self._fold(parts, connection, query, stripe, stripes)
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
        return [self._from_stripe(self._session.connection, query, 0, 1)]

    def _from_connections(self, query: str, connections: list[Connection]) -> list[Parts]:
        count = len(connections)
        with one_blas_thread(ThreadpoolController()), ThreadPoolExecutor(count) as pool:
            try:
                stripes = [
                    pool.submit(self._from_stripe, c, query, i, count) for i, c in enumerate(connections)
                ]
                while True:
                    done, pending = wait(stripes, _SECONDS_BETWEEN_PINGS, FIRST_EXCEPTION)
                    for stripe in done:
                        stripe.result()
                    if not pending:
                        return [stripe.result() for stripe in stripes]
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
