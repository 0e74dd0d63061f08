"""Embeddings in pgvector columns: fit, apply and project, beside taking the rows out to NumPy."""

from functools import partial

import numpy as np
from psycopg.types.string import BytesBinaryDumper
from sklearn.decomposition import PCA

import madpca
from benchmarks.harness import SCHEMA, Bench, label, ratio

SHAPES = [(50_000, 768, 128), (20_000, 3072, 256)]
_COPY_HEADER, _COPY_TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_CALLS = 1000


def _row_type(width: int) -> np.dtype:
    """A row of (integer, vector) in binary COPY."""
    header = [("fields", ">i2"), ("id_size", ">i4"), ("id", ">i4"), ("x_size", ">i4"), ("dims", ">i2")]
    return np.dtype([*header, ("unused", ">i2"), ("x", ">f4", width)])


def _write(bench: Bench, table: str, home: str, ids: np.ndarray, x: np.ndarray) -> None:
    width = x.shape[1]
    rows = np.zeros(len(x), _row_type(width))
    rows["fields"], rows["id_size"], rows["x_size"], rows["dims"] = 2, 4, 4 + 4 * width, width
    rows["id"], rows["x"] = ids, x
    with bench.connection.transaction():
        bench.sql(
            f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} (id integer, x {home}.vector({width}))"
        )
        with bench.connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)".encode()) as copy:
            copy.write(_COPY_HEADER + rows.tobytes() + _COPY_TRAILER)


def _fetch(bench: Bench, table: str, width: int) -> tuple[np.ndarray, np.ndarray]:
    with bench.connection.cursor().copy(f"COPY {table} TO STDOUT (FORMAT binary)".encode()) as copy:
        data = b"".join(copy)
    rows = np.frombuffer(memoryview(data)[len(_COPY_HEADER) : -len(_COPY_TRAILER)], _row_type(width))
    return rows["id"], rows["x"].astype(np.float32)


def _table(bench: Bench, home: str, rows: int, width: int) -> str:
    table = f"v_{rows}_{width}"
    if bench.sql(f"SELECT to_regclass('{SCHEMA}.{table}')")[0][0] is None:
        random = np.random.default_rng(0)
        x = random.random((rows, width), "f4") * (1 + np.arange(width) % 7) + random.random((rows, 1), "f4")
        _write(bench, table, home, np.arange(rows) + 1, x)
        bench.sql(f"VACUUM (FREEZE, ANALYZE) {table}")
    return table


def compare_fit(bench: Bench, table: str, width: int, k: int, title: str) -> None:
    def export() -> None:
        PCA(k, svd_solver="covariance_eigh").fit(_fetch(bench, table, width)[1])

    contenders = {"blocks": bench.fit(table, method="blocks", n_components=k), "fetch + scikit-learn": export}
    seconds = bench.compare(f"fit, {title}", contenders)
    ratio("blocks' time over the export", seconds["blocks"] / seconds["fetch + scikit-learn"], "at most 3")


def compare_apply(bench: Bench, home: str, table: str, model: madpca.Model, title: str) -> None:
    def export() -> None:
        ids, x = _fetch(bench, table, model.n_features_in_)
        x -= model.mean_.astype(np.float32)
        _write(bench, "exported", home, ids, x @ model.components_.T.astype(np.float32))

    contenders = {"apply": partial(model.apply, table, "reduced", replace=True), "fetch, NumPy, COPY": export}
    seconds = bench.compare(f"apply, {title}", contenders)
    ratio("apply's speed over the export", seconds["fetch, NumPy, COPY"] / seconds["apply"], "at least 1.5")


def time_project(bench: Bench, home: str, table: str, title: str) -> None:
    (vector,) = bench.sql(f"SELECT {home}.vector_send(x) FROM {table} LIMIT 1")[0]
    cursor = bench.connection.cursor(binary=True)

    class Untyped(bytes):
        """Sent in binary, as pgvector's own adapter sends a vector."""

    class UntypedDumper(BytesBinaryDumper):
        oid = 0

    cursor.adapters.register_dumper(Untyped, UntypedDumper)

    def calls() -> None:
        for _ in range(_CALLS):
            cursor.execute(f"SELECT {SCHEMA}.project('m', %s::{home}.vector)".encode(), [Untyped(vector)])

    bench.compare(f"project, {title}", {f"{_CALLS} calls": calls})


def run(bench: Bench) -> None:
    if not bench.sql("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
        return
    bench.sql(f"CREATE EXTENSION IF NOT EXISTS vector SCHEMA {SCHEMA}")
    bench.db.install()
    ((home,),) = bench.sql(
        "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"
    )
    for rows, width, k in SHAPES:
        table, title = _table(bench, home, rows, width), f"{label(rows, width)} to {k}"
        compare_fit(bench, table, width, k, title)
        compare_apply(bench, home, table, bench.db.model("m"), title)
        time_project(bench, home, table, f"{width} to {k}")
