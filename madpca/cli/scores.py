"""Commands that use a model on rows."""

import json
from typing import Annotated, Any

from cyclopts import Parameter

import madpca
from madpca.cli.common import (
    Database,
    Names,
    NewTable,
    ScoredSource,
    Scoring,
    StoredModel,
    print_table,
    say,
    split_names,
    warn,
)
from madpca.cli.show import read_key

RowGroup = Annotated[str, Parameter(help="The row's group, as a JSON object.")]
Values = Annotated[
    str, Parameter(allow_leading_hyphen=True, help="The row, in the order of the model's features.")
]


def _row(values: tuple[str, ...], group_key: str) -> tuple[list[float], dict[str, Any]]:
    key = read_key(group_key)
    try:
        return [float(value) for value in split_names(values)], key
    except ValueError as error:
        raise madpca.InputError(f"expected numbers: {error}") from error


def apply(
    db: Database,
    model: StoredModel,
    source: ScoredSource,
    output: NewTable,
    /,
    *,
    scoring: Scoring = Scoring(),
    as_view: bool = False,
    replace: bool = False,
) -> None:
    """Write the scores of a table or view to a new table.

    Args:
        as_view: Make a view that always shows the source's current rows.
        replace: Overwrite the output.
    """
    written = db.model(model).apply(source, output, **vars(scoring), as_view=as_view, replace=replace)
    say(f"Created the view {output}." if written is None else f"Wrote {written} rows to {output}.")


def inverse(
    db: Database,
    model: StoredModel,
    source: str,
    output: NewTable,
    /,
    *,
    keep: Names = None,
    replace: bool = False,
) -> None:
    """Turn scores back into the original columns and units.

    Args:
        source: A table or view of scores.
        keep: Columns to carry. Default: all but the scores.
        replace: Overwrite the output.
    """
    written = db.model(model).inverse(source, output, keep=keep, replace=replace)
    say(f"Wrote {written} rows to {output}.")


def project(db: Database, model: StoredModel, /, *values: Values, group_key: RowGroup = "{}") -> None:
    """Print the scores of one row, as JSON."""
    stored, (row, key) = db.model(model), _row(values, group_key)
    scores = stored.project(row, key)
    if scores is None:
        try:
            stored.group(key)
        except madpca.NotFoundError as error:
            warn(str(error))
    say(json.dumps(scores))


def explain_outlier(db: Database, model: StoredModel, /, *values: Values, group_key: RowGroup = "{}") -> None:
    """Print each feature's share of one row's error."""
    print_table(db.model(model).explain_outlier(*_row(values, group_key)))
