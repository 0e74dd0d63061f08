"""One group column's values, compared as PostgreSQL compares its type."""

import json
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from typing import Any
from uuid import UUID

import numpy as np

from madpca.errors import InputError
from madpca.memory.cells import plain

_NUMBER_WORDS = ("NaN", "Infinity", "-Infinity")  # JSON has them only as strings


def python_value(value: Any) -> Any:
    """A library's own value as one of Python's."""
    value = plain(value)
    if isinstance(value, Enum):  # SQLAlchemy stores a member's name
        return value.value if isinstance(value, str | int) else value.name
    if isinstance(value, np.datetime64):
        return (value if value.dtype == "datetime64[D]" else value.astype("datetime64[us]")).item()
    if isinstance(value, np.timedelta64):
        return value.astype("timedelta64[us]").item()
    if isinstance(value, np.floating):  # by its digits, as PostgreSQL writes a real
        return float(str(value))
    return value.item() if isinstance(value, np.generic) else value


def key_json(value: Any) -> str:
    """A key, or one of its values, as PostgreSQL writes it. `json.dumps` would round a Decimal."""
    value = python_value(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key_json(str(k))}: {key_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple | np.ndarray):
        return "[" + ", ".join(map(key_json, value)) + "]"
    if isinstance(value, float) and value != value:
        return "null"
    if isinstance(value, float | Decimal):
        number = Decimal(str(value))
        return str(number) if number.is_finite() else f'"{number}"'
    return json.dumps(value, default=_as_text, ensure_ascii=False)


def _as_text(value: Any) -> str:
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(timezone.utc)
    if isinstance(value, date | time):
        return re.sub(r"(\.\d*?[1-9])0+(?!\d)", r"\1", value.isoformat())
    if isinstance(value, timedelta):
        return f"{value.days} days +{value.seconds}.{value.microseconds:06} seconds"
    return f"\\x{value.hex()}" if isinstance(value, bytes | memoryview) else str(value)


# Each function below gives equal values of its type one form.
# It raises TypeError for a value of another type, and ValueError for text that only the server can read.


def _as_json(value: Any) -> Hashable:
    def number(digits: str) -> dict[str, tuple[str]]:
        return {"": (str(Fraction(digits)),)}

    return json.dumps(json.loads(key_json(value), parse_int=number, parse_float=number), sort_keys=True)


def _number(value: Any) -> Decimal | str:
    if isinstance(value, bool) or not (isinstance(value, int | float | Decimal) or value in _NUMBER_WORDS):
        raise TypeError
    number = Decimal(str(value))
    return number if number.is_finite() else str(number)


def _real(value: Any) -> Hashable:
    """Libraries widen a real to a float, which gives it more digits."""
    with np.errstate(over="ignore"):
        is_widened = isinstance(value, float) and float(np.float32(value)) == value
    return _number(python_value(np.float32(value)) if is_widened else value)


def _boolean(value: Any) -> Hashable:
    if not isinstance(value, bool):
        raise TypeError
    return value


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _padded(value: Any) -> Hashable:
    return _text(value).rstrip(" ")


def _caseless(value: Any) -> Hashable:
    """The case of other letters depends on the server's locale."""
    return _text(value).encode("ascii").lower()


def _uuid(value: Any) -> Hashable:
    return value if isinstance(value, UUID) else UUID(_text(value))


def _moment(value: Any) -> datetime:
    if isinstance(value, str):
        # Python 3.10 reads a fraction only if it has 3 or 6 digits.
        return datetime.fromisoformat(re.sub(r"\.\d+", lambda digits: digits[0].ljust(7, "0"), value))
    if not isinstance(value, date):
        raise TypeError
    return value if isinstance(value, datetime) else datetime.combine(value, time())


def _timestamp(value: Any, has_zone: bool = False) -> datetime:
    moment = _moment(value)
    if bool(moment.tzinfo) != has_zone:
        raise TypeError
    return moment.astimezone(timezone.utc) if has_zone else moment


def _date(value: Any) -> Hashable:
    """pandas holds a date as its midnight."""
    moment = _timestamp(value)
    if moment.time() != time():
        raise TypeError
    return moment.date()


_FORMS: dict[str, Callable[[Any], Hashable]] = {
    **{f"pg_catalog.{name}": _number for name in ("int2", "int4", "int8", "float8", "numeric")},
    **{f"pg_catalog.{name}": _text for name in ("text", "varchar", "name")},
    **{f"pg_catalog.{name}": _as_json for name in ("json", "jsonb")},
    "pg_catalog.float4": _real,
    "pg_catalog.bool": _boolean,
    "pg_catalog.bpchar": _padded,
    "pg_catalog.uuid": _uuid,
    "pg_catalog.date": _date,
    "pg_catalog.timestamp": _timestamp,
    "pg_catalog.timestamptz": partial(_timestamp, has_zone=True),
}

