"""A whole fit with each method, beside a plain scan, hand-written SQL and the exports."""

from functools import partial

from sklearn.decomposition import PCA

from benchmarks.exports import READERS, Reader
from benchmarks.harness import SCHEMA, SHAPES, Bench, K, Work, label, names, ratio

_MOST_AGGREGATES = 1664


def _export(bench: Bench, read: Reader, table: str, rows: int, width: int) -> None:
    PCA(K).fit(read(bench, table, names(width), rows))


def run(bench: Bench) -> None:
    for rows, width in SHAPES:
        table = bench.table(rows, width)
        contenders: dict[str, Work] = {"plain scan": bench.scan(table, width)}
        contenders |= {method: bench.fit(table, method=method) for method in [*bench.methods, "client"]}
        in_sql = f"SELECT * FROM {SCHEMA}.fit('m', '{table}', n_components => {K}, replace => true)"
        contenders["auto, from SQL"] = partial(bench.sql, in_sql)
        pairs = [f"covar_samp({a}, {b})" for i, a in enumerate(names(width)) for b in names(width)[: i + 1]]
        if len(pairs) <= _MOST_AGGREGATES:
            contenders["covar_samp"] = bench.without_jit(f"SELECT ARRAY[{', '.join(pairs)}] FROM {table}")
        exports = {
            f"{name} + scikit-learn": partial(_export, bench, read, table, rows, width)
            for name, read in READERS.items()
        }
        seconds = bench.compare(f"fit, {label(rows, width)}", contenders | exports)

        export = min(seconds[name] for name in exports)
        if "numpy" in seconds:
            ratio("numpy's speed over the fastest export", export / seconds["numpy"], "at least 2.5")
            ratio("numpy's time over a plain scan", seconds["numpy"] / seconds["plain scan"], "at most 2.5")
        ratio("client's speed over the fastest export", export / seconds["client"], "at least 1.7")
        if "covar_samp" in seconds:
            ratio(
                "aggregates' time over covar_samp",
                seconds["aggregates"] / seconds["covar_samp"],
                "at most 1.25",
            )
        if "blocks" in seconds and width == 30:
            ratio("blocks' speed over covar_samp", seconds["covar_samp"] / seconds["blocks"], "at least 2")
        if "blocks" in seconds and width == 100:
            ratio("blocks' speed over aggregates", seconds["aggregates"] / seconds["blocks"], "at least 5")
