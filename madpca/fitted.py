"""What a model can do in memory, with no database: scikit-learn's attributes, and transforms."""

from __future__ import annotations

from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from madpca.errors import Error, InputError
from madpca.fits import Fit, Fits
from madpca.results import Rows
from madpca.session import Floats
from madpca.text import cell, counted

_MOST_IN_REPR = 10


class Fitted:
    """The numbers of a model as they were when it was read."""

    def __init__(self, fits: Fits) -> None:
        self._fits = fits

    @property
    def name(self) -> str | None:
        return self._fits.name

    @property
    def source(self) -> str:
        return self._fits.source

    @property
    def options(self) -> dict[str, Any]:
        """The options that it was fitted with."""
        return dict(self._fits.options)

    @property
    def method(self) -> str:
        return self._fits.method

    @property
    def solver(self) -> str:
        return self._fits.solver

    @property
    def created_at(self) -> datetime:
        return self._fits.created_at

    @property
    def group_keys(self) -> list[dict[str, Any]]:
        """The key of each group; `[{}]` without groups."""
        return [fit.key for fit in self._fits.groups]

    @property
    def _fit(self) -> Fit:
        if len(self._fits.groups) > 1:
            raise InputError(
                f"the model has {len(self._fits.groups)} groups, each with its own numbers",
                f"Choose one, as in model.group({self._fits.groups[0].key!r}).",
            )
        return self._fits.groups[0]

    @property
    def components_(self) -> Floats:
        """The unit eigenvectors, one a row."""
        return self._fit.components

    @property
    def eigenvalues_(self) -> Floats:
        """The whole spectrum, also beyond the kept components."""
        return self._fit.vectors["eigenvalues"]

    @property
    def total_variance_(self) -> float:
        return self._fit.total_variance

    @property
    def explained_variance_(self) -> Floats:
        return self.eigenvalues_[: self.n_components_]

    @property
    def explained_variance_ratio_(self) -> Floats:
        return self.explained_variance_ / (self.total_variance_ or 1)

    @property
    def singular_values_(self) -> Floats:
        return np.sqrt(self.explained_variance_ * (self._fit.n - int(self._fits.options["ddof"])))

    @property
    def mean_(self) -> Floats:
        return self._fit.vectors["mean"]

    @property
    def center_(self) -> Floats:
        """What is subtracted: the mean, or zeros without `center`."""
        return self.mean_ if self._fits.options["center"] else np.zeros_like(self.mean_)

    @property
    def scale_(self) -> Floats:
        """What is divided by: the standard deviation, or ones without `scale`."""
        return self._fit.vectors["scale"]

    @property
    def std_dev_(self) -> Floats:
        return self._fit.vectors["std_dev"]

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        columns = self._fits.columns
        names = [f"{columns[0]}[{i + 1}]" for i in range(len(self.mean_))] if self._fits.is_array else columns
        return np.array(names, dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self.mean_)

    @property
    def n_components_(self) -> int:
        return len(self.components_)

    @property
    def n_samples_(self) -> float:
        """The rows used, or the sum of their weights."""
        return int(self._fit.n) if self._fit.n.is_integer() else self._fit.n

    @property
    def rows_dropped_(self) -> int:
        return self._fit.rows_dropped

    def transform(self, x: ArrayLike) -> Floats:
        """The scores of rows in memory, NaN for a gap. A data frame's columns are matched by name."""
        values = to_numbers(x, self._fits.columns, self._fits.is_array)
        if values.shape[-1] != self.n_features_in_:
            raise InputError(f"the model needs {self.n_features_in_} values a row, not {values.shape[-1]}")
        if np.isinf(values).any():
            raise InputError(
                f'column "{self.feature_names_in_[np.nonzero(np.isinf(values))[-1][0]]}" holds infinity'
            )
        if self._fits.options.get("missing") == "mean":
            values = np.where(np.isnan(values), self.mean_, values)
        if self._fits.options["center"]:
            values = values - self.mean_ - self._fit.vectors["mean_residual"]
        return (values / self.scale_) @ self.components_.T / self._score_units()

    def inverse_transform(self, scores: ArrayLike) -> Floats:
        """Scores of the first components, or a data frame with `pc1`, `pc2`, ..., in the original units."""
        present = list(getattr(scores, "columns", []))
        names = [name for name in (f"pc{i + 1}" for i in range(self.n_components_)) if name in present]
        as_array = not names and "scores" in present
        wanted = ["scores"] if as_array else [f"pc{i + 1}" for i in range(max(len(names), 1))]
        values = to_numbers(scores, wanted, as_array)
        k = values.shape[-1]
        if k > self.n_components_:
            raise InputError(f"the model has {self.n_components_} components, not {k}")
        return (values * self._score_units()[:k]) @ self.components_[:k] * self.scale_ + self.center_

    def _score_units(self) -> Floats:
        return (
            np.sqrt(self.explained_variance_) if self._fits.options["whiten"] else np.ones(self.n_components_)
        )

    def to_sklearn(self) -> Any:
        """A fitted scikit-learn pipeline that gives the same scores."""
        try:
            from madpca.sklearn_export import to_pipeline
        except ModuleNotFoundError as error:
            raise Error("to_sklearn needs scikit-learn", "Run: pip install scikit-learn") from error
        return to_pipeline(self, named=not self._fits.is_array)

    def __repr__(self) -> str:
        fits = self._fits
        title = "Unstored model" if fits.name is None else f"Model {fits.name!r}"
        flags = [word for key, word in (("scale", "scaled"), ("whiten", "whitened")) if fits.options[key]]
        flags += [] if fits.options["center"] else ["not centred"]
        rows = f"{cell(sum(fit.n for fit in fits.groups))} rows of {cell(fits.source)}"
        if len(fits.groups) > 1:
            by = cell(", ".join(fits.options["group_by"]))
            return f"<{title}: {', '.join([f'{len(fits.groups)} groups by {by}', rows, *flags])}>"
        shape = f"{counted(self.n_components_, 'component')} of {counted(self.n_features_in_, 'feature')}"
        flags += [f"group {cell(self._fit.key)}"] if self._fit.key else []
        ratios = self.explained_variance_ratio_
        lines = zip(
            range(1, _MOST_IN_REPR + 1), self.explained_variance_, ratios, ratios.cumsum(), strict=False
        )
        table = Rows(["component", "eigenvalue", "proportion", "cumulative"], lines)
        return f"<{title}: {', '.join([shape, rows, *flags])}>\n{table!r}"


