"""Ten times the rows: time, and peak memory of the client and the server. Needs Linux and a local server."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psycopg

import madpca
from benchmarks.harness import SCHEMA, Bench, K, ratio

_ROWS, _WIDTH = 400_000, 10


def _megabytes(pid: int | str, field: str) -> float:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status[field].split()[0]) / 1024


def _peaks(dsn: str, source: str, method: str) -> tuple[float, float]:
    """In a new client and a new backend, which reads alone. Shared buffers that it touched do not count."""
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute("SET max_parallel_workers_per_gather = 0")
        target = dsn if method == "client" else connection
        madpca.connect(target, SCHEMA, on_notice=lambda _: None).fit(
            None, source, n_components=K, method=method
        )  # type: ignore[arg-type]
        if method == "client":
            madpca.connect(connection, SCHEMA, on_notice=lambda _: None).fit(None, source, method="client")
        backend = connection.info.backend_pid
        return _megabytes("self", "VmHWM"), _megabytes(backend, "VmHWM") - _megabytes(backend, "RssShmem")


def run(bench: Bench) -> None:
    tables = {"400k × 10": bench.table(_ROWS, _WIDTH), "4M × 10": bench.table(10 * _ROWS, _WIDTH)}
    is_local = bench.sql("SELECT coalesce(inet_server_addr() = inet_client_addr(), true)")[0][0]
    for method in [*bench.methods, "client"]:
        small, large = bench.compare(
            f"rows, {method}", {size: bench.fit(t, method=method) for size, t in tables.items()}
        ).values()
        ratio("time at 10x the rows", large / small, "at most 11")
        for size, table in tables.items() if is_local else ():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                client, server = process.submit(_peaks, bench.dsn, table, method).result()
            print(f"  -> peak memory, {size}: client {client:.0f} MB, backend {server:.0f} MB")
