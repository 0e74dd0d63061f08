"""Rows in CSV and Parquet files."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import pyarrow as pa
from pyarrow import compute, csv, parquet

from madpca.errors import InputError

_MISSING = pa.array(["", "NA", "N/A", "NULL", "NaN", "nan"])
_DECIMAL = r"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?|[+-]?(?i:inf(inity)?)"
_TIME = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d+)?)?"
_INTEGER = r"-?(0|[1-9]\d*)"
# In order of preference. A code with leading zeros matches none, and stays text.
_CSV_TYPES = {
    pa.int64(): _INTEGER,
    pa.float64(): _DECIMAL,
    pa.bool_(): "(?i:true|false)",
    pa.date32(): r"\d{4}-\d\d-\d\d",
    pa.timestamp("us"): _TIME,
    pa.timestamp("us", "UTC"): _TIME + r"(Z|[+-]\d\d(:?\d\d)?)",
}


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def read_rows(path: Path, delimiter: str) -> pa.RecordBatchReader:
    if not path.is_file():
        raise InputError(f"{path} is not a file", "A pipe will not do, because CSV is read twice.")
    if len(delimiter.encode()) != 1:
        raise InputError(f"the delimiter must be one ASCII character, not {delimiter!r}")
    try:
        if _is_parquet(path):
            file = parquet.ParquetFile(path)
            # pandas stores an index without a name as such a column, which would be taken for a feature.
            schema = pa.schema(
                field
                for field in file.schema_arrow
                if not (field.name.startswith("__index_level_") and pa.types.is_integer(field.type))
            )
            return pa.RecordBatchReader.from_batches(
                schema, (b.select(schema.names) for b in file.iter_batches())
            )
        schema = _csv_schema(_csv_text(path, delimiter))
    except (pa.ArrowException, UnicodeDecodeError) as error:
        hint = "If another character separates the fields, give it, as in --delimiter ';'."
        raise InputError(
            f"cannot read {path}: {error}", hint if "CSV parse error" in str(error) else None
        ) from None
    batches = (
        pa.record_batch(list(map(_typed, batch.columns, schema.types)), schema=schema)
        for batch in _csv_text(path, delimiter)
    )
    return pa.RecordBatchReader.from_batches(schema, batches)


def _csv_text(path: Path, delimiter: str) -> pa.RecordBatchReader:
    """Every field as text. As in COPY, an empty field is NULL unless it has quotes."""
    parsing = csv.ParseOptions(delimiter=delimiter, newlines_in_values=True)
    with csv.open_csv(path, parse_options=parsing) as first:
        types = dict.fromkeys(first.schema.names, pa.string())
    converting = csv.ConvertOptions(
        column_types=types, null_values=[""], strings_can_be_null=True, quoted_strings_can_be_null=False
    )
    return csv.open_csv(path, parse_options=parsing, convert_options=converting)


def _csv_schema(reader: pa.RecordBatchReader) -> pa.Schema:
    """From all the rows. Arrow's own guess looks only at the first, and reads 007 as 7."""
    candidates = [list(_CSV_TYPES) for _ in reader.schema]
    has_values = [False] * len(candidates)
    is_whole = [True] * len(candidates)
    for batch in reader:
        for j, column in enumerate(batch.columns):
            if candidates[j] and len(values := _without_markers(column).drop_null()):
                has_values[j] = True
                is_whole[j] = is_whole[j] and _all_match(values, _INTEGER)
                candidates[j] = [kind for kind in candidates[j] if _fits(values, kind)]
    # Integers that bigint cannot hold are codes, which a float would round.
    types = [
        kinds[0] if kinds and any_value and not (whole and kinds[0] != pa.int64()) else pa.string()
        for kinds, any_value, whole in zip(candidates, has_values, is_whole, strict=True)
    ]
    return pa.schema(zip(reader.schema.names, types, strict=True))


def _without_markers(column: pa.Array) -> pa.Array:
    trimmed = compute.ascii_trim_whitespace(column)
    return compute.if_else(compute.is_in(trimmed, _MISSING), None, trimmed)


def _all_match(values: pa.Array, pattern: str) -> bool:
    return bool(compute.all(compute.match_substring_regex(values, f"^({pattern})$")).as_py())


def _fits(values: pa.Array, kind: pa.DataType) -> bool:
    try:
        values[:1].cast(kind)  # a quick way out for most types
        values.cast(kind)
    except pa.ArrowInvalid:
        return False
    return _all_match(values, _CSV_TYPES[kind])


def _typed(column: pa.Array, kind: pa.DataType) -> pa.Array:
    return column if kind == pa.string() else _without_markers(column).cast(kind)


def write_rows(batches: Iterator[pa.RecordBatch], path: Path) -> int:
    """The file appears only when it is whole."""
    path = path.resolve()
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise InputError(f"cannot write {path}: it must be a plain file in a folder that exists")
    with TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            written = write_batches(batches, file, as_parquet=_is_parquet(path))
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    return written


def write_batches(batches: Iterator[pa.RecordBatch], file: BinaryIO, as_parquet: bool = False) -> int:
    if not as_parquet:
        batches = (pa.record_batch(list(map(_printable, b.columns)), b.schema.names) for b in batches)
    first, written = next(batches), 0
    with (parquet.ParquetWriter if as_parquet else csv.CSVWriter)(file, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)
            written += len(batch)
    return written


def _printable(column: pa.Array) -> pa.Array:
    """Arrays as JSON, and bytes and intervals as PostgreSQL reads them."""
    if pa.types.is_list(column.type):
        texts = [
            None if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in column.to_pylist()
        ]
    elif pa.types.is_binary(column.type):
        texts = [None if v is None else f"\\x{v.hex()}" for v in column.to_pylist()]
    elif pa.types.is_duration(column.type):
        texts = [None if v is None else f"{v} microseconds" for v in column.cast(pa.int64()).to_pylist()]
    else:
        return column
    return pa.array(texts, pa.string())
