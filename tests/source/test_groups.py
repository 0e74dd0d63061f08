"""One model per group, for keys of any type."""

import datetime

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from support import ERRORS, every_method, every_way

KEYS = {
    "text": ["it's", "", None],
    "char(4)": ["a", "b c", None],
    "date": ["2020-02-01", "2020-01-02", "infinity"],
    "timestamptz": ["2020-02-01 00:00:00.5+05", "1900-01-02 03:00-07", None],
    "interval": ["-1 day +2 hours", "1 mon", "-1 day -2 hours"],
    "numeric": ["1.50", "NaN", "12345678901234567890.1"],
    "float8": [0.1, 0.1 + 2e-17, "Infinity"],
    "boolean": [True, False, None],
    "uuid": ["0" * 32, "f" * 32, None],
    "int[]": ["{}", "{1, NULL}", None],
    "json": ['{"a": 1}', '"text"', None],
    "bytea": [b"\x00'", b"", None],
    "daterange": ["[2020-02-01,2020-03-01)", "empty", None],
    "mood": ["sad", "so 'so'", None],
}


def stacked(groups):
    return np.vstack(groups), [i for i, group in enumerate(groups) for _ in group]


def assert_scores(lab, table, groups):
    expected = np.vstack([oracle.pca(group).scores for group in groups])
    columns = ", ".join(f"pc{j + 1}" for j in range(expected.shape[1]))
    assert_allclose(lab.matrix(f"SELECT {columns} FROM {table} ORDER BY id"), expected, atol=1e-8)


@every_method
@pytest.mark.parametrize("type_", KEYS)
def test_keys_of_any_type(lab, method, type_):
    groups = [oracle.correlated(8, 2, seed) + 1e6 * seed for seed in range(3)]
    x, labels = stacked(groups)
    lab.run("CREATE TYPE mood AS ENUM ('sad', 'so ''so''')")
    lab.table("t", x, g=(type_, [KEYS[type_][i] for i in labels]))
    model = lab.db.fit("m", "t", group_by="g", method=method)
    assert len(model.group_keys) == 3
    lab.run("SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard")
    lab.run("SET extra_float_digits = -3; SET bytea_output = escape")
    assert lab.db.fit("again", "t", group_by="g", method=method).group_keys == model.group_keys
    model.apply("t", "out")
    assert_scores(lab, "out", groups)


@every_way
def test_several_columns_and_each_group_its_own_k(lab, way):
    line = np.outer(range(9), [1, 2, 3.0])
    groups = [oracle.correlated(9, 3), line, oracle.correlated(9, 3, 1), line[:1]]
    x, labels = stacked(groups)
    days = ["2020-01-01", "2020-01-01", None, "2020-01-02"]
    lab.table("t", x, site=("int", [i % 2 for i in labels]), day=("date", [days[i] for i in labels]))
    model = lab.fit(way, "t", group_by=["day", "site"], variance=0.999999)
    assert lab.noticed('skipped 1 group.*"2020-01-02".*only 1 complete row')
    oracle.assert_model(model.group(day=datetime.date(2020, 1, 1), site=0), groups[0])
    oracle.assert_model(model.group({"day": None, "site": 0}), groups[2])
    assert [group.n_components_ for group in model.groups()] == [3, 1, 3]
    with pytest.raises(ERRORS, match="the model has 3 groups"):
        _ = model.components_

    lab.call(way[0], "apply", "m", "t", "out")
    assert lab.rows("SELECT count(*), count(pc1), count(pc2) FROM out") == [(28, 27, 18)]
    assert lab.noticed("1 of 28 rows got NULL.*unknown group")
    lab.call(way[0], "apply", "m", "t", "packed", layout="array", diagnostics=True)
    assert lab.rows("SELECT DISTINCT cardinality(scores) FROM packed ORDER BY 1") == [(1,), (3,), (None,)]
    assert lab.value("SELECT max(reconstruction_error) FROM packed") < 1e-20
    for scores in ("out", "packed"):
        lab.call(way[0], "inverse", "m", scores, "back", keep=["id"], replace=True)
        assert_allclose(
            lab.matrix("SELECT x1, x2, x3 FROM back WHERE id < 28 ORDER BY id"), x[:27], atol=1e-12
        )
    assert_allclose(model.project(x[18], {"site": 0, "day": None}), oracle.pca(groups[2]).scores[0])
    assert model.project(x[0], {"site": 7, "day": None}) is None


