"""pca_train and pca_project: MADlib's description beyond its recorded cases, and none of its faults."""

import datetime

import numpy as np
import oracle
import psycopg
import pytest
from numpy.testing import assert_allclose

X = oracle.correlated(30, 4)
FUNCTIONS = [
    "pca_train",
    "pca_sparse_train",
    "pca_project",
    "pca_sparse_project",
    "covariance",
    "correlation",
]


def vectors(lab, table, where="true"):
    column = "principal_components" if "principal_components" in lab.columns(table) else "row_vec"
    return lab.matrix(f"SELECT {column} FROM {table} WHERE {where} ORDER BY row_id")


def tables(lab):
    return {name for (name,) in lab.rows("SELECT tablename FROM pg_tables WHERE schemaname = $1", lab.schema)}


@pytest.mark.parametrize("amount", ["2", "0.7", "0.7::real"])
def test_every_overload(lab, amount):
    lab.table("t", X)
    expected = oracle.pca(X)
    shares = expected.eigenvalues.cumsum() / expected.eigenvalues.sum()
    assert shares[0] < 0.7 < shares[1]
    optional = ["NULL", "NULL", "NULL", "NULL"]
    for i in range(5):
        lab.run(f"SELECT madpca.pca_train('t', 'pc{i}', 'id', {', '.join([amount, *optional[:i]])})")
        assert_allclose(vectors(lab, f"pc{i}"), expected.components[:2], atol=1e-10)


@pytest.mark.parametrize(
    ("amount", "k"), [("k => 3", 3), ("variance => 1", 4), ("k => NULL, variance => 0.7", 2)]
)
def test_argument_names(lab, amount, k):
    lab.table("t", X)
    lab.run(f"""SELECT madpca.pca_train(source_table => 't', pc_table => 'pc', row_id => 'ID', {amount},
        grouping_cols => '', lanczos_iter => 1, use_correlation => false, result_summary_table => '')""")
    lab.run("""SELECT madpca.pca_project(source_table => 't', pc_table => 'pc', out_table => 'o',
        row_id => 'id', residual_table => NULL, result_summary_table => 's')""")
    assert_allclose(vectors(lab, "o"), oracle.pca(X).scores[:, :k], atol=1e-10)
    assert tables(lab) == {"t", "pc", "pc_mean", "o", "s"}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_help(lab, function):
    assert f"{function}('usage')" in lab.value(f"SELECT madpca.{function}()")
    argument = "usage_string" if function.startswith("pca") else "input_message"
    usage = lab.value(f"SELECT madpca.{function}({argument} => 'usage')")
    assert "source_table text" in usage
    assert usage == lab.value(f"SELECT madpca.{function}('?'::varchar)")


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize("groups", [None, "g"])
def test_residuals_and_summaries(lab, scale, as_array, groups):
    x = X * [1, 10, 100, 0.1] + 5
    lab.table("t", x, as_array=as_array, **({"g": ("integer", [7] * len(x))} if groups else {}))
    if scale and groups and as_array:  # once, since a worker for every query is slow
        lab.force_parallel()
    lab.run("SELECT madpca.pca_train('t', 'pc', 'id', 2, $1, 0, $2, 'trained')", groups, scale)
    lab.run("SELECT madpca.pca_project('t', 'pc', 'o', 'id', 'r', 'projected')")
    expected = oracle.pca(x, scale=scale)
    residuals = expected.standardized - expected.scores[:, :2] @ expected.components[:2]
    norm = np.linalg.norm(residuals)
    assert_allclose(vectors(lab, "o"), expected.scores[:, :2], atol=1e-9)
    assert_allclose(vectors(lab, "r"), residuals, atol=1e-9)
    assert lab.rows("SELECT rows_used, iter, use_correlation FROM trained") == [(30, 2, scale)]
    assert_allclose(
        lab.matrix("SELECT recon_error, relative_recon_error FROM trained")[0],
        [norm / np.sqrt(x.size), norm / np.linalg.norm(expected.standardized)],
    )
    assert_allclose(
        lab.matrix("SELECT residual_norm, relative_residual_norm FROM projected")[0],
        [norm, norm / np.linalg.norm(x / (x.std(axis=0, ddof=1) if scale else 1))],
    )


