"""How many true nearest neighbours survive a reduction, measured on a sample in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from madpca.api.database import Database
from madpca.db.entry_points import SAMPLE_ROWS
from madpca.db.relations import Source
from madpca.db.session import Floats, to_json
from madpca.errors import InputError
from madpca.kernels.spectrum import read_array
from madpca.options import Names
from madpca.results import Rows

METRICS = ("l2", "cosine", "inner_product")
_MOST_INDEXED = 2000  # pgvector's limit for an index on a vector
_SIZES = (1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, _MOST_INDEXED)
_MOST_QUERIES = 500


@dataclass(frozen=True)
class Recall:
    """`measured` has a row per size and centring; `recommended` has a row per metric."""

    measured: Rows
    recommended: Rows
    rows: int
    queries: int

    def __repr__(self) -> str:
        title = f"<Recall of {self.queries} queries among {self.rows} rows>"
        return f"{title}\n{self.measured!r}\n\nRecommended:\n{self.recommended!r}"


def measure_recall(
    database: Database,
    source: Source,
    *,
    features: Names = None,
    n_components: Sequence[int] | None = None,
    neighbors: int = 10,
    candidates: int | None = None,
    target: float = 0.9,
    rows: int = 5000,
    seed: int = 0,
) -> Recall:
    """The share of a query's true `neighbors` among its nearest `candidates` after each reduction.

    It reads `rows` rows out of the database. A tenth of them, 500 at most, are queries; the rest are fitted
    and searched. For each metric it recommends the smallest of `n_components` that reaches `target`, or
    else the best. `candidates` defaults to `neighbors`; raise it if you rerank by the full vectors.
    """
    candidates = neighbors if candidates is None else candidates
    if not 1 <= neighbors <= candidates < rows:
        raise InputError(
            f"expected 1 <= neighbors <= candidates < rows, not {neighbors}, {candidates} and {rows}"
        )
    if not 0 < target <= 1:
        raise InputError(f"target must be in (0, 1], not {target}")
    sample = _read_sample(database, source, features, rows, seed)
    queries, corpus = np.split(sample, [min(_MOST_QUERIES, len(sample) // 10)])
    if len(queries) == 0 or len(corpus) < 2 * candidates:
        raise InputError(
            f"{len(sample)} complete rows are too few to pick {candidates} neighbours from",
            "Use more rows, or fewer neighbors and candidates.",
        )
    sizes = _sizes(n_components, min(corpus.shape))
    is_true = {metric: _true_neighbors(d, neighbors) for metric, d in _distances(queries, corpus)}
    table = []
    for center in (True, False):
        origin = corpus.mean(axis=0) * center
        components = _components(corpus - origin)[: sizes[-1]]
        reduced_queries, reduced = (queries - origin) @ components.T, (corpus - origin) @ components.T
        for k in sizes:
            shares = []
            for metric, distances in _distances(reduced_queries[:, :k], reduced[:, :k]):
                found = np.argpartition(distances, candidates - 1)[:, :candidates]
                hits = np.take_along_axis(is_true[metric], found, axis=1).sum(axis=1)
                shares.append(float(np.minimum(hits, neighbors).sum() / (neighbors * len(queries))))
            table.append([k, center, *shares])
    measured = Rows(["n_components", "center", *METRICS], sorted(table, key=lambda row: row[0]))
    return Recall(measured, _recommend(measured, target), len(corpus), len(queries))


def _read_sample(database: Database, source: Source, features: Names, rows: int, seed: int) -> Floats:
    with database._session_on(source, "Sampling") as (session, relation):
        sent = session.rows(
            f"SELECT * FROM {SAMPLE_ROWS}", relation, to_json({"features": features}), rows, seed
        )
    sample = np.array([read_array(row) for (row,) in sent], ndmin=2)
    if np.isinf(sample).any():
        raise InputError(f"{relation} holds infinity", "Filter those rows out in a view.")
    return np.compress(~np.isnan(sample).any(axis=1), sample, axis=0)


def _sizes(asked: Sequence[int] | None, most: int) -> list[int]:
    if asked is None:
        return sorted({min(k, most) for k in _SIZES if k * 64 >= min(most, _MOST_INDEXED)})
    if len(asked) == 0 or not all(1 <= k <= most for k in asked):
        raise InputError(f"n_components must be sizes from 1 to {most}, not {list(asked)}")
    return sorted(set(asked))


def _components(z: Floats) -> Floats:
    """One a row, the largest first. The smaller of the two decompositions gives them."""
    if len(z) < z.shape[1]:
        return np.linalg.svd(z, full_matrices=False)[2]
    return np.linalg.eigh(z.T @ z)[1].T[::-1]


def _distances(queries: Floats, corpus: Floats) -> Iterator[tuple[str, Floats]]:
    """For each metric, numbers that order the corpus as its distance from each query does."""
    middle = corpus.mean(axis=0)  # far from the origin, the squares would cancel
    around = corpus - middle
    yield "l2", (around**2).sum(axis=1) - 2 * (queries - middle) @ around.T
    products, norms = queries @ corpus.T, np.linalg.norm(corpus, axis=1)
    yield "cosine", np.divide(-products, norms, out=np.full_like(products, np.inf), where=norms > 0)
    yield "inner_product", -products


def _true_neighbors(distances: Floats, neighbors: int) -> np.typing.NDArray[np.bool_]:
    """A row that ties with the last true neighbour, as a duplicate does, is as good as that one."""
    last = np.partition(distances, neighbors - 1)[:, [neighbors - 1]]
    return distances <= last + 1e-14 * np.abs(last)


def _recommend(measured: Rows, target: float) -> Rows:
    def choice(metric: str) -> list[object]:
        best = min(measured, key=lambda row: (-min(row[metric], target), row["n_components"], -row[metric]))
        return [metric, best["n_components"], best["center"], best[metric], best[metric] >= target]

    return Rows(["metric", "n_components", "center", "recall", "reaches_target"], map(choice, METRICS))
