"""Scores as SQLAlchemy expressions."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from madpca.db.entry_points import KEY_AS_JSON_FUNCTION, SAME_MODEL_FUNCTION
from madpca.errors import NotFoundError
from madpca.memory.model_numbers import ModelNumbers
from madpca.text import suggestion

_FLOATS = postgresql.ARRAY(sa.Double[float]())


def _call(schema: str, name: str, *arguments: Any, returns: Any) -> sa.Function[Any]:
    return sa.Function(name, *arguments, packagenames=(sa.quoted_name(schema, True),), type_=returns)


def _as_array(column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """pgvector's types cast only to real[]."""
    return sa.cast(
        column if isinstance(column.type, sa.ARRAY) else sa.cast(column, sa.ARRAY(sa.REAL)), _FLOATS
    )


def score_columns(schema: str, name: str, numbers: ModelNumbers, table: Any) -> list[sa.Label[Any]]:
    """They call `project`, so they always use the model as it is stored, or fail if it takes other columns."""
    numbers.check_plain()
    columns = {column.name: column for column in sa.inspect(table).selectable.columns}
    group_by = numbers.options["group_by"]
    for wanted in [*numbers.columns, *group_by]:
        if wanted not in columns:
            raise NotFoundError(f'the table has no column "{wanted}"', suggestion(wanted, columns))
    row = (
        _as_array(columns[numbers.columns[0]])
        if numbers.is_array
        else postgresql.array([sa.cast(columns[feature], sa.Double[float]()) for feature in numbers.columns])
    )
    pairs: list[sa.ColumnElement[Any]] = []
    for key in group_by:
        as_json = _call(schema, KEY_AS_JSON_FUNCTION, columns[key], returns=postgresql.JSONB)
        pairs += [sa.literal(key, sa.Text), as_json]
    inputs = sa.cast(sa.literal(numbers.inputs_json, sa.Text), postgresql.JSONB)
    # As a subquery, the check runs once and not for each row.
    model = sa.select(_call(schema, SAME_MODEL_FUNCTION, sa.literal(name, sa.Text), inputs, returns=sa.Text))
    scores = _call(
        schema, "project", model.scalar_subquery(), row, sa.func.jsonb_build_object(*pairs), returns=_FLOATS
    )
    return [sa.Grouping(scores)[i].label(f"pc{i}") for i in range(1, numbers.largest_shape[0] + 1)]
