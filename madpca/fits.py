"""A model's numbers, as read from the database."""

from __future__ import annotations

import json
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from madpca.kernels.spectrum import read_array
from madpca.session import Floats, Session

# Over a row m of _models and its rows f of _fits.
FIT_COLUMNS = """
    CASE WHEN pg_catalog.row_number() OVER () = 1 THEN pg_catalog.to_jsonb(m) END,
    (m).created_at, f.group_key::pg_catalog.text, f.n, f.rows_dropped, f.total_variance,
    pg_catalog.array_send(ARRAY[f.mean, f.mean_residual, f.std_dev, f.scale, f.diagonal, f.eigenvalues]),
    pg_catalog.array_send(f.components)"""


@dataclass(frozen=True)
class Fit:
    """One group. Its arrays are decoded on first use, since a model can have thousands of groups."""

    key_json: str
    n: float
    rows_dropped: int
    total_variance: float
    _sent_vectors: bytes
    _sent_components: bytes

    @cached_property
    def key(self) -> dict[str, Any]:
        return dict(json.loads(self.key_json))

    @cached_property
    def vectors(self) -> dict[str, Floats]:
        names = ("mean", "mean_residual", "std_dev", "scale", "diagonal", "eigenvalues")
        return dict(zip(names, read_array(self._sent_vectors), strict=True))

    @cached_property
    def components(self) -> Floats:
        return read_array(self._sent_components)


@dataclass(frozen=True)
class Fits:
    """A row of `_models` and its groups."""

    name: str | None
    source: str
    columns: list[str]
    is_array: bool
    options: dict[str, Any]
    method: str
    solver: str
    created_at: datetime
    groups: list[Fit]

    @classmethod
    def from_rows(cls, rows: list[tuple[Any, ...]]) -> Fits:
        stored = rows[0][0]
        same = {
            name: stored[name] for name in ("source", "columns", "is_array", "options", "method", "solver")
        }
        return cls(
            name=stored["model"], created_at=rows[0][1], groups=[Fit(*row[2:]) for row in rows], **same
        )

    @classmethod
    def read(cls, session: Session, name: str) -> Fits:
        query = f"SELECT {FIT_COLUMNS} FROM @._read_model($1) AS r(m, fits), pg_catalog.unnest(fits) AS f"
        return cls.from_rows(session.rows(query, name))