def test_a_scaled_model_can_be_copied_and_renamed(lab):
    lab.table("t", X)
    lab.run("SELECT madpca.pca_train('t', 'pc', 'id', 2, NULL, 0, true)")
    lab.run("CREATE TEMP TABLE copied AS TABLE pc; CREATE TEMP TABLE copied_mean AS TABLE pc_mean")
    lab.run('ALTER TABLE pc RENAME TO "New"')
    with pytest.raises(psycopg.errors.UndefinedTable, match="New_mean"):
        lab.run("""SELECT madpca.pca_project('t', '"New"', 'o', 'id')""")
    lab.run('ALTER TABLE pc_mean RENAME TO "New_mean"')
    for i, model in enumerate(["copied", '"New"']):
        lab.run("SELECT madpca.pca_project('t', $1, $2, 'id')", model, f"pg_temp.o{i}")
        assert_allclose(vectors(lab, f"o{i}"), oracle.pca(X, scale=True).scores[:, :2], atol=1e-10)


def test_redundant_columns_and_all_the_variance(lab):
    x = X[:, :2] @ np.random.default_rng(1).normal(size=(2, 7))
    lab.table("t", x)
    lab.table("reversed", x[::-1])
    for source in ("t", "reversed"):
        lab.run("SELECT madpca.pca_train($1, $2, 'id', 1.0, NULL, 1)", source, f"pc_{source}")
        assert_allclose(vectors(lab, f"pc_{source}"), oracle.pca(x).components[:2], atol=1e-10)


def test_constant_data(lab):
    lab.table("t", np.zeros((3, 2)))
    lab.run("SELECT madpca.pca_train('t', 'pc', 'id', 0.9, NULL, 0, true, 's')")
    lab.run("SELECT madpca.pca_project('t', 'pc', 'o', 'id', 'r', 'ps')")
    assert lab.rows("SELECT std_dev, proportion, relative_recon_error FROM pc, s") == [(0, 0, 0)]
    assert lab.rows("SELECT residual_norm, relative_residual_norm FROM ps") == [(0, 0)]


@pytest.mark.parametrize(
    ("type_", "keys"),
    [
        ("text", ["O'Hara", "$$ %s \\", None]),
        ("character(4)", ["a   ", "b c ", None]),
        ("date", [datetime.date(2020, 1, 2), datetime.date(1999, 3, 4), None]),
        ("numeric(4,1)", [1, 2.5, None]),
        ("character varying(3)", ["a ", "", None]),
        ("boolean", [True, False, None]),
        ("double precision", [0.1, 0.1 + 2e-17, 1 / 3]),
        ("integer[]", [[1], [1, 2], None]),
    ],
)
def test_group_keys(lab, type_, keys):
    lab.table("t", X, **{"My, Group": (type_, keys * 10), "b": ("integer", [1, 2, 3] * 10)})
    lab.run("SET extra_float_digits = -3; SET DateStyle = 'German'")
    lab.run("""SELECT madpca.pca_train('t', 'pc', 'id', 2, ' B,"My, Group" ', 0, false, 's')""")
    lab.run("SELECT madpca.pca_project('t', 'pc', 'o', 'id', 'r', 'ps')")
    lab.run("RESET extra_float_digits; RESET DateStyle")
    for table in ("pc", "pc_mean", "s", "o", "r", "ps"):
        assert lab.columns(table)[-2:] == ["My, Group", "b"]
        labels = lab.rows(f'SELECT DISTINCT b, "My, Group" FROM {table} ORDER BY b')
        assert labels == list(enumerate(keys, 1))
        query = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = $1::regclass"
        assert lab.value(f"{query} AND attname = 'My, Group'", table) == type_.replace("(4,1)", "").replace(
            "(3)", ""
        )
    for b in range(3):
        assert_allclose(vectors(lab, "o", f"b = {b + 1}"), oracle.pca(X[b::3]).scores[:, :2], atol=1e-10)


def test_many_groups_take_no_lock_each(lab):
    x = oracle.correlated(1200, 3)
    lab.table("t", x, g=("integer", [i % 300 for i in range(1200)]))
    with lab.connection.transaction():
        lab.run("SELECT madpca.pca_train('t', 'pc', 'id', 0.9, 'g')")
        lab.run("SELECT madpca.pca_project('t', 'pc', 'o', 'id', 'r', 's')")
        assert lab.value("SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()") < 150
    kept = lab.matrix("SELECT count(*) FROM pc GROUP BY g ORDER BY g")[:, 0]
    spectra = [oracle.pca(x[g::300]).eigenvalues for g in range(300)]
    assert kept.tolist() == [1 + (e.cumsum() / e.sum() < 0.9).sum() for e in spectra]
    assert_allclose(vectors(lab, "o", "g = 299"), oracle.pca(x[299::300]).scores[:, : int(kept[299])])


