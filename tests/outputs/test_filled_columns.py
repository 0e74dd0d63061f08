"""A filled column is right or NULL in every row, whoever writes the table and however."""

import numpy as np
import oracle
import psycopg
import pytest
from support import ERRORS, SCHEMA, every_interface, new_role
from test_vectors_in_place import fill

import madpca

X = oracle.correlated(40, 3)
PCA = oracle.pca(X)
either_mode = pytest.mark.parametrize("trigger", [False, True], ids=["clear", "compute"])
ADD_ONE = """
CREATE FUNCTION add_one() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN NEW.x1 := NEW.x1 + (NEW.id > 100)::integer; RETURN NEW; END';
CREATE TRIGGER "{}" BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION add_one()"""


@pytest.fixture(autouse=True)
def model(lab):
    lab.table("t", X)
    return lab.db.fit("m", "t", n_components=2)


def empty_rows(lab, table="t"):
    """The ids of the rows without scores. All other rows must have the right ones."""
    rows = lab.rows(f"SELECT id, s, ARRAY[x1, x2, x3] FROM {table} ORDER BY id")
    for _, scores, x in rows:
        if scores is not None:
            np.testing.assert_allclose(scores, PCA.components[:2] @ (x - X.mean(axis=0)), atol=1e-9)
    return [id_ for id_, scores, _ in rows if scores is None]


@every_interface
def test_a_changed_input_empties_the_scores_until_the_next_call(lab, interface):
    fill(lab, interface)
    lab.run("UPDATE t SET x1 = x1 + 1 WHERE id = 1; UPDATE t SET id = id, x2 = x2, s = s")
    assert empty_rows(lab) == [1]
    assert lab.rows("SELECT has_trigger FROM madpca.filled_columns()") == [(False,)]
    assert fill(lab, interface) == 1
    assert empty_rows(lab) == []


@either_mode
def test_scores_that_a_writer_supplies_are_checked(lab, trigger):
    fill(lab, trigger=trigger)
    lab.run("""
        UPDATE t SET s = '{7, 7}' WHERE id = 1;
        UPDATE t SET s = '{NaN, NULL}' WHERE id = 2;
        UPDATE t SET s = s[:1] WHERE id = 3;
        UPDATE t SET s = '{7, 7}', x1 = 0 WHERE id = 4;
        INSERT INTO t SELECT 41, x1 + 1, x2, x3, s FROM t WHERE id = 5;
        INSERT INTO t SELECT 42, NULL, x2, x3, s FROM t WHERE id = 5;
        INSERT INTO t SELECT 43, x1, x2, x3, s FROM t WHERE id = 5""")
    assert empty_rows(lab) == [42]
    assert lab.value("SELECT count(DISTINCT s) FROM t WHERE id IN (5, 43)") == 1


@either_mode
@pytest.mark.parametrize("name", ["a", "zzzz"])
def test_a_users_trigger_may_change_the_input(lab, trigger, name):
    lab.run(ADD_ONE.format(name) + "; UPDATE t SET id = 101 WHERE id = 1")
    fill(lab, trigger=trigger)
    assert empty_rows(lab) == []
    lab.run("UPDATE t SET id = 102 WHERE id = 2; INSERT INTO t VALUES (103, 1, 2, 3)")
    assert empty_rows(lab) == ([] if trigger else [102, 103])


@either_mode
def test_a_trigger_that_fires_after_ours_cannot_leave_wrong_scores(lab, trigger):
    fill(lab, trigger=trigger)
    lab.run(ADD_ONE.format("änderung"))
    for change in (
        "UPDATE t SET id = 101 WHERE id = 1",
        "INSERT INTO t SELECT 101, x1, x2, x3, s FROM t WHERE id = 1",
    ):
        with pytest.raises(psycopg.Error, match="would hold wrong scores"):
            lab.run(change)
    lab.run("UPDATE t SET x2 = 0 WHERE id = 1; INSERT INTO t VALUES (41, 1, 2, 3)")
    assert empty_rows(lab) == ([] if trigger else [1, 41])


