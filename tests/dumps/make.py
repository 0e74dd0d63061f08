"""Dump this version's storage format, with the scores that it gives. Run it once for each new migration."""

import gzip
import re
import subprocess
from pathlib import Path

import psycopg

import madpca
from madpca.server import temporary_server

HERE = Path(__file__).parent
ROWS = """
CREATE TABLE rows AS
SELECT i AS id, nullif(i % 3, 0) AS g, 1 + i % 2 AS w, 1e12 + sin(i) AS a, nullif(i % 11, 0) + sin(i) AS b, cos(i) AS c,
    ARRAY[sin(i), cos(2 * i), i] AS x
FROM generate_series(1, 24) AS i"""
MODELS = {
    "plain": {"features": ["a", "b", "c"], "n_components": 2},
    "grouped": {
        "features": ["a", "b", "c"],
        "group_by": ["g"],
        "weights": "w",
        "scale": True,
        "variance": 0.8,
    },
    "filled": {"features": ["b", "c"], "missing": "mean", "center": False, "ddof": 0},
    "arrays": {"features": ["x"], "whiten": True},
}

with temporary_server() as server, psycopg.connect(server.dsn, autocommit=True) as connection:
    db = madpca.connect(connection, "madpca")
    db.install(extensions=False)
    connection.execute(ROWS)
    for name, options in MODELS.items():
        model = db.fit(name, "rows", **options)
        model.apply("rows", f"{name}_scores", keep=["id"], diagnostics=True)
        model.apply("rows", f"{name}_view", keep=["id"], diagnostics=True, as_view=True)
    command = [server.bin_dir / "pg_dump", server.dsn, "--no-owner", "--no-privileges", "--inserts"]
    dump = subprocess.check_output(command, text=True)

latest = max(HERE.parent.parent.glob("migrations/*.sql"))
# Without psql's own commands, so that any driver can restore it.
(HERE / f"{latest.name}.gz").write_bytes(
    gzip.compress(re.sub(r"(?m)^\\(un)?restrict .*$", "", dump).encode(), mtime=0)
)
