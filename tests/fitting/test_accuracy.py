"""A model records its accuracy, and nothing takes rounding for variance, or variance for rounding."""

import numpy as np
import oracle
import psycopg
import pytest
from numpy.testing import assert_allclose
from support import ERRORS, every_interface, every_method, every_way

import madpca

_VECTOR, _NUMPY = pytest.mark.needs("vector"), pytest.mark.needs("plpython")
# (interface, method, type, width): each way that multiplies in single precision.
every_single_way = pytest.mark.parametrize(
    "single",
    [
        pytest.param(("sql", "blocks", '"Ext".vector', 48), marks=_VECTOR, id="sql-blocks"),
        pytest.param(("cli", "blocks", '"Ext".vector', 48), marks=_VECTOR, id="cli-blocks"),
        pytest.param(("sql", "numpy", "real[]", 256), marks=_NUMPY, id="sql-numpy"),
        pytest.param(("python", "client", "real[]", 256), id="python-client"),
    ],
)
every_solver = pytest.mark.parametrize(
    "options",
    [
        {"in_memory_threshold": 999},
        {"solver": "gram", "method": "aggregates"},
        {"solver": "gram", "method": "client"},
        {"solver": "randomized", "method": "client"},
        pytest.param({"solver": "gram", "method": "numpy"}, marks=_NUMPY),
        {"method": "client"},
    ],
    ids=str,
)


def with_spectrum(std_devs, width, rows=300):
    random = np.random.default_rng(0)
    directions = np.linalg.qr(random.normal(size=(width, len(std_devs))))[0]
    return random.normal(size=(rows, len(std_devs))) * std_devs @ directions.T


def store(lab, x, type_, name="t", **extra):
    """Returns the rows as that type rounded them."""
    lab.table(name, x, as_array=True, **extra)
    lab.run(f"ALTER TABLE {name} ALTER x TYPE {type_}")
    return lab.matrix(f"SELECT x::real[]::float8[] FROM {name} ORDER BY id")


def tolerance(lab, name="m"):
    return lab.value("SELECT max(tolerance) FROM madpca.models WHERE model = $1", name)


@every_single_way
def test_the_accuracy_is_recorded_and_can_be_chosen(lab, single):
    *way, type_, width = single
    x = store(lab, oracle.correlated(300, width), type_)
    expected = oracle.pca(x).eigenvalues[:3]
    model = lab.fit(way, "t", n_components=3)
    assert_allclose(model.explained_variance_, expected, rtol=1e-5)
    lab.db.import_model(model.refit("two", n_components=2).update("t").to_json(), "copy")
    assert (tolerance(lab), tolerance(lab, "copy")) == (1e-5, 1e-5)

    model = lab.fit(way, "t", n_components=3, single_precision=False, replace=True)
    assert_allclose(model.explained_variance_, expected, rtol=1e-11)
    assert (tolerance(lab), model.options["single_precision"]) == (1e-11, False)


@_VECTOR
def test_moments_and_update_keep_double_precision(lab):
    x = store(lab, oracle.correlated(100, 8), '"Ext".vector')
    (found,) = lab.db.moments("t", method="blocks", single_precision=False)
    oracle.assert_covariance(found.covariance, x)
    query = "SELECT covariance FROM madpca.moments('t', method => 'blocks', single_precision => false)"
    oracle.assert_covariance(lab.value(query), x)
    model = lab.db.fit("m", "t", method="aggregates").update("t", method="blocks")
    assert_allclose(model.explained_variance_, oracle.pca(np.vstack([x, x])).eigenvalues, rtol=1e-11)
    assert tolerance(lab) == 1e-11


@_VECTOR
@every_interface
def test_update_and_refit_take_single_precision(lab, interface):
    store(lab, oracle.correlated(100, 8), '"Ext".vector')
    lab.call(interface, "fit", "m", "t", method="aggregates")
    lab.call(interface, "refit", "m", "exact", single_precision=False)
    assert lab.db.model("exact").options["single_precision"] is False
    lab.call(interface, "update", "m", "t", method="blocks", single_precision=True)
    assert tolerance(lab) == 1e-5
    for function, argument in (("update", "t"), ("refit", "other")):
        with pytest.raises(ERRORS, match='"m" was computed in single precision'):
            lab.call(interface, function, "m", argument, single_precision=False)


