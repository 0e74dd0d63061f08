"""Runs a job of sql/fitting/pipeline.sql, doing whatever the server asks for at each turn."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from madpca.db import entry_points
from madpca.db.connection import local_settings
from madpca.db.session import Opaque, Session, to_json
from madpca.fitting.workers import WORKERS, Answer, Covariance
from madpca.kernels.spectrum import read_array
from madpca.memory.model_numbers import FITS_QUERY, ModelNumbers
from madpca.results import Moments

Task = Literal["fit", "update", "refit", "moments"]
# A custom plan holds copies of its parameters, and those hold every group. JIT loads a large library.
_NO_COPIES = {"plan_cache_mode": "force_generic_plan", "jit": "off"}


class _Turn(NamedTuple):
    """The fields of the SQL type `_turn`, with the rows of `FITS_QUERY` for its model and fits."""

    work: dict[str, Any]
    job: bytes
    moments: bytes | None
    problems: bytes
    fits: list[tuple[Any, ...]]


def _take_turn(session: Session, call: str, *parameters: object, wants_fits: bool = False) -> _Turn:
    fits_sql = FITS_QUERY.format("(SELECT (t).model, (t).fits)") if wants_fits else "SELECT"
    rows = session.rows(
        "SELECT (t).work, (t).job, (t).moments, (t).problems, f.*"
        f" FROM (SELECT {call} OFFSET 0) AS turn(t) LEFT JOIN LATERAL ({fits_sql}) AS f ON true",
        *parameters,
    )
    turn = _Turn._make([*rows[0][:4], [row[4:] for row in rows]])
    session.progress.expect(turn.work.get("seconds", 0))
    return turn


def _start(
    session: Session, task: Task, name: str | None, source: str, options: Mapping[str, object], replace: bool
) -> _Turn:
    given = to_json({**options, "progress": session.progress.enabled})
    return _take_turn(session, entry_points.START_JOB, task, name, source, given, replace, name is not None)


def run(
    session: Session, task: Task, name: str | None, source: str, options: Mapping[str, object], replace: bool
) -> ModelNumbers:
    """Makes a model, and stores it if it has a name. The source of a refit is a model."""
    turn = _start(session, task, name, source, options, replace)
    while turn.work["do"] != "nothing":
        if turn.work["do"] != "solve":
            worker = WORKERS[turn.work["worker"]](session, turn.work)
            answer = worker.read() if turn.work["do"] == "read" else Answer()
        else:
            answer = worker.solve(turn.problems)
        handed_back = Opaque(turn.job), turn.moments and Opaque(turn.moments)
        with local_settings(session.connection, _NO_COPIES):
            turn = _take_turn(
                session, entry_points.ADVANCE_JOB, *handed_back, *answer, wants_fits=name is None
            )
    # A stored model is read in a statement of its own, when the server no longer holds the job.
    return ModelNumbers.from_rows(turn.fits) if name is None else ModelNumbers.read(session, name)


def moments(session: Session, source: str, options: Mapping[str, object]) -> list[Moments]:
    turn = _start(session, "moments", None, source, options, False)
    answer = Covariance(session, turn.work).read() if turn.work["do"] == "read" else Answer()
    arrays = ", ".join(
        f"pg_catalog.array_send(pg_catalog.array_replace({name}, NULL, 'NaN'))"
        for name in ("mean", "std_dev", "covariance", "correlation")
    )
    query = f"SELECT group_key, features, n, rows_dropped, {arrays} FROM {entry_points.MOMENTS_OF_JOB}"
    rows = session.rows(query, Opaque(turn.job), answer.keys, answer.widths, answer.numbers)
    found = []
    for key, names, n, dropped, *sent in rows:
        shapes = [(len(names),) * dimensions for dimensions in (1, 1, 2, 2)]
        numbers = (read_array(a) if a else np.full(s, np.nan) for a, s in zip(sent, shapes, strict=True))
        found.append(Moments(key, names, n, dropped, *numbers))
    return found
