"""Whether auto picks the fastest method in the server, from 2 to 500 features."""

from benchmarks.harness import Bench, label, ratio

_SHAPES = [(1_000_000, 2), (500_000, 5), (100_000, 20), (30_000, 40), (10_000, 100), (2000, 500), (1000, 10)]


def run(bench: Bench) -> None:
    for rows, width in _SHAPES:
        table = bench.table(rows, width)
        fits = {
            method: bench.fit(table, method=method, n_components=2) for method in [*bench.methods, "auto"]
        }
        seconds = bench.compare(f"methods, {label(rows, width)}", fits, slow_seconds=1)
        best = min(map(seconds.__getitem__, bench.methods))
        ratio(f"auto ({bench.db.model('m').method}) over the best", seconds["auto"] / best, "at most 1.15")
