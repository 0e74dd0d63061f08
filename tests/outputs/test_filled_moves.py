"""Filled columns through dumps, logical replication and the upgrade from version 0.1.0."""

import subprocess

import numpy as np
import oracle
import psycopg
import pytest
import released
from processes import wait_until
from psycopg import sql
from support import new_role, scratch_database

import madpca
from madpca.server import temporary_server

X = np.array([[np.sin(i), np.cos(3 * i) + np.sin(i)] for i in range(1, 10)])
TABLE = "CREATE TABLE {} (id integer PRIMARY KEY, a float8, b float8)"
ROWS = "INSERT INTO {} SELECT i, sin(i), cos(3 * i) + sin(i) FROM generate_series(1, 9) AS i"
TABLES = ["app.computed", "app.cleared", "public.computed", "public.cleared"]


def empty_rows(connection, table):
    """The ids of the rows without scores. All other rows must have the right ones."""
    rows = connection.execute(f"SELECT id, s, ARRAY[a, b] FROM {table} ORDER BY id").fetchall()
    for _, scores, x in rows:
        if scores is not None:
            np.testing.assert_allclose(scores, oracle.pca(X).components @ (x - X.mean(axis=0)), atol=1e-9)
    return [id_ for id_, scores, _ in rows if scores is None]


@pytest.fixture(scope="module")
def own_server():
    """Its model "m" fills tables that are dumped before it and after it, with and without `trigger`."""
    with (
        temporary_server(wal_level="logical") as server,
        psycopg.connect(server.dsn, autocommit=True) as first,
    ):
        db = madpca.connect(first)
        db.install(extensions=False)
        first.execute("CREATE SCHEMA app")
        for table in TABLES:
            first.execute(f"{TABLE.format(table)}; {ROWS.format(table)}")
        model = db.fit("m", TABLES[0])
        for table in TABLES:
            model.apply_in_place(table, "s", trigger=table.endswith("computed"))
        yield server


@pytest.fixture
def first(own_server):
    with psycopg.connect(own_server.dsn, autocommit=True) as connection:
        yield connection


@pytest.fixture
def second(own_server):
    with scratch_database(own_server.dsn) as dsn, psycopg.connect(dsn, autocommit=True) as connection:
        yield connection


def copy(server, target, *options):
    dump = subprocess.check_output([server.bin_dir / "pg_dump", server.dsn, *options])
    psql = [
        server.bin_dir / "psql",
        "-Xq",
        "-v",
        "ON_ERROR_STOP=1",
        server.dsn + f" dbname={target.info.dbname}",
    ]
    subprocess.run(psql, input=dump, check=True)


@pytest.mark.local
@pytest.mark.needs("binaries")
def test_the_data_can_be_restored_after_the_schema(own_server, first, second):
    copy(own_server, second, "--schema-only")
    copy(own_server, second, "--data-only")
    for table in TABLES:
        assert second.execute(f"TABLE {table}").fetchall() == first.execute(f"TABLE {table}").fetchall()
        second.execute(f"UPDATE {table} SET a = 0 WHERE id = 1")
        assert empty_rows(second, table) == ([] if table.endswith("computed") else [1])


@pytest.mark.local
@pytest.mark.needs("binaries")
def test_a_table_knows_the_numbers_of_its_model(own_server, first, second):
    db = madpca.connect(second)
    db.install(extensions=False)
    second.execute(f"{TABLE.format('other')}; {ROWS.format('other')}")
    db.fit("m", "other", scale=True)
    copy(own_server, second, "--table=public.computed", "--table=public.cleared")
    for write in (
        "INSERT INTO computed VALUES (10, 1, 2)",
        "CALL madpca.apply_in_place('m', 'cleared', 's')",
    ):
        with pytest.raises(psycopg.Error, match='filled by another model named "m"'):
            second.execute(write)

    db.drop("m")
    with pytest.raises(madpca.Error, match='filled by another model named "m"'):
        db.fit("m", "other", scale=True)
    document = first.execute("SELECT madpca.export_model('m')::text").fetchone()
    second.execute("SELECT madpca.import_model(%s::jsonb)", document)
    second.execute("INSERT INTO computed VALUES (10, 1, 2)")
    assert empty_rows(second, "computed") == []


