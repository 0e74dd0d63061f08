"""Commands that make, list, move and drop models."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from madpca.cli.common import (
    DEFAULT_CONNECTION,
    Components,
    Connection,
    Data,
    Integer,
    Precision,
    Scan,
    Solving,
    print_table,
    say,
)

if TYPE_CHECKING:
    from madpca import Model

_DEFAULT_COMPONENTS, _DEFAULT_DATA, _DEFAULT_SCAN = Components(), Data(), Scan()
_DEFAULT_SOLVING = Solving()
_MOST_ROWS = 60


def _print_variance(model: "Model") -> None:
    rows = model.variance()
    more = len(rows) - _MOST_ROWS
    del rows[_MOST_ROWS:]
    print_table(rows, repr(model).partition("\n")[0][1:-1])
    if more > 0:
        say(f"... and {more} more rows in the relation variance")


def fit(
    model: str,
    source: str,
    /,
    *,
    components: Components = _DEFAULT_COMPONENTS,
    data: Data = _DEFAULT_DATA,
    solving: Solving = _DEFAULT_SOLVING,
    in_memory_threshold: Integer = 0,
    replace: bool = False,
    connection: Connection = DEFAULT_CONNECTION,
) -> None:
    """Find the principal components of a table or view, and store them.

    Args:
        model: The name to store the model under.
        source: A table or view, named as in SQL.
        in_memory_threshold: Read out a source of fewer rows, and fit it by an SVD.
        replace: Overwrite a model of that name.
    """
    options = {**vars(components), **vars(solving), **data.options()}
    with connection.open() as db:
        _print_variance(
            db.fit(model, source, replace=replace, in_memory_threshold=in_memory_threshold, **options)
        )


def update(
    model: str, source: str, /, *, scan: Scan = _DEFAULT_SCAN, connection: Connection = DEFAULT_CONNECTION
) -> None:
    """Merge new rows into a model, without reading the old ones.

    Args:
        model: A stored model.
        source: A table or view of the new rows.
    """
    with connection.open() as db:
        _print_variance(db.model(model).update(source, **scan.options()))


def refit(
    model: str,
    new_model: str,
    /,
    *,
    components: Components = _DEFAULT_COMPONENTS,
    single_precision: Precision = None,
    replace: bool = False,
    connection: Connection = DEFAULT_CONNECTION,
) -> None:
    """Make a model with other options from a stored one, with no scan.

    Args:
        model: A stored model.
        new_model: The name of the new one.
        single_precision: Whether the new model may use single precision. Default: as the old one.
        replace: Overwrite a model of that name.
    """
    options = {**vars(components), "single_precision": single_precision}
    with connection.open() as db:
        _print_variance(db.model(model).refit(new_model, replace=replace, **options))


def moments(
    source: str, /, *, data: Data = _DEFAULT_DATA, connection: Connection = DEFAULT_CONNECTION
) -> None:
    """Print means, standard deviations, covariance and correlation.

    Args:
        source: A table or view, named as in SQL.
    """
    from madpca.terminal import print_rows

    with connection.open() as db:
        groups = db.moments(source, **data.options())
    for group in groups:
        print_table(group.summary(), repr(group).partition("\n")[0][1:-1])
        for title, matrix in (("Covariance", group.covariance), ("Correlation", group.correlation)):
            print()
            rows = [[name, *row] for name, row in zip(group.features, matrix.tolist(), strict=True)]
            print_rows(["", *group.features], rows, title)
        print()


def list_(*, connection: Connection = DEFAULT_CONNECTION) -> None:
    """List the stored models."""
    from madpca.terminal import print_rows

    with connection.open() as db:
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


def drop(model: str, /, *, connection: Connection = DEFAULT_CONNECTION) -> None:
    """Delete a model.

    Args:
        model: A stored model.
    """
    with connection.open() as db:
        db.drop(model)
    say(f"Dropped model {model}.")


def export_model(model: str, /, *, connection: Connection = DEFAULT_CONNECTION) -> None:
    """Print a model as one JSON document.

    Args:
        model: A stored model.
    """
    with connection.open() as db:
        sys.stdout.buffer.write(db.model(model).to_json().encode() + b"\n")


def import_model(
    file: Path,
    /,
    *,
    model: str | None = None,
    replace: bool = False,
    connection: Connection = DEFAULT_CONNECTION,
) -> None:
    """Store a model from a document that export-model wrote.

    Args:
        file: The JSON document.
        model: Store it under this name instead of its own.
        replace: Overwrite a model of that name.
    """
    document = file.read_text(encoding="utf-8-sig", errors="replace")
    with connection.open() as db:
        say(f"Imported model {db.import_model(document, model, replace=replace).name}.")