_READERS: list[tuple[type, Callable[[str], Any]]] = [
    (bool, lambda text: text == "true"),
    (int, int),
    (float, float),
    (Decimal, Decimal),
    (UUID, UUID),
    (datetime, _moment),
    (date, date.fromisoformat),
]


def _sql_text(value: Any) -> str:
    """The text by which SQL compares a key with those of another type."""
    if isinstance(value, float | Decimal):
        digits = format(Decimal(str(value)), "f")
        return digits.removesuffix(".0") if isinstance(value, float) else digits
    return value if isinstance(value, str) else key_json(value).strip('"')


@dataclass(frozen=True)
class Written:
    """A value that is known only by how it is written, so the server may find it equal to others."""

    json: Hashable


class KeyColumn:
    """`recorded` is the column's entry in the model's `key_types`; `stored` has each group's value."""

    def __init__(self, name: str, recorded: Mapping[str, Any], stored: Sequence[Any]) -> None:
        self.name = name
        self.type: str = (recorded.get("type") or _evident_type(stored)).replace('"', "")
        self._form = _caseless if self.type.endswith(".citext") else _FORMS.get(self.type)
        # Another collation may ignore case or accents.
        self._is_bytewise = recorded.get("collation") in (None, '"C"', '"POSIX"')
        self._holds: dict[type, bool] = {}
        self.forms = [self._form_of(value) for value in stored]
        self._known = set(self.forms)
        self._is_complete = self._is_bytewise and not any(isinstance(form, Written) for form in self._known)
        pairs = zip(stored, self.forms, strict=True)
        self._by_text = {_sql_text(value): form for value, form in pairs if value is not None}
        self._by_float: dict[float, list[Decimal]] = {}
        for form in self._known:
            if isinstance(form, Decimal):
                self._by_float.setdefault(float(form), []).append(form)

    def _form_of(self, value: Any) -> Hashable:
        if value is None:
            return None
        try:
            return self._form(value) if self._form else Written(_as_json(value))
        except (ValueError, OverflowError):
            return Written(_as_json(value))
        except TypeError:
            if self._form in (_number, _real, _boolean) and isinstance(value, str):
                return self._by_text.get(value, value)
            if self._form in (_text, _padded, _caseless) and self._is_held_by(type(value)):
                return self._form_of(_sql_text(value))
            given = type(value).__name__
            if isinstance(value, datetime):
                given += " with a time zone" if value.tzinfo else " without a time zone"
            raise InputError(
                f"the group column {self.name!r} is of type {self.type.rpartition('.')[2]} in the model,"
                f" but its value {key_json(value)} is of type {given}",
                "Convert the column to the model's type.",
            ) from None

    def _is_held_by(self, kind: type) -> bool:
        """Whether each stored text is that of a value of this type. An integer would make 1 of '01'."""
        if kind not in self._holds:
            read = next((read for base, read in _READERS if issubclass(kind, base)), None)
            try:
                self._holds[kind] = read is not None and all(_sql_text(read(t)) == t for t in self._by_text)
            except (ValueError, ArithmeticError):
                self._holds[kind] = False
        return self._holds[kind]

    def candidates(self, value: Any) -> list[Hashable]:
        """The forms that a value can stand for. pandas writes both NULL and NaN as NaN."""
        value = python_value(value)
        if isinstance(value, float) and value != value:
            return [None, "NaN"] if self._form in (_number, _real) else [None]
        # `group_keys` rounds a long fraction to a float, and pandas does that to a large integer.
        near = self._by_float.get(value, []) if isinstance(value, float) else []
        if len(near) > 1 or (near and near[0] != near[0].to_integral_value()):
            return [*near]
        return [self._form_of(value)]

    def settles(self, form: Hashable) -> bool:
        """Whether the server would find this value equal to no stored value of another form."""
        return form is None or (self._is_complete and not isinstance(form, Written))


def _evident_type(stored: Sequence[Any]) -> str:
    """For a model that did not record its types."""
    are_numbers = any(type(value) in (int, Decimal) for value in stored) and all(
        type(value) in (int, Decimal) or value in (None, *_NUMBER_WORDS) for value in stored
    )
    return "pg_catalog.numeric" if are_numbers else "unknown"
