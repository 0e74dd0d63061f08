"""Commands that move rows between files and the database."""

import sys
from contextlib import closing
from pathlib import Path

import madpca
from madpca.cli.common import Connection, Database, NewTable, ScoredSource, Scoring, StoredModel, say, warn


def load(db: Database, file: Path, name: NewTable, /, *, replace: bool = False, delimiter: str = ",") -> None:
    """Copy a CSV or Parquet file to a new table.

    Args:
        file: A .parquet file, or else CSV with a header.
        replace: Overwrite the rows of a table of that name.
        delimiter: The character between the fields of a CSV file.
    """
    from madpca.interop.files import read_rows

    rows = read_rows(file, delimiter)
    written = db.load(rows, name, replace=replace)
    if len(rows.schema) == 1 and (others := set(rows.schema.names[0]) & set(";\t|") - {delimiter}):
        warn(f"the file was read as one column. If {min(others)!r} separates its fields, set --delimiter.")
    say(f"Wrote {written} rows to {name}.")


def scores(
    model: StoredModel,
    source: ScoredSource,
    /,
    *,
    output: Path | None = None,
    scoring: Scoring = Scoring(),
    replace: bool = False,
    connection: Connection = Connection(),
) -> None:
    """Print the scores of a table or view as CSV, or write them to a file.

    Args:
        output: A .parquet or CSV file to create. Default: standard output.
        replace: Overwrite the file.
    """
    from madpca.interop.files import write_batches, write_rows

    if output and output.exists() and not replace:
        raise madpca.AlreadyExistsError(f"{output} already exists", "Set --replace to overwrite it.")
    # A progress bar would run through printed rows.
    with madpca.connect(connection.dsn, connection.schema, progress=None if output else False) as db:
        batches = db.model(model).score_batches(source, **vars(scoring))
        with closing(batches):
            written = write_rows(batches, output) if output else write_batches(batches, sys.stdout.buffer)
    if output:
        say(f"Wrote {written} rows to {output}.")
