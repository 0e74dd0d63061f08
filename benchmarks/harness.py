"""Tables to measure on, and a timer that runs the contenders side by side."""

import time
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

import psycopg

import madpca

SCHEMA = "madpca_benchmark"
SHAPES = [(2_000_000, 10), (700_000, 30), (200_000, 100)]
K = 5
Work = Callable[[], object]


def names(width: int) -> list[str]:
    return [f"x{j}" for j in range(1, width + 1)]


def label(rows: int, width: int) -> str:
    count = f"{rows // 1_000_000}M" if rows % 1_000_000 == 0 else f"{rows // 1000}k" if rows >= 1000 else rows
    return f"{count} × {width}"


class Bench:
    """Everything lives in one schema, with its own installation of madpca."""

    def __init__(self, dsn: str, repeats: int) -> None:
        self.dsn = psycopg.conninfo.make_conninfo(dsn, options=f"-csearch_path={SCHEMA},public")
        self.repeats = repeats
        self.results: dict[str, dict[str, float]] = {}
        self.connection = psycopg.connect(self.dsn, autocommit=True, prepare_threshold=None)
        self.db = madpca.connect(self.dsn, SCHEMA, on_notice=lambda _: None, progress=False)
        can_add_plpython = self.sql(
            "SELECT current_setting('is_superuser') = 'on'"
            " AND EXISTS (SELECT FROM pg_available_extensions WHERE name = 'plpython3u')"
        )[0][0]
        self.methods = self.db.install(plpython=can_add_plpython).methods

    @property
    def url(self) -> str:
        """For the libraries that take no conninfo."""
        info = self.connection.info
        user, password, host, name = (
            quote(p, safe="") for p in (info.user, info.password, info.host, info.dbname)
        )
        return f"postgresql://{user}:{password}@{host}:{info.port}/{name}"

    def sql(self, query: str) -> list[Any]:
        cursor = self.connection.execute(query.encode())
        return cursor.fetchall() if cursor.description else []

    def create(self, name: str, query: str) -> str:
        """A table from a query, unless an earlier run kept it."""
        if self.sql(f"SELECT to_regclass('{SCHEMA}.{name}')")[0][0] is None:
            self.sql(f"CREATE TABLE {SCHEMA}.{name} AS {query}")
            self.sql(f"VACUUM (FREEZE, ANALYZE) {name}")
        return name

    def table(self, rows: int, width: int) -> str:
        """`id`, and full-rank float8 columns x1.. that share one factor."""
        columns = ", ".join(
            f"{j} + shared * {j % 5} + random() * {1 + j % 3} AS x{j}" for j in range(1, width + 1)
        )
        series = f"SELECT id, random() AS shared FROM generate_series(1, {rows}) AS id"
        return self.create(f"t_{rows}_{width}", f"SELECT id, {columns} FROM ({series}) AS s")

    def fit(self, source: str, **options: Any) -> Work:
        return lambda: self.db.fit("m", source, **{"n_components": K, "replace": True, **options})

    def scan(self, source: str, width: int) -> Work:
        return self.without_jit(f"SELECT {', '.join(f'sum({x})' for x in names(width))} FROM {source}")

    def without_jit(self, query: str) -> Work:
        return lambda: self.sql(f"BEGIN; SET LOCAL jit = off; {query}; COMMIT")

    def compare(
        self, title: str, contenders: Mapping[str, Work], slow_seconds: float = 4
    ) -> dict[str, float]:
        """The best time of each. They take turns, so that noise falls on all alike; slow ones run once."""
        best: dict[str, float] = {}
        for _ in range(self.repeats):
            for name, work in contenders.items():
                if best.get(name, 0) < slow_seconds:
                    start = time.perf_counter()
                    work()
                    best[name] = min(time.perf_counter() - start, best.get(name, float("inf")))
        print(f"\n{title}")
        for name, seconds in best.items():
            print(f"  {name:<42}{seconds:9.4f} s", flush=True)
        self.results[title] = best
        return best


def ratio(what: str, value: float, target: str = "") -> None:
    print(f"  -> {what}: {value:.2f}x" + (f" (target: {target})" if target else ""), flush=True)
