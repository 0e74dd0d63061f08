"""Threads, forks, lost connections, pools and connection strings."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import oracle
import psycopg
import pytest
import sqlalchemy as sa
from processes import open_folder, wait_until
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg_pool import ConnectionPool
from sqlalchemy.orm import Session
from support import SCHEMA, drop_database, new_role, unique_name

import madpca
from madpca.server import temporary_server

X = oracle.correlated(30, 3)
COMMITTING = ["url", "engine", "autocommit engine", "engine of one connection", "psycopg2 engine", "pool"]


def url_of(dsn, driver="psycopg", **query):
    given = conninfo_to_dict(dsn)
    user, password, name = (given.pop(key, None) for key in ("user", "password", "dbname"))
    return sa.URL.create(f"postgresql+{driver}", user, password, database=name, query=given | query)


@pytest.fixture
def target(lab):
    """Makes a thing to connect with. Its connections have the lab's schema as their application_name."""
    lab.table("t", X)
    dsn = make_conninfo(lab.dsn, application_name=lab.schema)
    with ExitStack() as stack:

        def engine(driver="psycopg", **options):
            made = sa.create_engine(url_of(dsn, driver), **options)
            stack.callback(made.dispose)
            return made

        def pool():
            made = stack.enter_context(ConnectionPool(dsn, min_size=3))
            made.wait()
            return made

        makers = {
            "url": lambda: dsn,
            "engine": engine,
            "autocommit engine": lambda: engine(isolation_level="AUTOCOMMIT"),
            "engine of one connection": lambda: engine(poolclass=sa.StaticPool),
            "psycopg2 engine": lambda: engine("psycopg2"),
            "pool": pool,
            "connection": lambda: stack.enter_context(psycopg.connect(dsn)),
            "session": lambda: stack.enter_context(Session(engine())),
        }
        yield lambda kind: makers[kind]()


def connect(target):
    return madpca.connect(target, SCHEMA, on_notice=lambda _: None)


def stored(lab):
    return {row["model"] for row in lab.db.models()}


