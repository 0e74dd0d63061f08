"""Tables for the tests, and madpca's three interfaces behind one set of calls."""

import io
import json
import re
import secrets
from contextlib import contextmanager, redirect_stderr, redirect_stdout

import numpy as np
import psycopg
import pytest
from psycopg import sql
from psycopg.conninfo import make_conninfo
from psycopg.rows import dict_row

import madpca
from madpca.cli import app

SCHEMA = "PCA Tools"  # a name that needs quotes, so that every test checks the quoting
ERRORS = (madpca.Error, psycopg.Error)
_NEEDS = {"aggregates": (), "blocks": ("cube",), "numpy": ("plpython",), "client": ()}


def _ways(pairs):
    return [
        pytest.param(pair, marks=pytest.mark.needs(*_NEEDS[pair[1]]), id="-".join(pair)) for pair in pairs
    ]


_IN_SERVER = ["aggregates", "blocks", "numpy"]
every_method = pytest.mark.parametrize(
    "method", [pytest.param(method, marks=pytest.mark.needs(*needs)) for method, needs in _NEEDS.items()]
)
every_interface = pytest.mark.parametrize("interface", ["sql", "python", "cli"])
# (interface, method). SQL solves with PL/Python or PL/pgSQL, whichever the server has; the others with NumPy.
every_way = pytest.mark.parametrize(
    "way",
    _ways([*(("sql", m) for m in _IN_SERVER), *(("python", m) for m in _NEEDS), ("cli", "aggregates")]),
)


def unique_name(prefix):
    return f"{prefix}_{secrets.token_hex(4)}"


def quoted(name):
    return sql.Identifier(name).as_string()


def drop_database(connection, name):
    """An ordinary role's FORCE fails while autovacuum is at work there. A plain DROP stops that by itself."""
    try:
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
    except psycopg.errors.InsufficientPrivilege:
        own_sessions = f"pg_stat_activity WHERE datname = '{name}' AND usename = current_user"
        connection.execute(f"SELECT pg_terminate_backend(pid) FROM {own_sessions}")
        connection.execute(f"DROP DATABASE {name}")


@contextmanager
def scratch_database(server):
    name = unique_name("madpca_test")
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE template0")
        try:
            yield make_conninfo(server, dbname=name)
        finally:
            drop_database(connection, name)


@contextmanager
def new_role(dsn):
    """A role with no privileges, and a DSN that acts as it. Needs a superuser."""
    name = unique_name("role")
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{name}'")
        try:
            yield name, make_conninfo(dsn, user=name, password=name)
        finally:
            connection.execute(f"DROP OWNED BY {name} CASCADE; DROP ROLE {name}")


