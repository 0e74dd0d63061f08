"""Interruptions, writers and other callers never leave half a model."""

import os
import random
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import oracle
import psycopg
import pytest
from processes import wait_until
from support import SCHEMA, every_method, quoted

import madpca

ROWS = 30_000
# Set it to 60 before a release.
STRESS_SECONDS = float(os.environ.get("MADPCA_TEST_STRESS_SECONDS", "4"))
TABLE = f"""CREATE TABLE t AS SELECT i AS id, sin(i) AS x1, cos(i / 2.0) + sin(i) AS x2, i % 7 AS x3
    FROM generate_series(1, {ROWS}) AS i"""


def contents(connection):
    """Everything that a call could change or leave behind."""
    return connection.execute(f"""
        SELECT (SELECT array_agg((n, n_components, cardinality(components))::text) FROM {quoted(SCHEMA)}._fits),
            (SELECT count(*) FROM {quoted(SCHEMA)}._models), (SELECT count(*) FROM out),
            ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = 'out'::regclass AND attnum > 0 ORDER BY attnum),
            ARRAY(SELECT relname FROM pg_class WHERE relnamespace = current_schema()::regnamespace
                OR relpersistence = 't' ORDER BY 1),
            (SELECT count(*) FROM pg_cursors WHERE name <> '')""").fetchone()


def reset(db):
    db.fit("m", "t", n_components=1, replace=True).apply("t", "out", replace=True)


def calls(method):
    return {
        "fit": lambda db: db.fit("m", "t", n_components=2, replace=True, method=method),
        "update": lambda db: db.model("m").update("t", method=method),
        "apply": lambda db: db.model("m").apply("t", "out", diagnostics=True, replace=True),
    }


@every_method
@pytest.mark.parametrize("fault", ["timeout", "pg_cancel_backend", "pg_terminate_backend", "lost client"])
def test_an_interrupted_call_changes_all_or_nothing(lab, method, fault):
    lab.run(TABLE)
    reset(lab.db)
    old = contents(lab.connection)
    interrupted = 0
    for call in calls(method).values():
        start = time.monotonic()
        call(lab.db)
        seconds, new = time.monotonic() - start, contents(lab.connection)
        assert new != old
        reset(lab.db)
        for share in (0.1, 0.4, 0.7, 1.0, 1.5):
            failed = interrupt(lab, call, fault, seconds * share)
            interrupted += failed
            found = contents(lab.connection)
            # A call can also fail after its commit, when only the answer is lost.
            assert found == new or (failed and found == old)
            if found == new:
                reset(lab.db)
    assert interrupted


def interrupt(lab, call, fault, seconds):
    """Whether the fault came in time."""
    with psycopg.connect(lab.dsn, autocommit=True) as victim:
        pid = victim.info.backend_pid
        if fault == "timeout":
            victim.execute(f"SET statement_timeout = {max(1, round(seconds * 500))}")
        with socket.socket(fileno=os.dup(victim.fileno())) as line:
            actions = {"timeout": int, "lost client": lambda: line.shutdown(socket.SHUT_RDWR)}
            timer = threading.Timer(seconds, actions.get(fault, lambda: lab.run(f"SELECT {fault}({pid})")))
            timer.start()
            failed = False
            try:
                call(madpca.connect(victim, SCHEMA, on_notice=lambda _: None))
            except madpca.Error:
                failed = True
            timer.cancel()
            timer.join()
        victim.close()
    wait_until(lambda: not lab.rows(f"SELECT FROM pg_stat_activity WHERE pid = {pid}"))
    return failed


@pytest.mark.needs("createdb")
def test_an_interrupted_install_leaves_nothing(empty_dsn):
    with psycopg.connect(empty_dsn, autocommit=True) as connection:
        for milliseconds in (2**i for i in range(1, 16)):
            connection.execute(f"SET statement_timeout = {milliseconds}")
            with suppress(madpca.Error):
                madpca.connect(connection).install()
            with psycopg.connect(empty_dsn) as other:
                if other.execute("SELECT to_regnamespace('madpca')").fetchone()[0]:
                    assert madpca.connect(other).models() == []
                    break
        assert 2 < milliseconds < 2**15


