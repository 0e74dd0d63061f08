"""Tables as people have them: other types, NULLs, arrays, partitions, views, bloat and 1,000 columns."""

from functools import partial

from benchmarks.harness import Bench, names, ratio

_ROWS, _WIDTH = 500_000, 16


def _sources(bench: Bench) -> dict[str, tuple[str, str]]:
    """For each case, its relation and the select list that reads every value once."""
    base, columns = bench.table(_ROWS, _WIDTH), names(_WIDTH)
    sums = ", ".join(f"sum({x})" for x in columns)

    def copy(name: str, template: str) -> tuple[str, str]:
        values = ", ".join(f"{template.format(x)} AS {x}" for x in columns)
        return bench.create(name, f"SELECT id, {values} FROM {base}"), sums

    def array(name: str, rows: int, width: int) -> tuple[str, str]:
        values = f"ARRAY(SELECT random() + 0 * id FROM generate_series(1, {width}))"
        return bench.create(
            name, f"SELECT id, {values} AS x FROM generate_series(1, {rows}) AS id"
        ), "sum(x[1])"

    shops = bench.create("shops", "SELECT generate_series(0, 999) AS shop_id")
    bench.sql(f"""
        CREATE OR REPLACE VIEW filtered AS SELECT * FROM {base} WHERE id % 100 > 0;
        CREATE OR REPLACE VIEW joined AS SELECT * FROM {base} JOIN {shops} ON shop_id = id % 1000""")
    if bench.sql("SELECT to_regclass('parted') IS NULL")[0][0]:
        bench.sql(f"CREATE TABLE parted (LIKE {base}) PARTITION BY HASH (id)")
        for i in range(24):
            bench.sql(f"CREATE TABLE part{i} PARTITION OF parted FOR VALUES WITH (MODULUS 24, REMAINDER {i})")
        bench.sql(f"INSERT INTO parted TABLE {base}")
        bench.sql(f"CREATE TABLE bloated AS SELECT {base}.*, 1 AS copy_id FROM {base}")
        bench.sql("UPDATE bloated SET copy_id = 2; UPDATE bloated SET copy_id = 3")
        bench.sql("VACUUM ANALYZE parted, bloated")
    return {
        "float8": (base, sums),
        "int": copy("ints", "({} * 1000)::int"),
        "real": copy("reals", "{}::real"),
        "numeric": copy("numerics", "{}::numeric(10, 3)"),
        "10% of values NULL": copy("nulls", "CASE WHEN random() > 0.1 THEN {} END"),
        "24 partitions": ("parted", sums),
        "a view with a filter": ("filtered", sums),
        "a view with a join": ("joined", sums),
        "two thirds bloat": ("bloated", sums),
        "arrays": array("arrays", _ROWS, _WIDTH),
        "TOASTed arrays, 20k × 400": array("toasted", 20_000, 400),
        "8k × 1,000 columns": (bench.table(8000, 1000), ", ".join(f"sum({x})" for x in names(1000))),
    }


def run(bench: Bench) -> None:
    for case, (relation, select_list) in _sources(bench).items():
        contenders = {
            "plain scan": bench.without_jit(f"SELECT {select_list} FROM {relation}"),
            "fit, client": bench.fit(relation, method="client", missing="drop"),
            "fit, auto": bench.fit(relation, missing="drop"),
            "apply": partial(
                lambda source: bench.db.model("m").apply(source, "scores", replace=True), relation
            ),
        }
        seconds = bench.compare(f"500k × 16, {case}" if "×" not in case else case, contenders, slow_seconds=2)
        ratio("fit's time over a plain scan", seconds["fit, auto"] / seconds["plain scan"])
