"""Commands that make, list, move and drop models."""

import sys
from pathlib import Path

from madpca.cli.common import (
    Components,
    Data,
    Database,
    Integer,
    Model,
    NewModel,
    Precision,
    ReplaceModel,
    Scan,
    Solving,
    StoredModel,
    print_table,
    say,
)

_MOST_ROWS = 60


def _print_variance(model: Model) -> None:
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
    components: Components = Components(),
    data: Data = Data(),
    solving: Solving = Solving(),
    in_memory_threshold: Integer = 0,
    replace: ReplaceModel = False,
) -> None:
    """Find the principal components of a table or view, and store them.

    Args:
        source: A table or view, named as in SQL.
        in_memory_threshold: Read out a source of fewer rows, and fit it by an SVD.
    """
    options = {**vars(components), **vars(solving), **vars(data)}
    _print_variance(
        db.fit(model, source, replace=replace, in_memory_threshold=in_memory_threshold, **options)
    )


def update(db: Database, model: StoredModel, source: str, /, *, scan: Scan = Scan()) -> None:
    """Merge new rows into a model, without reading the old ones.

    Args:
        source: A table or view of the new rows.
    """
    _print_variance(db.model(model).update(source, **vars(scan)))


def refit(
    db: Database,
    model: StoredModel,
    new_model: str,
    /,
    *,
    components: Components = Components(),
    single_precision: Precision = None,
    replace: ReplaceModel = False,
) -> None:
    """Make a model with other options from a stored one, with no scan.

    Args:
        new_model: The name of the new one.
        single_precision: Whether the new model may use single precision. Default: as the old one.
    """
    options = {**vars(components), "single_precision": single_precision}
    _print_variance(db.model(model).refit(new_model, replace=replace, **options))


def moments(db: Database, source: str, /, *, data: Data = Data()) -> None:
    """Print means, standard deviations, covariance and correlation.

    Args:
        source: A table or view, named as in SQL.
    """
    from madpca.terminal import print_rows

    groups = db.moments(source, **vars(data))
    for group in groups:
        print_table(group.summary(), repr(group).partition("\n")[0][1:-1])
        for title, matrix in (("Covariance", group.covariance), ("Correlation", group.correlation)):
            print()
            rows = [[name, *row] for name, row in zip(group.features, matrix.tolist(), strict=True)]
            print_rows(["", *group.features], rows, title)
        print()


def list_(db: Database) -> None:
    """List the stored models."""
    from madpca.terminal import print_rows

    groups = db.models()
    lines: dict[str, list[object]] = {}
    for name in dict.fromkeys(row["model"] for row in groups):
        rows = [row for row in groups if row["model"] == name]
        sizes = [max(row[column] for row in rows) for column in ("n_features", "n_components")]
        created = f"{rows[0]['created_at']:%Y-%m-%d %H:%M}"
        lines[name] = [name, rows[0]["source"], len(rows), sum(row["n"] for row in rows), *sizes, created]
    if lines:
        print_rows(["model", "source", "groups", "rows", "features", "components", "created"], lines.values())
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
