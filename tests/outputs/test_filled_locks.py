"""apply_in_place beside other transactions."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from processes import wait_until
from support import ERRORS, SCHEMA, quoted
from test_filled_columns import empty_rows, model  # noqa: F401
from test_vectors_in_place import fill


@pytest.fixture
def pool():
    with ThreadPoolExecutor(1) as pool:
        yield pool


@pytest.fixture
def application(lab, pool):
    """It ends before the pool, whose work may be waiting for it."""
    with psycopg.connect(lab.dsn) as connection:
        yield connection


def wait_until_it_blocks(application):
    query = "SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"
    wait_until(lambda: application.execute(query).rowcount, 20)


@pytest.mark.parametrize("interface", ["sql", "python"])
def test_an_application_that_has_read_the_table_can_write_to_it(lab, pool, application, interface):
    application.execute("TABLE t")
    written = pool.submit(fill, lab, interface)
    wait_until_it_blocks(application)
    application.execute("UPDATE t SET x1 = 0 WHERE id = 1")
    application.commit()
    assert written.result() == 40
    assert empty_rows(lab) == []


def test_so_can_one_that_came_through_a_partition(lab, pool, application):
    lab.run("CREATE TABLE u (LIKE t) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF u DEFAULT")
    lab.run("INSERT INTO u TABLE t")
    application.execute("TABLE part")
    written = pool.submit(fill, lab, table="u")
    wait_until_it_blocks(application)
    application.execute("UPDATE u SET x1 = 0 WHERE id = 1")
    application.commit()
    assert written.result() == 40


@pytest.mark.parametrize("batch_rows", [10_000, None])
def test_an_application_can_lock_rows_in_any_order(lab, pool, application, batch_rows):
    fill(lab)
    lab.run("UPDATE t SET s = NULL")
    application.execute("SELECT FROM t WHERE id = 40 FOR UPDATE")
    written = pool.submit(fill, lab, batch_rows=batch_rows)
    wait_until_it_blocks(application)
    application.execute("UPDATE t SET id = -1 WHERE id = 1")
    application.commit()
    assert written.result() == 40
    assert empty_rows(lab) == []


def test_the_callers_lock_timeout_holds(lab, application):
    application.execute("TABLE t")
    lab.run("SET lock_timeout = '50ms'")
    with pytest.raises(psycopg.errors.LockNotAvailable):
        fill(lab)
    assert "s" not in lab.columns("t")


@pytest.mark.parametrize("change", ["fit('m', 't', scale => true, replace => true)", "drop_model('m')"])
def test_an_old_snapshot_cannot_change_the_model(lab, application, change):
    lab.run("CREATE TABLE u AS TABLE t")
    application.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT")
    fill(lab, table="u")
    with pytest.raises(psycopg.errors.SerializationFailure):
        application.execute(f"SELECT {quoted(SCHEMA)}.{change}")


def test_an_old_snapshot_cannot_overlook_data(lab, application):
    lab.run("ALTER TABLE t ADD s float8[]")
    lab.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    application.execute("INSERT INTO t VALUES (41, 1, 2, 3, '{7, 7}')")
    application.commit()
    with pytest.raises(psycopg.errors.SerializationFailure):
        fill(lab, overwrite=True, batch_rows=None)
    lab.run("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert fill(lab, overwrite=True, batch_rows=None) == 41
    assert empty_rows(lab) == []


@pytest.mark.parametrize(
    "write",
    ["INSERT INTO t VALUES (42, 1, 2, 3)", "CALL madpca.apply_in_place('m', 't', 's', batch_rows => NULL)"],
)
def test_an_old_snapshot_cannot_write_the_scores_of_the_old_model(lab, write):
    lab.db.model("m").refit("other", scale=True)
    fill(lab, trigger=True)
    lab.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    fill(lab, "python", model="other", overwrite=True)
    with pytest.raises(ERRORS, match=r"numbers differ|was taken from"):
        lab.run(write)
