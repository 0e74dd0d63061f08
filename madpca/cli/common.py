"""Options that several commands share."""

import csv
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter, Token

if TYPE_CHECKING:
    from madpca import Database, Rows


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


Integer = Annotated[int, Parameter(converter=_whole_number)]
Names = Annotated[list[str] | None, Parameter(consume_multiple=True, json_list=False)]
Precision = Annotated[bool | None, Parameter(negative="--no-single-precision")]
Method = Literal["auto", "aggregates", "blocks", "numpy", "client"]


def split_names(given: list[str] | None) -> list[str] | None:
    """`a b` and `a,b` are the same. A name with a comma goes in double quotes, as in CSV."""
    return None if given is None else [name for row in csv.reader(given) for name in row]


@Parameter(name="*", group="Connection")
@dataclass(frozen=True, kw_only=True)
class Connection:
    dsn: str | None = None
    """URL or conninfo. Default: DATABASE_URL, else libpq's PG* variables."""
    schema: str | None = None
    """madpca's schema. Default: MADPCA_SCHEMA, else wherever it is installed."""

    def open(self) -> "Database":
        import madpca

        return madpca.connect(self.dsn, self.schema)


DEFAULT_CONNECTION = Connection()


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Scan:
    method: Method | None = None
    """How to compute the moments. Default: auto, the fastest in the server."""
    memory_mb: Integer | None = None
    """Working memory allowed. Default: 1024."""
    single_precision: Precision = None
    """Allow products in single precision. Default: for real arrays and vectors, where that is faster."""

    def options(self) -> dict[str, Any]:
        lists = ("features", "exclude", "group_by")
        return {name: split_names(value) if name in lists else value for name, value in vars(self).items()}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Data(Scan):
    features: Names = None
    """Numeric columns, or one array column. Default: every numeric column but the keys."""
    exclude: Names = None
    """Columns to leave out of the default features."""
    ddof: Integer | None = None
    """Divide by n - ddof. Default: 1."""
    missing: Literal["drop", "mean", "error"] | None = None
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
    solver: Literal["auto", "covariance", "gram", "randomized"] | None = None
    """How to find the components. Default: auto, by the shape of the data."""
    extra_passes: Integer | None = None
    """The most passes that the solver randomized adds to its first two. Default: until it is accurate."""


def say(message: str) -> None:
    from madpca.text import printable

    print(printable(message))


def warn(message: str) -> None:
    from madpca.text import printable

    print(f"WARNING: {printable(message)}", file=sys.stderr)


def print_table(rows: "Rows", title: str | None = None) -> None:
    from madpca.terminal import print_rows

    print_rows(rows.columns, [list(row.values()) for row in rows], title)