def test_the_trigger_can_be_added_later(lab):
    fill(lab)
    lab.run("UPDATE t SET x1 = 0 WHERE id = 1")
    assert fill(lab, trigger=True) == 1
    lab.run("UPDATE t SET x1 = 0 WHERE id = 2; UPDATE t SET s = NULL WHERE id IN (3, 4)")
    lab.run("UPDATE t SET x1 = x1 WHERE id = 3")
    assert empty_rows(lab) == [4]


@pytest.mark.parametrize(
    ("before", "after", "table"),
    [
        ("ALTER TABLE t DISABLE TRIGGER USER", "ALTER TABLE t ENABLE TRIGGER USER", "t"),
        ("CREATE TABLE u (LIKE t INCLUDING ALL); INSERT INTO u TABLE t", "", "u"),
    ],
)
def test_a_column_that_was_unguarded_is_checked(lab, before, after, table):
    fill(lab)
    lab.run(
        f"{before}; UPDATE {table} SET x1 = 0 WHERE id = 1; UPDATE {table} SET x1 = NULL WHERE id = 2; {after}"
    )
    assert (table,) not in lab.rows("SELECT source::text FROM madpca.filled_columns()")
    assert lab.noticed("is no longer kept current")
    fill(lab, table=table)
    assert (table,) in lab.rows("SELECT source::text FROM madpca.filled_columns()")
    assert lab.noticed("corrected the stale scores of 2 rows")
    lab.run(f"UPDATE {table} SET x1 = 0 WHERE id = 3")
    assert empty_rows(lab, table) == [2, 3]


@either_mode
def test_a_column_follows_the_filled_column_that_it_reads(lab, trigger):
    def assert_chain(missing):
        stored = lab.matrix("SELECT a FROM t ORDER BY id")
        expected = (lab.matrix("SELECT s FROM t ORDER BY id") @ second.components.T)[:, :1]
        expected[missing] = np.nan
        np.testing.assert_allclose(stored, expected, atol=1e-9)

    fill(lab)
    second = oracle.pca(PCA.scores[:, :2])
    lab.db.fit("second", "t", features=["s"], n_components=1)
    fill(lab, model="second", column="a", trigger=trigger)
    fill(lab, trigger=True)
    lab.run("UPDATE t SET x1 = x1 + 1 WHERE id = 1")
    assert_chain([] if trigger else [0])
    fill(lab, overwrite=True)
    assert empty_rows(lab) == []
    assert_chain([] if trigger else slice(None))

    lab.db.model("m").refit("other", scale=True)
    with pytest.raises(ERRORS, match='is an input of model "second"'):
        fill(lab, model="other", overwrite=True)


def test_a_generated_input_is_watched(lab):
    lab.run("""
        CREATE TABLE u (id int, base float8, x1 float8 GENERATED ALWAYS AS (2 * base) STORED, x2 float8, x3 float8);
        INSERT INTO u (id, base, x2, x3) SELECT * FROM t""")
    fill(lab, table="u")
    lab.run("UPDATE u SET base = 0 WHERE id = 1; UPDATE u SET id = id")
    lab.run("INSERT INTO u (id, base, x2, x3, s) SELECT 41, base, x2, x3, s FROM u WHERE id = 2")
    assert empty_rows(lab, "u") == [1]


def test_tables_that_inherit_are_guarded(lab):
    lab.run("CREATE TABLE early () INHERITS (t); INSERT INTO early SELECT id + 40, x1, x2, x3 FROM t")
    with pytest.raises(ERRORS, match="tables that inherit"):
        fill(lab, trigger=True)
    assert fill(lab) == 80
    lab.run("CREATE TABLE late () INHERITS (t); INSERT INTO late VALUES (81, 1, 2, 3)")
    assert fill(lab) == 1
    lab.run("UPDATE t SET x1 = 0 WHERE id % 40 = 1")
    assert empty_rows(lab) == [1, 41, 81]
    lab.run("SELECT madpca.release_column('t', 's'); ALTER TABLE t DROP x1")


