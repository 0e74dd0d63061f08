"""The one reader of rows in memory. Whatever has names is matched by name, and the rest by position."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import narwhals
import numpy as np

from madpca.db.session import Floats
from madpca.errors import InputError
from madpca.memory.cells import plain, to_floats
from madpca.memory.named import Named, find_names
from madpca.text import counted, suggestion

_MOST_LISTED = 5
_UNNAMED = "the rows are not a table of numbers: a value"


@dataclass(frozen=True)
class Input:
    """One row or many, with each row's value in those of the group columns that the input has."""

    values: Any  # a table of NumPy's, or of SciPy's so that it is made dense only a block at a time
    is_one_row: bool
    keys: dict[str, Sequence[Any]] = field(default_factory=dict)

    def take(self, rows: Sequence[int] | slice) -> Floats:
        return to_floats(self.values[rows], _UNNAMED)


def read(x: Any, columns: list[str], array: str | None, group_by: list[str], allows_fewer: bool) -> Input:
    """An input with names holds its numbers in `columns`, or else in the one column `array`.

    With `allows_fewer`, the first few of the columns are enough.
    """
    named = find_names(x, {*columns, *group_by, *filter(None, [array])})
    if not isinstance(named, Named):
        return _by_position(named, len(columns))
    if array in named.found and columns[0] not in named.found:
        values = _from_vectors(named, str(array), len(columns))
    else:
        values = _from_columns(named, columns, array, allows_fewer)
    keys = {name: _keys(named, name, values) for name in group_by if name in named.found}
    return Input(np.atleast_2d(values), values.ndim == 1, keys)


def _by_position(x: Any, width: int) -> Input:
    if hasattr(x, "tocsr") and x.ndim == 2:
        return Input(x.tocsr(), is_one_row=False)
    values = to_floats(x, _UNNAMED)
    if values.ndim not in (1, 2):
        raise InputError(f"expected a row or a table of rows, not {values.ndim} dimensions")
    if values.shape == (0,):  # as from a query that found nothing
        values = values.reshape(0, width)
    return Input(np.atleast_2d(values), values.ndim == 1)


def _subject(named: Named, name: str) -> str:
    return f"column {name!r} of the data frame" if named.is_table else f"the value for {name!r}"


def _from_vectors(named: Named, name: str, width: int) -> Floats:
    values = to_floats(named.found[name], _subject(named, name))
    if values.ndim == named.is_table and np.isnan(values).all():
        return np.full((*values.shape, width), np.nan)
    if not named.is_table < values.ndim <= 2:
        raise InputError(f"{_subject(named, name)} must hold one vector for each row")
    return values


def _from_columns(named: Named, names: list[str], array: str | None, allows_fewer: bool) -> Floats:
    present = sum(name in named.found for name in names)
    if allows_fewer:
        if extra := [name for name in named.others if re.fullmatch(r"pc[1-9]\d*", name)]:
            raise InputError(
                f"the model has {counted(len(names), 'component')}, but the scores have {extra[0]!r}",
                "Leave it out, or use the model that made these scores.",
            )
        names = names[: max(present, 1)]
    elif array and not present:
        names = [array]
    if absent := [name for name in names if name not in named.found]:
        more = f" and {len(absent) - _MOST_LISTED} more" if len(absent) > _MOST_LISTED else ""
        lacks = "the data frame has no column" if named.is_table else "the row has no value for"
        raise InputError(
            f"{lacks} {', '.join(map(repr, absent[:_MOST_LISTED]))}{more}",
            suggestion(absent[0], named.others),
        )
    if all(type(named.found[name]) is float for name in names):
        return np.array([named.found[name] for name in names])
    columns = [to_floats(named.found[name], _subject(named, name)) for name in names]
    for name, column in zip(names, columns, strict=True):
        if column.ndim > 1:
            raise InputError(f"{_subject(named, name)} holds vectors, not numbers")
        if column.shape != columns[0].shape:
            raise InputError(f"the columns {names[0]!r} and {name!r} have different lengths")
    return np.array(columns).T


def _series_keys(series: narwhals.Series[Any]) -> list[Any]:
    keys = series.to_list()
    if series.dtype == narwhals.Float32:  # so that 0.1 keeps its digits
        keys = [np.float32(key) if isinstance(key, float) else key for key in keys]
    # All but pandas keep NaN and NULL apart.
    if series.dtype.is_float() and not series.implementation.is_pandas_like():
        keys = ["NaN" if key != key else key for key in keys]
    return keys


def _keys(named: Named, name: str, values: Floats) -> Sequence[Any]:
    if values.ndim == 1:
        return [named.found[name]]
    column = narwhals.from_native(named.found[name], allow_series=True, pass_through=True)
    if isinstance(column, narwhals.Series):
        column = _series_keys(column)
    column = plain(column)
    if isinstance(column, str | bytes | dict) or not hasattr(column, "__len__"):
        return [column] * len(values)
    if len(column) != len(values):
        raise InputError(f"the group column {name!r} has {len(column)} values for {len(values)} rows")
    return list(column)
