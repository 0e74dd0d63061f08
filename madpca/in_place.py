"""apply_in_place: the steps of sql/outputs/in_place.sql, each in a transaction of its own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from madpca.db import entry_points
from madpca.db.progress import Progress
from madpca.db.relations import relation_name

if TYPE_CHECKING:
    from madpca.db.connector import Connector
    from madpca.db.relations import Output

ColumnLayout = Literal["array", "vector"]
BATCH_ROWS = 10_000


def apply_in_place(
    database: Connector,
    model: str,
    source: Output,
    column_name: str,
    layout: ColumnLayout | None,
    trigger: bool,
    overwrite: bool,
    batch_rows: int | None,
) -> int:
    """Returns the rows written. On a borrowed connection the steps are savepoints, and nothing is committed."""
    with database._session(f"Preparing {column_name}", to_delete=overwrite) as session:
        batches = session.rows(
            f"SELECT relation::bigint, part::bigint, pages, is_rest FROM {entry_points.START_FILLING}",
            *(model, relation_name(session, source), column_name, layout, trigger, overwrite, batch_rows),
        )
    progress = Progress(f"Filling {column_name}", database._progress)
    written = 0
    with progress:
        for batch in batches:
            with database._session("") as session:
                written += session.value(f"SELECT {entry_points.FILL_BATCH}", model, column_name, *batch)
            progress.advance(1 / len(batches))
    return written


def release_column(database: Connector, source: Output, column_name: str) -> None:
    with database._session(f"Releasing {column_name}", to_delete=True) as session:
        session.rows("SELECT @.release_column($1, $2) IS NULL", relation_name(session, source), column_name)