@every_method
@pytest.mark.parametrize(("count", "size"), [(4, 3000), (210, 12)], ids=["few", "many"])
def test_each_group_is_accurate_at_its_own_offset_and_scale(lab, method, count, size):
    placements = [(0, 1), (1.7e12, 1), (-3e-140, 1e-146), (1e140, 1e133)]
    groups = [
        placements[g % 4][0] + placements[g % 4][1] * oracle.correlated(size, 3, g) for g in range(count)
    ]
    for g, group in enumerate(groups):
        group[:, 2] = 0.1 * g
    x, labels = stacked(groups)
    order = np.random.default_rng(0).permutation(len(x))
    lab.table("t", x[order], g=("int", [labels[i] for i in order]))
    lab.force_parallel()
    found = lab.db.moments("t", group_by="g", method=method, memory_mb=8)
    assert [moments.group_key for moments in found] == [{"g": g} for g in range(count)]
    for moments, group in zip(found, groups, strict=True):
        oracle.assert_covariance(moments.covariance, group)


@every_method
def test_arrays_may_differ_in_length_between_groups_only(lab, method):
    groups = [oracle.correlated(9, 2), oracle.correlated(9, 4)]
    lab.table("t", [*groups[0].tolist(), *groups[1].tolist()], as_array=True, g=("int", [0] * 9 + [1] * 9))
    lab.run("INSERT INTO t VALUES (99, NULL, 0)")
    model = lab.db.fit("m", "t", group_by="g", method=method)
    model.apply("t", "out")
    model.inverse("out", "back")
    for g, group in enumerate(groups):
        oracle.assert_model(model.group(g=g), group)
        where = f"WHERE g = {g} AND id < 99 ORDER BY id"
        assert_allclose(lab.matrix(f"SELECT scores FROM out {where}"), oracle.pca(group).scores)
        assert_allclose(lab.matrix(f"SELECT x FROM back {where}"), group)
    lab.run("UPDATE t SET g = 0 WHERE id = 18")
    with pytest.raises(ERRORS, match="ragged"):
        lab.db.moments("t", group_by="g", method=method)
    with pytest.raises(ERRORS, match="ragged"):
        model.apply("t", "out2")


@every_method
@pytest.mark.needs("citext")
def test_groups_are_equal_by_the_rules_of_their_type(lab, method):
    x = oracle.correlated(30_000, 2) + 1e9
    lab.table("t", x, g=('"Ext".citext', ["a"] * 15_000 + ["A"] * 15_000))
    lab.force_parallel()
    model = lab.db.fit("m", "t", group_by="g", method=method, memory_mb=8)
    oracle.assert_model(model, x)
    assert model.apply("t", "out") == lab.value("SELECT count(pc1) FROM out") == 30_000


@every_method
def test_the_passes_do_not_grow_with_the_groups(lab, method):
    lab.run("""
        CREATE TABLE base AS SELECT i % 400 AS g, i % 400 * 1e9 + random() AS x FROM generate_series(1, 4000) AS i;
        CREATE SEQUENCE reads;
        CREATE FUNCTION counted(x float8) RETURNS float8 LANGUAGE plpgsql
            AS 'BEGIN PERFORM nextval(''reads''); RETURN x; END';
        CREATE VIEW t AS SELECT g, counted(x) AS x FROM base""")
    assert len(lab.db.fit("m", "t", group_by="g", method=method).group_keys) == 400
    assert lab.value("SELECT last_value FROM reads") < 4 * 4000
