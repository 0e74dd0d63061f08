"""The solvers "gram" and "randomized" with the method "client": the steps of sql/wide/, with NumPy here."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from psycopg import sql

from madpca.kernels import wide as kernel
from madpca.kernels.moments import to_cells
from madpca.kernels.spectrum import read_array, solve_rows
from madpca.session import Floats, Opaque, Session


def solve_block(block: bytes, layout: list[int], recipe: Floats) -> Floats:
    """The solution for a block that holds all the rows of a group."""
    return solve_rows(kernel.standardize(block, layout, recipe), int(recipe[0]))


class WideFit:
    """Each solver returns the job and its solutions."""

    def __init__(self, session: Session, plan: Opaque, name: str | None, replace: bool) -> None:
        self._session, self._plan, self._name, self._replace = session, plan, name, replace
        self._layout: list[int] = session.value("SELECT @._layout($1)", plan)
        self._keys: list[str] = []
        self._summaries = [np.empty(0)]

    def gram(self) -> tuple[Opaque, Floats]:
        solutions = [np.empty(0)]
        query = self._session.value("SELECT @._whole_groups_sql($1)", self._plan)
        for key, packed, _ in self._session.run(query).fetchall():
            block = self._unpacked(packed)
            recipe = self._add_group(key, kernel.summarize(None, block, self._layout))
            if recipe is not None:
                solutions.append(solve_block(block, self._layout, recipe))
        return self._job(), np.concatenate(solutions)

    def randomized(self) -> tuple[Opaque, Floats]:
        session, layout = self._session, self._layout
        query, rows_cursor, settings = session.row(
            "SELECT next_block_sql, rows_cursor::text, @._randomized_settings($1) FROM @._open_blocks($1)",
            self._plan,
        )

        def read() -> Iterator[bytes]:
            return map(self._unpacked, iter(lambda: session.run(query).fetchall()[0][0], None))

        state = None
        for block in read():
            state = kernel.summarize(state, block, layout)
        recipe = self._add_group("{}", state) if state else None
        job = self._job()
        if recipe is None:
            return job, np.empty(0)  # and finishing it says why
        found = kernel.solve_randomized(read, layout, recipe, settings)
        session.run(f"CLOSE {sql.Identifier(rows_cursor).as_string()}")
        query = "SELECT pg_catalog.record_send(@._with_tolerance($1, $2, $3))"
        return Opaque(session.value(query, job, *found[:2].tolist())), found[2:]

    def _unpacked(self, block: bytes) -> bytes:
        return block if kernel.Layout(*self._layout).is_sparse else to_cells(block)

    def _add_group(self, key: str, state: bytes) -> Floats | None:
        """Returns the group's recipe, if it can be fitted."""
        self._keys.append(key)
        self._summaries.append(kernel.summary_vector(state))
        recipe = self._session.value(
            "SELECT pg_catalog.array_send("
            "@._recipe(@._summary_moments(($1::@._plan).source, '{}', $2), ($1).options))",
            self._plan,
            self._summaries[-1],
        )
        return None if recipe is None else read_array(recipe)

    def _job(self) -> Opaque:
        job = self._session.value(
            "SELECT pg_catalog.record_send(@._wide_job($1, $2::@._plan, ARRAY("
            " SELECT @._summary_moments(($2).source, key::jsonb, $3[(i - 1) * $4 + 1 : i * $4])"
            " FROM pg_catalog.unnest($5::text[]) WITH ORDINALITY AS g(key, i)), $6))",
            self._name,
            self._plan,
            np.concatenate(self._summaries),
            len(self._summaries[-1]),
            self._keys,
            self._replace,
        )
        return Opaque(job)
