"""Sharded tables: the bytes on the network, and two single-core servers against one.

The Citus part needs MADPCA_TEST_CITUS_DSN, on Linux. The postgres_fdw part starts servers of its own.
"""

import os
from contextlib import ExitStack
from functools import partial

import psycopg
from psycopg.conninfo import conninfo_to_dict

import madpca
from benchmarks.harness import Bench, Work, label, names, ratio
from madpca.server import temporary_server
from tests.cluster import cluster_database

_WIDTH = 100
_ROWS = [1000, 60_000, 600_000]


def _distributed(bench: Bench, rows: int, width: int) -> str:
    name = f"d_{rows}_{width}"
    bench.sql(f"CREATE TABLE {name} (id int, {', '.join(f'{x} float8' for x in names(width))})")
    bench.sql(f"SELECT create_distributed_table('{name}', 'id', shard_count => 8)")
    bench.sql(f"INSERT INTO {name} (id) SELECT generate_series(1, {rows})")
    bench.sql(
        f"UPDATE {name} SET {', '.join(f'{x} = sin(id * {j + 1.5}::float8)' for j, x in enumerate(names(width)))}"
    )
    bench.sql(f"VACUUM (FULL, FREEZE, ANALYZE) {name}")
    return name


def _network_bytes(bench: Bench, work: Work) -> int:
    """What the coordinator's machine receives meanwhile. On loopback that is all traffic, in both directions."""

    def received() -> int:
        lines = bench.sql("SELECT pg_read_file('/proc/net/dev')")[0][0].splitlines()[2:]
        return sum(int(line.split(":")[1].split()[0]) for line in lines)

    counts = []
    for _ in range(3):
        before = received()
        work()
        counts.append(received() - before)
    return min(counts)


def _fit_in_sql(bench: Bench, table: str) -> Work:
    return partial(bench.sql, f"SELECT count(*) FROM fit('m', '{table}', n_components => 5, replace => true)")


def _citus(bench: Bench, coordinator: str) -> None:
    with ExitStack() as stack:
        clusters = {}
        for workers in (1, 2):
            dsn = stack.enter_context(cluster_database(coordinator, workers))
            cluster = clusters[workers] = Bench(dsn, bench.repeats)
            cluster.sql(
                f"ALTER DATABASE {cluster.connection.info.dbname} SET max_parallel_workers_per_gather = 0"
            )
        two = clusters[2]
        for rows in _ROWS:
            table, _ = (_distributed(cluster, rows, _WIDTH) for cluster in clusters.values())
            fits = {f"workers: {n}": _fit_in_sql(cluster, table) for n, cluster in clusters.items()}
            seconds = bench.compare(f"Citus, fit, {label(rows, _WIDTH)}", fits)
            target = "at least 1.6" if rows == _ROWS[-1] else ""
            ratio("two workers' speed over one", seconds["workers: 1"] / seconds["workers: 2"], target)
            apply = partial(two.sql, f"SELECT apply('m', '{table}', 'scores', replace => true)")
            print(f"  bytes on the network: fit {_network_bytes(two, fits['workers: 2']):,}", end="")
            print(f", apply {_network_bytes(two, apply):,}", flush=True)
        plan = f"_make_plan('d_{_ROWS[0]}_{_WIDTH}', current_setting('search_path'), '{{}}', false)"
        answer = two.sql(f"SELECT _compute_moments({plan})::text")[0][0]
        answers = f"unnest(array_fill('{answer}'::text, '{{32}}')) AS answer"
        merge = partial(two.sql, f"SELECT (_merge(m)).n FROM {answers}, unnest(answer::_moments[]) AS m")
        bench.compare(f"merging answers of {len(answer):,} bytes", {"workers: 32": merge})


def _foreign(bench: Bench, rows: int = 400_000, width: int = 10) -> None:
    with ExitStack() as stack:
        home, *remotes = (stack.enter_context(temporary_server(jit="off")).dsn for _ in range(3))
        local = Bench(home, bench.repeats)
        local.sql("CREATE EXTENSION postgres_fdw")
        columns = f"id int, {', '.join(f'{x} float8' for x in names(width))}"
        local.sql(f"CREATE TABLE halves ({columns})")
        for i, dsn in enumerate(remotes):
            remote = Bench(dsn, bench.repeats)
            local.sql(
                f"CREATE SERVER s{i} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '{conninfo_to_dict(dsn)['host']}',"
                " async_capable 'on', fetch_size '5000');"
                f" CREATE USER MAPPING FOR PUBLIC SERVER s{i} OPTIONS (user 'postgres');"
                f" CREATE FOREIGN TABLE half{i} () INHERITS (halves) SERVER s{i}"
                f" OPTIONS (table_name '{remote.table(rows // 2, width)}')"
            )
        local.sql(
            f"CREATE FOREIGN TABLE whole ({columns}) SERVER s1 OPTIONS (table_name '{remote.table(rows, width)}')"
        )
        seconds = bench.compare(
            f"postgres_fdw, fit, {label(rows, width)}",
            {
                "servers: 1": local.fit("whole"),
                "servers: 2": local.fit("halves"),
                "servers: 2, rows fetched": local.fit("halves", method="client"),
            },
        )
        ratio("two servers' speed over one", seconds["servers: 1"] / seconds["servers: 2"])


def run(bench: Bench) -> None:
    if coordinator := os.environ.get("MADPCA_TEST_CITUS_DSN"):
        _citus(bench, coordinator)
    if _can_start_foreign_servers():
        _foreign(bench)


def _can_start_foreign_servers() -> bool:
    try:
        with temporary_server() as server, psycopg.connect(server.dsn) as connection:
            return (
                connection.execute(
                    "SELECT 1 FROM pg_available_extensions WHERE name = 'postgres_fdw'"
                ).rowcount
                == 1
            )
    except madpca.Error:
        return False
