"""Commands that move rows between files and the database."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Literal

import madpca
from madpca.cli.common import DEFAULT_CONNECTION, Connection, Integer, Names, say, split_names, warn


def load(
    file: Path,
    name: str,
    /,
    *,
    replace: bool = False,
    delimiter: str = ",",
    connection: Connection = DEFAULT_CONNECTION,
) -> None:
    """Copy a CSV or Parquet file to a new table.

    Args:
        file: A .parquet file, or else CSV with a header.
        name: The table to create.
        replace: Overwrite the rows of a table of that name.
        delimiter: The character between the fields of a CSV file.
    """
    from madpca.interop.files import read_rows

    with connection.open() as db:
        rows = read_rows(file, delimiter)
        written = db.load(rows, name, replace=replace)
    if len(rows.schema) == 1 and (others := set(rows.schema.names[0]) & set(";\t|") - {delimiter}):
        warn(f"the file was read as one column. If {min(others)!r} separates its fields, set --delimiter.")
    say(f"Wrote {written} rows to {name}.")


def scores(
    model: str,
    source: str,
    /,
    *,
    output: Path | None = None,
    keep: Names = None,
    n_components: Integer | None = None,
    layout: Literal["columns", "array", "vector"] | None = None,
    diagnostics: bool = False,
    alpha: float = 0.01,
    replace: bool = False,
    connection: Connection = DEFAULT_CONNECTION,
) -> None:
    """Print the scores of a table or view as CSV, or write them to a file.

    Args:
        model: A stored model.
        source: A table or view with the model's columns.
        output: A .parquet or CSV file to create. Default: standard output.
        keep: Columns to carry beside the scores. Default: all but the features.
        n_components: Use only the first ones.
        layout: Columns pc1, pc2, ..., or one column "scores". Default: like the input.
        diagnostics: Add reconstruction_error, t2 and is_outlier.
        alpha: The share of ordinary rows that is_outlier flags.
        replace: Overwrite the file.
    """
    from madpca.interop.files import write_csv, write_rows

    if output and output.exists() and not replace:
        raise madpca.AlreadyExistsError(f"{output} already exists", "Set --replace to overwrite it.")
    # A progress bar would run through printed rows.
    with madpca.connect(connection.dsn, connection.schema, progress=None if output else False) as db:
        batches = db.model(model).score_batches(
            source,
            keep=split_names(keep),
            n_components=n_components,
            layout=layout,
            diagnostics=diagnostics,
            alpha=alpha,
        )
        with closing(batches):
            written = write_rows(batches, output) if output else write_csv(batches, sys.stdout.buffer)
    if output:
        say(f"Wrote {written} rows to {output}.")