def test_partitions_are_guarded_however_they_come(lab):
    lab.run("""
        CREATE TABLE u (LIKE t) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF u FOR VALUES FROM (0) TO (100);
        INSERT INTO u TABLE t""")
    fill(lab, table="u")
    lab.run(
        "CREATE TABLE staged (LIKE u INCLUDING ALL); INSERT INTO staged VALUES (100, 1, 2, 3), (101, 1, 2, 3)"
    )
    assert fill(lab, table="staged") == 2
    lab.run("""
        ALTER TABLE u ATTACH PARTITION staged FOR VALUES FROM (100) TO (200);
        CREATE TABLE high PARTITION OF u DEFAULT;
        UPDATE u SET id = id + 200 WHERE id <= 2;
        UPDATE u SET x1 = 0 WHERE id IN (3, 100, 201)""")
    assert empty_rows(lab, "u") == [3, 100, 201]
    assert fill(lab, table="low") == 1
    with pytest.raises(ERRORS, match="part of its parent"):
        fill(lab, table="low", trigger=True)

    lab.db.model("m").refit("other", scale=True)
    fill(lab, model="other", table="u", overwrite=True, trigger=True)
    lab.run("INSERT INTO u SELECT 102, x1, x2, x3 FROM t WHERE id = 1")
    expected = oracle.pca(X, scale=True).scores[0, :2]
    assert lab.value("SELECT s FROM u WHERE id = 102") == pytest.approx(expected)


@either_mode
def test_the_next_call_corrects_an_attached_partition(lab, trigger):
    lab.run("""
        CREATE TABLE u (LIKE t) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF u FOR VALUES FROM (0) TO (100);
        INSERT INTO u TABLE t""")
    fill(lab, table="u")
    lab.run("""
        CREATE TABLE high (LIKE u INCLUDING ALL);
        INSERT INTO high SELECT id + 100, x1 + 1, x2, x3, s FROM u;
        ALTER TABLE u ATTACH PARTITION high DEFAULT""")
    fill(lab, table="u", trigger=trigger)
    assert empty_rows(lab, "u") == []

    lab.run("ALTER TABLE u DETACH PARTITION low; UPDATE low SET x1 = 0")
    assert lab.rows("SELECT source::text FROM madpca.filled_columns()") == [("u",)]
    lab.run("ALTER TABLE u ATTACH PARTITION low FOR VALUES FROM (0) TO (100)")
    fill(lab, table="u")
    assert empty_rows(lab, "u") == []

    with psycopg.connect(lab.dsn) as writer:  # checked partitions are not locked again
        writer.execute(f"LOCK TABLE {lab.schema}.u IN ROW EXCLUSIVE MODE")
        lab.run("SET lock_timeout = '1s'")
        assert fill(lab, table="u") == 0
    lab.run("DROP TABLE u")


@either_mode
def test_writes_get_no_scores_after_an_input_is_dropped(lab, trigger):
    fill(lab, trigger=trigger)
    lab.run("""
        ALTER TABLE t DROP x3 CASCADE;
        UPDATE t SET x1 = 0 WHERE id = 1;
        INSERT INTO t VALUES (41, 1, 2, '{7, 7}')""")
    assert lab.rows("SELECT id FROM t WHERE s IS NULL ORDER BY id") == [(1,), (41,)]
    assert lab.rows("SELECT * FROM madpca.filled_columns()") == []
    lab.run("ALTER TABLE t ADD x3 float8 DEFAULT 1")
    fill(lab)
    assert empty_rows(lab) == []


