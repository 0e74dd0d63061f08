"""Which solver auto takes, and what is refused before the scan."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import ERRORS, every_interface


def basis_vectors(lab, width):
    lab.run(f"""CREATE TABLE t AS
                SELECT ARRAY(SELECT (j = one)::integer::float8 FROM generate_series(1, {width}) j) AS x
                FROM unnest(ARRAY[2, 77, {width}]) AS one""")


def unreadable(lab, rows, width):
    """A view whose rows can be counted, but whose last array raises an error when it is read."""
    lab.run(f"""CREATE VIEW t AS SELECT array_fill(1 / ({rows} - i)::float8, '{{{width}}}') AS x
                FROM generate_series(1, {rows}) AS i""")


@pytest.mark.parametrize(
    ("interface", "width"),
    [("sql", 4096), ("python", 4096), ("cli", 4096), ("sql", 70000), ("python", 70000)],
)
def test_three_basis_vectors(lab, interface, width):
    basis_vectors(lab, width)
    lab.call(interface, "fit", "m", "t")
    model = lab.db.model("m")
    assert model.explained_variance_.tolist() == [pytest.approx(0.5), pytest.approx(0.5), 0]
    assert_allclose(model.components_ @ model.components_.T, np.eye(3), atol=1e-12)
    assert lab.rows("SELECT solver, method = 'client', tolerance FROM madpca.models") == [
        ("gram", False, 1e-11)
    ]


def test_in_memory_threshold_takes_gram_for_wide_rows(lab):
    basis_vectors(lab, 70000)
    model = lab.db.fit(None, "t", in_memory_threshold=10)
    assert (model.solver, model.method) == ("gram", "client")
    assert_allclose(model.explained_variance_, [0.5, 0.5, 0])


def test_in_memory_weights_allow_more_components_than_rows(lab):
    lab.table("t", np.eye(2, 5), w=("integer", [3, 3]))
    model = lab.db.fit(None, "t", weights="w", in_memory_threshold=10)
    assert_allclose(model.components_ @ model.components_.T, np.eye(5), atol=1e-12)


def test_the_rows_are_counted_rather_than_estimated(lab):
    basis_vectors(lab, 4096)
    lab.run(
        "CREATE FUNCTION f() RETURNS SETOF t ROWS 1e7 LANGUAGE plpgsql AS 'BEGIN RETURN QUERY TABLE t; END'"
    )
    lab.run("CREATE VIEW v AS SELECT * FROM f()")
    assert lab.db.fit(None, "v").solver == "gram"


def test_narrow_data_keeps_its_covariance(lab):
    lab.table("t", np.eye(3, 40))
    assert lab.db.fit("m", "t", extra_passes=3).solver == "covariance"
    assert lab.db.model("m").update("t").n_samples_ == 6


@pytest.mark.parametrize(
    "way",
    [
        pytest.param(("sql", "auto"), marks=pytest.mark.needs("plpython")),
        pytest.param(("python", "auto"), marks=pytest.mark.needs("plpython")),
        ("cli", "client"),
    ],
)
def test_auto_takes_randomized_when_nothing_else_fits_and_never_settles_for_less(lab, way):
    x = np.random.default_rng(0).normal(size=(300, 500))
    lab.table("t", x, as_array=True)
    with pytest.raises(ERRORS, match="did not converge: after 3 passes"):
        lab.fit(way, "t", n_components=2, memory_mb=8, extra_passes=1)
    model = lab.fit(way, "t", n_components=2, memory_mb=8)
    assert (model.solver, model.method) == ("randomized", way[1].replace("auto", "numpy"))
    assert_allclose(model.explained_variance_, np.linalg.eigvalsh(np.cov(x.T))[:-3:-1])
    assert lab.value("SELECT tolerance FROM madpca.models") <= 1e-6


@every_interface
def test_the_solver_can_be_named(lab, interface):
    lab.table("t", np.eye(3, 40))
    lab.call(interface, "fit", "m", "t", solver="gram")
    assert lab.db.model("m").solver == "gram"
    with pytest.raises(ERRORS, match="where extra_passes is given"):
        lab.call(interface, "fit", "n", "t", solver="gram", extra_passes=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {},
            r"(?s)need about \d{5} MB.*gram needs about \d+ MB for at least \d+ rows.*needs n_components",
        ),
        ({"solver": "covariance"}, r"(?s)need about \d{5} MB, but 1024 MB are allowed.*gram and randomized"),
        ({"n_components": 900}, r"randomized needs about \d{4} MB for 900 components of 20000 features"),
        ({"n_components": 5, "group_by": "g_id"}, r"(?s)takes no group_by.*a view of each group"),
        ({"n_components": 5, "method": "aggregates"}, r"(?s)needs the method numpy or client.*--plpython"),
        (
            {"solver": "gram", "method": "aggregates", "memory_mb": 4096, "n_components": 1},
            "at most 500 rows",
        ),
        ({"solver": "fast"}, 'solver must be auto, covariance, gram or randomized, not "fast"'),
        ({"extra_passes": -1}, "extra_passes must be at least 0"),
        ({"extra_passes": 0.5}, "extra_passes must be a whole number"),
    ],
)
def test_what_cannot_be_done_is_refused_before_the_scan(lab, options, message):
    if "group_by" in options:  # with groups, the length of every array is read first
        lab.run(
            "CREATE TABLE t AS SELECT i % 2 g_id, array_fill(0, '{20000}') x FROM generate_series(1, 900) i"
        )
    else:
        unreadable(lab, 2000, 20000)
    with pytest.raises(ERRORS, match=message):
        lab.db.fit("m", "t", **{"method": "client", **options})


def test_the_method_client_is_refused_in_sql(lab):
    basis_vectors(lab, 4096)
    with pytest.raises(ERRORS, match="runs only from Python"):
        lab.call("sql", "fit", "m", "t", method="client")
