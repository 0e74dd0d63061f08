"""covariance and correlation."""

import numpy as np
import oracle
import psycopg
import pytest
from numpy.testing import assert_allclose

X = oracle.correlated(24, 3)


def lower(matrix):
    return np.where(np.tri(len(matrix), dtype=bool), matrix, np.nan)


@pytest.mark.parametrize("function", ["covariance", "correlation"])
def test_groups_with_gaps_at_an_offset(lab, function):
    x = X + 1e9
    x[[0, 5], 1] = np.nan
    keys = ["O'Hara", None]
    rows = [[None if np.isnan(v) else v for v in row] for row in x.tolist()]
    lab.table("t", rows, g=("text", keys * 12), flag=("boolean", [True] * 24))
    message = lab.value(f"""SELECT madpca.{function}(source_table => 't', output_table => 'm',
        target_cols => 'x3, X2, x3, "x1"', verbose => true, grouping_cols => 'flag, g',
        n_groups_per_run => 1)""")
    assert '"x3", "x2", "x1"' in message
    assert lab.noticed("reading about 24 rows")
    assert lab.columns("m") == ["column_position", "variable", "flag", "g", "x3", "x2", "x1"]
    for i, key in enumerate(keys):
        part = x[i::2, ::-1] - 1e9
        part = np.where(np.isnan(part), np.nanmean(part, axis=0), part)
        expected = oracle.covariance(part, 0) if function == "covariance" else np.corrcoef(part.T)
        where = "WHERE g IS NOT DISTINCT FROM $1"
        found = lab.matrix(
            f"SELECT x3, x2, x1 FROM m {where} AND flag = 'True' ORDER BY column_position", key
        )
        assert_allclose(found, lower(expected), atol=1e-6)  # a filled gap is rounded to a float near 1e9
        summary = lab.dicts(f"SELECT * FROM m_summary {where} AND flag", key)[0]
        assert summary["total_rows_processed"] == 12
        assert_allclose(summary["mean_vector"], part.mean(axis=0) + 1e9, rtol=1e-15)


@pytest.mark.parametrize("targets", [None, "", " * ", 'id, note, "A b", x2, x3'])
def test_every_numeric_column_but_the_groups(lab, targets):
    lab.table("t", X, ["A b", "x2", "x3"], note=("text", "n" * 24), g=("float8", [1] * 24))
    message = lab.value("SELECT madpca.covariance('t', 'm', $1::varchar, NULL, 'g', NULL)", targets)
    assert 'not numeric: "note"' in message
    assert lab.value("SELECT column_names FROM m_summary") == ["id", "A b", "x2", "x3"]
    assert lab.rows("SELECT variable, g FROM m WHERE column_position = 2") == [("A b", "1.0")]
    expected = oracle.covariance(np.column_stack([np.arange(24), X]), 0)
    assert_allclose(lab.matrix('SELECT id, "A b", x2, x3 FROM m ORDER BY column_position'), lower(expected))


def test_constant_columns_single_rows_and_empty_groups(lab):
    lab.table("t", [[1, 0.1], [2, 0.1], [4, 0.1], [5, 6], [7, None]], g=("integer", [1, 1, 1, 2, 3]))
    lab.run("SELECT madpca.correlation('t', 'r', 'x1, x2', false, 'g')")
    lab.run("SELECT madpca.covariance('t', 'c', 'x1, x2', false, 'g')")
    assert lab.noticed('skipped 1 group.*"g": 3')
    query = "SELECT x1::text, x2::text FROM {} WHERE g = '{}' ORDER BY column_position"
    assert lab.rows(query.format("r", 1)) == [("1", None), ("NaN", "1")]
    assert lab.rows(query.format("c", 2)) == [("0", None), ("0", "0")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'t', 't'", "t already exists"),
        ("'t', 'old'", "old_summary already exists"),
        ("'empty', 'm'", "is empty"),
        ("'t', 'm', 'x1, nope'", "does not exist .target_cols"),
        ("'t', 'm', 'x1,'", "target_cols must be column names"),
        ("'t', 'm', 'source'", 'no numeric column among "source"'),
        ("'t', 'm', NULL, false, 'source'", "has the name of an output column"),
        ("'t', 'm', NULL, false, 'id', 0", "n_groups_per_run must be at least 1"),
    ],
)
def test_bad_calls(lab, arguments, message):
    lab.table("t", X, source=("text", "n" * 24))
    lab.run("CREATE TABLE old_summary (); CREATE TABLE empty (LIKE t)")
    with pytest.raises(psycopg.Error, match=message):
        lab.run(f"SELECT madpca.correlation({arguments})")
