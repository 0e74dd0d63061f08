"""Stored models outlive dumps, restores and upgrades."""

import gzip
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import oracle
import psycopg
import pytest

import madpca
from madpca.server import temporary_server

HERE = Path(__file__).parent.parent
DUMPS = sorted(HERE.glob("dumps/*.sql.gz"))
DEFINITIONS = """
    SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'madpca'::regnamespace AND prokind <> 'a'
    UNION ALL
    SELECT concat_ws(' ', relname, attname, format_type(atttypid, atttypmod), attnotnull, attstorage)
    FROM pg_class c JOIN pg_attribute a ON attrelid = c.oid WHERE relnamespace = 'madpca'::regnamespace AND attnum > 0
    UNION ALL SELECT definition FROM pg_views WHERE schemaname = 'madpca'
    UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'madpca'
    UNION ALL SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE connamespace = 'madpca'::regnamespace
    ORDER BY 1"""


def test_the_current_format_has_a_dump():
    assert DUMPS[-1].stem == max(HERE.parent.glob("migrations/*.sql")).name


@pytest.mark.needs("createdb")
@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.name)
def test_every_released_format_upgrades(empty_dsn, dump):
    with psycopg.connect(empty_dsn, autocommit=True) as connection:
        db = madpca.connect(connection)
        with connection.transaction(force_rollback=True):
            db.install(extensions=False)
            fresh = connection.execute(DEFINITIONS).fetchall()
        connection.execute(gzip.decompress(dump.read_bytes()))
        connection.execute("RESET ALL; UPDATE madpca._madpca_installation SET checksum = 'of an older build'")
        db.install(extensions=False)
        assert connection.execute(DEFINITIONS).fetchall() == fresh

        names = {row["model"] for row in db.models()}
        assert names >= {"plain", "grouped", "filled", "arrays"}
        for name in names:
            db.model(name).apply("rows", "again", keep=["id"], diagnostics=True, replace=True)
            stored = numbers(connection, f"{name}_scores")
            assert numbers(connection, "again") == pytest.approx(stored, rel=1e-12, abs=1e-13, nan_ok=True)
            assert numbers(connection, f"{name}_view") == pytest.approx(
                stored, rel=1e-12, abs=1e-13, nan_ok=True
            )
        assert db.model("plain").update("rows").n_samples_ == 44
        assert numbers(connection, "plain_view") != pytest.approx(
            numbers(connection, "plain_scores"), nan_ok=True
        )


def numbers(connection, relation):
    rows = connection.execute(f"SELECT * FROM {relation} ORDER BY id").fetchall()
    return np.hstack([np.array(cell, dtype=float) for row in rows for cell in row])


@pytest.mark.local
@pytest.mark.needs("binaries")
@pytest.mark.parametrize("data_only", [False, True], ids=["whole", "data only"])
def test_dump_and_restore_on_another_server(data_only, monkeypatch):
    """MADPCA_TEST_RESTORE_BIN can name the programs of a later version for the second server."""
    x = oracle.correlated(9, 2)
    with ExitStack() as stack:
        first = stack.enter_context(temporary_server())
        if later := os.environ.get("MADPCA_TEST_RESTORE_BIN"):
            monkeypatch.setenv("MADPCA_PG_BIN", later)
        second = stack.enter_context(temporary_server())
        old, new = (stack.enter_context(psycopg.connect(s.dsn, autocommit=True)) for s in (first, second))
        old.execute(f"CREATE TABLE t (a, b) AS VALUES {', '.join(str(tuple(row)) for row in x.tolist())}")
        madpca.connect(old).install()
        madpca.connect(old).fit("m", "t").apply("t", "live", as_view=True)

        db, options = madpca.connect(new), []
        if data_only:
            db.install(extensions=False)
            options = ["--data-only", "--table", "madpca._models", "--table", "madpca._fits"]
        dump = subprocess.check_output([second.bin_dir / "pg_dump", first.dsn, *options])
        psql = [second.bin_dir / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", "--single-transaction", second.dsn]
        subprocess.run(psql, input=dump, check=True)
        oracle.assert_model(db.model("m"), x)
        if not data_only:
            assert new.execute("TABLE live").fetchall() == old.execute("TABLE live").fetchall()
            db.model("m").refit("m", scale=True, replace=True)
            assert new.execute("TABLE live").fetchall() == pytest.approx(oracle.pca(x, scale=True).scores)
