"""The options of fit, and what it stores."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from support import every_interface, every_method, every_way

X = oracle.correlated(80, 5)


@every_way
def test_the_relations_hold_the_model(lab, way):
    lab.table("t", X)
    lab.fit(way, "t", n_components=3, scale=True)
    expected = oracle.pca(X, scale=True)
    (model,) = lab.dicts("SELECT * FROM madpca.models")
    wanted = {
        "model": "m",
        "group_key": {},
        "source": f"{lab.schema}.t",
        "n": 80,
        "rows_dropped": 0,
        "n_features": 5,
    }
    wanted |= {"n_components": 3, "center": True, "scale": True, "method": way[1], "solver": "covariance"}
    assert wanted.items() <= model.items()

    values = expected.eigenvalues[:3]
    assert_allclose(
        lab.matrix(
            "SELECT component, eigenvalue, std_dev, proportion, cumulative FROM madpca.variance ORDER BY 1"
        ),
        np.column_stack([[1, 2, 3], values, np.sqrt(values), values / 5, values.cumsum() / 5]),
    )
    loadings = lab.matrix(
        "SELECT loading, correlation, contribution FROM madpca.loadings ORDER BY component, feature"
    )
    assert_allclose(loadings[:, 0], expected.components[:3].ravel())
    assert_allclose(loadings[:, 1], np.corrcoef(expected.scores[:, :3].T, X.T)[:3, 3:].ravel())
    assert_allclose(loadings[:, 2], expected.components[:3].ravel() ** 2)
    mean, sd = X.mean(axis=0), X.std(axis=0, ddof=1)
    assert_allclose(
        lab.matrix("SELECT position, center, scale, mean, std_dev FROM madpca.features ORDER BY feature"),
        np.column_stack([range(1, 6), mean, sd, mean, sd]),
    )


def test_fit_returns_the_variance_and_moments_the_matrices(lab):
    lab.table("t", X)
    assert lab.dicts("SELECT * FROM madpca.fit('m', 't')") == lab.dicts(
        "SELECT * FROM madpca.variance ORDER BY component"
    )
    with lab.connection.transaction():
        lab.run("SET TRANSACTION READ ONLY")
        (row,) = lab.dicts("SELECT * FROM madpca.moments('t', features => '{x3, x1}', ddof => 0)")
    assert list(row) == [
        "group_key",
        "features",
        "n",
        "rows_dropped",
        "mean",
        "std_dev",
        "covariance",
        "correlation",
    ]
    assert (row["group_key"], row["features"], row["n"], row["rows_dropped"]) == ({}, ["x3", "x1"], 80, 0)
    assert_allclose(row["mean"], X[:, [2, 0]].mean(axis=0))
    assert_allclose(row["std_dev"], X[:, [2, 0]].std(axis=0))
    assert_allclose(row["covariance"], np.cov(X[:, [2, 0]].T, ddof=0))
    assert_allclose(row["correlation"], np.corrcoef(X[:, [2, 0]].T))


@every_interface
@pytest.mark.parametrize(
    ("options", "k"),
    [({}, 4), ({"variance": 0.5}, 1), ({"variance": 0.51}, 2), ({"variance": 0.8}, 2), ({"variance": 1.0}, 4),
     ({"variance": 0.99, "n_components": 3}, 3), ({"variance": 0.1, "n_components": 3}, 1)],
)  # fmt: skip
def test_choosing_k(lab, interface, options, k):
    axes = np.diag(np.sqrt([5, 3, 1.5, 0.5]))
    lab.table("t", np.vstack([axes, -axes]))
    assert lab.fit((interface, "auto"), "t", **options).n_components_ == k


@every_interface
def test_default_features_leave_out_keys(lab, interface):
    lab.run("""
        CREATE TABLE parent (code int PRIMARY KEY); INSERT INTO parent VALUES (1);
        CREATE TABLE t (pk int PRIMARY KEY, counter serial, made int GENERATED ALWAYS AS IDENTITY,
            link int REFERENCES parent DEFAULT 1, "ID" int, shop_id int, note text, flag bool,
            paid float8, valid int, year int);
        INSERT INTO t (pk, paid, valid, year) SELECT i, i * i, i % 3, i FROM generate_series(1, 9) AS i""")
    model = lab.fit((interface, "auto"), "t", exclude=["year"])
    assert model.feature_names_in_.tolist() == ["paid", "valid"]
    assert lab.noticed('features: "paid", "valid"; left out: "pk" \\(key\\).*"note" \\(text\\).*"year"')


@every_method
def test_every_numeric_type(lab, method):
    x = np.round(oracle.correlated(40, 9) * 8) / 4
    x[:, :3], x[:, 7], x[:, 8] = np.round(x[:, :3]), x[:, 0].round() * x[:, 3], x[:, 8] > 0
    lab.table("clean", x)
    lab.run("""
        CREATE DOMAIN amount AS numeric(8, 2); CREATE DOMAIN price AS amount;
        CREATE TABLE t (gone int, a smallint, b int, c bigint, d real, e numeric, f money, g price,
                        h float8 GENERATED ALWAYS AS (a * d) STORED, i boolean);
        INSERT INTO t (a, b, c, d, e, f, g, i) SELECT x1, x2, x3, x4, x5, x6::numeric, x7, x9 = 1 FROM clean;
        ALTER TABLE t DROP gone""")
    model = lab.db.fit("m", "t", features=list("abcdefghi"), method=method)
    oracle.assert_model(model, x)
    model.apply("t", "scores")
    assert_allclose(lab.matrix("SELECT * FROM scores"), oracle.pca(x).scores, atol=1e-9)


@every_method
@pytest.mark.parametrize("type_", ["smallint[]", "numeric[]", "real[]", "float8[]", "whole[]", "list"])
def test_arrays_of_any_type_and_lower_bound(lab, method, type_):
    x = np.round(oracle.correlated(30, 3) * 10)
    lab.table("clean", x, as_array=True)
    lab.run(f"""
        CREATE DOMAIN whole AS int; CREATE DOMAIN list AS bigint[];
        CREATE TABLE t AS SELECT id, (format('[%s:%s]=', id - 9, id - 7) || x::text)::{type_} AS v FROM clean;
        INSERT INTO t VALUES (31, NULL), (32, '{{1, NULL, 2}}')""")
    model = lab.db.fit("m", "t", method=method)
    oracle.assert_model(model, x)
    assert (model.feature_names_in_.tolist(), model.rows_dropped_) == (["v[1]", "v[2]", "v[3]"], 2)
    model.apply("t", "out")
    expected = np.vstack([oracle.pca(x).scores, np.full((2, 3), np.nan)])
    assert_allclose(lab.matrix("SELECT scores FROM out ORDER BY id"), expected, atol=1e-9)


ODD_NAMES = [
    "a b",
    "x.y",
    'q"q',
    "it's",
    "50%s",
    ":n",
    "$$",
    "größe",
    "select",
    "n" * 63,
    "n",
    "model",
    "t",
    "r",
]
ODD_NAMES += ["k1", "x", "c1", "w", "#", "a\\b", "a,b", "@.", "[red]", "Upper", "{x}", "page", "ok"]


@every_way
def test_odd_names_are_only_names(lab, way):
    x = oracle.correlated(120, len(ODD_NAMES))
    key, kept, source, output = "g%'#\\", 'c2 "#%s', '"It\'s ""%s"" $$.#"', '"Out %I #"'
    lab.table(source, x, ODD_NAMES, **{key: ("text", ["'; --%s#\\"] * 120), kept: ("text", ["k"] * 120)})
    model = lab.fit(way, source, "it's %s $1", group_by=[key], n_components=2, missing="mean")
    oracle.assert_model(model, x)
    assert model.feature_names_in_.tolist() == ODD_NAMES
    for as_view in (False, True):
        lab.call(
            way[0],
            "apply",
            model.name,
            source,
            output,
            replace=True,
            **({"as_view": True} if as_view else {}),
        )
        assert lab.columns(output) == ["id", key, kept, "pc1", "pc2"]
        assert_allclose(lab.matrix(f"SELECT pc1, pc2 FROM {output} ORDER BY id"), oracle.pca(x).scores[:, :2])
    lab.call(way[0], "inverse", model.name, output, "back")
    assert lab.columns("back") == ["id", key, kept, *ODD_NAMES]


@every_method
def test_the_widest_table(lab, method):
    x = np.round(np.random.default_rng(0).normal(size=(6, 1600)) * 100)
    columns = ", ".join(f"x[{j}]::smallint AS c{j}" for j in range(1, 1601))
    lab.table("arrays", x, as_array=True)
    lab.run(f"CREATE TABLE t AS SELECT {columns} FROM arrays")
    model = lab.db.fit("m", "t", method=method, n_components=2)
    oracle.assert_model(model, x)
    model.apply("t", "scores")
    assert_allclose(lab.matrix("SELECT * FROM scores"), oracle.pca(x).scores[:, :2])


@every_interface
def test_replace_and_drop(lab, interface):
    lab.table("t", X)
    lab.fit((interface, "auto"), "t")
    lab.fit((interface, "auto"), "t", "other")
    assert lab.fit((interface, "auto"), "t", features=["x2"], replace=True).components_.tolist() == [[1]]
    lab.call(interface, "drop_model", "m")
    for relation in ("models", "variance", "loadings", "features"):
        assert lab.rows(f"SELECT DISTINCT model FROM madpca.{relation}") == [("other",)]


def test_a_long_run_is_announced_with_the_faster_ways(lab):
    hints = []
    lab.connection.add_notice_handler(lambda notice: hints.append(notice.message_hint))
    lab.run("CREATE FUNCTION many() RETURNS SETOF float8 LANGUAGE plpgsql ROWS 1e9"
            " AS 'BEGIN RETURN NEXT 1; RETURN NEXT 2; END';"
            " CREATE VIEW t AS SELECT array_fill(x, '{30}') FROM many() AS x")  # fmt: skip
    lab.db.moments("t", method="aggregates")
    assert lab.noticed('about 1000000000 rows of 30 features will take about \\d+ s with method "aggregates"')
    assert any('Method "numpy" would take about' in (hint or "") for hint in hints)


def test_auto_takes_a_faster_method_for_wide_tables(lab, abilities):
    lab.table("t", oracle.correlated(3000, 100))
    fastest = "numpy" if "plpython" in abilities else "blocks" if "cube" in abilities else "aggregates"
    assert lab.db.fit(None, "t", n_components=1).method == fastest
    assert lab.db.models() == []
