"""Installing among publications, other extensions, running calls and migration tools."""

import ast
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
import released
import sqlalchemy
from alembic.migration import MigrationContext
from alembic.operations import Operations
from processes import wait_until
from support import new_role

import madpca
from madpca.db import packaged_sql

ROOT = Path(__file__).parents[2]
POINTS = "CREATE TABLE points AS VALUES (1, 2), (2, 4), (3, 6)"
MAKE_OLDER = "UPDATE madpca._madpca_installation SET checksum = 'older'"
BODIES = "SELECT proname, prosrc FROM pg_proc WHERE pronamespace = %s::regnamespace ORDER BY oid"
BLOCKED = "SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"
CUBE_SCHEMA = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'cube'"


@pytest.fixture
def connection(empty_dsn):
    with psycopg.connect(empty_dsn, autocommit=True) as connection:
        yield connection


@pytest.mark.needs("superuser")
@pytest.mark.parametrize("is_upgrade", [False, True])
def test_a_publication_of_all_tables(connection, is_upgrade):
    if is_upgrade:
        released.restore(connection)
    connection.execute(f"CREATE PUBLICATION everything FOR ALL TABLES; {POINTS}")
    db = madpca.connect(connection)
    db.install()
    db.fit("m", "points").update("points").apply("points", "scores")
    db.model("m").apply("points", "scores", replace=True)
    db.drop("m")
    assert connection.execute("""
        SELECT count(*) FROM pg_class c WHERE relnamespace = 'madpca'::regnamespace AND relkind = 'r'
            AND relreplident <> 'f' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
        """).fetchone() == (0,)


@pytest.mark.needs("superuser", "cube")
@pytest.mark.parametrize("is_upgrade", [False, True])
@pytest.mark.parametrize("is_superuser", [False, True])
def test_cube_is_where_its_user_would_have_put_it(empty_dsn, connection, is_upgrade, is_superuser):
    with new_role(empty_dsn) as (role, dsn), psycopg.connect(dsn, autocommit=True) as plain:
        connection.execute(f"GRANT CREATE ON DATABASE {connection.info.dbname} TO {role}")
        connection.execute(f"GRANT ALL ON SCHEMA public TO {role}")
        user = connection if is_superuser else plain
        if is_upgrade:
            released.restore(user)
            user.execute("CREATE EXTENSION cube SCHEMA madpca")
        assert "blocks" in madpca.connect(user).install().methods
        assert user.execute(CUBE_SCHEMA).fetchone() == ("public",)
        connection.execute("CREATE EXTENSION earthdistance")
        assert user.execute("SELECT cube_dim(ll_to_earth(0, 0))").fetchone() == (3,)


@pytest.mark.needs("createdb")
def test_calls_wait_for_an_upgrade(empty_dsn, connection):
    db = madpca.connect(connection)
    db.install()
    connection.execute(f"{POINTS}; CREATE TABLE filled AS TABLE points")
    db.fit("m", "points").apply("points", "live", as_view=True, diagnostics=True)
    connection.execute("CALL madpca.apply_in_place('m', 'filled', 'scores', trigger => true)")
    calls = [
        "SELECT madpca.fit('by_sql', 'points', replace => true)",
        "SELECT madpca.moments('points')",
        "SELECT madpca.apply('m', 'points', 'scores', replace => true)",
        "SELECT madpca.project('m', '{1, 2}'::float8[])",
        "INSERT INTO filled VALUES (5, 1)",
        "TABLE live",
        lambda user: madpca.connect(user).fit("by_python", "points", replace=True),
    ]
    users = [psycopg.connect(empty_dsn, autocommit=True) for _ in calls]

    def run(call, user):
        return call(user) if callable(call) else user.execute(call)

    def waiting():
        return connection.execute(
            "SELECT count(*) FROM pg_locks WHERE NOT granted AND pid = ANY (%s)",
            [[user.info.backend_pid for user in users]],
        ).fetchone()[0]

    with ThreadPoolExecutor(len(calls)) as pool:
        # In the second round, each session has the old functions' plans.
        for _ in range(2):
            with connection.transaction():
                connection.execute(MAKE_OLDER)
                db.install()
                running = [pool.submit(run, *pair) for pair in zip(calls, users, strict=True)]
                wait_until(lambda running=running: waiting() + sum(r.done() for r in running) == len(calls))
            for call in running:
                call.result()
    for user in users:
        user.close()


@pytest.mark.needs("createdb")
def test_an_upgrade_waits_for_a_call(empty_dsn, connection):
    madpca.connect(connection).install()
    connection.execute(f"{POINTS}; {MAKE_OLDER}")
    with ThreadPoolExecutor(1) as pool, madpca.connect(empty_dsn) as installer:
        with connection.transaction():
            connection.execute("SELECT madpca.moments('points')")
            upgrade = pool.submit(installer.install)
            wait_until(lambda: upgrade.done() or connection.execute(BLOCKED).rowcount)
            assert not upgrade.done()
            connection.execute("SELECT madpca.fit('m', 'points'); TABLE madpca.variance")
        upgrade.result()
        assert len(installer.models()) == 1


@pytest.mark.needs("createdb")
def test_an_upgrade_gives_way_to_a_transaction_that_locks_in_another_order(empty_dsn, connection):
    madpca.connect(connection).install()
    connection.execute(f"{POINTS}; {MAKE_OLDER}")
    with ThreadPoolExecutor(1) as pool, madpca.connect(empty_dsn) as installer:
        with connection.transaction():
            connection.execute("TABLE madpca.variance")
            upgrade = pool.submit(installer.install)
            wait_until(lambda: upgrade.done() or connection.execute(BLOCKED).rowcount)
            connection.execute("SELECT madpca.fit('m', 'points')")
        upgrade.result()


@pytest.mark.needs("createdb")
def test_an_upgrade_needs_no_lock_on_a_users_view(empty_dsn, connection):
    db = madpca.connect(connection)
    db.install()
    connection.execute(POINTS)
    db.fit("m", "points").apply("points", "live", as_view=True, diagnostics=True)
    connection.execute(f"{MAKE_OLDER}; SET lock_timeout = '5s'")
    with psycopg.connect(empty_dsn) as other:
        # This locks the view alone, as a query has when it comes to wait for the upgrade.
        other.execute("COMMENT ON VIEW live IS NULL")
        db.install()


@pytest.mark.needs("createdb")
def test_the_recipe_for_alembic(empty_dsn, connection, tmp_path):
    (recipe,) = re.findall(
        r"```python\n([^`]*alembic[^`]*)```", (ROOT / "docs/administration.md").read_text()
    )
    (tmp_path / "madpca.sql").write_text(packaged_sql.install_script(), encoding="utf-8")
    revision = {"__file__": str(tmp_path / "revision.py")}
    exec(recipe, revision)
    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(empty_dsn))
    with engine.begin() as migrating, Operations.context(MigrationContext.configure(migrating)):
        revision["upgrade"]()
    engine.dispose()

    madpca.connect(connection, "direct").install()
    by_alembic, direct = (
        [(name, body.replace("direct.", "madpca.")) for name, body in connection.execute(BODIES, [schema])]
        for schema in ("madpca", "direct")
    )
    assert by_alembic == direct != []


@pytest.mark.parametrize("path", sorted(ROOT.glob("madpca/kernels/*.py")), ids=lambda path: path.name)
def test_the_servers_code_suits_python_3_9(path):
    tree = ast.parse(path.read_text(), feature_version=(3, 9))
    assert [node.lineno for node in ast.walk(tree) if getattr(node, "arg", None) == "strict"] == []
