"""Commands for shrinking embeddings."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Parameter

from madpca.cli.common import Database, Integer, Names, StoredModel, print_table, say, whole_numbers


def apply_in_place(
    db: Database,
    model: StoredModel,
    source: str,
    column_name: str,
    /,
    *,
    layout: Literal["array", "vector"] | None = None,
    trigger: bool = False,
    overwrite: bool = False,
    batch_rows: Integer = 10_000,
) -> None:
    """Fill a column of a table with its scores, in batches. Run it again to resume.

    Args:
        source: A table with the model's columns.
        column_name: The column to fill. It is added if it is not there.
        layout: The type of a new column. Default: vector for pgvector input, else array.
        trigger: Compute the scores of new and changed rows at once. Otherwise they are NULL until the next run.
        overwrite: Empty the column first. It is refused for a column that a model reads.
        batch_rows: About how many rows each transaction writes.
    """
    from madpca import in_place

    written = in_place.apply_in_place(db, model, source, column_name, layout, trigger, overwrite, batch_rows)
    say(f"Wrote {written} rows to column {column_name} of {source}.")


def filled_columns(db: Database) -> None:
    """List the columns that apply-in-place filled, each with its model."""
    if rows := db.filled_columns():
        print_table(rows)
    else:
        say("There are no filled columns.")


def release_column(db: Database, source: str, column_name: str, /) -> None:
    """Cut a filled column loose from its model, and drop its triggers. The values stay.

    Args:
        source: The table.
        column_name: A column that apply-in-place filled.
    """
    from madpca import in_place

    in_place.release_column(db, source, column_name)
    say(f"Released column {column_name} of {source}.")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Trial:
    features: Names = None
    """One vector or array column, or numeric columns. Default: as for fit."""
    n_components: Annotated[list[int] | None, Parameter(converter=whole_numbers, consume_multiple=True)] = (
        None
    )
    """The sizes to try. Default: a range up to 2000."""
    neighbors: Integer = 10
    """How many true neighbours each query has."""
    candidates: Integer | None = None
    """How many rows a search returns, to be reranked. Default: as many as neighbors."""
    target: float = 0.9
    """The share of true neighbours that should survive."""
    rows: Integer = 5000
    """How many rows to read out of the database."""
    seed: Integer = 0
    """Picks the sample."""


def recall(db: Database, source: str, /, *, trial: Trial = Trial()) -> None:
    """Measure how many nearest neighbours survive at each size, and recommend one.

    Args:
        source: A table or view.
    """
    from madpca.recall import measure_recall

    found = measure_recall(db, source, **vars(trial))
    print_table(found.measured, f"True neighbours found, for {found.queries} queries among {found.rows} rows")
    print_table(found.recommended, f"\nRecommended for a recall of {trial.target}")