def to_numbers(x: Any, columns: list[str], is_array: bool) -> Floats:
    """One row or many. Whatever has names, such as a data frame, one of its rows or a dict, is read by name."""
    try:
        if hasattr(x, "keys") and not hasattr(x, "columns") and any(isinstance(key, str) for key in x.keys()):  # noqa: SIM118
            if absent := [name for name in columns if name not in x]:
                raise InputError(f"the row has no value for {', '.join(map(repr, absent))}")
            x = x[columns[0]] if is_array else [x[name] for name in columns]
        if hasattr(x, "columns"):
            import narwhals

            absent = [name for name in columns if name not in list(x.columns)]
            if absent:
                raise InputError(f"the data frame has no column {', '.join(map(repr, absent))}")
            series = [narwhals.from_native(x[name], series_only=True) for name in columns]
            if is_array:
                x = series[0].to_list()
            elif texts := [column.name for column in series if column.dtype == narwhals.String]:
                raise InputError(f"column {texts[0]!r} of the data frame is text, not a number")
            else:
                x = np.column_stack([column.cast(narwhals.Float64).to_numpy() for column in series])
        values = np.asarray(x, dtype=np.float64)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"the rows are not a table of numbers: {error}") from error
    if values.ndim not in (1, 2):
        raise InputError(f"expected a row or a table of rows, not {values.ndim} dimensions")
    return values
