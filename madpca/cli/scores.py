"""Commands that use a model on rows."""

import json
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import madpca
from madpca.cli.common import (
    DEFAULT_CONNECTION,
    Connection,
    Integer,
    Names,
    print_table,
    say,
    split_names,
    warn,
)
from madpca.cli.show import read_key

Values = Annotated[str, Parameter(allow_leading_hyphen=True)]


def _row(values: tuple[str, ...], group_key: str) -> tuple[list[float], dict[str, Any]]:
    key = read_key(group_key)
    try:
        return [float(value) for value in split_names(list(values)) or []], key
    except ValueError as error:
        raise madpca.InputError(f"expected numbers: {error}") from error


def apply(
    model: str,
    source: str,
    output: str,
    /,
    *,
    keep: Names = None,
    n_components: Integer | None = None,
    layout: Literal["columns", "array", "vector"] | None = None,
    diagnostics: bool = False,
    alpha: float = 0.01,
    as_view: bool = False,
    replace: bool = False,
    connection: Connection = DEFAULT_CONNECTION,
) -> None:
    """Write the scores of a table or view to a new table.

    Args:
        model: A stored model.
        source: A table or view with the model's columns.
        output: The table to create.
        keep: Columns to carry beside the scores. Default: all but the features.
        n_components: Use only the first ones.
        layout: Columns pc1, pc2, ..., or one column "scores". Default: like the input.
        diagnostics: Add reconstruction_error, t2 and is_outlier.
        alpha: The share of ordinary rows that is_outlier flags.
        as_view: Make a view that always shows the source's current rows.
        replace: Overwrite the output.
    """
    with connection.open() as db:
        written = db.model(model).apply(
            source,
            output,
            keep=split_names(keep),
            n_components=n_components,
            layout=layout,
            diagnostics=diagnostics,
            alpha=alpha,
            as_view=as_view,
            replace=replace,
        )
    say(f"Created the view {output}." if written is None else f"Wrote {written} rows to {output}.")


def inverse(
    model: str,
    source: str,
    output: str,
    /,
    *,
    keep: Names = None,
    replace: bool = False,
    connection: Connection = DEFAULT_CONNECTION,
) -> None:
    """Turn scores back into the original columns and units.

    Args:
        model: A stored model.
        source: A table or view of scores.
        output: The table to create.
        keep: Columns to carry. Default: all but the scores.
        replace: Overwrite the output.
    """
    with connection.open() as db:
        written = db.model(model).inverse(source, output, keep=split_names(keep), replace=replace)
    say(f"Wrote {written} rows to {output}.")


def project(
    model: str, /, *values: Values, group_key: str = "{}", connection: Connection = DEFAULT_CONNECTION
) -> None:
    """Print the scores of one row, as JSON.

    Args:
        model: A stored model.
        values: The row, in the order of the model's features.
        group_key: The row's group, as a JSON object.
    """
    with connection.open() as db:
        stored, (row, key) = db.model(model), _row(values, group_key)
        scores = stored.project(row, key)
        if scores is None:
            try:
                stored.group(key)
            except madpca.NotFoundError as error:
                warn(str(error))
        say(json.dumps(scores))


def explain_outlier(
    model: str, /, *values: Values, group_key: str = "{}", connection: Connection = DEFAULT_CONNECTION
) -> None:
    """Print each feature's share of one row's error.

    Args:
        model: A stored model.
        values: The row, in the order of the model's features.
        group_key: The row's group, as a JSON object.
    """
    with connection.open() as db:
        print_table(db.model(model).explain_outlier(*_row(values, group_key)))
