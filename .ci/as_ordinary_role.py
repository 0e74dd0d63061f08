"""Run a command with MADPCA_TEST_DSN naming a new, bare server and a role that has only CREATEDB."""

import os
import subprocess
import sys

import psycopg
from psycopg.conninfo import make_conninfo

from madpca.server import temporary_server


def main() -> int:
    with temporary_server() as server:
        with psycopg.connect(server.dsn, autocommit=True) as connection:
            available = connection.execute("SELECT name FROM pg_available_extensions").fetchall()
            assert available == [("plpgsql",)], f"the server is not bare: {available}"
            connection.execute("CREATE ROLE analyst LOGIN CREATEDB")
            connection.execute("CREATE DATABASE analyst OWNER analyst")
        os.environ["MADPCA_TEST_DSN"] = make_conninfo(server.dsn, user="analyst", dbname="analyst")
        # Tests that start servers of their own then look for PostgreSQL as on a user's machine.
        del os.environ["MADPCA_PG_BIN"]
        return subprocess.run(sys.argv[1:]).returncode


if __name__ == "__main__":
    sys.exit(main())
