"""apply_in_place: the steps of sql/vectors/in_place.sql, each in a transaction of its own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from madpca.progress import Progress
from madpca.session import open_session
from madpca.sources import relation_name

if TYPE_CHECKING:
    from madpca.database import Database
    from madpca.sources import Output

ColumnLayout = Literal["array", "vector"]
BATCH_ROWS = 10_000


def apply_in_place(
    database: Database,
    model: str,
    source: Output,
    column_name: str,
    layout: ColumnLayout | None,
    trigger: bool,
    overwrite: bool,
    batch_rows: int | None,
) -> int:
    """Returns the rows written. On a borrowed connection the steps are savepoints, and nothing is committed."""
    with database._session(f"Preparing {column_name}", to_delete=overwrite) as first:
        relation = first.value(
            "SELECT @._start_filling($1, $2, $3, @._caller_path(), $4, $5, $6, $7::integer)::bigint",
            *(model, relation_name(first, source), column_name, layout, trigger, overwrite, batch_rows),
        )
    progress = Progress(f"Filling {column_name}", database._progress)
    page, end_page, total = 0, None, 0
    with progress:
        while page is not None:
            with open_session(database._link, database._on_notice, Progress("", False)) as session:
                session.schema = first.schema
                next_page, end_page, written = session.row(
                    "SELECT * FROM @._fill_batch("
                    "$1, $2::bigint::oid, $3, @._caller_path(), $4::integer, $5::bigint, $6::bigint)",
                    *(model, relation, column_name, batch_rows, page, end_page),
                )
            progress.advance(((next_page or end_page) - page) / end_page)
            page, total = next_page, total + written
    return total


def release_column(database: Database, source: Output, column_name: str) -> None:
    with database._session(f"Releasing {column_name}", to_delete=True) as session:
        session.rows("SELECT @.release_column($1, $2) IS NULL", relation_name(session, source), column_name)
