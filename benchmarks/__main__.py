"""Run the benchmarks on MADPCA_BENCHMARK_DSN, or else on a private, temporary server."""

import argparse
import json
import os
import pkgutil
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from benchmarks.harness import SCHEMA, Bench
from madpca.server import temporary_server

_NOT_SUITES = {"__main__", "harness", "exports", "chart"}
_SUITES = [
    module.name
    for module in pkgutil.iter_modules([str(Path(__file__).parent)])
    if module.name not in _NOT_SUITES
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(_SUITES)}; default: all")
parser.add_argument("--repeats", type=int, default=5, help="the best of this many runs counts")
parser.add_argument("--keep", action="store_true", help="leave the tables for the next run")
parser.add_argument("--json", type=Path, help="also write the seconds to this file")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - set(_SUITES):
    parser.error(f"no such suite: {', '.join(unknown)}")

with ExitStack() as stack:
    dsn = os.environ.get("MADPCA_BENCHMARK_DSN") or stack.enter_context(temporary_server()).dsn
    bench = Bench(dsn, arguments.repeats)
    if not arguments.keep:
        stack.callback(bench.sql, f"DROP SCHEMA {SCHEMA} CASCADE")
    version = bench.sql("SHOW server_version")[0][0]
    print(f"PostgreSQL {version}, {os.cpu_count()} cores, methods: {bench.methods}")
    for suite in arguments.suites or _SUITES:
        import_module(f"benchmarks.{suite}").run(bench)
    if arguments.json:
        arguments.json.write_text(json.dumps(bench.results, indent=1))
