"""apply_in_place, and what a filled column's triggers cost the table's writers."""

from collections.abc import Callable
from functools import partial

from benchmarks.harness import SCHEMA, Bench, K, ratio

WIDTH, ROWS, WRITTEN = 20, 100_000, 1000


def _undone(bench: Bench, statement: str) -> Callable[[], object]:
    return partial(bench.sql, f"BEGIN; {statement}; ROLLBACK")


def _fill(table: str, options: str = "batch_rows => NULL") -> str:
    return f"CALL {SCHEMA}.apply_in_place('filling', '{table}', 's', {options})"


def compare_writes(bench: Bench, source: str) -> None:
    tables = {"no filled column": "plain", "without trigger": "cleared", "with trigger": "computed"}
    for table in tables.values():
        bench.sql(f"CREATE TABLE {table} AS TABLE {source} LIMIT {WRITTEN}")
    bench.sql(_fill("cleared"))
    bench.sql(_fill("computed", "trigger => true"))
    writes = {
        "insert": f"INSERT INTO {{}} TABLE {source} LIMIT {WRITTEN}",
        "update an input of": "UPDATE {} SET x1 = x1 + 1",
        "update another column of": "UPDATE {} SET id = -id",
    }
    for title, write in writes.items():
        contenders = {name: _undone(bench, write.format(table)) for name, table in tables.items()}
        bench.compare(f"{title} {WRITTEN} rows", contenders)
    bench.sql(f"DROP TABLE {', '.join(tables.values())}")


def compare_partitions(bench: Bench, source: str) -> None:
    fills = {"one table": _undone(bench, _fill("whole"))}
    bench.sql(f"CREATE TABLE whole AS TABLE {source}")
    for count in (20, 200):
        bench.sql(f"CREATE TABLE parts_{count} (LIKE {source}) PARTITION BY LIST ((id % {count}))")
        for i in range(count):
            bench.sql(f"CREATE TABLE part_{count}_{i} PARTITION OF parts_{count} FOR VALUES IN ({i})")
        bench.sql(f"INSERT INTO parts_{count} TABLE {source}")
        fills[f"{count} partitions"] = _undone(bench, _fill(f"parts_{count}"))
    seconds = bench.compare(f"fill {ROWS} rows", fills)
    ratio("ten times the partitions", seconds["200 partitions"] / seconds["20 partitions"], "at most 10")
    bench.sql("DROP TABLE whole, parts_20, parts_200")


def run(bench: Bench) -> None:
    source = bench.table(ROWS, WIDTH)
    bench.db.fit("filling", source, n_components=K, replace=True)
    compare_writes(bench, source)
    compare_partitions(bench, source)
