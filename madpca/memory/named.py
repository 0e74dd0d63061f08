"""Finding the names in an input: the columns of a frame, the fields of a row, the labels of a Series."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, is_dataclass
from numbers import Integral
from typing import Any

import narwhals
import numpy as np

from madpca.errors import InputError
from madpca.memory.cells import plain


@dataclass(frozen=True)
class Named:
    """An input's names: each wanted one with its value or its column, and the rest for suggestions."""

    found: dict[str, Any]
    others: list[str]
    is_table: bool


def find_names(x: Any, wanted: set[str]) -> Named | Any:
    """`x` as `Named` if it has names, and otherwise its bare values."""
    if type(x) is np.ndarray and x.dtype.kind in "biuf":
        return x
    if narwhals.dependencies.is_pandas_like_dataframe(x):
        # narwhals would refuse it for a repeated name that is not wanted.
        labels = list(x.columns)
        if _are_positions(labels, wanted):
            return x.to_numpy()
        if levels := [name for name in x.index.names if name in wanted and name not in labels]:
            x = x.reset_index(levels)
        return _pick(x.columns, lambda i: x.iloc[:, i], wanted, is_table=True)
    x = x if isinstance(x, dict | list | tuple) else _wrapped(x)
    if isinstance(x, narwhals.LazyFrame):
        names = x.collect_schema().names()
        frame = x.select(name for name in names if name in wanted).collect()
        return _pick(names, lambda i: frame[names[i]], wanted, is_table=True)
    if isinstance(x, narwhals.DataFrame):
        names = x.columns
        return _pick(names, lambda i: x.get_column(names[i]), wanted, is_table=True)
    if isinstance(x, narwhals.Series):
        return _in_series(x, wanted)
    if isinstance(x, Iterator):
        return _in_iterator(x, wanted)
    if (fields := _fields(x, wanted)) is not None:
        _check_aligned(fields.found)
        return fields
    return x if hasattr(x, "toarray") else _in_rows(plain(x), wanted)


def _wrapped(x: Any) -> Any:
    try:
        x = narwhals.from_native(x, allow_series=True, pass_through=True)
        is_stream = hasattr(x, "__arrow_c_stream__") and not isinstance(
            x, narwhals.DataFrame | narwhals.Series
        )
        return narwhals.from_arrow(x, backend="pyarrow") if is_stream else x
    except narwhals.exceptions.DuplicateError as error:
        raise InputError(f"the data frame has a name twice. {' '.join(str(error).split())}") from error


def _are_positions(labels: list[Any], wanted: set[str]) -> bool:
    """pandas numbers from 0 what has no names."""
    return labels == list(range(len(labels))) and wanted.isdisjoint(map(str, labels))


def _pick(
    labels: Iterable[Any], value_at: Callable[[int], Any], wanted: set[str], is_table: bool = False
) -> Named:
    found, others = {}, []
    for i, name in enumerate(map(str, labels)):
        if name in found:
            raise InputError(f"the input has the name {name!r} twice", "Drop or rename one of them.")
        if name in wanted:
            found[name] = value_at(i)
        else:
            others.append(name)
    return Named(found, others, is_table)


def _fields(row: Any, wanted: set[str]) -> Named | None:
    """None for what has no names."""
    if hasattr(row, "_fields"):
        if len(row._fields) == 1 and hasattr(row[0], "__mapper__"):  # a row of select(MappedClass)
            return _mapped_fields(row[0], wanted)
        return _pick(row._fields, row.__getitem__, wanted)
    if isinstance(row, np.ndarray | np.void):
        names = row.dtype.names
        return None if names is None else _pick(names, lambda i: row[names[i]], wanted, row.ndim > 0)
    if hasattr(row, "keys") and not hasattr(row, "toarray"):  # one of SciPy's formats is a dict
        labels = list(row.keys())
        if narwhals.dependencies.is_pandas_like_series(row) and wanted.isdisjoint(map(str, labels)):
            if _are_positions(labels, wanted):
                return None
            if all(isinstance(label, Integral) for label in labels):
                raise InputError(
                    f"the Series has the integer labels {labels[:5]}, which do not settle the order of its values",
                    "Label it with the features' names, or pass its .to_numpy().",
                )
        return _pick(labels, lambda i: row[labels[i]], wanted)
    if hasattr(row, "__mapper__"):
        return _mapped_fields(row, wanted)
    attributes = getattr(row, "__dict__", ())
    if is_dataclass(row) or not wanted.isdisjoint(attributes):
        found = {name: getattr(row, name) for name in wanted if hasattr(row, name)}
        return Named(found, [name for name in attributes if name not in found], is_table=False)
    return None


def _mapped_fields(row: Any, wanted: set[str]) -> Named:
    """A model knows the names of the table's columns, so these come before the names of attributes."""
    attributes = {name: name for name in wanted if hasattr(type(row), name) or name in vars(row)}
    attributes |= {column.name: key for key, column in row.__mapper__.columns.items()}
    found = {name: getattr(row, key) for name, key in attributes.items() if name in wanted}
    return Named(found, [name for name in attributes if name not in found], is_table=False)


def _check_aligned(fields: dict[str, Any]) -> None:
    """pandas would pair such columns by label, and NumPy by position."""
    columns = (value for value in fields.values() if not isinstance(value, float | int))
    indexes = [value.index for value in columns if narwhals.dependencies.is_pandas_like_series(value)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InputError("the columns have different indexes", "Put them in one data frame.")


def _in_series(series: narwhals.Series[Any], wanted: set[str]) -> Named | Any:
    """A Series is a row with labels, a column of a frame, or a list."""
    index = narwhals.maybe_get_index(series)
    if index is None or wanted.isdisjoint(map(str, index)):
        if series.name in wanted:
            return Named({series.name: series}, [], is_table=True)
        cells = plain(series)
        if index is None or any(isinstance(plain(cell), list | tuple | dict | np.ndarray) for cell in cells):
            return _in_rows(cells, wanted)
    return _fields(series.to_native(), wanted) or series


def _in_iterator(x: Iterator[Any], wanted: set[str]) -> Named | Any:
    rows = list(x)
    # A database cursor has the names that its tuples lack.
    names = [column[0] for column in getattr(x, "description", None) or ()]
    if names and all(type(row) is tuple for row in rows):
        return _pick(names, lambda i: [row[i] for row in rows], wanted, is_table=True)
    return _in_rows(rows, wanted)


def _in_rows(rows: Any, wanted: set[str]) -> Named | Any:
    """Each row is read by its own names, so their order may differ from row to row."""
    if isinstance(rows, np.ndarray) and rows.dtype == object:
        rows = rows.tolist()
    if not isinstance(rows, Sequence) or set(map(type, rows)) <= {list, tuple, float, int}:
        return rows
    if rows and (narwhals.dependencies.is_into_dataframe(rows[0]) or hasattr(rows[0], "num_columns")):
        raise InputError(
            "expected one table, not a list of tables", "Concatenate them, or pass one at a time."
        )
    records = [_fields(row, wanted) for row in rows]
    named = [record for record in records if record is not None]
    if not named:
        return rows
    names = set().union(*(record.found for record in named))
    for i, (row, record) in enumerate(zip(rows, records, strict=True)):
        if row is not None and (absent := names.difference(record.found if record else ())):
            raise InputError(f"the row at index {i} has no value for {min(absent)!r}, which other rows have")
    columns = {name: [record and record.found[name] for record in records] for name in names}
    return Named(columns, named[0].others, is_table=True)
