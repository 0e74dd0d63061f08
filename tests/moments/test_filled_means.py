"""missing => 'mean' keeps its digits at offsets where no float can hold the mean."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from support import every_method


def gappy(rows, width, offset=1e9):
    """Rows whose spread is a few thousand steps of a float, with gaps that depend on the other features."""
    x = oracle.correlated(rows, width) * offset * 1e-12 + offset
    x[(np.roll(x, 1, axis=1) > offset * (1 + 1e-12)) & (np.arange(rows)[:, None] % 3 > 0)] = np.nan
    x[: rows // 4, 0] = np.nan  # so the first rows give no guess of its mean
    return x


def filled(x, weights=None):
    """The deviations from the means, which are 0 in the gaps."""
    near = np.ma.masked_invalid(x - np.nanmin(x, axis=0))
    deviations = (near - np.ma.average(near, axis=0, weights=weights)).filled(0)
    return deviations if weights is None else np.repeat(deviations, weights, axis=0)


@every_method
@pytest.mark.parametrize("as_array", [False, True], ids=["columns", "array"])
def test_covariances(lab, method, as_array):
    parts = [gappy(400, 3), gappy(400, 3, 7e14)]
    weights = np.arange(400) % 3 + 1
    extra = {"g": ("text", ["a"] * 400 + ["b"] * 400), "w": ("int", [*weights.tolist()] * 2)}
    lab.table("t", np.vstack(parts), as_array=as_array, **extra)
    lab.run("CREATE VIEW a AS SELECT * FROM t WHERE g = 'a'; CREATE VIEW v AS TABLE t ORDER BY id LIMIT 800")
    options = {"method": method, "missing": "mean"}
    (found,) = lab.db.moments("a", exclude="w", **options)
    oracle.assert_covariance(found.covariance, filled(parts[0]))
    for source in ("t", "v"):
        for found, x in zip(lab.db.moments(source, group_by="g", weights="w", **options), parts, strict=True):
            oracle.assert_covariance(found.covariance, filled(x, weights))
            assert_allclose(found.mean, np.ma.average(np.ma.masked_invalid(x), 0, weights), rtol=2e-15)


@pytest.mark.parametrize(
    ("width", "options"),
    [
        (260, {"method": "client"}),
        pytest.param(260, {"method": "numpy"}, marks=pytest.mark.needs("plpython")),
        (4, {"in_memory_threshold": 999}),
        (4, {"solver": "gram", "method": "aggregates"}),
        (4, {"solver": "gram", "method": "client"}),
        (4, {"solver": "randomized", "method": "client"}),
    ],
    ids=str,
)
def test_every_solver(lab, width, options):
    x = gappy(60, width)
    lab.table("t", x, as_array=True)
    model = lab.db.fit("m", "t", missing="mean", n_components=3, **options)
    assert_allclose(model.explained_variance_, oracle.pca(filled(x)).eigenvalues[:3], rtol=1e-11)


@pytest.mark.needs("vector")
def test_vectors_in_single_precision(lab):
    x = (oracle.correlated(60, 4) + 4e6).astype(np.float32).astype(float)
    lab.table("t", x, as_array=True)
    lab.run('ALTER TABLE t ALTER x TYPE "Ext".vector(4); UPDATE t SET x = NULL WHERE id > 30')
    x[30:] = np.nan
    (found,) = lab.db.moments("t", method="blocks", missing="mean")
    assert (found.n, found.rows_dropped) == (60, 0)
    assert_allclose(found.covariance, oracle.covariance(filled(x)), atol=1e-5)
    assert_allclose(found.mean, x[:30].mean(axis=0), rtol=0, atol=1e-6)
