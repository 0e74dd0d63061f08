"""A group is found by one rule, whatever the type or the spelling of its key."""

import json

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from support import ERRORS

ROWS = 6


def fit_by(lab, type_, keys):
    """Fits a group for each key, and returns each group's scores."""
    groups = [oracle.correlated(ROWS, 2, seed) + 10 * seed for seed in range(len(keys))]
    lab.table("t", np.vstack(groups), g=(type_, np.repeat(keys, ROWS).tolist()))
    lab.run("SELECT madpca.fit('m', 't', features => '{x1, x2}', group_by => '{g}')")
    return np.vstack([oracle.pca(group).scores for group in groups])


MATCHES = [
    ("int", [1, 2], "g::bigint"),
    ("bigint", [1, 2], "g::smallint"),
    ("int", [1, 2], "g::numeric(5, 2)"),
    ("float8", [0.3, 0.1 + 0.2], "g::text::numeric"),
    ("numeric", ["0.1", "16777216"], "g::real"),
    ("text", ["1", "2"], "g::int"),
    ("int", [1, 2], "g::text"),
    ("char(4)", ["a", "b"], "g::text || '  '"),
    ("text", ["a", "b"], "g::char(7)"),
    ("text", ["a", "A"], 'g COLLATE "C"'),
    ("text", ["sad", "glad"], "g::mood"),
    ("mood", ["sad", "glad"], "g::varchar"),
    ("date", ["2020-01-02", "2020-02-01"], "to_char(g, 'YYYY-MM-DD')"),
    pytest.param("text", ["a", "A"], 'g::"Ext".citext', marks=pytest.mark.needs("citext")),
    pytest.param('"Ext".citext', ["a", "b"], "upper(g::text)", marks=pytest.mark.needs("citext")),
]


@pytest.mark.parametrize(("type_", "keys", "written"), MATCHES)
def test_a_key_of_another_type_finds_its_one_group(lab, type_, keys, written):
    lab.run("CREATE TYPE mood AS ENUM ('sad', 'glad')")
    expected = fit_by(lab, type_, keys)
    lab.run(f"CREATE TABLE u AS SELECT id, x1, x2, {written} AS g FROM t")
    lab.run("SELECT madpca.apply('m', 'u', 'out'), madpca.apply('m', 'u', 'live', as_view => true)")
    lab.run("CALL madpca.apply_in_place('m', 'u', 's', trigger => true)")
    lab.run("UPDATE u SET x1 = x1 WHERE id % 2 = 0")
    lab.run("SELECT madpca.export_madlib('m', 'pc'); CREATE VIEW v AS SELECT id, x1, x2, g FROM u")
    lab.run("SELECT madpca.pca_project('v', 'pc', 'theirs', 'id')")
    key = "g::text" if "char(7)" in written else "g"  # JSON would keep the padding
    for query in (
        "SELECT pc1, pc2 FROM out ORDER BY id",
        "SELECT pc1, pc2 FROM live ORDER BY id",
        "SELECT s FROM u ORDER BY id",
        "SELECT row_vec FROM theirs ORDER BY row_id",
        f"SELECT madpca.project('m', ARRAY[x1, x2], jsonb_build_object('g', {key})) FROM u ORDER BY id",
    ):
        assert_allclose(lab.matrix(query), expected, atol=1e-9, err_msg=query)

    lab.run("ALTER TABLE u DROP COLUMN s; SELECT madpca.update('m', 'u')")
    assert lab.rows("SELECT n FROM madpca.models") == [(2 * ROWS,)] * 2


@pytest.mark.parametrize("is_recorded", [True, False], ids=["recorded", "from an export"])
@pytest.mark.parametrize(
    ("type_", "keys", "written", "named"),
    [
        ("text", ["1", "01", "001", "0001"], "g::int", "integer"),
        ("text", ["1", "one"], "length(g)", "integer"),
        ("timestamp", ["2020-01-01 01:00", "2020-01-01 02:00"], "g::date", "date"),
    ],
)
def test_a_type_that_would_merge_keys_is_refused(lab, type_, keys, written, named, is_recorded):
    fit_by(lab, type_, keys)
    if not is_recorded:
        lab.run("UPDATE madpca._models SET key_types = NULL")
    lab.run(f"CREATE TABLE u AS SELECT id, x1, x2, {written} AS g FROM t")
    for call in ("apply('m', 'u', 'out')", "apply('m', 'u', 'out', as_view => true)", "update('m', 'u')"):
        with pytest.raises(ERRORS, match=rf'group column "g" of .*u is {named}, but'):
            lab.run(f"SELECT madpca.{call}")


@pytest.mark.parametrize(
    ("type_", "keys", "spelling", "absent"),
    [
        ("char(4)", ["a", "b"], "a   ", "c"),
        ("timestamptz", ["2020-01-01 00:00+00", "2020-01-02"], "2020-01-01T09:00:00+09:00", "2021-01-01"),
        ("interval", ["1 day", "2 days"], "24:00:00", "3 days"),
        ("uuid", ["a" * 32, "b" * 32], "A" * 32, "c" * 32),
        ("int", [1, 2], "1", 1.5),
        ("numeric", ["1.50", "2"], 1.5, 3),
        pytest.param('"Ext".citext', ["Abc", "d"], "aBC", "e", marks=pytest.mark.needs("citext")),
    ],
)
def test_project_reads_a_key_as_the_models_type(lab, type_, keys, spelling, absent):
    expected = fit_by(lab, type_, keys)
    query = "SELECT madpca.project('m', ARRAY[x1, x2], $1::jsonb) FROM t WHERE id = 1"
    lab.force_parallel()
    assert_allclose(lab.value(query, json.dumps({"g": spelling})), expected[0])
    assert lab.value(query, json.dumps({"g": absent})) is None
    explained = "SELECT count(*) FROM madpca.explain_outlier('m', '{1, 2}'::float8[], $1::jsonb)"
    assert lab.value(explained, json.dumps({"g": spelling})) == 2


def test_array_bounds_are_no_part_of_a_key(lab):
    x = oracle.correlated(8, 2)
    lab.table("t", x, g=("int[]", ["{1, 2}", "[0:1]={1, 2}"] * 4))
    lab.db.fit("m", "t", group_by="g").apply("t", "out")
    assert_allclose(lab.matrix("SELECT pc1, pc2 FROM out ORDER BY id"), oracle.pca(x).scores)
