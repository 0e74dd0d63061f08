"""A scratch database on every node of the Citus cluster whose coordinator MADPCA_TEST_CITUS_DSN names."""

import secrets
from contextlib import ExitStack, contextmanager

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
    servers = [make_conninfo(coordinator, host=h, port=p) if group else coordinator for h, p, group in nodes]
    with ExitStack() as stack:
        # A worker's database must have Citus before it can be added.
        for server in servers:
            admin = stack.enter_context(psycopg.connect(server, autocommit=True))
            admin.execute("SET citus.enable_ddl_propagation = off")
            admin.execute(f"CREATE DATABASE {name}")
            stack.callback(admin.execute, f"DROP DATABASE {name} WITH (FORCE)")
            with psycopg.connect(server, dbname=name) as node:
                node.execute("CREATE EXTENSION citus")
                if node.execute("SELECT FROM pg_available_extensions WHERE name = 'citus_columnar'").rowcount:
                    node.execute("CREATE EXTENSION IF NOT EXISTS citus_columnar")
        dsn = make_conninfo(coordinator, dbname=name)
        with psycopg.connect(dsn, autocommit=True) as connection:
            for host, port, group in nodes:
                function = "citus_add_node" if group else "citus_set_coordinator_host"
                connection.execute(f"SELECT {function}(%s, %s)", [host, port])
        yield dsn
