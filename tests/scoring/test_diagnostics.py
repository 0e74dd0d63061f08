"""Reconstruction error, T², and control limits."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import every_interface


@every_interface
@pytest.mark.parametrize("options", [{}, {"scale": True, "whiten": True}, {"group_by": ["g"]}], ids=str)
def test_error_and_t2(lab, interface, options):
    x = oracle.correlated(50, 5)
    lab.table("t", x, g=("text", "a" * 50))
    lab.db.fit("m", "t", n_components=3, **options)
    lab.run("INSERT INTO t (id, g) VALUES (51, 'a')")
    lab.call(interface, "apply", "m", "t", "out", diagnostics=True, n_components=2)
    full = oracle.pca(x, scale=options.get("scale", False))
    found = lab.matrix("SELECT reconstruction_error, t2 FROM out WHERE id <= 50 ORDER BY id")
    assert_allclose(found[:, 0], (full.scores[:, 2:] ** 2).sum(axis=1))
    assert_allclose(found[:, 1], (full.scores**2 / full.eigenvalues)[:, :2].sum(axis=1))
    assert lab.rows("SELECT reconstruction_error, t2, is_outlier FROM out WHERE id = 51") == [
        (None, None, None)
    ]


def test_a_small_error_survives_beside_huge_features(lab):
    x = oracle.correlated(50, 3) * [1e9, 1, 1]
    lab.table("t", x)
    lab.db.fit("m", "t", n_components=1).apply("t", "out", diagnostics=True)
    expected = (oracle.pca(x).scores[:, 1:] ** 2).sum(axis=1)
    assert_allclose(lab.matrix("SELECT reconstruction_error FROM out ORDER BY id")[:, 0], expected, rtol=1e-5)


@pytest.mark.parametrize("alpha", [0.01, 0.05])
@pytest.mark.parametrize(("width", "k"), [(8, 1), (8, 3), (8, 7), (4, 4)])
def test_about_alpha_of_gaussian_rows_are_flagged(lab, alpha, width, k):
    lab.table("t", oracle.correlated(20_000, width) * np.logspace(0, 1, width))
    lab.db.fit("m", "t", n_components=k).apply("t", "out", diagnostics=True, alpha=alpha)
    assert lab.value("SELECT avg(is_outlier::int)::float8 FROM out") == pytest.approx(alpha, rel=0.25)


def test_the_f_quantile_matches_scipy(lab):
    for alpha in (0.5, 0.05, 1e-4, 1e-12):
        for d1 in (1, 2, 2.7, 30, 1500):
            for d2 in (1, 4, 200, 1e7):
                found = lab.value(
                    "SELECT madpca._f_quantile($1::float8, $2::float8, $3::float8)", alpha, d1, d2
                )
                assert stats.f.sf(found, d1, d2) == pytest.approx(alpha, rel=1e-4)


def test_a_row_that_leaves_an_exact_plane_is_an_outlier(lab):
    x = oracle.correlated(200, 2)
    lab.table("t", np.column_stack([x, x.sum(axis=1)]))
    model = lab.db.fit("m", "t", variance=1)
    lab.table("fresh", [(0, 0, 0), (0, 0, 0.01)])
    model.apply("fresh", "out", diagnostics=True)
    assert lab.rows("SELECT is_outlier FROM out ORDER BY id") == [(False,), (True,)]


def test_there_are_no_limits_without_center(lab):
    lab.table("t", oracle.correlated(9, 3))
    lab.db.fit("m", "t", center=False, n_components=1).apply("t", "out", diagnostics=True)
    assert lab.rows("SELECT count(t2), count(is_outlier) FROM out") == [(9, 0)]
    assert lab.noticed("is_outlier is NULL")


def test_explaining_an_outlier(lab):
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 1)) + 0.05 * random.normal(size=(300, 6))
    lab.table("t", x)
    model = lab.db.fit("m", "t", n_components=1, scale=True)
    row = x[0] + [0, 0, 0, 3, 0, 0]
    z = (row - x.mean(axis=0)) / x.std(axis=0, ddof=1)
    first = oracle.pca(x, scale=True).components[0]
    residual = z - first * (z @ first)
    explained = model.explain_outlier(row)
    assert explained[0]["feature"] == "x4"
    explained.sort(key=lambda line: line["feature"])
    assert_allclose([line["error_share"] for line in explained], residual**2 / (residual @ residual))
    assert_allclose([line["expected"] for line in explained], row - residual * x.std(axis=0, ddof=1))
    assert lab.shell("explain-outlier", "m", *row).splitlines()[2].split()[0] == "x4"
