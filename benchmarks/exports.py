"""The other way: read the table out, and use scikit-learn or NumPy."""

from collections.abc import Callable
from typing import Any

import adbc_driver_postgresql.dbapi as adbc
import connectorx
import numpy as np
import pandas
import psycopg
import sqlalchemy

from benchmarks.harness import SCHEMA, Bench

Reader = Callable[[Bench, str, list[str], int], Any]


def _matrix(table: Any) -> Any:
    """Column by column, which is the fastest way from Arrow to NumPy."""
    x = np.empty((table.num_rows, table.num_columns), order="F")
    for j, column in enumerate(table.columns):
        np.concatenate([chunk.to_numpy() for chunk in column.chunks], out=x[:, j])
    return x


def _connectorx(bench: Bench, table: str, columns: list[str], rows: int) -> Any:
    query = f"SELECT {', '.join(columns)} FROM {SCHEMA}.{table} WHERE id"
    halves = [f"{query} <= {rows // 2}", f"{query} > {rows // 2}"]
    return _matrix(connectorx.read_sql(bench.url, halves, return_type="arrow"))


def _adbc(bench: Bench, table: str, columns: list[str], _: int) -> Any:
    with adbc.connect(bench.url) as connection, connection.cursor() as cursor:
        cursor.execute(f"SELECT {', '.join(columns)} FROM {SCHEMA}.{table}")
        return _matrix(cursor.fetch_arrow_table())


def _pandas(bench: Bench, table: str, columns: list[str], _: int) -> Any:
    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(bench.dsn))
    with engine.connect() as connection:
        return pandas.read_sql(f"SELECT {', '.join(columns)} FROM {table}", connection).to_numpy()


FAST_READERS: dict[str, Reader] = {"connectorx, 2 partitions": _connectorx, "ADBC": _adbc}
READERS = {**FAST_READERS, "pandas": _pandas}