@pytest.mark.local
@pytest.mark.needs("binaries")
def test_a_logical_replica_keeps_its_own_columns_right(own_server, first, second):
    db = madpca.connect(second)
    db.install(extensions=False)
    for table in ("one", "two"):
        first.execute(f"{TABLE.format(table)}; {ROWS.format(table)}")
        second.execute(f"{TABLE.format(table)}; {ROWS.format(table)}")
    model = db.fit("m", "one")
    model.apply_in_place("one", "s")
    model.apply_in_place("two", "s", trigger=True)
    first.execute("CREATE PUBLICATION changes FOR TABLE one, two")
    # Within one server, a subscription cannot make its own slot.
    first.execute("SELECT pg_create_logical_replication_slot('changes', 'pgoutput')")
    subscribe = """
        CREATE SUBSCRIPTION changes CONNECTION {} PUBLICATION changes WITH (create_slot = off, copy_data = off)"""
    second.execute(sql.SQL(subscribe).format(own_server.dsn))
    try:
        first.execute("""
            UPDATE one SET a = CASE id WHEN 1 THEN 0 ELSE a END;
            UPDATE two SET a = 0 WHERE id = 1;
            INSERT INTO two VALUES (10, 1, 2)""")
        wait_until(lambda: second.execute("SELECT FROM two WHERE id = 10").rowcount, 30)
    finally:
        second.execute("DROP SUBSCRIPTION changes")
        first.execute("DROP PUBLICATION changes")
    assert (empty_rows(second, "one"), empty_rows(second, "two")) == ([1], [])


def test_the_digest_survives_an_export_and_follows_the_numbers(lab):
    lab.table("t", [[1, 0, 0], [-1, 0, 0], [0, -2, 0], [0, 2, 0]] * 2, g=("numeric", [1.5] * 4 + [None] * 4))
    model = lab.db.fit("m", "t", group_by="g", n_components=2)
    lab.run("SELECT madpca.import_model(madpca.export_model('m'), 'imported')")
    for option in ("whiten", "scale"):
        model.refit(option, **{option: True})
    model.refit("fewer", n_components=1)
    digests = dict(lab.rows("SELECT model, digest FROM madpca._models"))
    assert digests.pop("imported") == digests["m"]
    assert len(set(digests.values())) == 4


@pytest.mark.needs("createdb")
def test_the_upgrade_guards_the_columns_of_the_first_release(empty_dsn):
    with psycopg.connect(empty_dsn, autocommit=True) as connection:
        released.restore(connection)
        for table in ("computed", "cleared", "renamed"):
            connection.execute(f"{TABLE.format(table)}; {ROWS.format(table)}")
        connection.execute("SELECT madpca.fit('m', 'computed')")
        for table in ("computed", "cleared", "renamed"):
            connection.execute(
                f"CALL madpca.apply_in_place('m', '{table}', 's', trigger => {table != 'cleared'})"
            )
        connection.execute("""
            UPDATE cleared SET a = 0 WHERE id = 1;
            ALTER TABLE renamed RENAME a TO x;
            CREATE VIEW as_before AS SELECT id, s, x AS a, b FROM renamed;
            CREATE TABLE no_input (LIKE cleared INCLUDING ALL);
            ALTER TABLE no_input DROP a""")
        others = "SELECT s FROM cleared WHERE id > 1 ORDER BY id"
        before = connection.execute(others).fetchall()

        db = madpca.connect(connection)
        db.install(extensions=False)
        assert connection.execute(others).fetchall() == before
        for table in ("computed", "cleared", "as_before"):
            connection.execute(
                f"UPDATE {table} SET a = 0 WHERE id = 2; UPDATE {table} SET s = '{{7}}' WHERE id = 3"
            )
            assert empty_rows(connection, table) == ([2] if table == "cleared" else [])
        [left] = db.upgrade_outputs()
        assert left["output"].endswith("no_input")
        assert 'column "a"' in left["problem"]


@pytest.mark.needs("createdb")
def test_a_trigger_that_was_disabled_does_not_compute_after_the_upgrade(empty_dsn):
    with psycopg.connect(empty_dsn, autocommit=True) as connection:
        released.restore(connection)
        connection.execute(f"{TABLE.format('t')}; {ROWS.format('t')}; SELECT madpca.fit('m', 't')")
        connection.execute("CALL madpca.apply_in_place('m', 't', 's', trigger => true)")
        connection.execute("ALTER TABLE t DISABLE TRIGGER USER")
        madpca.connect(connection).install(extensions=False)
        connection.execute("UPDATE t SET a = 0 WHERE id = 1; INSERT INTO t VALUES (10, 1, 2)")
        assert empty_rows(connection, "t") == [1, 10]


@pytest.mark.needs("superuser")
def test_the_upgrade_guards_the_column_of_a_role_that_only_reads_models(empty_dsn):
    with psycopg.connect(empty_dsn, autocommit=True) as admin, new_role(empty_dsn) as (role, _):
        released.restore(admin)
        admin.execute(f"{TABLE.format('t')}; {ROWS.format('t')}; ALTER TABLE t OWNER TO {role}")
        admin.execute(f"SELECT madpca.fit('m', 't'); SELECT madpca.grant_access('{role}')")
        admin.execute("CALL madpca.apply_in_place('m', 't', 's')")
        madpca.connect(admin).install(extensions=False)
        admin.execute("UPDATE t SET a = 0 WHERE id = 1")
        assert empty_rows(admin, "t") == [1]
