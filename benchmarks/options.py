"""What groups, weights, filling in means and the other calls add to a plain fit."""

from functools import partial

from benchmarks.harness import SCHEMA, Bench, names, ratio


def _groups(bench: Bench) -> None:
    table = bench.create("grouped", f"SELECT *, id % 5000 AS site_id FROM {bench.table(1_000_000, 8)}")
    by_site = {"group_by": "site_id"}
    in_sql = f"SELECT count(*) FROM {SCHEMA}.fit('m', '{table}', n_components => 5, replace => true"
    contenders = {
        "aggregates, no groups": bench.fit(table, method="aggregates"),
        "aggregates": bench.fit(table, method="aggregates", **by_site),
        "aggregates, from SQL": partial(
            bench.sql, in_sql + ", method => 'aggregates', group_by => '{site_id}')"
        ),
        "auto": bench.fit(table, **by_site),
        "client": bench.fit(table, method="client", **by_site),
        "apply": lambda: bench.db.model("m").apply(table, "scores", replace=True),
    }
    seconds = bench.compare("5,000 groups of 200 × 8", contenders)
    ratio("time with groups", seconds["aggregates"] / seconds["aggregates, no groups"], "at most 5")


def _weights_and_means(bench: Bench) -> None:
    gappy = ", ".join(f"CASE WHEN random() > 0.005 THEN {x} END AS {x}" for x in names(20))
    table = bench.create(
        "gappy", f"SELECT id, 1 + id % 3 AS weight_id, {gappy} FROM {bench.table(1_000_000, 20)}"
    )
    for method in [*bench.methods, "client"]:
        contenders = {
            "plain": bench.fit(table, method=method),
            "weights": bench.fit(table, method=method, weights="weight_id"),
            "filling in means": bench.fit(table, method=method, missing="mean"),
        }
        seconds = bench.compare(f"1M × 20 with gaps in 10% of the rows, {method}", contenders)
        for option in ("weights", "filling in means"):
            ratio(f"time with {option}", seconds[option] / seconds["plain"], "at most 2")


def _later_calls(bench: Bench) -> None:
    table, new_rows = bench.table(1_000_000, 20), bench.table(100_000, 20)
    model = bench.db.fit("large", table, n_components=5, replace=True)
    model.apply(new_rows, "new_scores", replace=True)
    contenders = {
        "fit of the new rows": bench.fit(new_rows),
        "update": partial(model.update, new_rows),
        "refit": partial(model.refit, "m", scale=True, replace=True),
        "export and import": lambda: bench.db.import_model(model.to_json(), "m", replace=True),
        "apply": partial(model.apply, new_rows, "scores", replace=True),
        "inverse": partial(model.inverse, "new_scores", "restored", replace=True),
    }
    seconds = bench.compare("a model of 1M × 20, and 100k new rows", contenders)
    ratio(
        "update's time over a fit of the new rows",
        seconds["update"] / seconds["fit of the new rows"],
        "about 1",
    )


def run(bench: Bench) -> None:
    _groups(bench)
    _weights_and_means(bench)
    _later_calls(bench)
