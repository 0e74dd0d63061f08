"""load and scores, beside ADBC's ingest and fetch of the same rows."""

import adbc_driver_postgresql.dbapi as adbc
import numpy as np
import pandas
import pyarrow

from benchmarks.harness import SCHEMA, Bench, K, label, names, ratio

_ROWS, _WIDTH = 1_000_000, 20


def _ingest(bench: Bench, frame: pandas.DataFrame) -> None:
    with adbc.connect(bench.url) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("ingested", pyarrow.table(frame), mode="replace", db_schema_name=SCHEMA)
        connection.commit()


def _fetch(bench: Bench, table: str) -> pandas.DataFrame:
    with adbc.connect(bench.url) as connection, connection.cursor() as cursor:
        cursor.execute("SET jit = off")
        cursor.execute(f"SELECT * FROM {SCHEMA}.{table}")
        return cursor.fetch_arrow_table().to_pandas()


def _compare_scores(bench: Bench, k: int, diagnostics: bool = False) -> None:
    model = bench.db.fit("frames", "loaded", n_components=k, replace=True)
    model.apply("loaded", "scored", as_view=True, diagnostics=diagnostics)
    seconds = bench.compare(
        f"scores, {label(_ROWS, _WIDTH)} to {k} components{', with diagnostics' * diagnostics}",
        {
            "scores": lambda: model.scores("loaded", diagnostics=diagnostics).to_pandas(),
            "ADBC, a view of the scores": lambda: _fetch(bench, "scored"),
            "ADBC, the source": lambda: _fetch(bench, "loaded"),
        },
        slow_seconds=20,
    )
    bench.sql("DROP VIEW scored")
    for other in ("a view of the scores", "the source"):
        ratio(f"time over ADBC's for {other}", seconds["scores"] / seconds[f"ADBC, {other}"], "at most 1.5")


def run(bench: Bench) -> None:
    frame = pandas.DataFrame(np.random.default_rng(0).normal(size=(_ROWS, _WIDTH)), columns=names(_WIDTH))
    seconds = bench.compare(
        f"load, {label(_ROWS, _WIDTH)}",
        {"load": lambda: bench.db.load(frame, "loaded", replace=True), "ADBC": lambda: _ingest(bench, frame)},
        slow_seconds=20,
    )
    ratio("time over ADBC's", seconds["load"] / seconds["ADBC"], "at most 1.5")
    bench.sql("VACUUM (FREEZE, ANALYZE) loaded")
    for k in (K, _WIDTH):
        _compare_scores(bench, k)
    _compare_scores(bench, K, diagnostics=True)
