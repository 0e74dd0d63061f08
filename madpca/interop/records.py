"""Arrow arrays from PostgreSQL's binary records, a column at a time."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from madpca.errors import InputError

Positions = NDArray[np.int64]
_DAYS_FROM_1970_TO_2000 = 10_957
_PADDING = 16  # room to read a value or a header where the last cell has none
_KEEP_HINT = "Leave it out of keep, or turn it into text in a view."


class _Cells(NamedTuple):
    """Where values lie in the bytes, in rising order. A NULL starts and ends at the same place."""

    data: bytes
    starts: Positions
    ends: Positions
    is_null: NDArray[np.bool_]


def decode(records: list[bytes], schema: pa.Schema) -> pa.RecordBatch:
    """Each record is a count of fields, and then each field's type, length and value."""
    data = b"".join([*records, bytes(_PADDING)])
    if all(pa.types.is_floating(kind) or pa.types.is_integer(kind) for kind in schema.types):
        numbers = [
            np.dtype(f"{'f' if pa.types.is_floating(kind) else 'i'}{kind.byte_width}")
            for kind in schema.types
        ]
        fields = [("", part) for number in numbers for part in ("V8", number.newbyteorder(">"))]
        layout = np.dtype([("", "V4"), *fields])
        # At full length there is no NULL, and no need to search.
        if len(data) - _PADDING == len(records) * layout.itemsize:
            rows = np.frombuffer(data, layout, len(records))
            return pa.record_batch(
                [rows[f"f{2 * j + 2}"].astype(n) for j, n in enumerate(numbers)], schema=schema
            )
    sizes = np.fromiter(map(len, records), np.int64, len(records))
    at = np.cumsum(sizes) - sizes + 4
    columns = []
    for field in schema:
        cells = _cells_at(data, at + 4)
        columns.append(_values(cells, field.type, field.name))
        at = cells.ends
    return pa.record_batch(columns, schema=schema)


def _numbers_at(data: bytes, at: Positions, code: str) -> NDArray[Any]:
    native = np.dtype(code)
    at_every_byte: NDArray[Any] = np.ndarray(len(data) - native.itemsize + 1, native, data, strides=(1,))
    return at_every_byte[at].view(native.newbyteorder(">")).astype(native)


def _cells_at(data: bytes, at: Positions) -> _Cells:
    lengths, starts = _numbers_at(data, at, "i4"), at + 4
    return _Cells(data, starts, starts + np.maximum(lengths, 0), lengths < 0)


def _values(cells: _Cells, kind: pa.DataType, name: str) -> pa.Array:
    kinds = pa.types
    if kinds.is_list(kind):
        return _lists(cells, kind, name)
    if kinds.is_decimal(kind):
        return _bytes(cells).cast(pa.string()).cast(kind)
    if kinds.is_string(kind) or kinds.is_binary(kind):
        return _bytes(cells).cast(kind)
    # A float is read as an integer of its size, since Arrow takes only the bytes.
    numbers = _numbers_at(cells.data, cells.starts, f"i{max(kind.bit_width // 8, 1)}")
    if kinds.is_boolean(kind):
        return pa.array(numbers != 0, mask=cells.is_null)
    if kinds.is_date(kind) or kinds.is_timestamp(kind):
        limits = np.iinfo(numbers.dtype)
        shift = _DAYS_FROM_1970_TO_2000 * (1 if kinds.is_date(kind) else 86_400_000_000)
        if (~cells.is_null & ((numbers == limits.min) | (numbers > limits.max - shift))).any():
            raise InputError(f'column "{name}" holds infinity, which a data frame cannot', _KEEP_HINT)
        numbers += shift
    validity = pa.py_buffer(np.packbits(~cells.is_null, bitorder="little")) if cells.is_null.any() else None
    return pa.Array.from_buffers(kind, len(numbers), [validity, pa.py_buffer(numbers)])


def _bytes(cells: _Cells) -> pa.Array:
    """Reads the bytes as gaps and cells in turn, and takes the cells."""
    count = len(cells.starts)
    offsets = np.append(0, np.column_stack([cells.starts, cells.ends]))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(cells.data)]
    with_gaps = pa.Array.from_buffers(pa.large_binary(), 2 * count, buffers)
    return with_gaps.take(pa.array(2 * np.arange(count) + 1, mask=cells.is_null))


def _lists(cells: _Cells, kind: pa.DataType, name: str) -> pa.Array:
    """An array is its dimensions, a flag, its type, a size and a lower bound, and then the elements."""
    dimensions = np.where(cells.is_null, 0, _numbers_at(cells.data, cells.starts, "i4"))
    if (dimensions > 1).any():
        raise InputError(f'column "{name}" holds arrays of more than one dimension', _KEEP_HINT)
    counts = np.where(dimensions, _numbers_at(cells.data, cells.starts + 12, "i4"), 0)
    offsets = np.append(0, np.cumsum(counts))
    elements = np.empty(offsets[-1], np.int64)
    rows, at = np.arange(len(counts)), cells.starts + 20
    for j in range(counts.max()):
        has_more = counts[rows] > j
        rows, at = rows[has_more], at[has_more]
        elements[offsets[rows] + j] = at
        at = _cells_at(cells.data, at).ends
    values = _values(_cells_at(cells.data, elements), kind.value_type, name)
    return pa.ListArray.from_arrays(offsets, values, mask=pa.array(cells.is_null))
