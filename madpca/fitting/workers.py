"""The client's share of each solver in sql/solvers/table.sql: reading rows, and solving with NumPy."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from psycopg import sql

from madpca.db.session import Floats, Session
from madpca.fitting.client_scan import ClientScan
from madpca.kernels import moments, spectrum, wide


class Answer(NamedTuple):
    """The last arguments of the SQL function `_advance`, which describes them."""

    keys: list[str] | None = None
    widths: list[int] | None = None
    numbers: Floats | None = None
    products: Floats | None = None
    reached: float | None = None
    passes: int | None = None


def _joined(arrays: Iterable[Floats]) -> Floats:
    return np.concatenate([np.empty(0), *arrays])


def _scanned(scan: ClientScan) -> Answer:
    parts = scan.parts()
    vectors = _joined(moments.to_vector(part) for _, part in parts)
    return Answer([key for key, _ in parts], [len(part.anchor) for _, part in parts], vectors)


def _recipes(posed: bytes) -> Iterator[wide.Recipe | None]:
    """None for a group that cannot be fitted. The server says why when it gets the answer."""
    return (wide.Recipe(line.decode()) if line else None for line in posed.splitlines())


class Covariance:
    """It folds the rows into moments, and solves the problems that SQL makes of them."""

    def __init__(self, session: Session, work: Mapping[str, Any]) -> None:
        self._session, self._work = session, work
        self._layout = wide.Layout(**work["layout"])
        self._blocks: list[bytes] = []  # what was read, where solving needs it

    def read(self) -> Answer:
        return _scanned(ClientScan(self._session, self._work))

    def solve(self, posed: bytes) -> Answer:
        return Answer(numbers=spectrum.solve_flat(spectrum.read_array(posed)))


class Folded(Covariance):
    """It keeps the products to itself until they are stored."""

    def read(self) -> Answer:
        if "query" in self._work:  # the server folds the rows
            self._blocks = [folded for (folded,) in self._session.run(self._work["query"]) if folded]
        elif parts := [part for _, part in ClientScan(self._session, self._work).parts()]:
            self._blocks.append(moments.to_vector(reduce(moments.merge, parts)).tobytes())
        return Answer(["{}"], numbers=_joined(map(moments.to_summary, self._blocks)))

    def solve(self, posed: bytes) -> Answer:
        (recipe,), folded = _recipes(posed), self._blocks.pop()
        if recipe is None:
            return Answer()
        total = moments.from_vector(folded)
        solution = spectrum.solve_flat(wide.to_problem(total.n, total.products, recipe))
        return Answer(numbers=solution, products=total.products if self._work["stores"] else None)


class Gram(Covariance):
    """It holds each group's rows as one block, and decomposes those."""

    def read(self) -> Answer:
        groups = self._session.run(self._work["query"]).fetchall()
        self._blocks = [self._cells(packed) for _, packed, _ in groups]
        states = (wide.summarize(None, block, self._layout) for block in self._blocks)
        return Answer([key for key, _, _ in groups], numbers=_joined(map(wide.summary_vector, states)))

    def solve(self, posed: bytes) -> Answer:
        solutions = (
            spectrum.solve_rows(wide.standardize(block, self._layout, recipe), recipe.wanted)
            for block, recipe in zip(self._blocks, _recipes(posed), strict=True)
            if recipe
        )
        return Answer(numbers=_joined(solutions))

    def _cells(self, packed: bytes) -> bytes:
        return packed if self._layout.is_sparse else moments.to_cells(packed)


class Svd(Gram):
    """It reads the products too, which update and refit need."""

    def read(self) -> Answer:
        scan = ClientScan(self._session, self._work, keep_rows=True)
        answer = _scanned(scan)
        self._blocks = [b"".join(x.astype(np.float64).tobytes() for x in scan.blocks or [])]
        self._layout = self._layout._replace(is_sparse=False)
        return answer


class Randomized(Gram):
    """It reads the rows block by block, once for their summary and again in each pass."""

    def read(self) -> Answer:
        state = None
        for block in self._one_pass():
            state = wide.summarize(state, block, self._layout)
        return Answer(["{}"], numbers=wide.summary_vector(state) if state else None)

    def solve(self, posed: bytes) -> Answer:
        (recipe,) = _recipes(posed)
        if recipe is None:
            return Answer()
        solution, reached, passes = wide.solve_randomized(
            self._one_pass, self._layout, recipe, self._work["settings"]
        )
        self._session.run(f"CLOSE {sql.Identifier(self._work['rows_cursor']).as_string()}")
        return Answer(numbers=solution, reached=reached, passes=passes)

    def _one_pass(self) -> Iterator[bytes]:
        return map(self._cells, iter(lambda: self._session.run(self._work["query"]).fetchall()[0][0], None))


WORKERS = {worker.__name__: worker for worker in (Covariance, Folded, Gram, Svd, Randomized)}
