"""One server for the run, one installation in a scratch database, and a schema of tables for each test.

A test marked `needs(...)` is left out where the server lacks that ability. MADPCA_TEST_EXPECT lists the
abilities whose absence must fail the run instead.
"""

import os
import shutil
from contextlib import ExitStack

import psycopg
import pytest
from servers import server_dsn
from support import SCHEMA, Lab, scratch_database, unique_name

import madpca

_SERVER = pytest.StashKey()
_PROGRAMS = ["chromium", "pgbouncer", "psql"]
_OPTIONAL = {"citus"}  # which only a run by hand can have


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
        lacking = set(filter(None, os.environ.get("MADPCA_TEST_EXPECT", "").split(","))) - abilities
        if lacking:
            raise pytest.UsageError(f"the test server lacks: {', '.join(sorted(lacking))}")
        config.stash[_SERVER] = dsn, abilities
    return config.stash[_SERVER]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    def can_run(item):
        needs = {ability for mark in item.iter_markers("needs") for ability in mark.args}
        return needs <= _server(config)[1]

    left_out = [item for item in items if not can_run(item)]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if can_run(item)]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    is_optional = any(item.get_closest_marker(name) for name in _OPTIONAL)
    if report.skipped and os.environ.get("CI") == "true" and not is_optional:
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
