"""A connection's settings change no result, and madpca changes no setting."""

import shutil
import subprocess
from contextlib import nullcontext

import oracle
import psycopg
import pytest
from hostile import SETTINGS
from numpy.testing import assert_allclose
from processes import open_folder, wait_until
from support import SCHEMA, every_way

import madpca
from madpca.server.keeper import server_account

X = oracle.correlated(9000, 3) + 1e6
# Loading a language adds settings of its own, whose names have a dot.
SHOW = "SELECT name, setting FROM pg_settings WHERE strpos(name, '.') = 0"


@every_way
def test_unusual_settings(lab, way):
    rows = [*X.tolist(), [1, None, 1]]
    lab.table("t", rows, ["a\\b", "c'd", "e"], g=("timestamptz", ["2020-01-02 03:00+00"] * 9001))
    lab.run(SETTINGS)
    source, output = f"{lab.schema}.t", f"{lab.schema}.out"
    with lab.connection.transaction() if way[0] != "cli" else nullcontext():
        before = lab.rows(SHOW)
        for group_by in ([], ["g"]):
            model = lab.fit(way, source, replace=True, **({"group_by": group_by} if group_by else {}))
            oracle.assert_model(model, X)
            for as_view in ({}, {"as_view": True}):
                lab.call(way[0], "apply", "m", source, output, replace=True, diagnostics=True, **as_view)
                scores = lab.connection.execute(
                    f"SELECT pc1, pc2, pc3 FROM {output} ORDER BY id LIMIT 9000", binary=True
                )
                assert_allclose(scores.fetchall(), oracle.pca(X).scores, atol=1e-9)
            lab.run(f"DROP VIEW {output}")
        assert model.group_keys == [{"g": "2020-01-02T03:00:00+00:00"}]
        assert lab.rows(SHOW) == before


@pytest.mark.needs("createdb")
def test_an_upgrade_under_unusual_settings(empty_dsn):
    with psycopg.connect(empty_dsn, autocommit=True) as connection:
        db = madpca.connect(connection, "My Stats")
        db.install()
        connection.execute("""UPDATE "My Stats"._madpca_installation SET checksum = 'older'""")
        connection.execute("CREATE TABLE public.t AS VALUES (1, 2), (2, 4), (3, 6);" + SETTINGS)
        db.install()
        assert db.fit("m", "public.t").apply("public.t", "public.out") == 3
        db.uninstall(force=True)


@pytest.mark.local
@pytest.mark.needs("binaries", "pgbouncer")
@pytest.mark.parametrize("size", ["min_pool_size = 3", "default_pool_size = 1"])
def test_through_pgbouncer_in_transaction_mode(size):
    with madpca.embedded() as direct, open_folder() as folder:
        server = psycopg.conninfo.conninfo_to_dict(direct.dsn)
        (folder / "users").write_text(f'"{server["user"]}" ""\n')
        (folder / "pool.ini").write_text(
            f"[databases]\npostgres = host={server['host']} port={server['port']}\n[pgbouncer]\n"
            f"pool_mode = transaction\nserver_round_robin = 1\n{size}\nauth_type = trust\n"
            f"auth_file = {folder}/users\nunix_socket_dir = {folder}\nlisten_port = 6432\n"
        )
        with subprocess.Popen(
            [shutil.which("pgbouncer"), "-q", folder / "pool.ini"], **server_account()
        ) as pooler:
            try:
                wait_until((folder / ".s.PGSQL.6432").exists)
                pooled = f"host={folder} port=6432 user={server['user']} dbname=postgres"
                with psycopg.connect(pooled) as connection:
                    connection.execute(
                        "CREATE TABLE t AS SELECT i % 2 AS a, i % 2 * 2 AS b FROM generate_series(1, 600000) AS i;"
                        "CREATE VIEW v AS SELECT * FROM t LIMIT 1000; ANALYZE t"
                    )
                with madpca.connect(pooled, SCHEMA) as db:
                    for method in [*db.install().methods, "client"]:
                        for source in ("t", "v"):
                            model = db.fit("m", source, method=method, ddof=0, replace=True).update("v")
                            assert model.explained_variance_[0] == pytest.approx(1.25)
                            assert model.apply("v", "out", replace=True) == 1000
                    assert db.load(model.scores("v"), "loaded") == 1000
            finally:
                pooler.kill()