@pytest.mark.local
@pytest.mark.needs("binaries")
def test_a_server_crash():
    with madpca.embedded() as installed:
        dsn = installed.dsn
        with psycopg.connect(dsn, autocommit=True) as connection:
            connection.execute(TABLE)
            madpca.connect(connection, SCHEMA).install()
        for call in [*calls("auto").values(), lambda db: db.install()]:
            bystander = madpca.connect(psycopg.connect(dsn, autocommit=True), SCHEMA)
            with psycopg.connect(dsn, autocommit=True) as connection:
                reset(madpca.connect(connection, SCHEMA))
                old = contents(connection)
                connection.execute("BEGIN")
                connection.execute(f"UPDATE {quoted(SCHEMA)}._madpca_installation SET checksum = 'older'")
                call(madpca.connect(connection, SCHEMA))
                os.kill(connection.info.backend_pid, signal.SIGKILL)  # the server restarts, and recovers
                connection.close()
            wait_until(lambda witness=bystander: is_lost(witness) and is_up(dsn))
            with psycopg.connect(dsn) as connection:
                assert contents(connection) == old
            assert installed.models() == []  # its own connection is opened again


def is_lost(db):
    with suppress(madpca.Error):
        return not db.version()
    return True


def is_up(dsn):
    with suppress(psycopg.OperationalError), psycopg.connect(dsn):
        return True
    return False


@every_method
@pytest.mark.parametrize("source", ["t", "joined"])
def test_a_fit_during_writes_sees_one_snapshot_and_blocks_nobody(lab, method, source):
    x = oracle.correlated(ROWS, 2)
    lab.table("t", x)
    lab.run("CREATE VIEW joined AS SELECT t.* FROM t, generate_series(1, 1)")
    lab.force_parallel()
    done = threading.Event()

    def shuffle():
        """Moves rows between pages, so that only a scan of one snapshot sees each exactly once."""
        with psycopg.connect(lab.dsn, autocommit=True) as writer:
            writer.execute("SET lock_timeout = '2s'")
            rounds = 0
            while not done.is_set():
                rounds += 1
                writer.execute(f"UPDATE t SET id = id WHERE id % 5 = {rounds % 5}")
                writer.execute("VACUUM (TRUNCATE false) t")
            return rounds

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(shuffle)
        try:
            for _ in range(5):
                model = lab.db.fit(None, source, method=method, memory_mb=8)
                assert model.n_samples_ == ROWS
                oracle.assert_model(model, x)
        finally:
            done.set()
    assert writing.result() > 0


def test_many_clients_never_deadlock_or_see_half_a_model(lab):
    x = oracle.correlated(50, 4)
    lab.table("t", x, g=("text", "a" * 50))
    expected = oracle.pca(x).scores
    deadline = time.monotonic() + STRESS_SECONDS

    def work(seed):
        chance, finished = random.Random(seed), 0
        with psycopg.connect(lab.dsn, autocommit=True) as connection:
            db = madpca.connect(connection, SCHEMA, on_notice=lambda _: None)
            while time.monotonic() < deadline:
                name, k, action = chance.choice("ab"), chance.randint(1, 4), chance.randrange(6)
                with suppress(madpca.NotFoundError, madpca.AlreadyExistsError):
                    if action == 0:
                        db.fit(name, "t", n_components=k, group_by=["g"] * (k % 2), replace=k > 1)
                    elif action == 1:
                        connection.execute(f"SELECT {quoted(SCHEMA)}.fit('{name}', 't', replace => true)")
                    elif action == 2:
                        db.model(name).refit(chance.choice("ab"), n_components=k, replace=True)
                    elif action == 3:
                        db.drop(name)
                    elif action == 4:
                        oracle.assert_model(db.model(name), x)
                    else:
                        with connection.transaction():
                            db.model(name).apply("t", "out", keep="id", layout="array", replace=True)
                            scores = connection.execute("SELECT scores FROM out WHERE id = 1").fetchone()[0]
                        assert scores == pytest.approx(expected[0, : len(scores)])
                    finished += 1
        return finished

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(work, range(16)))
