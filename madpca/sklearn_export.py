"""A model as a fitted scikit-learn pipeline."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

if TYPE_CHECKING:
    from madpca.fitted import Fitted


def to_pipeline(model: Fitted, named: bool) -> Any:
    """With `named`, the pipeline checks a data frame's column names, as one fitted on a frame would."""
    width, k = model.n_features_in_, model.n_components_
    # The scaler centres, because PCA subtracts after projecting, which loses digits at large offsets.
    scaler = StandardScaler()
    scaler.mean_, scaler.scale_, scaler.var_ = model.center_.copy(), model.scale_.copy(), model.scale_**2
    scaler.n_samples_seen_ = model.n_samples_

    pca = PCA(n_components=k, whiten=model.options["whiten"])
    pca.mean_ = np.zeros(width)
    pca.n_components_, pca.n_samples_ = k, model.n_samples_
    pca.noise_variance_ = max(model.total_variance_ - model.explained_variance_.sum(), 0) / max(width - k, 1)
    for name in ("components_", "explained_variance_", "explained_variance_ratio_", "singular_values_"):
        setattr(pca, name, getattr(model, name).copy())

    steps = [scaler, pca]
    if model.options.get("missing") == "mean":
        steps.insert(0, SimpleImputer().fit([model.mean_]))
    for step in steps:
        step.n_features_in_ = width
    if named:
        steps[0].feature_names_in_ = model.feature_names_in_
    return make_pipeline(*steps)
