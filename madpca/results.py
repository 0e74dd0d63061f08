"""Plain results: rows of a relation, and moments."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from madpca.text import cell

_MOST_SHOWN = 40


class Rows(list[dict[str, Any]]):
    """A list of dictionaries that prints as a table, and turns into a data frame on request."""

    def __init__(self, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        super().__init__(dict(zip(columns, row, strict=True)) for row in rows)
        self.columns = list(columns)

    def _as_columns(self) -> dict[str, list[Any]]:
        return {name: [row[name] for row in self] for name in self.columns}

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self._as_columns())

    def to_polars(self) -> Any:
        """Here `group_key` is JSON text, as polars has no type for objects of differing shapes."""
        import polars

        columns = self._as_columns()
        if "group_key" in columns:
            columns["group_key"] = [cell(key) for key in columns["group_key"]]
        return polars.DataFrame(columns, strict=False)

    def _shown(self) -> tuple[list[list[str]], str]:
        lines = [[cell(row[name]) for name in self.columns] for row in self[:_MOST_SHOWN]]
        more = f"... and {len(self) - _MOST_SHOWN} more rows" if len(self) > _MOST_SHOWN else ""
        return [[cell(name) for name in self.columns], *lines], more

    def __repr__(self) -> str:
        lines, more = self._shown()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join([*("  ".join(map(str.rjust, line, widths)) for line in lines), more]).rstrip()

    def _repr_html_(self) -> str:
        (header, *lines), more = self._shown()

        def row(tag: str, texts: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts) + "</tr>"

        body = "".join(row("td", line) for line in lines)
        return f"<table><thead>{row('th', header)}</thead><tbody>{body}</tbody></table>{more}"


@dataclass(frozen=True, eq=False)
class Moments:
    """One group's means, standard deviations, covariance and correlation. NaN marks what is undefined."""

    group_key: dict[str, Any]
    features: list[str]
    n: float
    rows_dropped: int
    mean: NDArray[np.float64] = field(repr=False)
    std_dev: NDArray[np.float64] = field(repr=False)
    covariance: NDArray[np.float64] = field(repr=False)
    correlation: NDArray[np.float64] = field(repr=False)

    def summary(self) -> Rows:
        """Each feature's mean and standard deviation."""
        rows = zip(self.features, self.mean.tolist(), self.std_dev.tolist(), strict=True)
        return Rows(["feature", "mean", "std_dev"], rows)

    def __repr__(self) -> str:
        group = f" in group {cell(self.group_key)}" if self.group_key else ""
        return f"<Moments of {cell(self.n)} rows{group}, {self.rows_dropped} dropped>\n{self.summary()!r}"
