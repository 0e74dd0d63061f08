"""Every method gives each covariance to 1e-11 of the standard deviations, from every kind of source."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import assert_covariance, assert_model, centred, correlated, hard_columns
from support import every_method

pytestmark = every_method
ROWS = 20_000  # several chunks for every method, at memory_mb 8


@pytest.mark.parametrize("as_array", [False, True], ids=["columns", "array"])
def test_accuracy_on_hard_columns(lab, method, as_array):
    x = hard_columns(ROWS)
    lab.table("t", x, as_array=as_array)
    (moments,) = lab.db.moments("t", method=method, memory_mb=8)
    assert_covariance(moments.covariance, x)
    assert (
        np.abs(centred(x)[5] - (x[5] - moments.mean))
        <= np.spacing(np.abs(x).max(axis=0)) + 1e-11 * moments.std_dev
    ).all()
    assert (moments.mean[-1], moments.std_dev[-1]) == (0.1, 0)
    assert np.isnan(moments.correlation[-1]).all()


def test_many_equal_terms_keep_their_digits(lab, method):
    rows = 600_000
    lab.run(f"CREATE TABLE t AS SELECT (i % 2) * 0.1::float8 AS a, (i > {rows // 2})::int * 0.7::float8 AS b"
            f" FROM generate_series(1, {rows}) AS i")  # fmt: skip
    (moments,) = lab.db.moments("t", method=method, ddof=0)
    assert_allclose(moments.covariance, np.diag([0.05**2, 0.35**2]), rtol=1e-12, atol=1e-14)


SOURCES = {
    "table": "ALTER TABLE base RENAME TO t",
    "filtered view": "INSERT INTO base SELECT -id, 9, 9, 9 FROM base; CREATE VIEW t AS SELECT * FROM base WHERE id > 0",
    "view with a join": "CREATE VIEW t AS SELECT a.* FROM base a JOIN base b USING (id)",
    "view with a limit": f"INSERT INTO base SELECT -id, 9, 9, 9 FROM base;"
    f" CREATE VIEW t AS SELECT * FROM base ORDER BY id DESC LIMIT {ROWS}",
    "view of a union": "CREATE VIEW t AS SELECT * FROM base WHERE id < 99 UNION ALL SELECT * FROM base WHERE id >= 99",
    "view that needs the path": "CREATE FUNCTION same(x float8) RETURNS float8 LANGUAGE sql AS 'SELECT x';"
    " CREATE FUNCTION again(x float8) RETURNS float8 LANGUAGE plpgsql AS 'BEGIN RETURN same(x); END';"
    " CREATE VIEW t AS SELECT id, again(x1) AS x1, x2, x3 FROM base",
    "materialized view": "CREATE MATERIALIZED VIEW t AS SELECT * FROM base",
    "temporary": "CREATE TEMPORARY TABLE t AS SELECT * FROM base",
    "unlogged": "CREATE UNLOGGED TABLE t AS SELECT * FROM base",
    "partitioned": "CREATE TABLE t (LIKE base) PARTITION BY RANGE (id);"
    " CREATE TABLE p1 PARTITION OF t FOR VALUES FROM (0) TO (500);"
    " CREATE TABLE p0 PARTITION OF t FOR VALUES FROM (-9) TO (0);"
    " CREATE TABLE p2 (x3 float8, x2 float8, x1 float8, id int); ALTER TABLE t ATTACH PARTITION p2 DEFAULT;"
    " INSERT INTO t SELECT * FROM base",
    "inherited": "CREATE TABLE t AS SELECT * FROM base WHERE id < 99; CREATE TABLE child (note text) INHERITS (t);"
    " INSERT INTO child SELECT * FROM base WHERE id >= 99",
    "bloated, with stale statistics": "CREATE TABLE t AS SELECT * FROM base LIMIT 9; ANALYZE t; DELETE FROM t;"
    " INSERT INTO t SELECT * FROM base; UPDATE t SET id = id + 1; UPDATE t SET id = id WHERE id % 2 = 0",
}


@pytest.mark.parametrize("setup", SOURCES.values(), ids=SOURCES)
def test_every_kind_of_source_gives_each_row_once(lab, method, setup):
    x = correlated(ROWS, 3)
    lab.table("base", x)
    lab.run(setup)
    lab.force_parallel()
    (moments,) = lab.db.moments("t", method=method, memory_mb=8)
    assert moments.n == ROWS
    assert_covariance(moments.covariance, x)
    lab.db.fit("m", "t", method=method).apply("t", "scores")
    assert lab.value("SELECT count(pc1) FROM scores") == ROWS


@pytest.mark.parametrize(("rows", "width"), [(9000, 56), (4100, 58), (500, 200)])
def test_wide_tables_under_a_parallel_plan(lab, method, rows, width):
    x = correlated(rows, width)
    lab.table("t", x)
    lab.force_parallel()
    assert_model(lab.db.fit("m", "t", method=method, n_components=5), x)


def test_a_view_is_read_once_however_wide(lab, method):
    copies = ", ".join(f"r AS x{j}" for j in range(60))
    lab.run(f"CREATE VIEW t AS SELECT {copies} FROM (SELECT random() AS r FROM generate_series(1, 500)) AS s")
    assert_allclose(lab.db.moments("t", method=method)[0].correlation, 1, rtol=1e-11)


@pytest.mark.parametrize("source", ["t", "joined"])
def test_a_sample_is_repeatable_and_the_same_for_every_method(lab, method, source):
    lab.table("t", correlated(ROWS, 2))
    lab.run("CREATE VIEW joined AS SELECT a.* FROM t a JOIN t b USING (id)")
    lab.force_parallel()
    (first,) = lab.db.moments(source, method="aggregates", sample=0.1, seed=7)
    (again,) = lab.db.moments(source, method=method, sample=0.1, seed=7)
    (other,) = lab.db.moments(source, method=method, sample=0.1, seed=8)
    assert 1800 < first.n == again.n < 2200
    assert_allclose(again.covariance, first.covariance, rtol=1e-10)
    assert not np.allclose(other.mean, first.mean, rtol=1e-6)
