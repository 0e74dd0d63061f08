"""Commands for MADlib's functions. Their arguments have MADlib's names, and columns are named as in SQL."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from madpca.cli.common import Database, Integer, Names, NewModel, NewTable, ReplaceModel, StoredModel, say

NewPcTable = Annotated[str, Parameter(help="The table to create. The means go to PC_TABLE_mean.")]
PcTable = Annotated[str, Parameter(help="The model's table of components.")]
RowId = Annotated[str, Parameter(help="The id column.")]
AnySource = Annotated[str, Parameter(help="A table or view.")]
NewMatrix = Annotated[str, Parameter(help="The table to create. A summary goes to OUTPUT_TABLE_summary.")]
CellsTable = Annotated[str, Parameter(help="A table with a row for each cell.")]
CellRow = Annotated[str, Parameter(help="The column with each cell's row, from 1.")]
CellColumn = Annotated[str, Parameter(help="The column with each cell's column, from 1.")]
CellValue = Annotated[str, Parameter(help="The column with each cell's value.")]
RowCount = Annotated[Integer, Parameter(help="How many rows the matrix has.")]
ColumnCount = Annotated[Integer, Parameter(help="How many columns the matrix has.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Training:
    k: Integer | None = None
    """How many components to keep; with --variance, the upper limit."""
    variance: float | None = None
    """Keep the fewest components that reach this share, in (0, 1]."""
    grouping_cols: str | None = None
    """One model per combination of these columns, with commas between."""
    lanczos_iter: Integer = 0
    """Accepted, with no effect."""
    use_correlation: bool = False
    """Divide by the standard deviations."""
    result_summary_table: str | None = None
    """Also write a summary to this table."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Projecting:
    residual_table: str | None = None
    """Also write the residuals to this table."""
    result_summary_table: str | None = None
    """Also write a summary to this table."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Variables:
    target_cols: str | None = None
    """The columns, with commas between. Default: every numeric column."""
    verbose: bool = False
    """Say how the source is read."""
    grouping_cols: str | None = None
    """One matrix per combination of these columns, with commas between."""
    n_groups_per_run: Integer = 10
    """Accepted, with no effect."""


def _call(db: Database, function: str, *arguments: object, **options: object) -> object:
    from psycopg import sql

    # Parameters of no stated type leave the choice among the function's forms to their names.
    given = [None if value is None else str(value) for value in (*arguments, *options.values())]
    names = [""] * len(arguments) + [f"{sql.Identifier(name).as_string()} => " for name in options]
    listed = ", ".join(f"{name}${i}" for i, name in enumerate(names, 1))
    with db._session(f"Running {function}") as session:
        return session.value(f"SELECT @.{function}({listed})::pg_catalog.text", *given)


def pca_train(
    db: Database,
    source_table: str,
    pc_table: NewPcTable,
    row_id: RowId,
    /,
    *,
    training: Training = Training(),
) -> None:
    """Write a table's principal components in MADlib's layout.

    Args:
        source_table: A table with an id, and one array column or numeric columns.
    """
    _call(db, "pca_train", source_table, pc_table, row_id, **vars(training))
    say(f"Wrote the components to {pc_table}.")


def pca_sparse_train(
    db: Database,
    source_table: CellsTable,
    pc_table: NewPcTable,
    row_id: CellRow,
    col_id: CellColumn,
    val_id: CellValue,
    row_dim: RowCount,
    col_dim: ColumnCount,
    /,
    *,
    training: Training = Training(),
) -> None:
    """As pca-train, for a matrix given as (row, column, value)."""
    cells = (row_id, col_id, val_id, row_dim, col_dim)
    _call(db, "pca_sparse_train", source_table, pc_table, *cells, **vars(training))
    say(f"Wrote the components to {pc_table}.")


def pca_project(
    db: Database,
    source_table: str,
    pc_table: PcTable,
    out_table: NewTable,
    row_id: RowId,
    /,
    *,
    projecting: Projecting = Projecting(),
) -> None:
    """Write a table's scores, for a model that pca-train wrote.

    Args:
        source_table: A table with an id and the model's features.
    """
    _call(db, "pca_project", source_table, pc_table, out_table, row_id, **vars(projecting))
    say(f"Wrote the scores to {out_table}.")


def pca_sparse_project(
    db: Database,
    source_table: CellsTable,
    pc_table: PcTable,
    out_table: NewTable,
    row_id: CellRow,
    col_id: CellColumn,
    val_id: CellValue,
    row_dim: RowCount,
    col_dim: ColumnCount,
    /,
    *,
    projecting: Projecting = Projecting(),
) -> None:
    """As pca-project, for a matrix given as (row, column, value)."""
    cells = (row_id, col_id, val_id, row_dim, col_dim)
    _call(db, "pca_sparse_project", source_table, pc_table, out_table, *cells, **vars(projecting))
    say(f"Wrote the scores to {out_table}.")


def covariance(
    db: Database, source_table: AnySource, output_table: NewMatrix, /, *, variables: Variables = Variables()
) -> None:
    """Write a covariance matrix in MADlib's layout."""
    say(str(_call(db, "covariance", source_table, output_table, **vars(variables))))


def correlation(
    db: Database, source_table: AnySource, output_table: NewMatrix, /, *, variables: Variables = Variables()
) -> None:
    """Write a correlation matrix in MADlib's layout."""
    say(str(_call(db, "correlation", source_table, output_table, **vars(variables))))


def matrix_densify(
    db: Database, matrix_in: CellsTable, in_args: str, matrix_out: NewTable, /, *, out_args: str | None = None
) -> None:
    """Write a matrix given as (row, column, value) with one array for each row.

    Args:
        in_args: Its columns, as in 'row=i, col=j, val=x'.
        out_args: Other names for its columns, as in 'row=id, val=vec'.
    """
    say(f"Wrote {_call(db, 'matrix_densify', matrix_in, in_args, matrix_out, out_args)}.")


def matrix_sparsify(
    db: Database, matrix_in: str, in_args: str, matrix_out: NewTable, /, *, out_args: str | None = None
) -> None:
    """Write the non-zeros of a table of arrays as (row, column, value).

    Args:
        matrix_in: A table with an array for each row.
        in_args: Its columns, as in 'row=id, val=vec'.
        out_args: Other names for its columns, as in 'row=i, col=j, val=x'.
    """
    say(f"Wrote {_call(db, 'matrix_sparsify', matrix_in, in_args, matrix_out, out_args)}.")


def import_madlib(
    db: Database, model: NewModel, pc_table: str, /, *, features: Names = None, replace: ReplaceModel = False
) -> None:
    """Store a model from MADlib's tables.

    Args:
        pc_table: The table of components.
        features: The source's columns in order, or its one array column. Default: as pca-train recorded them.
    """
    db.import_madlib(model, pc_table, features=features, replace=replace)
    say(f"Imported model {model}.")


def export_madlib(db: Database, model: StoredModel, pc_table: NewPcTable, /) -> None:
    """Write a stored model as MADlib's tables."""
    db.model(model).export_madlib(pc_table)
    say(f"Wrote the components to {pc_table}.")
