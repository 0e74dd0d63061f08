"""apply's result, brought to the client instead of written."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
from psycopg.pq import TransactionStatus
from threadpoolctl import ThreadpoolController

from madpca.db import entry_points
from madpca.db.connection import local_settings
from madpca.db.connector import Connector
from madpca.db.relations import Source
from madpca.db.session import Session, to_json
from madpca.fitting.client_scan import one_blas_thread
from madpca.interop.fetching import EXACT_NUMBER, describe, fetch
from madpca.memory.model import InMemoryModel
from madpca.memory.model_numbers import ModelNumbers
from madpca.results import Rows

# People put the scores beside the frame that they loaded, so nothing may shuffle the rows.
_SETTINGS = {
    "max_parallel_workers_per_gather": "0",
    "synchronize_seqscans": "off",
    "jit": "off",
    "cursor_tuple_fraction": "1",
}
_MOST_FEATURES_PER_SCORE = 10
_ROWS_SHOWN = 10


class Scores:
    """The rows that `apply` would write, in memory. Iterating gives a dictionary for each."""

    def __init__(self, batches: Iterator[pa.RecordBatch]) -> None:
        self._table = pa.Table.from_batches(batches)

    @property
    def columns(self) -> list[str]:
        return list(self._table.column_names)

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch in self._table.to_batches():
            yield from batch.to_pylist()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.__arrow_c_stream__(requested_schema)

    def to_arrow(self) -> pa.Table:
        return self._table

    def to_polars(self) -> Any:
        import polars

        return polars.DataFrame(self._table)

    def to_pandas(self) -> Any:
        """Integers and booleans with a NULL among them get pandas' nullable types, and so stay exact."""
        from pandas.api.types import pandas_dtype

        frame = self._table.to_pandas()
        for field, column in zip(self._table.schema, self._table.columns, strict=True):
            if field.metadata == EXACT_NUMBER:
                frame[field.name] = [text and Decimal(text) for text in column.to_pylist()]
            elif column.null_count and (pa.types.is_integer(field.type) or field.type == pa.bool_()):
                nullable = "boolean" if field.type == pa.bool_() else f"Int{field.type.bit_width}"
                frame[field.name] = pandas_dtype(nullable).__from_arrow__(column)
        return frame

    def _first_rows(self) -> Rows:
        return Rows(self.columns, (list(row.values()) for row in self._table[:_ROWS_SHOWN].to_pylist()))

    def __repr__(self) -> str:
        return f"{self._first_rows()!r}\n({len(self)} rows)"

    def _repr_html_(self) -> str:
        return f"{self._first_rows()._repr_html_()}({len(self)} rows)"


def batches(
    database: Connector, model: str, source: Source, options: Mapping[str, Any]
) -> Generator[pa.RecordBatch]:
    with (
        database._session_on(source, f"Scoring with {model}") as (session, relation),
        local_settings(session.connection, _SETTINGS),
        _may_stop_early(session),
    ):
        given = to_json({"alpha": 0.01, **options, "in_order": True})
        numbers = ModelNumbers.read(session, model)
        query = session.value(f"SELECT {entry_points.SCORES_SELECT}", model, relation, given)
        k = int(options.get("n_components") or numbers.largest_shape[0])
        # NumPy multiplies many times faster than SQL, which pays unless far more numbers must be sent.
        if not (
            numbers.options["group_by"]
            or numbers.is_array
            or len(numbers.columns) > k * _MOST_FEATURES_PER_SCORE
        ):
            names = [column.name for column in describe(session, query)]
            # The model may have been replaced before the query was written.
            if (
                names[-k:] == [f"pc{i + 1}" for i in range(k)]
                and ModelNumbers.read(session, model) == numbers
            ):
                yield from _scored_here(session, numbers, relation, names[:-k], names[-k:])
                return
        yield from fetch(session, query)


@contextmanager
def _may_stop_early(session: Session) -> Iterator[None]:
    """Leaving the loop is no failure. A rollback would undo what the connection's owner wrote inside it."""
    try:
        yield
    except GeneratorExit:
        is_sound = session.connection.info.transaction_status == TransactionStatus.INTRANS
        if not (session.link.is_borrowed and is_sound):
            raise


def _scored_here(
    session: Session, numbers: ModelNumbers, relation: str, kept: list[str], outputs: list[str]
) -> Generator[pa.RecordBatch]:
    given = to_json({"keep": kept, "features": numbers.columns})
    query = session.value(f"SELECT {entry_points.SCORES_SELECT}", numbers.name, relation, given)
    model, threads = InMemoryModel(numbers), ThreadpoolController()
    with closing(fetch(session, query)) as fetched:
        for batch in fetched:
            features = [column.to_numpy(zero_copy_only=False) for column in batch.columns[len(kept) :]]
            with one_blas_thread(threads):
                scores = model.transform(np.array(features).T).T[: len(outputs)]
            columns = [*batch.columns[: len(kept)], *(pa.array(score, from_pandas=True) for score in scores)]
            fields = [*list(batch.schema)[: len(kept)], *((name, pa.float64()) for name in outputs)]
            yield pa.record_batch(columns, schema=pa.schema(fields))
