"""Commands that make, list, move and drop models."""

import sys
from itertools import groupby
from pathlib import Path

import madpca
from madpca.cli.common import Database, Integer, NewModel, ReplaceModel, StoredModel, Switch, print_table, say
from madpca.options import ComponentOptions, FitOptions, MomentsOptions, ScanOptions

_MOST_ROWS = 60


def _print_variance(model: "madpca.Model") -> None:
    rows = model.variance()
    more = len(rows) - _MOST_ROWS
    del rows[_MOST_ROWS:]
    print_table(rows, repr(model).partition("\n")[0][1:-1])
    if more > 0:
        say(f"... and {more} more rows in the relation variance")


def fit(
    db: Database,
    model: NewModel,
    source: str,
    /,
    *,
    options: FitOptions,
    in_memory_threshold: Integer = 0,
    replace: ReplaceModel = False,
) -> None:
    """Find the principal components of a table or view, and store them.

    Args:
        source: A table or view, named as in SQL.
        in_memory_threshold: Read out a source of fewer rows, and fit it by an SVD.
    """
    _print_variance(
        db.fit(model, source, replace=replace, in_memory_threshold=in_memory_threshold, **options)
    )


def update(db: Database, model: StoredModel, source: str, /, *, options: ScanOptions) -> None:
    """Merge new rows into a model, without reading the old ones.

    Args:
        source: A table or view of the new rows.
    """
    _print_variance(db.model(model).update(source, **options))


def refit(
    db: Database,
    model: StoredModel,
    new_model: str,
    /,
    *,
    options: ComponentOptions,
    single_precision: Switch = None,
    replace: ReplaceModel = False,
) -> None:
    """Make a model with other options from a stored one, with no scan.

    Args:
        new_model: The name of the new one.
        single_precision: Whether the new model may use single precision. Default: as the old one.
    """
    options["single_precision"] = single_precision
    _print_variance(db.model(model).refit(new_model, replace=replace, **options))


def moments(db: Database, source: str, /, *, options: MomentsOptions) -> None:
    """Print means, standard deviations, covariance and correlation.

    Args:
        source: A table or view, named as in SQL.
    """
    for group in db.moments(source, **options):
        print_table(group.summary(), repr(group).partition("\n")[0][1:-1])
        for title, matrix in (("Covariance", group.covariance), ("Correlation", group.correlation)):
            print()
            rows = [[name, *row] for name, row in zip(group.features, matrix.tolist(), strict=True)]
            print_table(madpca.Rows(["", *group.features], rows), title)
        print()


def list_(db: Database) -> None:
    """List the stored models."""
    lines = []
    for name, groups in groupby(db.models(), lambda row: row["model"]):
        rows = list(groups)
        sizes = [max(row[column] for row in rows) for column in ("n_features", "n_components")]
        created = f"{rows[0]['created_at']:%Y-%m-%d %H:%M}"
        lines.append([name, rows[0]["source"], len(rows), sum(row["n"] for row in rows), *sizes, created])
    if lines:
        columns = ["model", "source", "groups", "rows", "features", "components", "created"]
        print_table(madpca.Rows(columns, lines))
    else:
        say("There are no models.")


def drop(db: Database, model: StoredModel, /) -> None:
    """Delete a model."""
    db.drop(model)
    say(f"Dropped model {model}.")


def export_model(db: Database, model: StoredModel, /) -> None:
    """Print a model as one JSON document."""
    sys.stdout.buffer.write(db.model(model).to_json().encode() + b"\n")


def import_model(
    db: Database, file: Path, /, *, model: str | None = None, replace: ReplaceModel = False
) -> None:
    """Store a model from a document that export-model wrote.

    Args:
        file: The JSON document.
        model: Store it under this name instead of its own.
    """
    document = file.read_text(encoding="utf-8-sig", errors="replace")
    say(f"Imported model {db.import_model(document, model, replace=replace).name}.")