def test_a_small_group_does_not_stop_the_others(lab):
    lab.table("t", X, g=("integer", [1] * 29 + [2]))
    lab.run("SELECT madpca.pca_train('t', 'pc', 'id', 2, 'g', 0, false, 's')")
    assert lab.noticed('skipped 1 group.*"g": 2')
    assert lab.rows("SELECT g FROM pc UNION SELECT g FROM pc_mean UNION SELECT g FROM s") == [(1,)]
    lab.run("SELECT madpca.pca_project('t', 'pc', 'o', 'id', NULL, 'ps')")
    assert lab.noticed("1 of 30 rows got NULL")
    assert lab.rows("SELECT g, residual_norm > 0 FROM ps ORDER BY g") == [(1, True), (2, None)]


@pytest.mark.parametrize(
    ("type_", "ids", "written"),
    [
        ("text", ["it's", None, "it's"], "text"),
        ("bigint", [2**60, None, -1], "bigint"),
        ("smallint", [3, 2, 1], "integer"),
    ],
)
def test_ids_of_any_type(lab, type_, ids, written):
    lab.table("raw", X[:3, :2], key=(type_, ids))
    lab.run("CREATE VIEW t AS SELECT x1, key, x2 FROM raw")
    lab.run("SELECT madpca.pca_train('t', 'pc', 'key', 1), madpca.pca_project('t', 'pc', 'o', 'key')")
    rows = lab.rows("SELECT row_id, pg_typeof(row_id)::text, row_vec[1] FROM o")
    scores = oracle.pca(X[:3, :2]).scores[:, 0]
    assert rows == [(id_, written, pytest.approx(score)) for id_, score in zip(ids, scores, strict=True)]


@pytest.mark.parametrize(
    ("columns", "by_position"),
    [("x3, x1, id, 'note' AS note, x4, x2", False), ("id, x1 AS a, x2, x3 AS c, x4 AS d", True)],
)
def test_columns_match_by_name_where_they_can(lab, columns, by_position):
    lab.table("t", X)
    lab.run(f"CREATE VIEW v AS SELECT {columns} FROM t")
    lab.run("SELECT madpca.pca_train('t', 'pc', 'id', 2), madpca.pca_project('v', 'pc', 'o', 'id')")
    assert_allclose(vectors(lab, "o"), oracle.pca(X).scores[:, :2], atol=1e-10)
    assert lab.noticed("matched by position") == by_position


@pytest.mark.parametrize("as_array", [False, True])
def test_rows_with_nulls(lab, as_array):
    gaps = [[1.0, None, 2.0, 3.0]] * 40
    lab.table("t", X.tolist() + gaps, as_array=as_array)
    lab.run("SELECT madpca.pca_train('t', 'pc', 'id', 2, NULL, 0, false, 's')")
    assert lab.noticed("dropped 40 of 70 rows")
    assert lab.value("SELECT rows_used FROM s") == 30
    lab.run("SELECT madpca.pca_project('t', 'pc', 'o', 'id', 'r', 'ps')")
    assert lab.rows("SELECT count(*), count(row_vec) FROM o") == [(70, 30)]
    assert lab.value("SELECT residual_norm FROM ps") == pytest.approx(
        np.linalg.norm(oracle.pca(X).scores[:, 2:])
    )


