"""Finding a key's group in memory, by the rule that `apply` follows in SQL."""

import json
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import product
from typing import Any
from uuid import UUID

import numpy as np

from madpca.errors import InputError
from madpca.memory.key_values import KeyColumn, key_json
from madpca.text import suggestion

Key = Mapping[str, Any]


class GroupIndex:
    """`keys` are the groups' keys as they are stored."""

    def __init__(self, group_by: Sequence[str], key_types: Mapping[str, Any], keys: Sequence[str]) -> None:
        self._keys = keys
        values = [exact_key(text) for text in keys]
        self._columns = [
            KeyColumn(name, key_types.get(name, {}), [key[name] for key in values]) for name in group_by
        ]
        self._positions = {tuple(c.forms[i] for c in self._columns): i for i in range(len(keys))}

    def find(self, key: Key) -> int | KeyColumn | None:
        """The position of the key's group, None if there is none, or a column that only the server can compare."""
        self._check_columns(key)
        candidates = [column.candidates(key[column.name]) for column in self._columns]
        found = sorted(self._positions[forms] for forms in product(*candidates) if forms in self._positions)
        if len(found) > 1:
            raise InputError(
                f"the key {dict(key)!r} could be the group {self._keys[found[0]]} or {self._keys[found[1]]}",
                "A float cannot tell them apart. Give an int or a Decimal, or None for NULL.",
            )
        if found:
            return found[0]
        for column, forms in zip(self._columns, candidates, strict=True):
            if not all(map(column.settles, forms)):
                return column
        return None

    def _check_columns(self, key: Key) -> None:
        names = [column.name for column in self._columns]
        listed = f"Its group columns are {', '.join(map(repr, names))}." if names else "It has no groups."
        if unknown := [name for name in key if name not in names]:
            raise InputError(
                f"the model has no group column {unknown[0]!r}", suggestion(str(unknown[0]), names) or listed
            )
        if absent := [name for name in names if name not in key]:
            raise InputError(f"there is no value for the group column {absent[0]!r}", listed)


def exact_key(text: str) -> Any:
    """A key's JSON, with no number rounded."""
    return json.loads(text, parse_float=Decimal)


def rows_by_key(columns: Mapping[str, Sequence[Any]]) -> list[tuple[Key, list[int]]]:
    """Each distinct key in the group columns, with the positions of its rows."""

    def distinct(value: Any) -> object:
        kind = type(value)
        if kind in (str, int, bool, date, UUID) or (kind in (float, np.float32) and value == value):
            return kind, value
        # Python finds no NaN equal to another, and does not tell the two passes of a repeated hour apart.
        return (value, value.fold) if isinstance(value, datetime) else (kind, key_json(value))

    rows: dict[object, list[int]] = {}
    for i, key in enumerate(zip(*(map(distinct, column) for column in columns.values()), strict=True)):
        rows.setdefault(key, []).append(i)
    return [({name: column[same[0]] for name, column in columns.items()}, same) for same in rows.values()]
