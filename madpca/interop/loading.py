"""load: a data frame into a table, by binary COPY."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
from narwhals.dependencies import is_pandas_dataframe
from pgpq import ArrowToPostgresBinaryEncoder
from psycopg import sql

from madpca.db.entry_points import TABLE_TO_LOAD
from madpca.db.session import Session, cursor_of
from madpca.errors import InputError

_BYTES_PER_CONVERSION = 2**22
_BYTES_PER_WRITE = 2**17  # so small that the server works on one piece while the next is encoded
# The SQL types are spelled as the server's format_type spells them, which is how replace compares them.
_PLAIN_TYPES = {
    pa.bool_(): "boolean",
    **dict.fromkeys([pa.int8(), pa.uint8(), pa.int16()], "smallint"),
    **dict.fromkeys([pa.uint16(), pa.int32()], "integer"),
    **dict.fromkeys([pa.uint32(), pa.int64()], "bigint"),
    pa.uint64(): "numeric(20,0)",
    **dict.fromkeys([pa.float16(), pa.float32()], "real"),
    pa.float64(): "double precision",
    **dict.fromkeys([pa.string(), pa.large_string()], "text"),
    **dict.fromkeys([pa.binary(), pa.large_binary()], "bytea"),
    pa.date32(): "date",
}
_SENT_AS = {
    pa.null(): pa.string(),
    pa.string_view(): pa.large_string(),
    pa.binary_view(): pa.large_binary(),
    pa.date64(): pa.date32(),
}


class _Type(NamedTuple):
    sent: pa.DataType  # what the encoder takes
    sql: str


def load(session: Session, frame: object, name: str, replace: bool) -> int:
    session.require_utf8()
    try:
        return _copy(session, _read(frame), name, replace)
    except pa.ArrowException as error:
        raise InputError(f"cannot read the rows: {'; '.join(map(str, error.args))}") from None


def _copy(session: Session, reader: pa.RecordBatchReader, name: str, replace: bool) -> int:
    names = reader.schema.names
    _check_names(names)
    types = [_type_of(field.type, field.name) for field in reader.schema]
    schema = pa.schema(zip(names, (kind.sent for kind in types), strict=True))
    table = session.value(f"SELECT {TABLE_TO_LOAD}", name, names, [kind.sql for kind in types], replace)
    columns = ", ".join(sql.Identifier(column).as_string() for column in names)
    encoder = ArrowToPostgresBinaryEncoder(schema)
    cursor = cursor_of(session.connection)
    with cursor.copy(f"COPY {table} ({columns}) FROM STDIN (FORMAT binary)".encode()) as copy:
        copy.write(encoder.write_header())
        for batch in _pieces(reader, _BYTES_PER_CONVERSION):
            for piece in _pieces([_converted(batch, schema)], _BYTES_PER_WRITE):
                copy.write(encoder.write_batch(piece))
        copy.write(encoder.finish())
    return cursor.rowcount


def _read(frame: Any) -> pa.RecordBatchReader:
    if is_pandas_dataframe(frame):
        return _from_pandas(frame).to_reader()
    if isinstance(frame, pa.RecordBatchReader):
        return frame
    if not hasattr(frame, "__arrow_c_stream__"):
        raise InputError(
            f"expected a pandas, polars or Arrow table, not a {type(frame).__name__}",
            "Make a data frame of it first, such as with pandas.DataFrame(...) or collect().",
        )
    return pa.RecordBatchReader.from_stream(frame)


def _from_pandas(frame: Any) -> pa.Table:
    """The index becomes columns too, unless it only numbers the rows: that would be taken for a feature."""
    columns = []
    for i in range(frame.index.nlevels):
        level = frame.index.get_level_values(i)
        if level.name is None:
            if level.dtype.kind not in "iu":
                columns.append(("index" if frame.index.nlevels == 1 else f"level_{i}", level.to_series()))
        elif not (level.name in frame.columns and level.equals(frame.set_index(level.name).index)):
            columns.append((level.name, level.to_series()))
    columns += frame.items()
    return pa.table([_from_series(*column) for column in columns], [str(name) for name, _ in columns])


def _from_series(name: object, series: Any) -> pa.Array:
    if series.dtype == "category" and series.cat.categories.inferred_type in ("interval", "period"):
        series = series.cat.rename_categories(str)  # the labels that pandas.cut makes
    hint = "Give its values one type, such as with astype(str)."
    try:
        array = pa.array(series, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InputError(f'cannot load column "{name}": {error}', hint) from None
    # Arrow forces such objects into one type without a word, so that a datetime among dates loses its time.
    if series.dtype == object and (pa.types.is_temporal(array.type) or array.type == pa.binary()):
        for given, kept in zip(series, array.to_pylist(), strict=True):
            if kept is not None and kept != given:
                raise InputError(f'cannot load column "{name}": {given!r} would become {kept!r}', hint)
    return array


def _check_names(names: list[str]) -> None:
    if not names:
        raise InputError("there are no columns to load")
    if "" in names:
        raise InputError(
            f"column {names.index('') + 1} has no name",
            "Name it, or leave it out. If it is pandas' index, write the file with index=False.",
        )
    [(commonest, count)] = Counter(names).most_common(1)
    if count > 1:
        raise InputError(f'{count} columns have the name "{commonest}"', "Rename them, or leave some out.")


def _type_of(given: pa.DataType, name: str) -> _Type:
    given, kinds = _SENT_AS.get(given, given), pa.types
    if given in _PLAIN_TYPES:
        return _Type(given, _PLAIN_TYPES[given])
    if kinds.is_dictionary(given):
        return _type_of(given.value_type, name)
    if kinds.is_timestamp(given):
        return _Type(pa.timestamp("us", given.tz), f"timestamp with{'' if given.tz else 'out'} time zone")
    if kinds.is_time(given):
        return _Type(pa.time64("us"), "time without time zone")
    if kinds.is_duration(given):
        return _Type(pa.duration("us"), "interval")
    if kinds.is_decimal(given) and 0 <= given.scale <= given.precision <= 38:
        return _Type(pa.decimal128(given.precision, given.scale), f"numeric({given.precision},{given.scale})")
    if given == pa.uuid():
        return _Type(given.storage_type, "uuid")
    if kinds.is_list(given) or kinds.is_large_list(given) or kinds.is_fixed_size_list(given):
        element = _type_of(given.value_type, name)
        if element.sent in _PLAIN_TYPES or kinds.is_decimal(element.sent):
            return _Type(pa.large_list(element.sent), f"{element.sql}[]")
    raise InputError(f'cannot load column "{name}" of type {given}', "Turn it into text, or leave it out.")


def _converted(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    columns = []
    for column, field in zip(batch.columns, schema, strict=True):
        try:
            if pa.types.is_dictionary(column.type):  # Arrow cannot decode the string views of polars
                column = column.dictionary.cast(field.type).take(column.indices)
            columns.append(column.cast(field.type))
        except pa.ArrowInvalid as error:
            raise InputError(
                f'cannot load column "{field.name}" exactly: {error}',
                "PostgreSQL keeps times to the microsecond, so round them first.",
            ) from None
    return pa.record_batch(columns, schema=schema)


def _pieces(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """Of about `size` bytes each."""
    for batch in batches:
        rows = 1 + size * len(batch) // max(batch.nbytes, len(batch), 1)
        for start in range(0, len(batch), rows):
            yield batch.slice(start, rows)
