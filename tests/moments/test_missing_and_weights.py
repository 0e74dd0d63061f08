"""Gaps and weights, with every method and with groups."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from support import every_method, every_way

with_and_without_groups = pytest.mark.parametrize("grouped", [False, True], ids=["plain", "grouped"])
as_columns_and_array = pytest.mark.parametrize("as_array", [False, True], ids=["columns", "array"])


def with_gaps(x, share):
    x = np.where(np.random.default_rng(2).random(x.shape) < share, np.nan, x)
    return x, [
        [None if np.isnan(value) and i % 2 else value for value in row] for i, row in enumerate(x.tolist())
    ]


def parts(model, labels, grouped):
    """Each group's model, and which rows are its own."""
    if not grouped:
        return [(model, labels == labels)]
    return [(model.group(g=str(g)), labels == g) for g in (0, 1)]


@every_way
def test_more_than_half_the_rows_go_only_when_asked(lab, way):
    x, rows = with_gaps(oracle.correlated(200, 4), 0.3)
    lab.table("t", rows)
    model = lab.fit(way, "t", missing="drop")
    complete = x[~np.isnan(x).any(axis=1)]
    oracle.assert_model(model, complete)
    assert model.rows_dropped_ == 200 - len(complete) > 100
    worst = np.isnan(x).sum(axis=0)
    assert lab.noticed(
        f'dropped {model.rows_dropped_} of 200 .* most in "x{worst.argmax() + 1}" \\({worst.max()}\\)'
    )


@every_method
@with_and_without_groups
@as_columns_and_array
def test_filling_in_the_mean(lab, method, grouped, as_array):
    labels = np.arange(9000) % 2
    x, rows = with_gaps(oracle.correlated(9000, 3) + np.outer(labels, [9, 0, 5]) + 1e7, 0.2)
    lab.table("t", rows, as_array=as_array, g=("text", labels.tolist()))
    fitted = lab.db.fit("m", "t", method=method, missing="mean", group_by=["g"] * grouped, scale=True)
    fitted.apply("t", "out", layout="array")
    scores = lab.matrix("SELECT scores FROM out ORDER BY id")
    for model, own in parts(fitted, labels, grouped):
        filled = np.where(np.isnan(x[own]), 1e7 + np.nanmean(x[own] - 1e7, axis=0), x[own])
        oracle.assert_model(model, filled, scale=True)
        expected = oracle.pca(filled, scale=True).scores
        assert model.rows_dropped_ == 0
        assert_allclose(scores[own], expected, atol=1e-7)
        assert_allclose(model.transform(x[own]), expected, atol=1e-7)
        assert_allclose(
            model.project(x[own][np.isnan(x[own]).any(axis=1)][0]),
            expected[np.isnan(x[own]).any(axis=1)][0],
            atol=1e-7,
        )
        if as_array:
            assert_allclose(model.to_sklearn().transform(x[own]), expected, atol=1e-7)


@every_method
@with_and_without_groups
@as_columns_and_array
def test_a_weight_of_three_is_three_copies(lab, method, grouped, as_array):
    labels = np.arange(9000) % 2
    x = oracle.correlated(9000, 3) + np.outer(labels, [9, 0, 5]) + 1.7e12
    weights = np.random.default_rng(3).integers(0, 4, 9000)
    weights[:5], x[:5] = 0, -1e100
    extra = {"g": ("text", [*labels.tolist(), 0]), "w": ("int", [*weights.tolist(), None])}
    lab.table("t", np.vstack([x, x[-1]]), as_array=as_array, **extra)
    fitted = lab.db.fit("m", "t", method=method, weights="w", group_by=["g"] * grouped, memory_mb=8)
    assert lab.noticed('dropped 1 of .* "w"')
    for model, own in parts(fitted, labels, grouped):
        oracle.assert_model(model, np.repeat(x[own], weights[own], axis=0))
        assert model.n_samples_ == weights[own].sum()


@every_way
def test_fractional_weights_with_gaps(lab, way):
    x, rows = with_gaps(oracle.correlated(100, 3), 0.1)
    weights = np.random.default_rng(4).random(100) * 1e-6
    lab.table("t", rows, w=("float8", weights.tolist()))
    model = lab.fit(way, "t", weights="w", ddof=0, missing="mean")
    means = np.ma.average(np.ma.masked_invalid(x), axis=0, weights=weights)
    covariance = np.cov(np.where(np.isnan(x), means, x).T, aweights=weights, ddof=0)
    assert_allclose(model.explained_variance_, np.linalg.eigvalsh(covariance)[::-1])
    assert_allclose(model.mean_, means)


def test_the_svd_in_memory_knows_weights_and_gaps(lab):
    x, rows = with_gaps(oracle.correlated(60, 3), 0.05)
    weights = np.arange(60) % 4
    lab.table("t", rows, w=("int", weights.tolist()))
    model = lab.db.fit("m", "t", weights="w", in_memory_threshold=61)
    copies = np.repeat(x, weights, axis=0)
    oracle.assert_model(model, copies[~np.isnan(copies).any(axis=1)])
    assert (model.method, model.solver) == ("client", "svd")
    assert lab.db.fit(None, "t", in_memory_threshold=60).method != "client"
