"""fit, update, refit and moments: the steps of sql/model/training.sql, with NumPy solving in the client."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from madpca.db.connection import local_settings
from madpca.db.session import Floats, Opaque, Session, to_json
from madpca.fitting.client_scan import ClientScan
from madpca.fitting.wide import Solved, WideFit, solve_block
from madpca.kernels.spectrum import read_array, solve_problems
from madpca.kernels.wide import Layout
from madpca.memory.model_numbers import FITS_QUERY, ModelNumbers
from madpca.results import Moments

Options = Mapping[str, object]
# A custom plan holds copies of its parameters, and those hold every group. JIT loads a large library.
_NO_COPIES = {"plan_cache_mode": "force_generic_plan", "jit": "off"}


class _Plan:
    """What the server decided before the scan. `call` makes it."""

    def __init__(self, session: Session, call: str, *parameters: object) -> None:
        self._session = session
        data, self.method, self.solver, self.keeps_bytes, self.in_single, self._weighted, seconds = (
            session.row(
                "SELECT pg_catalog.record_send(p), p.method, (p.options).solver, @._keeps_bytes(p),"
                f" @._in_single(p), (p.options).weights IS NOT NULL, p.seconds FROM {call} AS p",
                *parameters,
            )
        )
        self.value = Opaque(data)
        session.progress.expect(seconds)

    def moments(self) -> tuple[str, tuple[object, ...]]:
        """SQL for the moments, and its parameters: the plan is $1, and $2 is taken too."""
        if self.method == "client":
            return "$2::@._moments[]", (self.value, self.client_scan().moments())
        return "coalesce($2::@._moments[], @._compute_moments($1::@._plan))", (self.value, None)

    def client_scan(self, keep_rows: bool = False) -> ClientScan:
        return ClientScan(self._session, self.value, self._weighted, keep_rows)


def _plan_options(session: Session, options: Options, called: str = "fit") -> str:
    return to_json({**options, "called": called, "progress": session.progress.enabled})


def moments(session: Session, source: str, options: Options) -> list[Moments]:
    given = _plan_options(session, options, "moments")
    plan = _Plan(session, "@._make_plan($1, @._caller_path(), $2)", source, given)
    moments_sql, parameters = plan.moments()
    arrays = ", ".join(
        f"pg_catalog.array_send(pg_catalog.array_replace({name}, NULL, 'NaN'))"
        for name in ("mean", "std_dev", "covariance", "correlation")
    )
    rows = session.rows(
        f"SELECT group_key, features, n, rows_dropped, {arrays} FROM @._show_moments($1, {moments_sql})",
        *parameters,
    )

    def filled(sent: bytes | None, *shape: int) -> Floats:
        return np.full(shape, np.nan) if sent is None else read_array(sent)

    return [
        Moments(
            key,
            names,
            n,
            dropped,
            *(filled(a, *[len(names)] * d) for a, d in zip(sent, (1, 1, 2, 2), strict=True)),
        )
        for key, names, n, dropped, *sent in rows
    ]


def fit(
    session: Session, name: str | None, source: str, options: Options, replace: bool, threshold: int
) -> ModelNumbers:
    if name is not None:
        session.rows("SELECT @._check_name_free($1, $2) IS NULL", name, replace)
    in_memory = threshold > 0 and session.value(
        "SELECT @._has_fewer_rows($1, @._caller_path(), $2)", source, threshold
    )
    options = {**options, "method": "client"} if in_memory else options
    plan = _Plan(
        session, "@._plan_solver($1, @._caller_path(), $2, false)", source, _plan_options(session, options)
    )
    if plan.solver != "covariance" and plan.method == "client":
        wide = WideFit(session, plan.value, name, replace)
        return _finish(session, name, *(wide.gram() if plan.solver == "gram" else wide.randomized()))
    if plan.solver != "covariance":
        return _read_fits(session, name, "@._solve_wide($1, $2, $3)", name, plan.value, replace)
    if in_memory and not options.get("group_by"):
        return _fit_by_svd(session, plan, name, replace)
    job, solutions, products = _solve_covariance(session, plan, name, replace)
    if plan.in_single and not session.value(
        "SELECT @._is_resolved(($1::@._job).model, ($1).moments, $2)", job, solutions
    ):
        plan = _Plan(session, "@._plan_in_double($1)", plan.value)
        job, solutions, products = _solve_covariance(session, plan, name, replace)
    return _finish(session, name, job, solutions, products)


def _solve_covariance(session: Session, plan: _Plan, name: str | None, replace: bool) -> Solved:
    if plan.keeps_bytes:
        return WideFit(session, plan.value, name, replace).covariance(plan.method == "client")
    moments_sql, parameters = plan.moments()
    return _solve(session, f"@._fit_job($3, $1, {moments_sql}, $4)", *parameters, name, replace)


def update(session: Session, name: str, source: str, options: Options) -> ModelNumbers:
    plan = _Plan(
        session,
        "@._plan_update($1, $2, @._caller_path(), $3, false)",
        name,
        source,
        _plan_options(session, options),
    )
    moments_sql, parameters = plan.moments()
    return _finish(
        session, name, *_solve(session, f"@._update_job($3, $1, {moments_sql})", *parameters, name)
    )


def refit(session: Session, name: str, new_name: str | None, options: Options, replace: bool) -> ModelNumbers:
    if new_name is not None:
        session.rows(
            "SELECT @._lock_model($1) IS NULL, @._check_name_free($1, $2) IS NULL", new_name, replace
        )
    job_sql = "@._refit_job($1, $2, $3, $4, false)"
    return _finish(session, new_name, *_solve(session, job_sql, name, new_name, to_json(options), replace))


def _solve(session: Session, job_sql: str, *parameters: object) -> Solved:
    query = (
        "SELECT @._send_job(j), pg_catalog.array_send(@._job_problems(j))"
        f" FROM (SELECT {job_sql} OFFSET 0) AS made(j)"
    )
    with local_settings(session.connection, _NO_COPIES):
        job, problems = session.row(query, *parameters)
    return Opaque(job), solve_problems(problems), None


def _finish(
    session: Session, name: str | None, job: Opaque, solutions: Floats, products: Floats | None = None
) -> ModelNumbers:
    return _read_fits(
        session, name, "(SELECT $1::@._job, $2, $3::double precision[] OFFSET 0)", job, solutions, products
    )


def _read_fits(session: Session, name: str | None, solved_sql: str, *parameters: object) -> ModelNumbers:
    """Finishes the row of the type `_solved` that `solved_sql` gives."""
    finished = (
        "(SELECT (job).model, @._finish(job, solutions, products)"
        f" FROM {solved_sql} AS s(job, solutions, products) OFFSET 0)"
    )
    with local_settings(session.connection, _NO_COPIES):
        if name is None:
            return ModelNumbers.from_rows(session.rows(FITS_QUERY.format(finished), *parameters))
        session.rows(f"SELECT fits IS NULL FROM {finished} AS r(m, fits)", *parameters)
    # In a statement of its own, so that the server no longer holds the job.
    return ModelNumbers.read(session, name)


def _fit_by_svd(session: Session, plan: _Plan, name: str | None, replace: bool) -> ModelNumbers:
    """As the solver "gram", but with the products too, which update and refit need."""
    scan = plan.client_scan(keep_rows=True)
    job, layout, recipe = session.row(
        "SELECT pg_catalog.record_send(@._fit_job($3, $1::@._plan, $2::@._moments[], $4, 'svd')),"
        " @._layout($1), pg_catalog.array_send(@._recipe($2[1], ($1).options))",
        plan.value,
        scan.moments(),
        name,
        replace,
    )
    if recipe is None:
        return _finish(session, name, Opaque(job), np.empty(0))  # which says why not
    block = np.concatenate(scan.blocks or [], dtype=np.float64).tobytes()
    dense = Layout(*layout)._replace(is_sparse=False)
    return _finish(session, name, Opaque(job), solve_block(block, list(dense), read_array(recipe)))
