"""Small cases worked by hand, and published figures."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from support import every_way

from madpca.demo import load_penguins

SIX_POINTS = [(1, 0), (2, 0), (3, 0), (5, 6), (6, 6), (7, 6)]
pytestmark = every_way


def scores(lab, way, source):
    lab.call(way[0], "apply", "m", source, "scores", keep=["id"], replace=True)
    return lab.matrix("SELECT * FROM scores ORDER BY id")[:, 1:]


def test_six_points(lab, way):
    lab.table("t", SIX_POINTS)
    model = lab.fit(way, "t", ddof=0)
    assert_allclose(model.explained_variance_, [13.2126, 0.4541], atol=5e-5)
    assert_allclose(model.components_[0], [0.5746, 0.8184], atol=5e-5)
    assert_allclose(scores(lab, way, "t")[:, 0], [-4.179, -3.605, -3.030, 3.030, 3.605, 4.179], atol=5e-4)
    assert_allclose(lab.fit(way, "t", replace=True).explained_variance_, [15.8551, 0.5449], atol=5e-5)


def test_parabola(lab, way):
    points = np.array([(-1, 1), (0, 0), (1, 1)])
    lab.table("t", points)
    model = lab.fit(way, "t", n_components=1)
    assert_allclose(model.components_, [[1, 0]], atol=1e-13)
    assert_allclose(model.explained_variance_, [1])
    assert_allclose(scores(lab, way, "t")[:, 0], [-1, 0, 1], atol=1e-13)
    lab.call(way[0], "apply", "m", "t", "checked", diagnostics=True)
    assert lab.value("SELECT sum(reconstruction_error) FROM checked") == pytest.approx(2 / 3)


def test_square_has_equal_eigenvalues(lab, way):
    lab.table("t", itertools.product([0, 1], repeat=2))
    model = lab.fit(way, "t")
    assert_allclose(model.explained_variance_, [1 / 3, 1 / 3])
    assert_allclose(model.components_ @ model.components_.T, np.eye(2), atol=1e-14)


def test_singular_values(lab, way):
    lab.table("t", itertools.product([-1, 1], [0, 0.5**0.5, -(0.5**0.5)]))
    assert_allclose(lab.fit(way, "t").singular_values_, [2.44949, 1.41421], atol=5e-6)


def test_iris_as_r_has_it(lab, way):
    x = load_iris().data
    x[34, 3], x[37, 1:3] = 0.2, (3.6, 1.4)  # as in Fisher's paper, whichever copy scikit-learn ships
    lab.table("t", x)
    deviations = np.sqrt(lab.fit(way, "t", scale=True).explained_variance_)
    assert_allclose(deviations, [1.7083611, 0.9560494, 0.3830886, 0.1439265], atol=5e-8)


def test_iris_loadings_as_prince_has_them(lab, way):
    """The figures of prince 0.23, whose second component has the other sign."""
    lab.table("t", load_iris().data)
    loadings = lab.fit(way, "t", scale=True, n_components=2).loadings()
    correlations = [0.8901688, -0.4601427, 0.9915552, 0.964979, 0.3608299, 0.8827163, 0.0234152, 0.0639998]
    contributions = [0.2715097, 0.072548, 0.3368794, 0.3190629, 0.1424441, 0.8524749, 0.0005998, 0.0044812]
    assert_allclose([row["correlation"] for row in loadings], correlations, atol=1e-7)
    assert_allclose([row["contribution"] for row in loadings], contributions, atol=1e-7)


def test_penguins(lab, way):
    load_penguins(lab.connection)
    measurements = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
    model = lab.fit(way, "penguins", features=measurements, scale=True)
    assert (model.n_samples_, model.rows_dropped_) == (342, 2)
    assert_allclose(model.components_[0], [0.455, -0.400, 0.576, 0.548], atol=5e-4)
    assert lab.noticed('dropped 2 of 344 rows .*"bill_length_mm" \\(2\\)')


@pytest.mark.parametrize("offset", [0, 1e9])
def test_line(lab, way, offset):
    lab.table("t", np.array([(1, 2), (2, 4), (3, 6)]) + offset)
    assert lab.fit(way, "t").explained_variance_.tolist() == [pytest.approx(5), 0]
    lab.table("one", [(6 + offset, 3 + offset)], ["x2", "x1"])
    assert_allclose(scores(lab, way, "one"), [[2.236068, 0]], atol=5e-7)


@pytest.mark.parametrize(
    ("rows", "largest"),
    [([(-1, -1), (1, 1), (0, None), (None, 0)], 4), ([(1e-200, 1e-200), (1, 2), (-1, -2)], 5)],
    ids=["incomplete rows", "underflow"],
)
def test_awkward_rows(lab, way, rows, largest):
    lab.table("t", rows)
    assert lab.fit(way, "t").explained_variance_.tolist() == [pytest.approx(largest), 0]
    assert len(scores(lab, way, "t")) == len(rows)


def test_integers_do_not_overflow(lab, way):
    lab.run("CREATE TABLE t AS SELECT unnest('{50000, 60000, 70000}'::int[]) AS x")
    assert_allclose(lab.fit(way, "t").explained_variance_, [1e8], rtol=1e-14)


def test_the_first_of_tied_entries_is_positive(lab, way):
    for i, rows in enumerate(itertools.permutations([(1, 3), (2, 2), (3, 1)])):
        lab.table(f"t{i}", rows)
        assert_allclose(lab.fit(way, f"t{i}", replace=True).components_[0], [0.7071, -0.7071], atol=5e-5)


def test_constant_column_under_scale(lab, way):
    lab.table("t", [(i, 0.1, i * i) for i in range(10)], ["a", "flat", "b"])
    model = lab.fit(way, "t", scale=True)
    assert lab.noticed('constant.*"flat"')
    assert model.components_[:, 1].tolist() == [0, 0, 1]
    assert (model.explained_variance_[2], model.scale_[1], model.total_variance_) == (0, 1, 2)
