"""Rows of a source for a report. The server computes their scores; see sql/scoring/preview.sql."""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

from madpca.db import entry_points
from madpca.db.connector import Connector
from madpca.db.relations import Source
from madpca.db.session import Session, to_json
from madpca.errors import Error, InputError
from madpca.memory.model import InMemoryModel
from madpca.memory.model_numbers import GroupNumbers, ModelNumbers
from madpca.options import PreviewOptions
from madpca.report.figures import Figures, Row, check_count, counted, short
from madpca.report.specs import PALETTE, Coloring
from madpca.text import cell

_POINTS_A_GROUP, _POINTS_IN_ALL = 2000, 20_000
_MILLISECONDS_A_WEEK = 7 * 86_400_000


@dataclass(frozen=True)
class Scored:
    """One group's rows: the sample and the strongest outliers, which come last so as to be drawn on top."""

    scored: int
    flagged: int
    points: list[Row]

    @property
    def strongest(self) -> list[Row]:
        return [point for point in self.points if point["strong"]]

    @property
    def extent(self) -> str:
        sampled = sum(point["sampled"] for point in self.points)
        rows = counted(self.scored, "row")
        return rows if sampled == self.scored else f"A sample of {sampled:,} of {rows}"


@dataclass(frozen=True)
class Preview:
    """`columns` name each point's labels. The colour, if any, is the last of them."""

    source: str
    columns: list[str]
    coloring: Coloring | None
    alpha: float
    groups: list[Scored]


def read_preview(
    database: Connector, model: InMemoryModel, groups: list[Figures], source: Source, given: PreviewOptions
) -> Preview:
    options: dict[str, Any] = {
        **{"n_points": min(_POINTS_A_GROUP, _POINTS_IN_ALL // len(groups)), "n_outliers": 10, "alpha": 0.01},
        **{name: value for name, value in given.items() if value is not None},
    }
    check_count("n_points", options["n_points"])
    check_count("n_outliers", options["n_outliers"], least=0)
    fits = [figures.model._group for figures in groups]
    with database._session_on(source, "Scoring the rows") as (session, relation):
        _check_unchanged(session, model, fits)
        found = session.value(
            f"SELECT {entry_points.PREVIEW}",
            *(model.name, relation, [fit.key_json for fit in fits]),
            to_json({**options, "n_components": max(figures.k for figures in groups)}),
        )
        _check_unchanged(session, model, fits)
    if found["groups"] is None:
        raise InputError(
            f"{found['source']} has no row that the model can score",
            "A row needs every feature, and to be of one of the model's groups.",
        )
    scored = [_scored(found["groups"].get(fit.key_json)) for fit in fits]
    points = [point for group in scored for point in group.points]
    color = given.get("color")
    coloring = None if color is None else _color(points, cell(color), found["color_kind"])
    return Preview(
        cell(found["source"]), [cell(name) for name in found["columns"]], coloring, options["alpha"], scored
    )


def _check_unchanged(session: Session, model: InMemoryModel, fits: list[GroupNumbers]) -> None:
    """Otherwise the points would be of one model and the arrows of another."""
    held, stored = model._numbers, ModelNumbers.read(session, model._stored_name)
    if not (
        held.columns == stored.columns
        and all(held.options[name] == stored.options[name] for name in ("center", "whiten"))
        and _numbers(fits) <= _numbers(stored.groups)
    ):
        raise Error(f'model "{model.name}" has changed since it was read', "Read it again with db.model.")


def _numbers(fits: list[GroupNumbers]) -> set[tuple[str, bytes, bytes]]:
    """As bytes, in which NaN equals itself."""
    return {(fit.key_json, fit._sent_vectors, fit._sent_components) for fit in fits}


def _scored(group: dict[str, Any] | None) -> Scored:
    if group is None:
        return Scored(0, 0, [])
    points: dict[int, Row] = {}
    for row in sorted(group["rows"], key=lambda row: row["is_strong"]):
        was_sampled = points.pop(row["number"], None) is not None
        points[row["number"]] = {
            "labels": ["NULL" if label is None else cell(label) for label in row["labels"]],
            "v": [short(score) for score in row["scores"]],
            "t2": short(row["t2"]),
            "error": short(row["error"]),
            "excess": None if row["excess"] is None else short(row["excess"]),
            "sampled": was_sampled or not row["is_strong"],
            "strong": row["is_strong"],
        }
    return Scored(group["scored"], group["flagged"], list(points.values()))


def _as_number(text: str) -> float | None:
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None


def _as_time(text: str) -> float | None:
    """Milliseconds, by the clock that the text shows."""
    try:
        return datetime.fromisoformat(text[:19]).replace(tzinfo=timezone.utc).timestamp() * 1000
    except ValueError:
        return None


def _color(points: list[Row], name: str, kind: str) -> Coloring:
    """Gives each point its `color`: a number or a time if there are many, and otherwise a category."""
    counts = Counter(point["labels"][-1] for point in points)
    if len(counts) > len(PALETTE) and kind in ("number", "time"):
        read = _as_number if kind == "number" else _as_time
        values = {text: value for text in counts if (value := read(text)) is not None}
        if values:  # money is written with its currency, and so stays text
            for point in points:
                point["color"] = values.get(point["labels"][-1])
            is_brief = max(values.values()) - min(values.values()) < _MILLISECONDS_A_WEEK
            clock = "%Y-%m-%d %H:%M" if is_brief else "%Y-%m-%d"
            return Coloring(name, time_format=None if kind == "number" else clock)
    named = [text for text, _ in counts.most_common() if text != "NULL"]
    left_over = sorted(counts.keys() - set(named[: len(PALETTE)]))
    rest = left_over[0] if len(left_over) == 1 else f"{len(left_over):,} others" if left_over else None
    categories = sorted(named[: len(PALETTE)], key=lambda text: (_as_number(text) or 0, text))
    for point in points:
        point["color"] = point["labels"][-1] if point["labels"][-1] in categories else rest
    return Coloring(name, categories, rest)
