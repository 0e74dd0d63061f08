"""Fixed costs: a small table through each interface, and the solver for servers without NumPy."""

import subprocess
import sys
from functools import partial

from benchmarks.harness import SCHEMA, Bench


def _command(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "madpca", *arguments], check=True, capture_output=True)


def run(bench: Bench) -> None:
    table = bench.table(150, 4)
    model = bench.db.fit("small", table, replace=True)
    calls = {
        "fit, Python": bench.fit(table, n_components=None),
        "fit, SQL": partial(bench.sql, f"SELECT * FROM {SCHEMA}.fit('m', '{table}', replace => true)"),
        "fit, command line": partial(
            _command, "fit", "m", table, "--replace", "--dsn", bench.dsn, "--schema", SCHEMA
        ),
        "apply, Python": partial(model.apply, table, "scores", replace=True),
        "apply, SQL": partial(
            bench.sql, f"SELECT {SCHEMA}.apply('small', '{table}', 'scores', replace => true)"
        ),
        "moments, Python": partial(bench.db.moments, table),
        "project, SQL": partial(bench.sql, f"SELECT {SCHEMA}.project('small', '{{1, 2, 3, 4}}'::float8[])"),
        "madpca --help": partial(_command, "--help"),
    }
    bench.compare("150 × 4 (targets: fit and apply 0.03 s on a warm connection, --help 0.4 s)", calls)

    solves = {}
    for title, width, k in (("100 features", 100, 100), ("the top 10 of 300", 300, 10)):
        bench.db.fit(title, bench.table(1000, width), n_components=k, replace=True, method="client")
        options = f"{SCHEMA}._options_of({SCHEMA}._find_model('{title}'))"
        problems = f"{SCHEMA}._problems({SCHEMA}._stored_moments('{title}'), {options})"
        solves[title] = partial(bench.sql, f"SELECT {SCHEMA}._solve_one({problems}) IS NULL")
    bench.compare("the PL/pgSQL solver (targets: 1.5 s and 10 s)", solves)