@pytest.mark.parametrize("names", [["row_id"], ["row_vec", "row_id", "site_id"]])
def test_odd_features(lab, names):
    x = X[:, : len(names)]
    lab.table("t", x, names)
    lab.run("SELECT madpca.pca_train('t', 'pc', 'id', 1), madpca.pca_project('t', 'pc', 'o', 'id')")
    assert_allclose(vectors(lab, "o"), oracle.pca(x).scores[:, :1], atol=1e-10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("pca_train('t', 'pc', 'id', 2)", "pc already exists"),
        ("""pca_train('t', '"O"', 'id', 2)""", '"O_mean" already exists'),
        ("pca_train('t', 'new', 'id', 2, NULL, 0, false, 't')", "t already exists"),
        ("pca_train('t', 'new', 'id', 2, NULL, 0, false, 'new_mean')", "two outputs are called"),
        ("pca_train('t', repeat('n', 60), 'id', 2)", "longer than 63 bytes"),
        ("pca_train('t', NULL, 'id', 2)", "must be the name of a table"),
        ("pca_train('t; DROP TABLE t', 'new', 'id', 2)", "source_table must be the name"),
        ("pca_train('empty', 'new', 'id', 2)", "is empty"),
        ("pca_train('t', 'new', 'id', 5)", "only 4 features"),
        ("pca_train('short', 'new', 'id', 4)", "allow at most 3"),
        ("pca_train('t', 'new', 'id', 0)", "k must be at least 1"),
        ("pca_train('t', 'new', 'id', NULL::integer)", "k must be at least 1"),
        ("pca_train('t', 'new', 'id', 2.0)", r"variance must be in \(0, 1\]"),
        ("pca_train('t', 'new', 'id', 2, NULL, -1)", "lanczos_iter must be at least 0"),
        ("pca_train('t', 'new', 'nope', 2)", '"nope" of .* does not exist .row_id'),
        ("pca_train('t', 'new', NULL, 2)", "row_id must be the name of one column"),
        ("pca_train('t', 'new', 'id', 2, 'x1 + 1')", "grouping_cols must be column names"),
        ("pca_train('t', 'new', 'id', 2, 'nope')", "does not exist .grouping_cols"),
        ("pca_train('t', 'new', 'id', 2, 'x1, x2, x3, x4')", "has no features"),
        ("pca_train('pc', 'new', 'row_id', 1, 'std_dev')", "has the name of an output column"),
        ("pca_project('t', 'pc', 'new', 'id', 't')", "t already exists"),
        ("pca_project('t', 'pc', 'new', 'id', 'new')", "two outputs are called"),
        ("pca_project('empty', 'pc', 'new', 'id')", "is empty"),
        ("pca_project('t', 't', 'new', 'id')", "belongs in a model's table"),
        ("pca_project('narrow', 'pc', 'new', 'id')", "has 4 features, but .* has 2"),
        ("pca_project('packed', 'pc', 'new', 'id')", "expected arrays of length 4"),
        ("pca_project('shuffled', 'pc', 'new', 'id')", "was trained on the columns"),
    ],
)
def test_bad_calls_change_nothing(lab, call, message):
    lab.table("t", X)
    lab.run("""CREATE TABLE "O_mean" (precious text);
        CREATE VIEW empty AS SELECT * FROM t WHERE false; CREATE VIEW short AS SELECT * FROM t WHERE id < 4;
        CREATE VIEW narrow AS SELECT id, x1, x2 FROM t; CREATE VIEW packed AS SELECT id, ARRAY[x1] FROM t;
        CREATE VIEW shuffled AS SELECT id, x2, x1, x3, x4 AS other FROM t;
        SELECT madpca.pca_train('t', 'pc', 'id', 2)""")
    with pytest.raises(psycopg.Error, match=message):
        lab.run(f"SELECT madpca.{call}")
    assert tables(lab) == {"t", "O_mean", "pc", "pc_mean"}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("DELETE FROM pc", "no components"),
        ("DELETE FROM pc_mean", "means has 0 rows"),
        ("INSERT INTO pc_mean TABLE pc_mean", "means has 2 rows"),
        ("UPDATE pc SET row_id = 1", "row_id is repeated"),
        ("UPDATE pc SET principal_components[2] = NULL", "not finite numbers"),
        ("UPDATE pc SET principal_components[5] = 1 WHERE row_id = 1", "arrays of one length"),
        ("UPDATE pc_mean SET column_mean[1] = 'NaN'", "column_mean is not 4 numbers"),
        ("UPDATE pc_mean SET column_scale[1] = 0", "column_scale is not 4 positive"),
        ("UPDATE pc_mean SET column_scale = NULL", "column_scale is not 4 positive"),
    ],
)
def test_damaged_models_are_refused(lab, damage, message):
    lab.table("t", X)
    lab.run(f"SELECT madpca.pca_train('t', 'pc', 'id', 2, NULL, 0, true); {damage}")
    with pytest.raises(psycopg.DataError, match=message):
        lab.run("SELECT madpca.pca_project('t', 'pc', 'o', 'id')")


def test_odd_session_settings(lab):
    lab.table("t", X, **{"é g": ("real", [2] * 30)})
    lab.run(
        """SET standard_conforming_strings = off; SET quote_all_identifiers = on; SET extra_float_digits = -9"""
    )
    lab.run("""SELECT madpca.pca_train('t', 'pc', 'id', 2, '"é g"', 0, true, 's');
        SELECT madpca.pca_project('t', 'pc', 'o', 'id', 'r', 'ps');
        SELECT madpca.covariance('t', 'c', 'x1, x2', false, '"é g"'); RESET ALL""")
    assert_allclose(vectors(lab, "o"), oracle.pca(X, scale=True).scores[:, :2], atol=1e-12)
    assert lab.rows('SELECT DISTINCT "é g" FROM c') == [("2.0",)]