@pytest.mark.needs("superuser")
def test_missing_rights_are_named(lab):
    fill(lab, trigger=True)
    with new_role(lab.dsn) as (role, dsn), psycopg.connect(dsn, autocommit=True) as other:
        lab.run(f"GRANT ALL ON SCHEMA {lab.schema} TO {role}; GRANT ALL ON t TO {role}")
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match=r'(?s)column "s".*grant_access'):
            other.execute("INSERT INTO t VALUES (41, 1, 2, 3)")
        lab.run(f"SELECT madpca.grant_access('{role}')")
        other.execute("""
            CREATE TABLE u AS SELECT x1, x2, x3 FROM t;
            ALTER TABLE u ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
        with pytest.raises(ERRORS, match="row-level security applies"):
            madpca.connect(other, SCHEMA).model("m").apply_in_place("u", "s")


@pytest.mark.needs("superuser")
def test_a_writer_needs_no_access_to_madpca(lab):
    fill(lab)
    with new_role(lab.dsn) as (role, dsn), psycopg.connect(dsn, autocommit=True) as writer:
        lab.run(f"GRANT USAGE ON SCHEMA {lab.schema} TO {role}; GRANT ALL ON t TO {role}")
        writer.execute("""
            UPDATE t SET id = id;
            UPDATE t SET x1 = 0 WHERE id = 1;
            UPDATE t SET s = '{7, 7}' WHERE id = 2;
            INSERT INTO t VALUES (41, 1, 2, 3, NULL), (42, 1, 2, 3, '{7, 7}')""")
    assert empty_rows(lab) == [1, 2, 41, 42]


def test_release_column_clears_away_the_triggers_of_a_dropped_column(lab):
    fill(lab)
    lab.run("ALTER TABLE t DROP s; UPDATE t SET x1 = 0")
    lab.run("SELECT madpca.release_column('t', 's'); ALTER TABLE t DROP x1")
    with pytest.raises(ERRORS, match="is not filled by a model"):
        lab.run("SELECT madpca.release_column('t', 's')")


@pytest.mark.parametrize(
    ("before", "source", "options", "after"),
    [
        ("", "t", {"features": ["w"]}, ""),
        ("", "t", {"features": ["x1"], "group_by": ["w"]}, ""),
        ("CREATE VIEW v AS TABLE t; CREATE VIEW u AS SELECT w AS e FROM v", "u", {}, ""),
        (
            "CREATE VIEW u AS SELECT x1, x2, w, w[1] AS n FROM t",
            "u",
            {"features": ["x1", "x2"], "weights": "n"},
            "",
        ),
        ("CREATE TABLE u () INHERITS (t); INSERT INTO u TABLE t", "u", {"features": ["w"]}, ""),
        ("ALTER TABLE t RENAME TO u", "u", {"features": ["w"]}, "ALTER TABLE u RENAME TO t"),
        ("ALTER TABLE t RENAME w TO e", "t", {"features": ["e"]}, "ALTER TABLE t RENAME e TO w"),
        ("CREATE TABLE u AS TABLE t", "u", {"features": ["w"]}, "CALL madpca.apply_in_place('a', 't', 's')"),
    ],
    ids=["feature", "group", "views", "weights", "child", "renamed table", "renamed column", "filled column"],
)
def test_overwrite_spares_what_any_model_reads(lab, before, source, options, after):
    lab.run(f"ALTER TABLE t ADD w float8[]; UPDATE t SET w = ARRAY[1 + id % 2, 3 * (id % 3)]; {before}")
    lab.db.fit("a", source, **options)
    lab.run(after)
    original = lab.rows("SELECT w FROM t ORDER BY id")
    with pytest.raises(ERRORS, match='is an input of model "a"'):
        fill(lab, column="w", overwrite=True)
    assert lab.rows("SELECT w FROM t ORDER BY id") == original


def test_overwrite_takes_a_column_that_no_model_reads(lab):
    lab.run("""
        ALTER TABLE t ADD s float8[]; UPDATE t SET s = ARRAY[x1, x2];
        CREATE TABLE unrelated AS TABLE t;
        CREATE VIEW v AS SELECT * FROM t""")
    lab.db.fit("same name", "unrelated", features=["s"])
    lab.db.fit("other columns", "v", features=["x1", "x2"])
    assert fill(lab, overwrite=True) == 40
    assert empty_rows(lab) == []


@pytest.mark.needs("superuser")
def test_a_role_that_only_reads_models_can_fill_its_table(lab):
    with new_role(lab.dsn) as (role, _):
        lab.run(f"GRANT USAGE ON SCHEMA {lab.schema} TO {role}; ALTER TABLE t OWNER TO {role}")
        lab.run(f"SELECT madpca.grant_access('{role}'); SET ROLE {role}")
        assert fill(lab, trigger=True) == 40
        lab.run("UPDATE t SET x1 = 0; RESET ROLE")
        assert empty_rows(lab) == []
