"""A query's rows as Arrow batches, in constant memory."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
from psycopg import Column, RawServerCursor
from psycopg.rows import tuple_row

from madpca.db.session import Session, cursor_of
from madpca.interop.records import decode

EXACT_NUMBER = {b"type": b"numeric"}  # marks text that stands for numbers which no Arrow type holds
_BYTES_PER_BATCH = 2**20
_ROWS_PER_READ = 500
_SENT_AS_THEY_ARE = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "bpchar": pa.string(),  # a cast would remove its padding
    "bytea": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}


class _Column(NamedTuple):
    field: pa.Field
    sql: str = "{}"  # what the server sends, with {} for the column


def describe(session: Session, query: str) -> list[Column]:
    return session.run(f"SELECT * FROM ({query}) AS s WHERE false").description or []


def fetch(session: Session, query: str) -> Generator[pa.RecordBatch]:
    """At least one batch, so that an empty result has its columns too."""
    session.require_utf8()
    described = describe(session, query)
    types = session.rows(
        "SELECT CASE WHEN e.typnamespace = 'pg_catalog'::pg_catalog.regnamespace"
        " OR e.typname IN ('vector', 'halfvec') AND e.typtype = 'b' THEN e.typname END, e.oid <> c.oid"
        " FROM pg_catalog.unnest($1::pg_catalog.oid[]) WITH ORDINALITY AS c(oid, position)"
        " LEFT JOIN pg_catalog.pg_type AS a ON a.typarray = c.oid"
        " JOIN pg_catalog.pg_type AS e ON e.oid = coalesce(a.oid, c.oid) ORDER BY position",
        [column.type_code for column in described],
    )
    columns = [_column(column, *facts) for column, facts in zip(described, types, strict=True)]
    schema = pa.schema(column.field for column in columns)
    aliases = [f"c{i}" for i in range(len(columns))]
    sent = ", ".join(column.sql.format(alias) for column, alias in zip(columns, aliases, strict=True))
    # One value for each row, because the driver takes far longer to make a Python object than NumPy a column.
    packed = f"SELECT pg_catalog.record_send(ROW({sent})) FROM ({query}) AS s({', '.join(aliases)})"
    with _reader(session, packed.encode()) as read:
        count, batch = _ROWS_PER_READ, None
        while records := [record for (record,) in read(count)]:
            batch = decode(records, schema)
            yield batch
            count = 1 + _BYTES_PER_BATCH * len(batch) // max(batch.nbytes, 8 * len(batch))
        if batch is None:
            yield pa.RecordBatch.from_pylist([], schema)


@contextmanager
def _reader(session: Session, query: bytes) -> Iterator[Callable[[int], Iterable[tuple[Any, ...]]]]:
    """A function that gives the next so many rows."""
    if session.link.is_borrowed:
        # A stream keeps the server at work meanwhile, but would block the owner's own statements for ever.
        name = "madpca_batches"
        with RawServerCursor(session.connection, name, row_factory=tuple_row, scrollable=False) as cursor:
            yield cursor.execute(query, binary=True).fetchmany
    else:
        rows = cursor_of(session.connection).stream(query, binary=True, size=_ROWS_PER_READ)
        with closing(rows):  # type: ignore[type-var]
            yield lambda count: islice(rows, count)


def _column(column: Column, element: str | None, is_array: bool) -> _Column:
    """`element` names the type of the column or of its elements, unless that is a user's own."""
    name = column.name
    if element in _SENT_AS_THEY_ARE:
        kind = _SENT_AS_THEY_ARE[element]
        return _Column(pa.field(name, pa.list_(kind) if is_array else kind))
    if is_array:
        return _Column(pa.field(name, pa.list_(pa.string())), "{}::pg_catalog.text[]")
    if element in ("vector", "halfvec"):
        return _Column(pa.field(name, pa.list_(pa.float32())), "{}::real[]")
    if element == "interval":
        return _Column(pa.field(name, pa.duration("us")), "(EXTRACT(epoch FROM {}) * 1e6)::bigint")
    if element != "numeric":
        return _Column(pa.field(name, pa.string()), "{}::pg_catalog.text")
    if column.precision and 0 <= (column.scale or 0) <= column.precision <= 38:
        kind = pa.decimal128(column.precision, column.scale or 0)
        return _Column(pa.field(name, kind), "nullif({}, 'NaN')::pg_catalog.text")
    return _Column(pa.field(name, pa.string(), metadata=EXACT_NUMBER), "{}::pg_catalog.text")
