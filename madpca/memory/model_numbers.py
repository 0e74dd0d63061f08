"""A model's numbers, as read from the database."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from madpca.db.entry_points import READ_MODEL
from madpca.db.session import Floats, Opaque, Session
from madpca.errors import InputError
from madpca.kernels.spectrum import read_array
from madpca.memory.group_keys import GroupIndex

# Reads a relation of one row: a row of _models, and its array of _fits. Each row of the result has one group's
# numbers, and then what only the first row needs to say of the whole model.
FITS_QUERY = """
    SELECT (f).group_key::pg_catalog.text, (f).n, (f).rows_dropped, (f).total_variance,
        CASE WHEN (f).n_components > 0 THEN pg_catalog.array_send(
            ARRAY[(f).mean, (f).mean_residual, (f).std_dev, (f).scale, (f).diagonal, (f).eigenvalues]) END,
        CASE WHEN (f).n_components > 0 THEN pg_catalog.array_send((f).components) END,
        CASE WHEN (m).model IS NULL THEN pg_catalog.record_send(f) END, pg_catalog.pg_typeof(f)::pg_catalog.oid,
        CASE WHEN place = 1 THEN pg_catalog.to_jsonb(m) END, (m).created_at,
        CASE WHEN place = 1 AND (m).model IS NULL THEN pg_catalog.record_send(m) END
    FROM (SELECT m, pg_catalog.unnest(fits), pg_catalog.generate_series(1, pg_catalog.cardinality(fits))
          FROM {} AS r(m, fits)) AS each_fit(m, f, place)"""


@dataclass(frozen=True)
class GroupNumbers:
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
class ModelNumbers:
    """A row of `_models` and its groups."""

    name: str | None
    source: str
    columns: list[str]
    is_array: bool
    options: dict[str, Any]
    method: str
    solver: str
    created_at: datetime
    key_types: dict[str, Any] | None
    groups: list[GroupNumbers]
    # An unstored model and its fits as the server made them, for the server to write as a document.
    unstored: list[Opaque] = field(repr=False)
    is_chosen: bool = False  # whether the caller picked its one group, which then serves every row

    def check_plain(self) -> None:
        """Python takes a row's values as they are, so any kind of feature that changes them would score wrongly."""
        if kinds := self.options.get("kinds"):
            raise InputError(f"only the server can compute these features: {kinds}", "Use apply.")

    @cached_property
    def index(self) -> GroupIndex:
        keys = [fit.key_json for fit in self.groups]
        return GroupIndex(self.options["group_by"], self.key_types or {}, keys)

    @cached_property
    def inputs_json(self) -> str:
        """What a row and its key are laid out by, for `_model_taking` to compare with the stored model."""
        names = {"columns": self.columns, "is_array": self.is_array, "group_by": self.options["group_by"]}
        return json.dumps(names | {"key_types": self.key_types}, ensure_ascii=False)

    @cached_property
    def feature_names(self) -> list[str]:
        """An array's are those of the widest group."""
        width = self.largest_shape[1]
        return [f"{self.columns[0]}[{i + 1}]" for i in range(width)] if self.is_array else self.columns

    @cached_property
    def largest_shape(self) -> tuple[int, int]:
        """The most components, and the most features, of any group."""
        counts, widths = zip(*(fit.components.shape for fit in self.groups), strict=True)
        return max(counts), max(widths)

    @classmethod
    def from_rows(cls, rows: list[tuple[Any, ...]]) -> ModelNumbers:
        groups, sent_fits = [], []
        for key, n, rows_dropped, total_variance, vectors, components, sent_fit, *_ in rows:
            sent_fits.append(sent_fit)
            if components is not None:
                groups.append(GroupNumbers(key, n, rows_dropped, total_variance, vectors, components))
        *_, fit_type, stored, created_at, sent_model = rows[0]
        names = ("source", "columns", "is_array", "options", "method", "solver")
        same = {name: stored[name] for name in names} | {"key_types": stored.get("key_types")}
        unstored = [Opaque(sent_model), Opaque.array(fit_type, sent_fits)] if sent_model else []
        return cls(name=stored["model"], created_at=created_at, groups=groups, unstored=unstored, **same)

    @classmethod
    def read(cls, session: Session, name: str) -> ModelNumbers:
        return cls.from_rows(session.rows(FITS_QUERY.format(READ_MODEL), name))
