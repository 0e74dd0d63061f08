"""`madpca demo`: PCA of the Palmer penguins on a temporary server, showing the SQL and its results."""

import os
import shutil
import signal
import subprocess
import tempfile
from importlib.resources import files
from pathlib import Path

import psycopg
from psycopg import sql
from rich.syntax import Syntax

import madpca
from madpca.errors import Error, translated
from madpca.server import Server, temporary_server
from madpca.terminal import console, print_rows

_COLUMNS = "species, island, bill_length_mm, bill_depth_mm, flipper_length_mm, body_mass_g, sex, year"

_CREATE_TABLE = """
CREATE TABLE {} (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    species text NOT NULL,
    island text NOT NULL,
    bill_length_mm float8,
    bill_depth_mm float8,
    flipper_length_mm integer,
    body_mass_g integer,
    sex text,
    year integer NOT NULL
)"""

_STEPS = {
    "The data: 344 penguins of three species, each with four measurements.": """
SELECT id, bill_length_mm, bill_depth_mm, flipper_length_mm, body_mass_g
FROM penguins ORDER BY id LIMIT 3;""",
    "Fit a model. The measurements have different units, so scale them.": """
SELECT component, eigenvalue, proportion, cumulative
FROM madpca.fit('penguins', 'penguins', scale => true,
    features => ARRAY['bill_length_mm', 'bill_depth_mm',
                      'flipper_length_mm', 'body_mass_g']);""",
    "The first component is body size, and the second is the size of the bill.": """
SELECT feature,
    sum(loading) FILTER (WHERE component = 1) AS pc1,
    sum(loading) FILTER (WHERE component = 2) AS pc2
FROM madpca.loadings WHERE model = 'penguins'
GROUP BY feature ORDER BY pc1 DESC;""",
    "Write every penguin's first two scores to a new table.": """
SELECT madpca.apply('penguins', 'penguins', 'penguin_scores',
    n_components => 2) AS rows_written;""",
    "The model never saw the species, yet the scores set them apart.": """
SELECT species, count(pc1) AS scored, avg(pc1) AS pc1, avg(pc2) AS pc2
FROM penguin_scores GROUP BY species ORDER BY species;""",
}

_PSQL_WELCOME = r"""Now in psql. Leaving it with \q deletes the server and its data. For your data:
  CREATE TABLE mine (a float8, b float8, c float8);
  \copy mine FROM 'mine.csv' CSV HEADER
  SELECT * FROM madpca.fit('mine', 'mine', scale => true);"""


def run(psql: bool = False) -> None:
    """Run the demo; with `psql`, then open psql on its server."""
    with temporary_server() as server:
        with translated(), psycopg.connect(server.dsn, autocommit=True) as connection:
            database = madpca.connect(connection, schema="madpca", on_notice=lambda _: None)
            database.install()
            load_penguins(connection)
            version = connection.info.server_version // 10_000
            console.print(f"Started a temporary PostgreSQL {version} and installed madpca.")
            console.print("Loaded the Palmer penguins (Horst, Hill and Gorman; Palmer Station LTER; CC0).")
            connection.add_notice_handler(_show_notice)
            for explanation, statement in _STEPS.items():
                _show(connection, explanation, statement.strip())
            report = _write_report(database)
        console.print("\nCharts of this model, to open in a browser:", style="bold")
        console.print(str(report), soft_wrap=True)
        console.print()
        if psql:
            _open_psql(server)
        else:
            console.print("To explore this database, or try your own data in it: madpca demo --psql")


def load_penguins(connection: psycopg.Connection, table: str = "penguins") -> None:
    """Create a table of this exact name with the 344 penguins; `id` numbers them in the file's order."""
    name = sql.Identifier(table)
    copy_in = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT csv, HEADER, NULL 'NA')")
    with connection.cursor() as cursor:
        cursor.execute(sql.SQL(_CREATE_TABLE).format(name))
        with cursor.copy(copy_in.format(name, sql.SQL(_COLUMNS))) as copy:
            copy.write((files("madpca") / "data" / "penguins.csv").read_bytes())


def _write_report(database: madpca.Database) -> Path:
    """In a new file of its own, which outlives the server and overwrites nothing of the user's."""
    with tempfile.NamedTemporaryFile(prefix="penguins-", suffix=".html", delete=False) as file:
        return database.model("penguins").report(file.name, "penguins", color="species")


def _show_notice(notice: psycopg.errors.Diagnostic) -> None:
    console.print(f"NOTICE: {notice.message_primary}", style="dim")


def _show(connection: psycopg.Connection, explanation: str, statement: str) -> None:
    console.print(f"\n-- {explanation}", style="bold")
    console.print(Syntax(statement, "postgresql", theme="ansi_dark", word_wrap=True))
    cursor = connection.execute(statement)
    console.print()
    print_rows([column.name for column in cursor.description or []], cursor.fetchall())


def _open_psql(server: Server) -> None:
    program = shutil.which("psql", path=server.bin_dir) or shutil.which("psql")
    if program is None:
        raise Error(f"psql is neither in {server.bin_dir} nor on PATH", "Install PostgreSQL's client.")
    console.print(_PSQL_WELCOME)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    # Ctrl-C reaches this process too, but is meant for psql's query. SIG_IGN would be inherited by psql.
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        with subprocess.Popen([program, "--dbname", server.dsn], env=environment) as process:
            try:
                process.wait()
            finally:
                process.terminate()  # Unlike SIGKILL, this lets readline restore the terminal.
    finally:
        signal.signal(signal.SIGINT, previous)
