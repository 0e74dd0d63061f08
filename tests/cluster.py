"""A scratch database on every node of the Citus cluster whose coordinator MADPCA_TEST_CITUS_DSN names."""

import secrets
from contextlib import contextmanager

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo


def on_workers(connection, statement):
    """Each worker's answer, as text."""
    answers = connection.execute(
        sql.SQL("SELECT success, result FROM run_command_on_workers({})").format(statement)
    ).fetchall()
    assert all(success for success, _ in answers), answers
    return [result for _, result in answers]


@contextmanager
def cluster_database(coordinator, most_workers=None):
    name = f"madpca_test_{secrets.token_hex(4)}"
    with psycopg.connect(coordinator, autocommit=True) as admin:
        nodes = admin.execute(
            "SELECT nodename, nodeport, groupid FROM pg_dist_node ORDER BY groupid"
        ).fetchall()
        left_out = [node for node in nodes if node[2]][most_workers:] if most_workers else []
        nodes = [node for node in nodes if node not in left_out]
        admin.execute("SET citus.enable_create_database_propagation = on")
        # The default template has no Citus, and a worker's database must have it before it can be added.
        admin.execute(f"CREATE DATABASE {name}")
        try:
            dsn = make_conninfo(coordinator, dbname=name)
            for host, port, group in nodes:
                with psycopg.connect(make_conninfo(dsn, host=host, port=port) if group else dsn) as node:
                    node.execute("CREATE EXTENSION citus; CREATE EXTENSION IF NOT EXISTS citus_columnar")
            with psycopg.connect(dsn, autocommit=True) as connection:
                for host, port, group in nodes:
                    function = "citus_add_node" if group else "citus_set_coordinator_host"
                    connection.execute(f"SELECT {function}(%s, %s)", [host, port])
            yield dsn
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
