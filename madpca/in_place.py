"""apply_in_place: the steps of sql/vectors/in_place.sql, each in a transaction of its own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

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
        relation = session.value(
            "SELECT @._start_filling($1, $2, $3, @._caller_path(), $4, $5, $6, $7::integer)::bigint",
            *(model, relation_name(session, source), column_name, layout, trigger, overwrite, batch_rows),
        )
        batches = session.rows(
            "SELECT part::bigint, pages FROM @._batches($1::bigint::oid, @._caller_path(), $2::integer)",
            *(relation, batch_rows),
        )
    progress = Progress(f"Filling {column_name}", database._progress)
    written = 0
    with progress:
        for part, pages in batches:
            with database._session("") as session:
                written += session.value(
                    "SELECT @._fill_batch($1, $2::bigint::oid, $3, @._caller_path(), $4::bigint::oid, $5)",
                    *(model, relation, column_name, part, pages),
                )
            progress.advance(1 / len(batches))
    return written


def release_column(database: Connector, source: Output, column_name: str) -> None:
    with database._session(f"Releasing {column_name}", to_delete=True) as session:
        session.rows("SELECT @.release_column($1, $2) IS NULL", relation_name(session, source), column_name)
