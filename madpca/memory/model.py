"""What a model can do in memory, with no database: scikit-learn's attributes, and transforms."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from madpca.db.session import Floats
from madpca.errors import InputError, NotFoundError
from madpca.memory.group_keys import Key, rows_by_key
from madpca.memory.key_values import KeyColumn, key_json
from madpca.memory.model_numbers import GroupNumbers, ModelNumbers
from madpca.memory.projection import Projection
from madpca.results import Rows
from madpca.text import cell, counted

if TYPE_CHECKING:  # it loads narwhals, which only rows in memory need
    from madpca.memory.inputs import Input

_MOST_IN_REPR = 10
_VALUES_IN_A_BLOCK = 2**18


class InMemoryModel:
    """The numbers of a model as they were when it was read."""

    def __init__(self, numbers: ModelNumbers) -> None:
        self._numbers = numbers

    @property
    def name(self) -> str | None:
        return self._numbers.name

    @property
    def _stored_name(self) -> str:
        if self.name is None:
            raise InputError("this model is not stored in the database", "Give fit a name.")
        return self.name

    @property
    def source(self) -> str:
        return self._numbers.source

    @property
    def options(self) -> dict[str, Any]:
        """The options that it was fitted with."""
        return dict(self._numbers.options)

    @property
    def method(self) -> str:
        return self._numbers.method

    @property
    def solver(self) -> str:
        return self._numbers.solver

    @property
    def created_at(self) -> datetime:
        return self._numbers.created_at

    @property
    def group_keys(self) -> list[dict[str, Any]]:
        """The key of each group; `[{}]` without groups."""
        return [group.key for group in self._numbers.groups]

    @property
    def _group(self) -> GroupNumbers:
        if len(self._numbers.groups) > 1:
            raise InputError(
                f"the model has {len(self._numbers.groups)} groups, each with its own numbers",
                f"Choose one, as in model.group({self._numbers.groups[0].key!r}).",
            )
        return self._numbers.groups[0]

    @property
    def components_(self) -> Floats:
        """The unit eigenvectors, one a row."""
        return self._group.components

    @property
    def eigenvalues_(self) -> Floats:
        """The whole spectrum, also beyond the kept components."""
        return self._group.vectors["eigenvalues"]

    @property
    def total_variance_(self) -> float:
        return self._group.total_variance

    @property
    def explained_variance_(self) -> Floats:
        return self.eigenvalues_[: self.n_components_]

    @property
    def explained_variance_ratio_(self) -> Floats:
        return self.explained_variance_ / (self.total_variance_ or 1)

    @property
    def singular_values_(self) -> Floats:
        return np.sqrt(self.explained_variance_ * (self._group.n - int(self._numbers.options["ddof"])))

    @property
    def mean_(self) -> Floats:
        return self._group.vectors["mean"]

    @property
    def center_(self) -> Floats:
        """What is subtracted: the mean, or zeros without `center`."""
        return self.mean_ if self._numbers.options["center"] else np.zeros_like(self.mean_)

    @property
    def scale_(self) -> Floats:
        """What is divided by: the standard deviation, or ones without `scale`."""
        return self._group.vectors["scale"]

    @property
    def std_dev_(self) -> Floats:
        return self._group.vectors["std_dev"]

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        return np.array(self._numbers.feature_names[: self.n_features_in_], dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self.mean_)

    @property
    def n_components_(self) -> int:
        return len(self.components_)

    @property
    def n_samples_(self) -> float:
        """The rows used, or the sum of their weights."""
        return int(self._group.n) if self._group.n.is_integer() else self._group.n

    @property
    def rows_dropped_(self) -> int:
        return self._group.rows_dropped

    def transform(self, x: object) -> Floats:
        """The scores of one row or many in memory, NaN for a gap. Whatever has names is matched by name.

        With groups, each row is scored by the group that its own columns name, unless a group was chosen.
        """

        def scores(group: GroupNumbers, values: Floats) -> Floats:
            names, width = self._numbers.feature_names, group.components.shape[1]
            if values.shape[1] != width:
                raise InputError(f"the model needs {width} values a row, not {values.shape[1]}")
            if np.isinf(values).any():
                raise InputError(f'column "{names[np.isinf(values).any(axis=0).argmax()]}" holds infinity')
            return self._projection(group).scores(values)

        return self._by_group(self._read_rows(x), scores, self._numbers.largest_shape[0])

    def inverse_transform(self, scores: object) -> Floats:
        """Scores of the first components, by position or as `pc1`, `pc2`, ..., in the original units."""
        most, width = self._numbers.largest_shape

        def reconstruct(group: GroupNumbers, values: Floats) -> Floats:
            k = len(group.components)
            # Beside a group with more components, the scores of this one end in gaps.
            if values.shape[1] > most or not np.isnan(values[:, k:]).all():
                raise InputError(f"the model has {counted(k, 'component')}, not {values.shape[1]}")
            if np.isinf(values).any():
                raise InputError("the scores hold infinity")
            return self._projection(group).reconstruct(values[:, :k])

        names = [f"pc{i + 1}" for i in range(most)]
        return self._by_group(self._read(scores, names, "scores", allows_fewer=True), reconstruct, width)

    def _read(self, x: object, columns: list[str], array: str | None, allows_fewer: bool = False) -> Input:
        from madpca.memory.inputs import read

        group_by = [] if self._numbers.is_chosen else self._numbers.options["group_by"]
        return read(x, columns, array, group_by, allows_fewer)

    def _read_rows(self, x: object) -> Input:
        array = self._numbers.columns[0] if self._numbers.is_array else None
        return self._read(x, self._numbers.feature_names, array)

    def _by_group(self, rows: Input, compute: Callable[[GroupNumbers, Floats], Floats], width: int) -> Floats:
        """Each row's result from its own group, filled up with NaN to `width`."""
        count, size = rows.values.shape
        result = np.full((count, width), np.nan)
        step = max(_VALUES_IN_A_BLOCK // max(size, 1), 1)
        for group, own in self._rows_of_groups(rows) if rows.keys else [(self._group, range(count))]:
            # Even no rows are checked for their width. A slice spares a copy.
            for start in range(0, max(len(own), 1), step):
                block = own[start : start + step] if rows.keys else slice(start, start + step)
                computed = compute(group, rows.take(block))
                result[block, : computed.shape[1]] = computed
        return result[0] if rows.is_one_row else result

    def _rows_of_groups(self, rows: Input) -> list[tuple[GroupNumbers, Sequence[int]]]:
        parts = rows_by_key(rows.keys)
        found = list(zip(self._find_groups([key for key, _ in parts]), parts, strict=True))
        if unknown := [part for group, part in found if group is None]:
            count = counted(sum(len(own) for _, own in unknown), "row")
            message = f"{count} got NaN, for an unknown group such as {key_json(unknown[0][0])}"
            warnings.warn(message, stacklevel=4)
        return [(group, own) for group, (_, own) in found if group is not None]

    def _find_groups(self, keys: Sequence[Key]) -> list[GroupNumbers | None]:
        index = self._numbers.index
        found = [index.find(key) for key in keys]
        if undecided := {i: column for i, column in enumerate(found) if isinstance(column, KeyColumn)}:
            stored = self._stored_keys([keys[i] for i in undecided], next(iter(undecided.values())))
            for i, key in zip(undecided, stored, strict=True):
                found[i] = None if key is None else index.find(key)
        return [self._numbers.groups[at] if isinstance(at, int) else None for at in found]

    def _stored_keys(self, keys: Sequence[Key], column: KeyColumn) -> list[Key | None]:
        """For keys that only a server can compare, the stored key that each one matches."""
        raise NotFoundError(
            f"no group is written as {key_json(keys[0])}, and only the server can tell whether one equals it"
            f" in the column {column.name!r}, of type {column.type}",
            "Write the key as group_keys shows it, or use a stored model that has its connection.",
        )

    def _projection(self, group: GroupNumbers) -> Projection:
        self._numbers.check_plain()
        options = self._numbers.options
        return Projection(
            **{name: group.vectors[name] for name in ("mean", "mean_residual", "scale", "eigenvalues")},
            components=group.components,
            center=options["center"],
            whiten=options["whiten"],
            fills_gaps=options.get("missing") == "mean",
        )

    def __repr__(self) -> str:
        numbers = self._numbers
        title = "Unstored model" if numbers.name is None else f"Model {numbers.name!r}"
        flags = [word for key, word in (("scale", "scaled"), ("whiten", "whitened")) if numbers.options[key]]
        flags += [] if numbers.options["center"] else ["not centred"]
        rows = f"{cell(sum(group.n for group in numbers.groups))} rows of {cell(numbers.source)}"
        if len(numbers.groups) > 1:
            by = cell(", ".join(numbers.options["group_by"]))
            return f"<{title}: {', '.join([f'{len(numbers.groups)} groups by {by}', rows, *flags])}>"
        shape = f"{counted(self.n_components_, 'component')} of {counted(self.n_features_in_, 'feature')}"
        flags += [f"group {cell(self._group.key)}"] if self._group.key else []
        ratios = self.explained_variance_ratio_
        lines = zip(
            range(1, _MOST_IN_REPR + 1), self.explained_variance_, ratios, ratios.cumsum(), strict=False
        )
        table = Rows(["component", "eigenvalue", "proportion", "cumulative"], lines)
        return f"<{title}: {', '.join([shape, rows, *flags])}>\n{table!r}"