@pytest.mark.needs("vector", "createdb")
def test_with_neither_numpy_nor_cube(empty_dsn):
    x = with_spectrum([5, 4, 3, 2, 1], 48, rows=1000).astype(np.float32).astype(float)
    with psycopg.connect(empty_dsn, autocommit=True) as connection:
        connection.execute("CREATE EXTENSION vector; CREATE TABLE t (id serial, x vector(48))")
        connection.cursor().executemany("INSERT INTO t (x) VALUES (%s::float8[])", [[r] for r in x.tolist()])
        madpca.connect(connection).install(extensions=False)
        connection.execute("""
            ANALYZE t; SELECT madpca.fit('a', 't', whiten => true); SELECT madpca.pca_train('t', 'pc', 'id', 3);
            SELECT madpca.fit('b', 't', whiten => true, single_precision => true);
            SELECT madpca.fit('c', 't', whiten => true, single_precision => false, method => 'blocks')""")
        models = connection.execute("SELECT n_components, tolerance FROM madpca.models ORDER BY model")
        assert models.fetchall() == [(5, 1e-11), (5, 1e-5), (5, 1e-11)]
        of_madlib = connection.execute("SELECT std_dev ^ 2 FROM pc ORDER BY row_id").fetchall()
        assert_allclose(np.ravel(of_madlib), oracle.pca(x).eigenvalues[:3], rtol=1e-11)


@_VECTOR
@pytest.mark.parametrize(("type_", "offset"), [("vector", 0), ("vector", 100), ("halfvec", 0)])
@pytest.mark.parametrize("interface", ["sql", "python"])
def test_whiten_keeps_no_component_of_rounding(lab, interface, type_, offset):
    store(lab, with_spectrum([5, 4, 3, 2, 1], 48) + offset, f'"Ext".{type_}')
    model = lab.fit((interface, "blocks"), "t", whiten=True)
    assert model.n_components_ == model.update("t", method="blocks").n_components_ == 5
    model.apply("t", "scores", diagnostics=True)
    assert lab.value("SELECT count(*) FILTER (WHERE is_outlier) FROM scores") < 10


@_VECTOR
@every_solver
def test_no_solver_whitens_the_rounding_of_halfvec(lab, options):
    store(lab, with_spectrum([3, 2, 1], 256, rows=20), '"Ext".halfvec')
    assert lab.db.fit("m", "t", n_components=6, whiten=True, **options).n_components_ == 3


@every_single_way
def test_a_small_eigenvalue_is_neither_lost_nor_wrong(lab, single):
    *way, type_, width = single
    x = store(lab, with_spectrum([1, 0.1, 1e-4], width), type_)
    expected = oracle.pca(x).eigenvalues[:3]
    for options in ({"n_components": 9, "whiten": True}, {"n_components": 2}):
        assert_allclose(lab.fit(way, "t", replace=True, **options).eigenvalues_[:3], expected, rtol=1e-6)
        assert tolerance(lab) == 1e-11


@_VECTOR
def test_one_group_that_needs_double_precision_gets_it(lab):
    rows = np.vstack([oracle.correlated(50, 6), with_spectrum([1, 1e-4], 6, rows=50)])
    x = store(lab, rows, '"Ext".vector', g=("text", ["a"] * 50 + ["b"] * 50))
    model = lab.fit(("sql", "blocks"), "t", group_by=["g"], n_components=2)
    assert_allclose(model.group(g="b").explained_variance_, oracle.pca(x[50:]).eigenvalues[:2], rtol=1e-6)


