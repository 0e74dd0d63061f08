"""Wide fits: embeddings beside a binary fetch and scikit-learn, and the solvers gram and randomized."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from benchmarks.harness import SCHEMA, Bench, Work, label, ratio

EMBEDDINGS = [(50_000, 768, 128), (20_000, 3072, 256)]
_COPY_HEADER, _COPY_TRAILER = 19, 2


def embeddings(bench: Bench, rows: int, width: int) -> str:
    """A vector column whose variances fall off as 1 / j, as those of text embeddings roughly do."""
    values = f"SELECT ((random() - 0.5) / sqrt(j) + id * 0)::real FROM generate_series(1, {width}) AS j"
    query = f"SELECT id, ARRAY({values})::vector({width}) AS x FROM generate_series(1, {rows}) AS id"
    return bench.create(f"wide_{rows}_{width}", query)


def fetch(bench: Bench, table: str, width: int) -> Any:
    data = bytearray()
    with bench.connection.cursor().copy(f"COPY {table} (x) TO STDOUT (FORMAT binary)".encode()) as copy:
        for part in copy:
            data += part
    row = np.dtype([("header", "V10"), ("x", ">f4", (width,))])
    return np.frombuffer(memoryview(data)[_COPY_HEADER:-_COPY_TRAILER], row)["x"].astype(np.float32)


def export(bench: Bench, table: str, width: int, k: int, solver: str) -> None:
    PCA(k, svd_solver=solver).fit(fetch(bench, table, width))


def in_sql(bench: Bench, table: str, k: int) -> Work:
    return partial(
        bench.sql, f"SELECT FROM {SCHEMA}.fit('m', '{table}', n_components => {k}, replace => true)"
    )


def compare_embeddings(bench: Bench, rows: int, width: int, k: int) -> None:
    table = embeddings(bench, rows, width)
    methods = [method for method in [*bench.methods, "client"] if method in ("numpy", "client")]
    contenders = {method: bench.fit(table, method=method, n_components=k) for method in methods}
    if "numpy" in methods:
        contenders["numpy, from SQL"] = in_sql(bench, table, k)
    # Its exact solver, because its randomized one gives no bound on the error.
    contenders["fetch + scikit-learn"] = partial(export, bench, table, width, k, "covariance_eigh")
    seconds = bench.compare(f"fit, {label(rows, width)} to {k}", contenders)
    for method in methods:
        ratio(
            f"{method}'s speed over the export",
            seconds["fetch + scikit-learn"] / seconds[method],
            "at least 1.5",
        )


def compare_gram(bench: Bench) -> None:
    values = "SELECT random() + id % (2 + j % 7) FROM generate_series(1, 20000) AS j"
    table = bench.create("genes", f"SELECT id, ARRAY({values}) AS x FROM generate_series(1, 200) AS id")
    methods = [method for method in [*bench.methods, "client"] if method != "blocks"]
    bench.compare(
        "gram, 200 × 20000 to 10", {m: bench.fit(table, method=m, n_components=10) for m in methods}
    )


def compare_sparse(bench: Bench) -> None:
    words = "SELECT DISTINCT ceil(50000 ^ random())::integer + id * 0 AS j FROM generate_series(1, 50)"
    text = f"(SELECT '{{' || string_agg(j || ':1', ',') || '}}/50000' FROM ({words}) AS w)"
    table = bench.create("words", f"SELECT id, {text}::sparsevec AS x FROM generate_series(1, 50000) AS id")
    methods = [method for method in [*bench.methods, "client"] if method in ("numpy", "client")]
    title = "randomized, 50k × sparsevec(50000) to 10"
    bench.compare(title, {m: bench.fit(table, method=m, n_components=10) for m in methods})


def run(bench: Bench) -> None:
    compare_gram(bench)
    if not bench.sql("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
        print("\nThe other wide benchmarks need pgvector.")
        return
    bench.sql("CREATE EXTENSION IF NOT EXISTS vector")
    for shape in EMBEDDINGS:
        compare_embeddings(bench, *shape)
    compare_sparse(bench)
