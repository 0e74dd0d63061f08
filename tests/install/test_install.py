"""Installing, upgrading and uninstalling."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from support import new_role, quoted

import madpca
from madpca.db import packaged_sql

pytestmark = pytest.mark.needs("createdb")
POINTS = "CREATE TABLE points AS VALUES (1, 2), (2, 4), (3, 6)"
CONTENTS = """SELECT ARRAY(
    SELECT relname::text FROM pg_class WHERE relnamespace = n.oid UNION ALL
    SELECT proname FROM pg_proc WHERE pronamespace = n.oid UNION ALL
    SELECT typname FROM pg_type WHERE typnamespace = n.oid ORDER BY 1) FROM pg_namespace n WHERE nspname = %s"""


@pytest.fixture
def connection(empty_dsn):
    with psycopg.connect(empty_dsn, autocommit=True) as connection:
        connection.execute(POINTS)
        yield connection


def assert_works(db):
    model = db.fit("m", "points", replace=True)
    assert model.explained_variance_[0] == pytest.approx(5)
    assert model.apply("points", "scores", replace=True, diagnostics=True) == 3
    assert model.apply("points", "scores", replace=True, as_view=True) is None
    assert model.apply("points", "scores", replace=True) == 3


@pytest.mark.parametrize("schema", [None, "public", "My Stats", "a\"b'c$$ %s %I \\ @extschema@ größe"])
def test_any_schema(connection, abilities, schema):
    notices = []
    db = madpca.connect(connection, schema, on_notice=notices.append)
    installation = db.install(plpython="plpython" in abilities)
    expected = ["aggregates", *(["blocks"] * ("cube" in abilities)), *(["numpy"] * ("plpython" in abilities))]
    assert (installation.schema, installation.methods) == (schema or "madpca", expected)
    assert any(notice.endswith("with the methods: " + ", ".join(expected)) for notice in notices)
    assert any("created the extension cube" in notice for notice in notices) == ("cube" in abilities)
    assert any("madpca install --plpython" in notice for notice in notices) == ("plpython" not in abilities)
    for method in expected:
        assert db.moments("points", method=method)[0].covariance[1, 1] == pytest.approx(4)
    assert_works(madpca.connect(connection))
    assert db.version() == madpca.__version__


@pytest.mark.needs("psql")
def test_psql_and_one_file(empty_dsn, connection, tmp_path):
    with (tmp_path / "madpca.sql").open("w") as file:
        subprocess.run([sys.executable, "-m", "madpca", "sql", "--no-extensions"], stdout=file, check=True)
    fit = """SELECT round(eigenvalue) FROM "My Stats".fit('m', 'points', n_components => 1)"""
    psql = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", empty_dsn, "-c", "SET madpca.schema = 'My Stats'"]
    printed = subprocess.run(
        [*psql, "-f", file.name, "-f", file.name, "-c", fit], capture_output=True, text=True
    )
    assert printed.stdout == "5\n", printed.stderr
    assert connection.execute("SELECT extname FROM pg_extension").fetchall() == [("plpgsql",)]


@pytest.mark.needs("superuser")
def test_a_role_with_only_create_on_the_schema(empty_dsn, connection, abilities):
    with new_role(empty_dsn) as (role, dsn), psycopg.connect(dsn, autocommit=True) as plain:
        connection.execute(f"""
            CREATE SCHEMA stats; GRANT USAGE, CREATE ON SCHEMA stats TO {role}; GRANT SELECT ON points TO {role};
            REVOKE TEMPORARY ON DATABASE {connection.info.dbname} FROM PUBLIC""")
        plain.execute("SET search_path = stats, public")
        db = madpca.connect(plain, "stats")
        assert db.install().methods == ["aggregates"]
        assert_works(db)
        assert len(plain.execute("SELECT * FROM fit('sql', 'points')").fetchall()) == 2

        # A superuser adds the fast method, and the role can still upgrade.
        connection.execute("UPDATE stats._madpca_installation SET checksum = 'older'")
        methods = madpca.connect(connection, "stats").install(plpython="plpython" in abilities).methods
        connection.execute("UPDATE stats._madpca_installation SET checksum = 'older'")
        assert db.install().methods == methods
        assert db.fit("fast", "points", method=methods[-1]).method == methods[-1]


@pytest.mark.needs("plpython")
def test_a_plain_install_uses_the_plpython_that_it_finds(connection):
    db = madpca.connect(connection)
    assert "numpy" not in db.install().methods
    with pytest.raises(madpca.Error, match=r'(?s)"numpy" is not available.*--plpython'):
        db.fit("m", "points", method="numpy")
    connection.execute("CREATE EXTENSION plpython3u")
    assert "numpy" in db.install().methods


def test_several_at_once(empty_dsn, connection):
    def install(_):
        with madpca.connect(empty_dsn) as db:
            return db.install().schema

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(install, range(4))) == {"madpca"}
    assert_works(madpca.connect(connection))


def test_install_joins_the_callers_transaction_and_leaves_its_settings(connection):
    settings = (
        "SELECT name, setting FROM pg_settings WHERE context IN ('user', 'superuser') AND name !~ '\\.'"
    )
    with connection.transaction(force_rollback=True):
        before = connection.execute(settings).fetchall()
        connection.execute("CREATE FUNCTION mine() RETURNS int RETURN 1")
        db = madpca.connect(connection, "public")
        db.install()
        assert connection.execute(settings).fetchall() == before
        db.uninstall()
        assert connection.execute("SELECT mine()").fetchone() == (1,)
        db.install()
    assert connection.execute(CONTENTS, ["public"]).fetchone()[0] == ["_points", "points", "points"]


@pytest.mark.parametrize(
    ("obstacle", "message"),
    [
        ("CREATE VIEW s.models AS SELECT 1", 'cannot install into schema "s".*"models" already exists'),
        ("CREATE FUNCTION s.version() RETURNS text RETURN 'mine'", '"version" already exists'),
        ("CREATE FUNCTION s.pca_train(text, text, text, int) RETURNS int RETURN 1", "holds Apache MADlib"),
    ],
)
def test_what_is_in_the_way_stays(connection, obstacle, message):
    connection.execute(f"CREATE SCHEMA s; {obstacle}")
    before = connection.execute(CONTENTS, ["s"]).fetchone()
    with pytest.raises(madpca.Error, match=message):
        madpca.connect(connection, "s").install()
    assert connection.execute(CONTENTS, ["s"]).fetchone() == before


def test_an_upgrade_keeps_models_and_drops_old_functions(connection, monkeypatch):
    migrations, routines, numpy = packaged_sql._parts()
    older = routines + "CREATE OR REPLACE FUNCTION @extschema@.fit(text, text) RETURNS int RETURN 1;"
    db = madpca.connect(connection)
    with monkeypatch.context() as patch:
        patch.setattr(packaged_sql, "_parts", lambda: (migrations, older, numpy))
        patch.setattr(packaged_sql, "checksum", lambda: "older")
        patch.setattr(packaged_sql, "_revisions", lambda: ["older"])
        db.install(extensions=False)
        db.fit("m", "points", group_by=[]).apply("points", "live", as_view=True, diagnostics=True)
    connection.execute(
        "CREATE VIEW mine AS SELECT *, madpca.project(model, '{1, 2}'::float8[]) FROM madpca.loadings"
    )
    with pytest.raises(madpca.InstallationError, match=r'(?s)an older build.*Run "madpca install"'):
        db.fit("n", "points")

    db.install(extensions=False)
    madpca.connect(connection, "fresh").install(extensions=False)
    assert (
        connection.execute(CONTENTS, ["madpca"]).fetchone()
        == connection.execute(CONTENTS, ["fresh"]).fetchone()
    )
    assert connection.execute("SELECT count(*) FROM live, mine").fetchone() == (12,)


def test_a_newer_database_is_refused(connection):
    db = madpca.connect(connection)
    db.install()
    connection.execute("UPDATE madpca._madpca_installation SET migrations = migrations || '{9999_future}'")
    with pytest.raises(madpca.Error, match=r"(?s)newer version.*Upgrade madpca"):
        db.install()


def test_uninstall(connection, abilities):
    db = madpca.connect(connection, "My Stats")
    db.install(extensions=False, plpython="plpython" in abilities)
    db.fit("m", "points").apply("points", "live", as_view=True)
    connection.execute(f"CREATE TABLE {quoted('My Stats')}.mine ()")
    with pytest.raises(madpca.Error, match='still holds models: "m"'):
        db.uninstall()
    with pytest.raises(madpca.Error, match=r"view .*live depends"):
        db.uninstall(force=True)
    connection.execute("DROP VIEW live")
    db.uninstall(force=True)
    assert connection.execute(CONTENTS, ["My Stats"]).fetchone()[0] == ["_mine", "mine", "mine"]
    with pytest.raises(madpca.InstallationError, match="not installed"):
        db.models()


def test_finding_the_installation(connection):
    db = madpca.connect(connection)
    for schema in ("one", "two"):
        madpca.connect(connection, schema).install()
    for call in (db.models, db.install):
        with pytest.raises(madpca.Error, match="several schemas: one, two"):
            call()
    for schema in ("madpca", "madlib"):
        madpca.connect(connection, schema).install()
        assert db.install().schema == db.schema == schema
    db.fit("m", "points")
    for deletes in (lambda: db.drop("m"), db.uninstall, lambda: db.fit("m", "points", replace=True)):
        with pytest.raises(madpca.InstallationError, match="several schemas"):
            deletes()
    madpca.connect(connection, "madlib").drop("m")