def in_a_child(work):
    """Forks, and tells whether `work` returned there."""
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        try:
            work()
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("kind", [*COMMITTING, "connection", "session"])
def test_threads_take_turns_and_nothing_is_lost(lab, target, kind):
    shared = target(kind)
    with connect(shared) as first, connect(shared) as second, ThreadPoolExecutor(4) as threads:
        first.models()

        def work(i):
            db = (first, second)[i // 2 % 2]
            with pytest.raises(madpca.NotFoundError):
                db.fit(f"bad{i}", "nothing")
            oracle.assert_model(db.fit(f"m{i}", "t"), X)

        list(threads.map(work, range(6)))
        if kind not in COMMITTING:
            assert stored(lab) == set()
            shared.commit()
        assert stored(lab) == {f"m{i}" for i in range(6)}


@pytest.mark.parametrize("kind", ["url", "engine", "pool", "connection"])
def test_a_fork_while_another_thread_is_in_a_call(lab, target, kind):
    shared, is_inside, may_go_on = target(kind), threading.Event(), threading.Event()

    def pause(_):
        if threading.current_thread().name.startswith("paused"):
            is_inside.set()
            may_go_on.wait(60)

    with madpca.connect(shared, SCHEMA, on_notice=pause) as db, ThreadPoolExecutor(1, "paused") as thread:

        def child():
            if kind in ("url", "engine"):
                db.fit("child", "t")
            else:
                with pytest.raises(madpca.Error, match="forked"):
                    db.fit("child", "t")
            db.close()

        fitting = thread.submit(db.fit, "parent", "t")
        is_inside.wait(60)
        succeeded = in_a_child(child) and in_a_child(db.close)
        may_go_on.set()
        oracle.assert_model(fitting.result(), X)
        assert succeeded
        assert {row["model"] for row in db.models()} == {"parent", *["child"] * (kind in ("url", "engine"))}


@pytest.mark.parametrize("kind", ["url", "engine"])
def test_a_child_does_not_use_the_parents_idle_connection(lab, target, kind):
    lab.run("CREATE VIEW v AS SELECT pg_backend_pid() AS pid FROM t")
    with connect(target(kind)) as db:

        def backend():
            return db.moments("v")[0].mean[0]

        def child():
            assert backend() != parents

        parents = backend()
        assert in_a_child(child)
        assert backend() == parents


@pytest.mark.local
@pytest.mark.needs("binaries")
def test_a_child_that_exits_leaves_the_embedded_server_running():
    program = """if True:
        import os, sys, madpca
        db = madpca.embedded()
        if os.fork() == 0:
            with db:
                sys.exit(len(db.models()))
        assert os.wait()[1] == 0
        print(len(db.models()), db.dsn)"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    count, dsn = done.stdout.split(" ", 1)
    assert (count, done.stderr) == ("0", "")
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(dsn)


@pytest.mark.parametrize("kind", [*COMMITTING, "connection"])
def test_a_connection_that_the_server_dropped_between_calls(lab, target, kind):
    with connect(shared := target(kind)) as db:
        with ThreadPoolExecutor(1 if kind == "engine of one connection" else 3) as threads:
            list(threads.map(lambda _: db.models(), range(3)))
        ours = f"FROM pg_stat_activity WHERE application_name = '{lab.schema}'"
        assert lab.rows(f"SELECT pg_terminate_backend(pid) {ours}")
        wait_until(lambda: not lab.rows(f"SELECT {ours}"))
        if kind in COMMITTING:
            db.fit("m", "t")
            assert stored(lab) == {"m"}
        else:
            with pytest.raises(madpca.Error, match="connection"):
                db.fit("m", "t")
            shared.close()


@pytest.mark.parametrize("kind", ["url", "engine", "autocommit engine", "pool"])
def test_the_call_after_ctrl_c_is_committed(lab, target, kind):
    lab.run("CREATE VIEW slow AS SELECT x1 FROM t, pg_sleep(60)")
    asleep = (
        f"SELECT FROM pg_stat_activity WHERE application_name = '{lab.schema}' AND wait_event = 'PgSleep'"
    )

    def press():
        wait_until(lambda: lab.rows(asleep))
        signal.raise_signal(signal.SIGINT)

    with connect(target(kind)) as db, ThreadPoolExecutor(1) as thread:
        thread.submit(press)
        with pytest.raises(KeyboardInterrupt):
            db.fit("slow", "slow")
        db.fit("m", "t")
    assert stored(lab) == {"m"}
    assert not lab.rows(asleep)


def test_a_closed_database_stays_closed(lab):
    with connect(lab.dsn) as db:
        pass
    with pytest.raises(madpca.Error, match="Database is closed"):
        db.models()


@pytest.mark.needs("superuser")
def test_a_sqlalchemy_url_keeps_its_spaces(lab):
    lab.run("CREATE VIEW v AS SELECT current_setting('geqo_threshold')::int AS x FROM generate_series(1, 2)")
    lab.run(f"GRANT USAGE ON SCHEMA {lab.schema} TO PUBLIC; GRANT SELECT ON v TO PUBLIC")
    with new_role(lab.dsn) as (role, dsn):
        lab.run(f"ALTER ROLE {role} PASSWORD 'a b+c@/%'; SELECT madpca.grant_access('{role}')")
        url = url_of(dsn, options=f"-c geqo_threshold=777 -c search_path={lab.schema}").set(
            password="a b+c@/%"
        )
        for given in (url, url.render_as_string(hide_password=False)):
            with connect(given) as db:
                assert db.moments("v")[0].mean[0] == 777
                assert conninfo_to_dict(db.dsn)["password"] == "a b+c@/%"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("postgresql://u:s3cr3t@/x?host=/nowhere&pgbouncer=true", 'parameter "pgbouncer"'),
        ("postgresql+asyncpg://u:s3cr3t@/x?host=/nowhere&ssl=require", 'parameter "ssl"'),
        (sa.make_url("postgresql://u:s3cr3t@/x?host=/nowhere&schema=app"), 'parameter "schema"'),
        ("host=/nowhere pool=5 password=s3cr3t", 'parameter "pool"'),
        ("host=/nowhere password=my s3cr3t=1", "malformed"),
        ("postgresql://u:my@s3cr3t@%2Fnowhere/x", "malformed"),
        ("postgresql://%2Fnowhere:s3cr3t/1@h/x", "malformed"),
        ("postgresql://%2Fnowhere:1/2?s3cr3t=3@h/x", "malformed"),
        ("jdbc:postgresql://u:s3cr3t@h/x?a=b", "malformed"),
        (sa.create_engine("sqlite://"), "needs PostgreSQL, not sqlite"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(given, message):
    with pytest.raises(madpca.InputError, match=message) as raised:
        madpca.connect(given)
    assert "s3cr3t" not in "".join(traceback.format_exception(raised.value))


def test_an_engine_on_another_driver_finds_the_engines_tables(lab):
    lab.table("t", X)
    url = url_of(lab.dsn, "psycopg2").difference_update_query(["options"])
    options = {"options": f"-csearch_path={lab.schema}"}
    engine = sa.create_engine(url, connect_args=options, poolclass=sa.NullPool)
    with connect(engine.execution_options(schema_translate_map={"tenant": lab.schema})) as db:
        for source in ("t", sa.table("t", schema="tenant")):
            oracle.assert_model(db.fit(None, source), X)
    with engine.connect() as connection, pytest.raises(madpca.InputError, match="Give it the engine"):
        connect(connection).models()


@pytest.mark.needs("createdb")
def test_an_engine_whose_url_names_another_database_is_refused(lab, empty_dsn):
    elsewhere = {"dbname": conninfo_to_dict(empty_dsn)["dbname"]}
    with pytest.raises(madpca.InputError, match="its URL does not say so"):
        connect(sa.create_engine(url_of(lab.dsn, "psycopg2"), connect_args=elsewhere, poolclass=sa.NullPool))


@pytest.mark.local
@pytest.mark.needs("binaries")
def test_an_engine_whose_url_names_another_server_is_refused(two_servers):
    named, used = two_servers
    elsewhere = {"host": conninfo_to_dict(used)["host"]}
    with pytest.raises(madpca.InputError, match="its URL does not say so"):
        connect(sa.create_engine(url_of(named, "psycopg2"), connect_args=elsewhere, poolclass=sa.NullPool))


@pytest.fixture(scope="module")
def two_servers():
    """The first has madpca, and a table that is large enough for extra connections."""
    with temporary_server() as first, temporary_server() as second:
        with psycopg.connect(first.dsn) as connection:
            connect(connection).install()
            connection.execute(
                "CREATE TABLE t AS SELECT i % 2 AS a, i % 2 * 2 AS b FROM generate_series(1, 900000) AS i;"
                "ANALYZE t; GRANT SELECT ON t TO PUBLIC"
            )
        yield first.dsn, second.dsn


def assert_the_client_fits(db):
    model = db.fit(None, "t", method="client", ddof=0)
    assert (model.n_samples_, model.explained_variance_[0]) == (900_000, pytest.approx(1.25))


@pytest.mark.local
@pytest.mark.needs("binaries")
@pytest.mark.parametrize(
    "rule", ["CONNECTION LIMIT 1", "CONNECTION LIMIT 2", "SET idle_in_transaction_session_timeout = 100"]
)
def test_the_client_method_under_a_limit(two_servers, rule):
    with new_role(two_servers[0]) as (role, dsn):
        with psycopg.connect(two_servers[0]) as connection:
            connection.execute(f"ALTER ROLE {role} {rule}")
            connection.execute(f"""SELECT "{SCHEMA}".grant_access('{role}', write => true)""")
        with madpca.connect(dsn, SCHEMA, on_notice=lambda _: time.sleep(0.2), progress=True) as db:
            assert_the_client_fits(db)


@pytest.mark.local
@pytest.mark.needs("binaries")
def test_the_client_method_stays_on_one_of_several_hosts(two_servers):
    ours, other = (conninfo_to_dict(dsn)["host"] for dsn in two_servers)
    with open_folder() as folder, connect(make_conninfo(two_servers[0], host=f"{folder}/a,{ours}")) as db:
        (folder / "a").symlink_to(other)  # the first host comes back
        assert_the_client_fits(db)


@pytest.mark.needs("createdb")
@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_in_another_encoding(server, encoding):
    name = unique_name("madpca_test")
    with ExitStack() as stack:
        admin = stack.enter_context(psycopg.connect(server, autocommit=True))
        admin.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING {encoding} LOCALE 'C'")
        stack.callback(drop_database, admin, name)
        dsn = make_conninfo(server, dbname=name)
        with psycopg.connect(dsn, client_encoding="UTF8") as connection:
            connection.execute("""CREATE TABLE "été" AS SELECT * FROM
                (VALUES ('ü', 1, 2), ('ü', 2, 4), ('ü', 3, 6)) AS v(g, "é", b)""")
        borrowed = stack.enter_context(psycopg.connect(dsn, autocommit=True, client_encoding=encoding))
        for db in (stack.enter_context(connect(dsn)), connect(borrowed)):
            db.install()
            for method in ("aggregates", "client"):
                model = db.fit("ç", '"été"', group_by=["g"], method=method, replace=True)
                assert (model.group_keys, list(model.feature_names_in_)) == ([{"g": "ü"}], ["é", "b"])
                assert model.explained_variance_[0] == pytest.approx(5)
            copy = db.import_model(model.to_json(), "ñ", replace=True)
            assert copy.apply('"été"', "out", replace=True) == 3
            with pytest.raises(madpca.NotFoundError, match="à"):
                db.model("à")
        assert borrowed.info.parameter_status("client_encoding") == encoding


def test_errors_are_short_and_pickle(lab, tmp_path):
    with pytest.raises(madpca.NotFoundError) as raised:
        lab.db.fit("m", "nothing")
    assert "CONTEXT" not in "".join(traceback.format_exception(raised.value))
    line, message = raised.value._render_traceback_()
    assert 'lab.db.fit("m", "nothing")' in line
    assert message == f"NotFoundError: {raised.value}"
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy), copy.sqlstate) == (madpca.NotFoundError, str(raised.value), "42P01")
    with pytest.raises(madpca.Error, match="connection"):
        connect(sa.create_engine(url_of(f"host={tmp_path}"))).models()
    for name in ("a\0b", "a\ud800b"):
        with pytest.raises(madpca.InputError):
            lab.db.fit(name, "t")
