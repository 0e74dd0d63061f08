"""apply_in_place: filling a column, keeping it current, and guarding its model."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracle
import psycopg
import pytest
from support import ERRORS, SCHEMA, every_interface, quoted, scratch_database

import madpca
from madpca.server import temporary_server

X = oracle.correlated(600, 3)
SCORES = oracle.pca(X).scores[:, :2]


@pytest.fixture
def model(lab):
    lab.table("t", X)
    return lab.db.fit("m", "t", n_components=2)


def fill(lab, interface="sql", model="m", table="t", column="s", **options):
    if interface == "python":  # on a connection of its own
        with madpca.connect(lab.dsn, SCHEMA, on_notice=lab.notices.append) as db:
            return db.model(model).apply_in_place(table, column, **options)
    if interface == "cli":
        return lab.call("cli", "apply-in-place", model, table, column, **options)
    named = "".join(f", {name} => {'NULL' if v is None else repr(v)}" for name, v in options.items())
    return lab.value(f"CALL madpca.apply_in_place($1, $2, $3{named})", model, table, column)


def scores(lab, table="t", column="s"):
    return lab.matrix(f"SELECT {column}::real[]::float8[] FROM {table} ORDER BY id")


def assert_scores(found, expected=SCORES):
    np.testing.assert_allclose(found, expected, atol=1e-5)


@every_interface
def test_an_interrupted_run_keeps_its_batches_and_resumes(lab, model, interface):
    lab.run("UPDATE t SET x1 = 'Infinity' WHERE id = 600; INSERT INTO t (id) VALUES (601)")
    with pytest.raises(ERRORS, match='"x1" holds infinity'):
        fill(lab, interface, batch_rows=100)
    done = lab.value("SELECT count(s) FROM t")
    assert 300 < done < 600
    lab.run("UPDATE t SET x1 = $1 WHERE id = 600", X[-1, 0])
    assert fill(lab, interface, batch_rows=100) == 600 - done
    np.testing.assert_allclose(lab.matrix("SELECT s FROM t ORDER BY id"), [*SCORES, [np.nan] * 2], atol=1e-11)
    assert lab.noticed("1 row kept NULL")
    assert fill(lab, interface) == 0


@every_interface
def test_a_model_of_another_width_destroys_nothing(lab, interface):
    lab.table("three", X, as_array=True)
    lab.db.fit("m", "three", n_components=2)
    lab.run("CREATE TABLE t AS SELECT 1 AS id, '{1, 2, 3, 4}'::float8[] AS x, '{7, 7}'::float8[] AS s")
    for options in ({"overwrite": True}, {"column": "new"}):
        with pytest.raises(ERRORS, match="expected arrays of length 3, found one of length 4"):
            fill(lab, interface, trigger=True, **options)
    assert lab.rows("TABLE t") == [(1, [1, 2, 3, 4], [7, 7])]
    assert lab.rows("SELECT * FROM madpca.filled_columns()") == []


def test_a_batch_never_reads_other_columns_than_the_trigger(lab, model):
    fill(lab, trigger=True)
    lab.run("ALTER TABLE t RENAME x1 TO old; ALTER TABLE t ADD x1 float8 DEFAULT 0")
    with pytest.raises(ERRORS, match='reads "old", "x2", "x3", but the model reads "x1"'):
        fill(lab)


def test_inside_a_transaction_nothing_is_committed(lab, model):
    for run in (lambda: fill(lab, batch_rows=None), lambda: model.apply_in_place("t", "s", batch_rows=100)):
        with lab.connection.transaction(force_rollback=True):
            assert run() == 600
            assert_scores(scores(lab))
        assert "s" not in lab.columns("t")


@every_interface
def test_data_is_overwritten_only_on_request(lab, model, interface):
    lab.run("ALTER TABLE t ADD s real[]; UPDATE t SET s = '{7}' WHERE id = 600")
    with pytest.raises(ERRORS, match=r'column "s" of \w+.t already holds data'):
        fill(lab, interface)
    assert lab.rows("SELECT s FROM t WHERE s IS NOT NULL") == [([7],)]
    assert fill(lab, interface, overwrite=True) == 600
    assert_scores(scores(lab))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"column": "x1", "overwrite": True}, "is an input"),
        ({"column": "id", "overwrite": True}, "is integer, but the scores"),
        ({"column": "s" * 64}, "1 to 63 bytes"),
        ({"table": "v"}, "not a local table"),
        ({"layout": "columns"}, "array or vector"),
        ({"batch_rows": 0}, "at least 1"),
        ({"table": "generated", "trigger": True}, "which is generated"),
    ],
)
def test_bad_input_changes_nothing(lab, model, arguments, message):
    lab.run("CREATE VIEW v AS TABLE t")
    lab.run("CREATE TABLE generated (x1 float8, x2 float8, x3 float8 GENERATED ALWAYS AS (x1 * x2) STORED)")
    with pytest.raises(ERRORS, match=message):
        fill(lab, **arguments)
    assert lab.columns("t") == ["id", "x1", "x2", "x3"]
    assert lab.rows("SELECT * FROM madpca.filled_columns()") == []


@pytest.mark.parametrize(
    "change",
    [
        "fit('m', 't', features => '{x1, x2}', replace => true)",
        "update('m', 't')",
        "refit('m', 'm', scale => true, replace => true)",
        "import_model(madpca.export_model('m'), replace => true)",
        "drop_model('m')",
    ],
)
def test_a_model_that_fills_a_column_cannot_change(lab, model, change):
    fill(lab, column='Odd "s" %')
    with pytest.raises(
        psycopg.Error, match=r'(?s)because it fills column "Odd "s" %" of \w+.t.*with overwrite'
    ):
        lab.run(f"SELECT madpca.{change}")
    lab.shell("release-column", "t", 'Odd "s" %')
    lab.run(f"SELECT madpca.{change}")
    assert_scores(scores(lab, column=quoted('Odd "s" %')))


def test_a_column_moves_to_another_model_with_its_trigger(lab, model):
    fill(lab, trigger=True)
    model.refit("n", scale=True)
    with pytest.raises(ERRORS, match='holds the scores of model "m"'):
        fill(lab, model="n")
    fill(lab, model="n", overwrite=True)
    lab.db.drop("m")
    lab.run("INSERT INTO t SELECT 601, x1, x2, x3 FROM t WHERE id = 1")
    expected = oracle.pca(X, scale=True).scores[:, :2]
    assert_scores(scores(lab), [*expected, expected[0]])
    assert lab.rows("SELECT model, source::text, has_trigger FROM madpca.filled_columns()") == [
        ("n", "t", True)
    ]


@pytest.mark.parametrize("layout", ["array", pytest.param("vector", marks=pytest.mark.needs("vector"))])
def test_the_trigger_follows_rows_and_renames(lab, model, layout):
    fill(lab, trigger=True, layout=layout)
    lab.run('ALTER TABLE t RENAME s TO "S"; ALTER TABLE t RENAME x1 TO a; ALTER TABLE t RENAME TO u')
    lab.run("INSERT INTO u SELECT 601, a, x2, x3 FROM u WHERE id = 1")
    lab.run("UPDATE u SET x2 = NULL WHERE id = 2; UPDATE u SET a = a + 1 WHERE id = 3")
    expected = np.vstack([SCORES, SCORES[0]])
    expected[1], expected[2] = np.nan, SCORES[2] + oracle.pca(X).components[:2, 0]
    assert_scores(scores(lab, "u", '"S"'), expected)
    with pytest.raises(ERRORS, match=r'fills column "S" of \w+.u'):
        lab.db.drop("m")


@pytest.mark.needs("vector")
@pytest.mark.parametrize("kind", ["vector", "halfvec", "sparsevec"])
def test_the_trigger_gives_new_vectors_the_scores_of_old_ones(lab, kind):
    lab.table("t", oracle.correlated(60, 40), as_array=True)
    lab.run(f'ALTER TABLE t ALTER x TYPE "Ext".{kind}(40); INSERT INTO t VALUES (61, NULL)')
    lab.db.fit("m", "t", n_components=3, missing="mean", method="client")
    fill(lab, trigger=True)
    lab.run(
        'CREATE INDEX ON t USING hnsw (s "Ext".vector_cosine_ops); INSERT INTO t SELECT id + 61, x FROM t'
    )
    old, new = np.split(scores(lab), 2)
    assert np.isfinite(old).all()
    assert_scores(new, old)


@pytest.mark.parametrize("drop", ["ALTER TABLE t DROP s; INSERT INTO t VALUES (0, 1, 2, 3)", "DROP TABLE t"])
def test_the_link_goes_with_the_column(lab, model, drop):
    fill(lab, trigger=True)
    lab.run(drop)
    lab.db.drop("m")
    assert lab.db.models() == []


def test_partitions_and_groups(lab):
    lab.table("rows", X, g=("text", ["a", None] * 300))
    lab.run("""
        CREATE TABLE t (LIKE rows) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (250);
        CREATE TABLE high (g text, x3 float8, x2 float8, x1 float8, id integer);
        ALTER TABLE t ATTACH PARTITION high DEFAULT;
        INSERT INTO t SELECT * FROM rows WHERE id <= 500""")
    lab.db.fit("m", "rows", group_by="g", n_components=2)
    assert fill(lab, trigger=True, batch_rows=100) == 500
    lab.run("ALTER TABLE t RENAME g TO h; INSERT INTO t SELECT * FROM rows WHERE id > 500")
    lab.run("INSERT INTO t VALUES (601, 1, 2, 3, 'unknown')")
    found = scores(lab)
    for g in (0, 1):
        assert_scores(found[g:600:2], oracle.pca(X[g::2]).scores[:, :2])
    assert np.isnan(found[600]).all()
    assert lab.rows("SELECT source::text FROM madpca.filled_columns()") == [("t",)]


def test_a_row_that_changes_during_its_batch_gets_the_new_scores(lab, model):
    lab.run("CALL madpca.apply_in_place('m', 't', 's')")
    lab.run("UPDATE t SET s = NULL")
    pid = lab.connection.info.backend_pid
    with ThreadPoolExecutor(1) as pool, psycopg.connect(lab.dsn) as other:
        other.execute("UPDATE t SET x1 = x1 + 1 WHERE id = 1")
        written = pool.submit(fill, lab)
        while not written.done() and not other.execute(f"SELECT pg_blocking_pids({pid})").fetchone()[0]:
            pass
    assert written.result() == 600
    assert_scores(scores(lab)[0], SCORES[0] + oracle.pca(X).components[:2, 0])


def _filled_database(connection):
    db = madpca.connect(connection)
    db.install(extensions=False)
    connection.execute(
        "CREATE TABLE t AS SELECT id, sin(id) AS a, cos(id) AS b FROM generate_series(1, 9) id"
    )
    db.fit("m", "t").apply_in_place("t", "s", trigger=True)
    return db


@pytest.mark.needs("createdb")
def test_uninstall_waits_for_the_column(empty_dsn):
    with psycopg.connect(empty_dsn, autocommit=True) as connection:
        db = _filled_database(connection)
        with pytest.raises(madpca.Error, match=r'a model fills column "s" of public\.t'):
            db.uninstall(force=True)
        connection.execute("ALTER TABLE t DROP s")
        db.uninstall(force=True)
        assert connection.execute("INSERT INTO t VALUES (0, 0, 0)").rowcount == 1


@pytest.mark.local
@pytest.mark.needs("binaries")
def test_the_link_survives_a_dump_and_an_upgrade():
    with temporary_server() as server, scratch_database(server.dsn) as copy:
        with psycopg.connect(server.dsn, autocommit=True) as connection:
            _filled_database(connection)
        dump = subprocess.check_output([server.bin_dir / "pg_dump", "--format=custom", server.dsn])
        subprocess.run([server.bin_dir / "pg_restore", "--dbname", copy], input=dump, check=True)
        with psycopg.connect(copy, autocommit=True) as connection, madpca.connect(connection) as db:
            connection.execute("UPDATE madpca._madpca_installation SET checksum = 'older'")
            db.install(extensions=False)
            with pytest.raises(madpca.Error, match='fills column "s"'):
                db.drop("m")
            connection.execute("INSERT INTO t SELECT 0, a, b FROM t WHERE id = 1")
            new, old = connection.execute("SELECT s FROM t WHERE id <= 1 ORDER BY id").fetchall()
            assert new[0] == pytest.approx(old[0])


def test_an_empty_table_is_ready_for_its_rows(lab, model):
    lab.run("CREATE TABLE empty (LIKE t)")
    assert fill(lab, table="empty", trigger=True) == 0
    lab.run("INSERT INTO empty SELECT * FROM t WHERE id <= 3")
    assert_scores(scores(lab, "empty"), SCORES[:3])
