"""NumPy and PL/pgSQL solve alike, also where features differ in size by many orders."""

from decimal import Decimal, localcontext

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from support import ERRORS, SCHEMA, quoted

import madpca

every_solver = pytest.mark.parametrize(
    "solver", ["client", "svd", "plpgsql", pytest.param("plpython", marks=pytest.mark.needs("plpython"))]
)


def fit(lab, solver, **options):
    if solver in ("client", "svd"):
        return lab.db.fit("m", "t", in_memory_threshold=10**6 * (solver == "svd"), **options)
    with lab.connection.transaction():
        if solver == "plpgsql" and lab.value("SELECT madpca._has_numpy()"):
            mark = lab.value("SELECT obj_description($1::regproc)", f"{quoted(SCHEMA)}._numpy_solve")
            lab.run("COMMENT ON FUNCTION madpca._numpy_solve IS 'of another version'")
            lab.call("sql", "fit", "m", "t", **options)
            lab.run(f"COMMENT ON FUNCTION madpca._numpy_solve IS '{mark}'")
        else:
            lab.call("sql", "fit", "m", "t", **options)
    return lab.db.model("m")


def eigenvalues_below(matrix, bound):
    """By Sylvester's law of inertia, in 80 digits: an oracle that no scaling can upset."""
    with localcontext() as context:
        context.prec = 80
        a = np.vectorize(Decimal)(matrix) - np.diag([Decimal(bound)] * len(matrix))
        negative = 0
        while len(a):
            negative += a[0, 0] < 0
            a = a[1:, 1:] - np.outer(a[1:, 0] / a[0, 0], a[0, 1:])
        return negative


def graded(width, design):
    random = np.random.default_rng(width)
    z = oracle.correlated(300, width)
    units = np.logspace(-3, 9, width)
    if design == "two sizes":
        units = np.where(np.arange(width) % 2, 1e-3, 1e9)
    if design == "exactly uncorrelated but for a few":
        z = np.linalg.qr(oracle.centred(z))[0]
        z[:, :2] += 0.5 * z[:, -1:]
    return (z * units)[:, random.permutation(width)]


@every_solver
@pytest.mark.parametrize("design", ["spread", "two sizes", "exactly uncorrelated but for a few"])
@pytest.mark.parametrize("width", [4, 40])
def test_each_eigenvalue_is_accurate_to_its_own_size(lab, solver, width, design):
    x = graded(width, design)
    lab.table("t", x)
    model = fit(lab, solver)
    matrix = oracle.covariance(x)
    for smaller, value in enumerate(model.explained_variance_[::-1]):
        assert (
            eigenvalues_below(matrix, value * (1 - 1e-8))
            <= smaller
            < eigenvalues_below(matrix, value * (1 + 1e-8))
        )
    assert_allclose(model.components_ @ model.components_.T, np.eye(width), atol=1e-12)
    assert_allclose(model.transform(x).var(axis=0, ddof=1), model.explained_variance_, rtol=1e-6)


@every_solver
@pytest.mark.parametrize(
    "options", [{}, {"scale": True}, {"center": False}, {"center": False, "scale": True, "ddof": 0}]
)
def test_agrees_with_an_svd(lab, solver, options):
    x = oracle.correlated(60, 25)
    lab.table("t", x)
    oracle.assert_model(fit(lab, solver, **options), x, **options)


@every_solver
@pytest.mark.parametrize("unit", [1, 1e7], ids=["like units", "mixed units"])
def test_redundant_columns_give_exact_zeros(lab, solver, unit):
    a, b, c = oracle.correlated(50, 3).T
    x = np.column_stack([a * unit, b, a * unit * 3, np.full(50, 0.1), b - c, c, b + 2 * c])
    lab.table("t", x)
    model = fit(lab, solver)
    assert_allclose(model.explained_variance_[:3], oracle.pca(x).eigenvalues[:3], rtol=1e-6)
    assert model.explained_variance_[3:].tolist() == [0] * 4
    assert model.components_[:3, 3].tolist() == [0] * 3
    assert_allclose(model.components_ @ model.components_.T, np.eye(7), atol=1e-12)
    assert fit(lab, solver, variance=1.0, replace=True).n_components_ == 3
    assert fit(lab, solver, whiten=True, replace=True).n_components_ == 3


@every_solver
@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_extreme_units(lab, solver, unit):
    x = oracle.correlated(30, 4)
    lab.table("t", x * unit)
    model, expected = fit(lab, solver), oracle.pca(x)
    assert_allclose(model.explained_variance_, expected.eigenvalues * unit**2, rtol=1e-9)
    model.apply("t", "scores", keep=["id"], diagnostics=True)
    assert_allclose(
        lab.matrix("SELECT pc1, pc2, pc3, pc4 FROM scores ORDER BY id") / unit, expected.scores, atol=1e-8
    )
    assert len(model.loadings()) == 16


@every_solver
def test_both_extremes_at_once(lab, solver):
    x = oracle.correlated(30, 3)
    lab.table("t", x * [1e150, 1, 1e-150])
    oracle.assert_model(fit(lab, solver, scale=True), x, scale=True)
    unscaled = fit(lab, solver, replace=True)
    assert unscaled.explained_variance_[0] == pytest.approx(x[:, 0].var(ddof=1) * 1e300)
    assert unscaled.apply("t", "scores", diagnostics=True) == 30
    assert len(unscaled.loadings()) + len(unscaled.variance()) == 12


@every_solver
def test_fewer_rows_than_features(lab, solver):
    x = oracle.correlated(4, 9)
    lab.table("t", x)
    model = fit(lab, solver)
    assert model.explained_variance_.tolist() == [*map(pytest.approx, oracle.pca(x).eigenvalues[:3]), 0]
    assert_allclose(model.components_ @ model.components_.T, np.eye(4), atol=1e-12)


@every_solver
def test_nothing_varies(lab, solver):
    lab.table("t", [(1, 2)] * 3)
    assert [row["proportion"] for row in fit(lab, solver).variance()] == [0, 0]


def test_plpgsql_refuses_wide_tables_before_it_reads_them(lab):
    lab.run(
        "CREATE VIEW t AS SELECT array_fill(1 / (2 - i)::float8, '{501}') AS x FROM generate_series(1, 2) AS i"
    )
    with pytest.raises(ERRORS, match="at most 500 features, not 501"):
        fit(lab, "plpgsql")
    with pytest.raises(madpca.InputError, match="division by zero"):
        fit(lab, "client")
