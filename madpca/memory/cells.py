"""Values in memory as arrays of floats, with NaN for whatever is missing."""

from collections.abc import Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

from madpca.db.session import Floats
from madpca.errors import InputError

_PLAIN = (float, int, Real, Decimal, np.bool_, type(None))
_TEXT, _TIME = "text", "a date or a time"
_REFUSED_KINDS = {"U": _TEXT, "S": _TEXT, "T": _TEXT, "M": _TIME, "m": _TIME, "c": "complex"}


def plain(value: Any) -> Any:
    """A library's own cell or column as a value, a list or an array. Each mark of a gap becomes None."""
    if isinstance(value, float | int | str | list | tuple) or type(value) is np.ndarray:
        return value
    import narwhals  # here, since it is slow to load and most calls meet no data frame

    pandas = narwhals.dependencies.get_pandas()
    if value is np.ma.masked or (pandas and (value is pandas.NA or value is pandas.NaT)):
        return None
    value = narwhals.from_native(value, allow_series=True, pass_through=True)
    if isinstance(value, narwhals.Series):
        # Arrow's to_numpy would put a value in the place of a category's NULL.
        kind = value.dtype
        is_numbers = kind.is_float() or kind.is_integer() or kind in (narwhals.List, narwhals.Array)
        return value.to_numpy() if is_numbers else value.to_list()
    # Arrow's scalars and arrays, SciPy's sparse arrays, and pgvector's classes.
    for method in ("as_py", "to_pylist", "toarray", "to_list"):
        if hasattr(type(value), method):
            return getattr(value, method)()
    return value


def to_floats(value: Any, what: str) -> Floats:
    """A number, a vector or a table of them. `what` is the subject of the error for anything else."""
    value = plain(value)
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return value.astype(np.float64, copy=False)
    if _are_plain({type(value)}):
        return _cast(value, what)
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return _from_items(value, what)
    array = np.asanyarray(value)
    if array.dtype.kind in "biuf":
        return np.asarray(np.ma.filled(array.astype(np.float64, copy=False), np.nan))
    if array.dtype.kind == "O" and array.ndim > 0:
        return _from_items(array.tolist(), what)
    kind = _TIME if isinstance(value, date | time | timedelta) else f"of type {type(value).__name__}"
    raise InputError(f"{what} is {_REFUSED_KINDS.get(array.dtype.kind, kind)}, not a number")


def _cast(numbers: Any, what: str) -> Floats:
    try:
        return np.array(numbers, dtype=np.float64)
    except (OverflowError, ValueError) as error:
        raise InputError(f"{what} is not usable: {error}") from error


def _are_plain(types: set[type]) -> bool:
    return all(issubclass(kind, _PLAIN) for kind in types) and np.timedelta64 not in types


def _from_items(items: Sequence[Any], what: str) -> Floats:
    # NumPy alone would read text as numbers and lose masks, so it gets only what is known to be plain.
    types = set(map(type, items))
    is_table = types <= {list, tuple} and len(set(map(len, items))) == 1
    if _are_plain(set(map(type, chain.from_iterable(items))) if is_table else types):
        return _cast(items, what)
    arrays = [to_floats(item, what) for item in items]
    # A missing vector is a row of gaps.
    shapes = sorted({array.shape for array in arrays if array.ndim > 0 or not np.isnan(array)})
    if len(shapes) > 1:
        sizes = " and ".join("×".join(map(str, shape)) or "one number" for shape in shapes[:2])
        raise InputError(f"the rows are not a table of numbers: they have different sizes, {sizes}")
    stacked = np.empty((len(arrays), *(shapes[0] if shapes else ())))
    for i, array in enumerate(arrays):
        stacked[i] = array
    return stacked
