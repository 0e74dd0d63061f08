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
from madpca.options import Layout, Method, Missing, Solver
from madpca.text import printable

# In quotes, so that they are not loaded before a command runs.
Database: TypeAlias = "madpca.Database"
Model: TypeAlias = "madpca.Model"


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


def _whole_number(kind: object, tokens: Sequence[Token]) -> int:
    return whole_numbers(kind, tokens)[0]


def split_names(given: Iterable[str]) -> list[str]:
    """`a b` and `a,b` are the same. A name with a comma goes in double quotes, as in CSV."""
    return [name for row in csv.reader(given) for name in row]


def _names(_: object, tokens: Sequence[Token]) -> list[str]:
    return split_names(token.value for token in tokens)


Integer = Annotated[int, Parameter(converter=_whole_number)]
Names = Annotated[list[str] | None, Parameter(converter=_names, consume_multiple=True, json_list=False)]
Precision = Annotated[bool | None, Parameter(negative="--no-single-precision")]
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


def with_connection(command: Callable[..., None]) -> Callable[..., None]:
    """If the command takes `db`, it gets the options of `Connection`, and runs on the database that they name."""
    if "db" not in command.__annotations__:
        return command

    @wraps(command)
    def run(*arguments: object, connection: Connection = Connection(), **options: object) -> None:
        with madpca.connect(connection.dsn, connection.schema) as db:
            command(db, *arguments, **options)

    _, *own = inspect.signature(command).parameters.values()
    added = inspect.Parameter("connection", inspect.Parameter.KEYWORD_ONLY, default=Connection())
    run.__signature__ = inspect.Signature([*own, added])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in own} | {"connection": Connection}
    return run


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Scan:
    method: Method | None = None
    """How to compute the moments. Default: auto, the fastest in the server."""
    memory_mb: Integer | None = None
    """Working memory allowed. Default: 1024."""
    single_precision: Precision = None
    """Allow products in single precision. Default: for real arrays and vectors, where that is faster."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Data(Scan):
    features: Names = None
    """Numeric columns, or one array column. Default: every numeric column but the keys."""
    exclude: Names = None
    """Columns to leave out of the default features."""
    ddof: Integer | None = None
    """Divide by n - ddof. Default: 1."""
    missing: Missing | None = None
    """What to do with NULL and NaN. Default: drop the rows, up to half of them."""
    group_by: Names = None
    """One result per combination of these columns."""
    weights: str | None = None
    """A column of non-negative weights."""
    sample: float | None = None
    """Use this fraction of the rows."""
    seed: Integer | None = None
    """Makes the sample repeatable."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Components:
    n_components: Integer | None = None
    """How many components to keep; with --variance, the upper limit."""
    variance: float | None = None
    """Keep the fewest components that reach this share, in (0, 1]."""
    center: Annotated[bool | None, Parameter(negative="--no-center")] = None
    """Subtract the means. On unless turned off."""
    scale: Annotated[bool | None, Parameter(negative="--no-scale")] = None
    """Divide by the standard deviations."""
    whiten: Annotated[bool | None, Parameter(negative="--no-whiten")] = None
    """Give the scores unit variance."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Solving:
    solver: Solver | None = None
    """How to find the components. Default: auto, by the shape of the data."""
    extra_passes: Integer | None = None
    """The most passes that the solver randomized adds to its first two. Default: until it is accurate."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Scoring:
    keep: Names = None
    """Columns to carry beside the scores. Default: all but the features."""
    n_components: Integer | None = None
    """Use only the first ones."""
    layout: Layout | None = None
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
