"""What several commands share: their options, their connection and their way of printing."""

import csv
import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import wraps
from typing import Annotated, TypeAlias

from cyclopts import Parameter, Token

import madpca
from madpca import options
from madpca.text import printable

# In quotes, so that it is not loaded before a command runs.
Database: TypeAlias = "madpca.Database"


def whole_numbers(_: object, tokens: Sequence[Token]) -> list[int]:
    """cyclopts itself would round 0.9 to 1."""
    numbers = []
    for token in tokens:
        try:
            number = Decimal(token.value)
        except InvalidOperation:
            number = Decimal("NaN")
        if not number.is_finite() or number != number.to_integral_value() or number.adjusted() > 18:
            raise ValueError(f"expected a whole number of at most 19 digits, not {token.value}")
        numbers.append(int(number))
    return numbers


def split_names(given: Iterable[str]) -> list[str]:
    """`a b` and `a,b` are the same. A name with a comma goes in double quotes, as in CSV."""
    return [name for row in csv.reader(given) for name in row]


def _names(_: object, tokens: Sequence[Token]) -> list[str]:
    return split_names(token.value for token in tokens)


Integer = Annotated[int, Parameter(converter=lambda kind, tokens: whole_numbers(kind, tokens)[0])]
Names = Annotated[list[str] | None, Parameter(converter=_names, consume_multiple=True, json_list=False)]
Switch = Annotated[bool | None, Parameter(negative=None, negative_none=())]
StoredModel = Annotated[str, Parameter(help="A stored model.")]
NewModel = Annotated[str, Parameter(help="The name to store the model under.")]
ReplaceModel = Annotated[bool, Parameter(help="Overwrite a model of that name.")]
NewTable = Annotated[str, Parameter(help="The table to create.")]
ScoredSource = Annotated[str, Parameter(help="A table or view with the model's columns.")]


@Parameter(name="*", group="Connection")
@dataclass(frozen=True, kw_only=True)
class Connection:
    dsn: str | None = None
    """URL or conninfo. Default: DATABASE_URL, else libpq's PG* variables."""
    schema: str | None = None
    """madpca's schema. Default: MADPCA_SCHEMA, else wherever it is installed."""


_SHELL_TYPES: dict[object, object] = {int | None: Integer | None, bool | None: Switch, options.Names: Names}
# In the order of the help pages.
_HELP = {
    "n_components": "How many components to keep; with --variance, the upper limit.",
    "variance": "Keep the fewest components that reach this share, in (0, 1].",
    "center": "Subtract the means. On unless turned off.",
    "scale": "Divide by the standard deviations.",
    "whiten": "Give the scores unit variance.",
    "method": "How to compute the moments. Default: auto, the fastest in the server.",
    "memory_mb": "Working memory allowed. Default: 1024.",
    "single_precision": (
        "Allow products in single precision. Default: for real arrays and vectors, where that is faster."
    ),
    "features": "Numeric columns, or one array column. Default: every numeric column but the keys.",
    "exclude": "Columns to leave out of the default features.",
    "ddof": "Divide by n - ddof. Default: 1.",
    "missing": "What to do with NULL and NaN. Default: drop the rows, up to half of them.",
    "group_by": "One result per combination of these columns.",
    "weights": "A column of non-negative weights.",
    "sample": "Use this fraction of the rows.",
    "seed": "Makes the sample repeatable.",
    "solver": "How to find the components. Default: auto, by the shape of the data.",
    "extra_passes": "The most passes that the solver randomized adds to its first two. Default: until it is accurate.",
    "color": "The column of the source that colours the points.",
    "keep": "Columns of the source that label a row. Default: its keys.",
    "n_points": "Rows to draw, for each group. Default: 2000, and fewer with many groups.",
    "n_outliers": "Outliers to list, for each group. Default: 10.",
    "alpha": "The share of ordinary rows that count as outliers. Default: 0.01.",
}


def _keyword(name: str, annotation: object, default: object = None) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def with_connection(command: Callable[..., None]) -> Callable[..., None]:
    """If the command takes `db`, it gets the options of `Connection`, and runs on the database that they name.

    Its parameter `options`, a TypedDict of the Python API, becomes one option of the shell for each key.
    """
    if "db" not in command.__annotations__:
        return command
    _, *own = inspect.signature(command).parameters.values()
    hints = getattr(command.__annotations__.get("options"), "__annotations__", {})
    names = sorted(hints.keys() - command.__annotations__.keys(), key=list(_HELP).index)
    spread = [
        _keyword(name, Annotated[_SHELL_TYPES.get(hints[name], hints[name]), Parameter(help=_HELP[name])])
        for name in names
    ]

    @wraps(command)
    def run(*arguments: object, connection: Connection = Connection(), **given: object) -> None:
        if names:
            given["options"] = {name: given.pop(name, None) for name in names}
        with madpca.connect(connection.dsn, connection.schema) as db:
            command(db, *arguments, **given)

    offered = [each for p in own for each in (spread if p.name == "options" else [p])]
    offered.append(_keyword("connection", Connection, Connection()))
    run.__signature__ = inspect.Signature(offered)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in offered}
    return run


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Scoring:
    keep: Names = None
    """Columns to carry beside the scores. Default: all but the features."""
    n_components: Integer | None = None
    """Use only the first ones."""
    layout: options.Layout | None = None
    """Columns pc1, pc2, ..., or one column "scores". Default: like the input."""
    diagnostics: bool = False
    """Add reconstruction_error, t2 and is_outlier."""
    alpha: float = 0.01
    """The share of ordinary rows that is_outlier flags."""


def say(message: str) -> None:
    print(printable(message))


def warn(message: str) -> None:
    print(f"WARNING: {printable(message)}", file=sys.stderr)


def print_table(rows: "madpca.Rows", title: str | None = None) -> None:
    from madpca.terminal import print_rows

    print_rows(rows.columns, [list(row.values()) for row in rows], title)
