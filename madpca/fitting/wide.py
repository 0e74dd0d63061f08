"""The steps of sql/wide/, with NumPy solving in the client."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from psycopg import sql

from madpca.db.session import Floats, Opaque, Session
from madpca.fitting.client_scan import ClientScan
from madpca.kernels import wide as kernel
from madpca.kernels.moments import to_cells, to_summary
from madpca.kernels.spectrum import read_array, solve_flat, solve_rows

Solved = tuple[Opaque, Floats, Floats | None]


def solve_block(block: bytes, layout: list[int], recipe: Floats) -> Floats:
    """The solution for a block that holds all the rows of a group."""
    return solve_rows(kernel.standardize(block, layout, recipe), int(recipe[0]))


class WideFit:
    """Each solver returns the fields of the SQL type `_solved`."""

    def __init__(self, session: Session, plan: Opaque, name: str | None, replace: bool) -> None:
        self._session, self._plan, self._name, self._replace = session, plan, name, replace
        self._layout: list[int] = session.value("SELECT @._layout($1)", plan)
        self._summaries: dict[str, Floats] = {}  # by the JSON text of the group's key

    def covariance(self, in_client: bool) -> Solved:
        session, width = self._session, self._layout[0]
        if in_client:
            in_single = session.value("SELECT @._folds_in_single($1)", self._plan)
            folded = ClientScan(session, self._plan, False).folded_bytes(in_single)
        else:
            folded = session.value("SELECT @._folded_bytes($1)", self._plan)
        recipe = self._add_group("{}", to_summary(folded)) if folded else None
        if not folded or recipe is None:
            return self._job(), np.empty(0), None  # and finishing it says why
        solution = solve_flat(kernel.to_problem(folded, recipe))
        products = np.frombuffer(folded)[4 + 3 * width :] if self._name else None
        return self._job(), solution, products

    def gram(self) -> Solved:
        solutions = [np.empty(0)]
        query = self._session.value("SELECT @._whole_groups_sql($1)", self._plan)
        for key, packed, _ in self._session.run(query).fetchall():
            block = self._unpacked(packed)
            recipe = self._add_group(key, kernel.summary_vector(kernel.summarize(None, block, self._layout)))
            if recipe is not None:
                solutions.append(solve_block(block, self._layout, recipe))
        return self._job(), np.concatenate(solutions), None

    def randomized(self) -> Solved:
        session, layout = self._session, self._layout
        query, rows_cursor, settings = session.row(
            "SELECT next_block_sql, rows_cursor::pg_catalog.text, @._randomized_settings($1)"
            " FROM @._open_blocks($1)",
            self._plan,
        )

        def read() -> Iterator[bytes]:
            return map(self._unpacked, iter(lambda: session.run(query).fetchall()[0][0], None))

        state = None
        for block in read():
            state = kernel.summarize(state, block, layout)
        recipe = self._add_group("{}", kernel.summary_vector(state)) if state else None
        job = self._job()
        if recipe is None:
            return job, np.empty(0), None  # and finishing it says why
        found = kernel.solve_randomized(read, layout, recipe, settings)
        session.run(f"CLOSE {sql.Identifier(rows_cursor).as_string()}")
        query = "SELECT pg_catalog.record_send(@._with_tolerance($1, $2, $3))"
        return Opaque(session.value(query, job, *found[:2].tolist())), found[2:], None

    def _unpacked(self, block: bytes) -> bytes:
        return block if kernel.Layout(*self._layout).is_sparse else to_cells(block)

    def _add_group(self, key: str, summary: Floats) -> Floats | None:
        """Returns the group's recipe, if it can be fitted."""
        self._summaries[key] = summary
        recipe = self._session.value(
            "SELECT pg_catalog.array_send("
            "@._recipe(@._summary_moments(($1::@._plan).source, '{}', $2), ($1).options))",
            self._plan,
            summary,
        )
        return None if recipe is None else read_array(recipe)

    def _job(self) -> Opaque:
        job = self._session.value(
            "SELECT @._send_job(@._wide_job($1, $2::@._plan, ARRAY("
            " SELECT @._summary_moments(($2).source, key::pg_catalog.jsonb, $3[(i - 1) * $4 + 1 : i * $4])"
            " FROM pg_catalog.unnest($5::pg_catalog.text[]) WITH ORDINALITY AS g(key, i)), $6))",
            self._name,
            self._plan,
            np.concatenate([np.empty(0), *self._summaries.values()]),
            4 + 4 * self._layout[0],
            list(self._summaries),
            self._replace,
        )
        return Opaque(job)