@every_single_way
def test_refit_and_update_do_not_go_past_the_accuracy(lab, single):
    *way, type_, width = single
    x = store(lab, with_spectrum([3, 2, 1, *[1e-4] * (width - 3)], width), type_)
    model = lab.fit(way, "t", n_components=2)
    with pytest.raises(ERRORS, match="single precision, which resolves only 3 components"):
        lab.call(way[0], "refit", "m", "all", n_components=width)
    whitened = model.refit("white", n_components=width, whiten=True)
    assert_allclose(whitened.explained_variance_, oracle.pca(x).eigenvalues[:3], rtol=1e-5)
    assert lab.noticed("resolves only 3 components")
    store(lab, with_spectrum([1e5], width), type_, "large")
    with pytest.raises(ERRORS, match="resolves only 1 component"):
        lab.call(way[0], "update", "m", "large")


@every_way
def test_a_column_that_varies_in_its_last_bits_is_constant(lab, way):
    last_bit = np.nextafter(np.float32(0.3), np.float32(1))
    rows = [(1, 0.3), (2, 0.1 + 0.2), (4, 0.3), (7, 0.1 + 0.2)]
    lab.table("t", rows * 2, r=("real", [0.3, 0.3, last_bit, 0.3] * 2), g=("text", "aaaabbbb"))
    model = lab.fit(way, "t", scale=True, group_by=["g"]).group(g="b")
    assert (model.eigenvalues_.tolist(), model.components_[0].tolist()) == ([1, 0, 0], [1, 0, 0])
    assert lab.noticed('constant within a group, so not scaled: "x2", "r"')
    if way[0] == "python":
        (found,) = lab.db.moments("t", method=way[1])
        assert np.isnan(found.correlation).tolist() == [[False, True, True], [True] * 3, [True] * 3]


@every_solver
@pytest.mark.parametrize("scale", [True, False])
def test_last_bits_are_constant_for_every_solver(lab, options, scale):
    x = oracle.correlated(20, 256)
    x[:, 0] = 1e30 + np.arange(20) % 4 * np.spacing(1e30)
    lab.table("t", x, as_array=True)
    model = lab.db.fit("m", "t", scale=scale, n_components=2, **options)
    assert_allclose(model.explained_variance_, oracle.pca(x[:, 1:], scale=scale).eigenvalues[:2])
    assert_allclose(model.components_[:, 0], 0, atol=1e-15)


@every_interface
def test_update_judges_all_the_rows_together(lab, interface):
    lab.run(
        "CREATE TABLE a (x, y) AS VALUES (1, 0.3::real), (2, 0.3);"
        " CREATE TABLE b (x, y) AS VALUES (4, 0.30000004::real), (7, 0.30000004)"
    )
    lab.db.import_model(lab.db.fit("first", "a", scale=True).to_json(), "m")
    lab.call(interface, "update", "m", "b")
    assert lab.db.model("m").eigenvalues_.tolist() == [1, 0]


@every_method
def test_a_small_spread_at_a_large_offset_is_kept(lab, method):
    steps = np.arange(400)
    x = np.column_stack([steps, 1e15 + steps % 2, 1.7e9 + steps % 7 * 1e-6, 9e15 + (steps == 5)])
    lab.table("t", x[:, :3], exact=("bigint", x[:, 3].astype(int).tolist()))
    assert_allclose(
        lab.db.fit("m", "t", scale=True, method=method).eigenvalues_, oracle.pca(x, scale=True).eigenvalues
    )


@every_interface
def test_fit_says_when_one_column_holds_the_variance(lab, interface):
    lab.table("t", oracle.correlated(50, 3) * [1, 100, 1], g=("text", "ab" * 25))
    lab.call(interface, "fit", "scaled", "t", scale=True)
    lab.call(interface, "fit", "even", "t", features=["x1", "x3"])
    assert not lab.noticed("alone has")
    for options in ({}, {"group_by": ["g"]}, {"features": ["x1", "x2"]}):
        lab.notices.clear()
        lab.call(interface, "fit", "m", "t", replace=True, **options)
        assert lab.noticed('"x2" alone has 99.9% of the variance')