class Lab:
    """In its queries, `madpca.` stands for the schema of the installation, and parameters are $1, $2, ..."""

    def __init__(self, dsn, schema):
        self.schema = schema
        self.dsn = make_conninfo(dsn, options=f"-c search_path={schema}")
        self.notices = []
        self.connection = psycopg.connect(self.dsn, autocommit=True, cursor_factory=psycopg.RawCursor)
        self.connection.prepare_threshold = None
        self.connection.add_notice_handler(lambda notice: self.notices.append(notice.message_primary))
        self.connection.execute(f"CREATE SCHEMA {schema}")
        self.db = madpca.connect(self.connection, SCHEMA, on_notice=lambda _: None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()
        with psycopg.connect(self.dsn, autocommit=True) as connection:
            connection.execute(f"DROP SCHEMA {self.schema} CASCADE; DELETE FROM {quoted(SCHEMA)}._models")

    def run(self, query, *parameters):
        return self.connection.execute(query.replace("madpca.", quoted(SCHEMA) + "."), parameters or None)

    def rows(self, query, *parameters):
        return self.run(query, *parameters).fetchall()

    def dicts(self, query, *parameters):
        cursor = self.run(query, *parameters)
        cursor.row_factory = dict_row
        return cursor.fetchall()

    def value(self, query, *parameters):
        return self.rows(query, *parameters)[0][0]

    def matrix(self, query, *parameters):
        """The result as floats, with NaN for NULL. A single array column gives a row per array."""
        rows = self.rows(query, *parameters)
        if any(isinstance(row[0], list) for row in rows):
            width = max(len(row[0] or []) for row in rows)
            rows = [row[0] or [None] * width for row in rows]
        return np.array(rows, dtype=float)

    def columns(self, table):
        return [column.name for column in self.run(f"SELECT * FROM {table} LIMIT 0").description]

    def table(self, name, rows, columns=None, *, as_array=False, **extra):
        """A table with `id` from 1, float8 columns x1.. (or the array `x`), and extra=(type, values)."""
        rows = rows.tolist() if isinstance(rows, np.ndarray) else [list(row) for row in rows]
        names = columns or [f"x{j + 1}" for j in range(len(rows[0]))]
        types = {"id": "integer", **({"x": "float8[]"} if as_array else dict.fromkeys(names, "float8"))}
        types |= {column: type_ for column, (type_, _) in extra.items()}
        self.run(f"CREATE TABLE {name} ({', '.join(f'{quoted(c)} {t}' for c, t in types.items())})")
        with self.connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for i, row in enumerate(rows):
                cells = [[None if v is None else float(v) for v in row]] if as_array else row
                copy.write_row([i + 1, *cells, *(values[i] for _, values in extra.values())])
        self.run(f"ANALYZE {name}")

    def force_parallel(self):
        """Small tables would otherwise hide what only a parallel plan does."""
        for setting in ("parallel_setup_cost", "parallel_tuple_cost", "min_parallel_table_scan_size"):
            self.run(f"SET {setting} = 0")
        is_old = self.connection.info.server_version < 160000
        self.run(f"SET {'force_parallel_mode' if is_old else 'debug_parallel_query'} = on")

    def shell(self, *arguments):
        """Runs a command in this process, and returns what it printed."""
        output, messages = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
        try:
            with redirect_stdout(output), redirect_stderr(messages):
                app([*map(str, arguments), "--dsn", self.dsn, "--schema", SCHEMA], exit_on_error=False)
        finally:
            self.notices += re.findall(r"^NOTICE: (.*)", messages.getvalue(), re.MULTILINE)
        return output.buffer.getvalue().decode()

    def call(self, interface, function, *arguments, **options):
        """fit, update, refit, apply, inverse or drop_model, through "sql", "python" or "cli"."""
        if interface == "sql":
            written = [
                *map(_literal, arguments),
                *(f"{name} => {_literal(v)}" for name, v in options.items()),
            ]
            return self.rows(f"SELECT * FROM madpca.{function}({', '.join(written)})")[0][0]
        function = function.replace("drop_model", "drop")
        if interface == "cli":
            printed = self.shell(
                function, *arguments, *(word for item in options.items() for word in _flag(*item))
            )
            return int(match[1]) if (match := re.match(r"Wrote (\d+)", printed)) else None
        if function in ("fit", "drop"):
            return getattr(self.db, function)(*arguments, **options)
        return getattr(self.db.model(arguments[0]), function)(*arguments[1:], **options)

    def fit(self, way, source, name="m", **options):
        """Fits through (interface, method), and reads back what was stored."""
        self.call(way[0], "fit", name, source, method=way[1], **options)
        return self.db.model(name)

    def noticed(self, pattern):
        return any(re.search(pattern, notice) for notice in self.notices)


def _literal(value):
    return sql.Literal(json.dumps(value) if isinstance(value, dict) else value).as_string()


def _flag(name, value):
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return [f"--{flag}" if value else f"--no-{flag}"]
    if isinstance(value, list):
        return [f"--{flag}", *('"' + item.replace('"', '""') + '"' for item in value)]
    return [f"--{flag}={value}"]
