"""One server for the run, one installation in a scratch database, and a schema of tables for each test.

A test marked `needs(...)` is left out where the server lacks that ability, and the run ends by saying so.
MADPCA_TEST_EXPECT lists the abilities whose absence must fail the run instead.
"""

import os
import shutil
import signal
from collections import Counter
from contextlib import ExitStack

import psycopg
import pytest
from servers import server_dsn
from support import SCHEMA, Lab, scratch_database, unique_name

import madpca

_SERVER = pytest.StashKey()
_PROGRAMS = ["chromium", "pgbouncer", "psql"]
_LEFT_OUT = pytest.StashKey()
_REASONS = {
    "binaries": "PostgreSQL's programs were not found; set MADPCA_PG_BIN",
    "citus": "MADPCA_TEST_CITUS_DSN names no cluster",
    "createdb": "the test role may not create databases",
    "plpython": "the server has no PL/Python with NumPy, or the test role is not a superuser",
    "superuser": "the test role is not a superuser",
    **{program: f"{program} is not on the PATH" for program in _PROGRAMS},
}
_NO_EXTENSION = "the server lacks this extension, or the test role may not create it"


def _abilities(dsn):
    with psycopg.connect(dsn, autocommit=True) as connection:
        superuser, createdb = connection.execute(
            "SELECT rolsuper, rolsuper OR rolcreatedb FROM pg_roles WHERE rolname = current_user"
        ).fetchone()
        offered = {name for (name,) in connection.execute("SELECT name FROM pg_available_extensions")}
        found = {"superuser"} if superuser else set()
        found |= {"createdb"} | offered & {"cube", "citext"} if createdb else set()
        if superuser:
            found |= offered & {"vector", "plpgsql_check", "postgres_fdw"}
        if superuser and "plpython3u" in offered:
            with connection.transaction(force_rollback=True):
                connection.execute("CREATE EXTENSION IF NOT EXISTS plpython3u")
                probe = "import importlib.util\nreturn importlib.util.find_spec('numpy') is not None"
                connection.execute(
                    f"CREATE FUNCTION pg_temp.probe() RETURNS bool LANGUAGE plpython3u AS $${probe}$$"
                )
                found |= {"plpython"} if connection.execute("SELECT pg_temp.probe()").fetchone()[0] else set()
    return found


def _has_binaries():
    from madpca.server.binaries import find_binaries

    try:
        return bool(find_binaries())
    except madpca.Error:
        return False


def _server(config):
    """The DSN and its abilities. The server starts at collection, because what is collected depends on it."""
    if _SERVER not in config.stash:
        stack = ExitStack()
        config.add_cleanup(stack.close)
        dsn = stack.enter_context(server_dsn())
        abilities = _abilities(dsn) | ({"binaries"} if _has_binaries() else set())
        abilities |= {program for program in _PROGRAMS if shutil.which(program)}
        abilities |= {"citus"} if os.environ.get("MADPCA_TEST_CITUS_DSN") else set()
        lacking = set(filter(None, os.environ.get("MADPCA_TEST_EXPECT", "").split(","))) - abilities
        if lacking:
            raise pytest.UsageError(f"the test server lacks: {', '.join(sorted(lacking))}")
        config.stash[_SERVER] = dsn, abilities
    return config.stash[_SERVER]


def pytest_configure():
    # A shell starts a background job with SIGINT ignored, and some tests press Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    def lacks(item):
        return {ability for mark in item.iter_markers("needs") for ability in mark.args} - _server(config)[1]

    left_out = config.stash[_LEFT_OUT] = {item: lacks(item) for item in items if lacks(item)}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def pytest_terminal_summary(terminalreporter, config):
    if left_out := config.stash.get(_LEFT_OUT, {}):
        terminalreporter.section(f"{len(left_out)} could not run here", yellow=True)
        for ability, count in Counter(a for lacking in left_out.values() for a in lacking).most_common():
            terminalreporter.line(f"{count:5} for lack of {ability}: {_REASONS.get(ability, _NO_EXTENSION)}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"a skipped test is a failure in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def abilities(pytestconfig):
    return _server(pytestconfig)[1]


@pytest.fixture(scope="session")
def server(pytestconfig):
    """The DSN of the server as it was given."""
    return _server(pytestconfig)[0]


@pytest.fixture(scope="session")
def dsn(server, abilities):
    """A database with every extension that can be had, and madpca in the schema SCHEMA."""
    with ExitStack() as stack:
        dsn = stack.enter_context(scratch_database(server)) if "createdb" in abilities else server
        with psycopg.connect(dsn, autocommit=True) as connection, madpca.connect(connection, SCHEMA) as db:
            if "createdb" in abilities:  # in a schema that is on nobody's search_path
                connection.execute('CREATE SCHEMA "Ext"; GRANT USAGE ON SCHEMA "Ext" TO PUBLIC')
                for extension in abilities & {"cube", "citext", "vector", "plpgsql_check", "postgres_fdw"}:
                    connection.execute(f'CREATE EXTENSION IF NOT EXISTS {extension} SCHEMA "Ext"')
            db.install(plpython="plpython" in abilities, extensions=False)
            yield dsn
            connection.execute(f'DROP SCHEMA "{SCHEMA}" CASCADE')


@pytest.fixture
def lab(dsn):
    """A connection whose search_path is a new schema, with no models stored."""
    with Lab(dsn, unique_name("lab")) as lab:
        yield lab


@pytest.fixture
def empty_dsn(server):
    """A new database without madpca. Mark the test `needs("createdb")`."""
    with scratch_database(server) as dsn:
        yield dsn
