"""A model as a fitted scikit-learn pipeline, which fits again with the model's own options."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.pipeline import make_pipeline
from sklearn.utils.extmath import svd_flip
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from madpca.db.session import Floats
from madpca.errors import InputError
from madpca.memory.model import InMemoryModel
from madpca.memory.projection import Projection

_READING = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """madpca's PCA on rows in memory. The parameters are the options of `fit`.

    scikit-learn's own steps cannot stand in: they always centre, fix `ddof`, and do not drop rows with gaps.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        variance: float | None = None,
        center: bool = True,
        scale: bool = False,
        whiten: bool = False,
        ddof: int = 1,
        missing: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.variance = variance
        self.center = center
        self.scale = scale
        self.whiten = whiten
        self.ddof = ddof
        self.missing = missing

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "error"
        return tags

    def fit(self, X: Any, y: object = None) -> PCA:
        """Find the components by an SVD."""
        x = self._rows_to_fit(validate_data(self, X, **_READING))
        self._check_options(*x.shape)
        mean = np.nanmean(x, axis=0)
        residual = np.nanmean(x - mean, axis=0)
        centred = np.nan_to_num(x - mean - residual)
        # A column that varies only in its last bit or two is constant.
        centred[:, centred.std(axis=0) <= 2.001 * np.spacing(np.abs(mean))] = 0
        divisor = len(x) - self.ddof
        std_dev = np.sqrt((centred**2).sum(axis=0) / divisor)
        scale = np.where(self.scale & (std_dev > 0), std_dev, 1)
        z = (centred if self.center else np.where(np.isnan(x), mean, x)) / scale / np.sqrt(divisor)
        _, roots, vectors = np.linalg.svd(z, full_matrices=False)
        _, vectors = svd_flip(None, vectors, u_based_decision=False)
        # As in SQL, an eigenvalue is zero if it is within the rounding of the features that it combines.
        roots[roots <= 3e-7 * (np.abs(vectors) @ np.linalg.norm(z, axis=0))] = 0
        order = np.argsort(-roots, kind="stable")
        eigenvalues = roots[order] ** 2
        kept = vectors[order[: self._count(eigenvalues)]]
        flags = {"center": self.center, "whiten": self.whiten, "fills_gaps": self.missing == "mean"}
        return self._keep(Projection(mean, residual, scale, kept, eigenvalues, **flags), len(x), (z**2).sum())

    def _rows_to_fit(self, x: Floats) -> Floats:
        gaps = np.isnan(x)
        dropped = gaps.any(axis=1)
        if self.missing == "mean":
            if gaps.all(axis=0).any():
                raise InputError(f"the column at index {gaps.all(axis=0).argmax()} has no values")
            return x
        if dropped.mean() > (0 if self.missing == "error" else 0.5 if self.missing is None else 1):
            raise InputError(
                f"{dropped.sum()} of {len(x)} rows have a missing value", 'Set missing to "drop" or "mean".'
            )
        return x[~dropped]

    def _check_options(self, n: int, width: int) -> None:
        k, share, most = self.n_components, self.variance, min(n, width)
        for holds, name, wanted in (
            (self.missing in (None, "drop", "mean", "error"), "missing", '"drop", "mean" or "error"'),
            (0 <= self.ddof < n, "ddof", f"at least 0 and less than n_samples={n}"),
            (k is None or (isinstance(k, Integral) and 1 <= k <= most), "n_components", f"1 to {most}"),
            (share is None or (isinstance(share, Real) and 0 < share <= 1), "variance", "in (0, 1]"),
        ):
            if not holds:
                raise InputError(f"{name} must be {wanted}, not {getattr(self, name)!r}")

    def _count(self, eigenvalues: Floats) -> int:
        k = self.n_components or len(eigenvalues)
        if self.whiten and not eigenvalues.any():
            raise InputError("the rows have no variance to whiten")
        if self.whiten or self.variance is not None:
            k = min(k, max(int(np.count_nonzero(eigenvalues)), 1))
        if self.variance is not None and self.variance < 1:
            k = min(k, 1 + int((eigenvalues.cumsum() < eigenvalues.sum() * (self.variance - 1e-12)).sum()))
        return k

    def _keep(self, projection: Projection, n: float, total_variance: float) -> PCA:
        k, width = projection.components.shape
        self._projection = projection
        self.components_, self.mean_, self.scale_ = projection.components, projection.mean, projection.scale
        self.n_components_ = self._n_features_out = k
        self.n_samples_, self.n_features_in_ = n, width
        self.explained_variance_ = projection.eigenvalues[:k]
        self.explained_variance_ratio_ = self.explained_variance_ / (total_variance or 1)
        self.singular_values_ = np.sqrt(self.explained_variance_ * (n - self.ddof))
        rest = max(total_variance - self.explained_variance_.sum(), 0)
        self.noise_variance_ = rest / (width - k) if k < width else 0.0
        return self

    def _read(self, X: Any) -> Floats:
        check_is_fitted(self)
        x: Floats = validate_data(self, X, reset=False, **_READING)
        return x

    def transform(self, X: Any) -> Floats:
        """The scores. A row with a gap gets NaN, unless `missing` is "mean"."""
        x = self._read(X)
        return self._projection.scores(x)

    def inverse_transform(self, X: Any) -> Floats:
        """Scores of the first components, in the original units."""
        check_is_fitted(self)
        scores = check_array(X, **_READING)
        if scores.shape[1] > self.n_components_:
            raise InputError(f"the model has {self.n_components_} components, not {scores.shape[1]}")
        return self._projection.reconstruct(scores)

    def score_samples(self, X: Any) -> Floats:
        """Each row's log-likelihood under probabilistic PCA, as in scikit-learn's PCA. NaN for a gap."""
        x = self._read(X)
        z, scores = self._projection.standardize(x), replace(self._projection, whiten=False).scores(x)
        terms = (scores**2 / self.explained_variance_ + np.log(self.explained_variance_)).sum(axis=1)
        if rest := self.n_features_in_ - self.n_components_:
            errors = ((z - scores @ self.components_) ** 2).sum(axis=1)
            terms += errors / self.noise_variance_ + rest * np.log(self.noise_variance_)
        return np.asarray(-(terms + self.n_features_in_ * np.log(2 * np.pi)) / 2 - np.log(self.scale_).sum())

    def score(self, X: Any, y: object = None) -> float:
        """The mean log-likelihood of the rows that have scores, which a search maximises by default."""
        return float(np.nanmean(self.score_samples(X)))


def to_pipeline(model: InMemoryModel) -> Any:
    """Unless the feature is an array, the pipeline checks a frame's column names, as one fitted on a frame would."""
    options, projection = model.options, deepcopy(model._projection(model._group))
    pca = PCA(**{name: options[name] for name in PCA().get_params() if name in options})
    if not model._numbers.is_array:
        pca.feature_names_in_ = model.feature_names_in_
    return make_pipeline(pca._keep(projection, model.n_samples_, model.total_variance_))
