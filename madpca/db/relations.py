"""SQLAlchemy tables and selects as relation names."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

from psycopg import ClientCursor, errors, sql

from madpca.db.session import Session
from madpca.errors import InputError, NotFoundError

if TYPE_CHECKING:
    import sqlalchemy

Output: TypeAlias = "str | sqlalchemy.TableClause"
Source: TypeAlias = "Output | sqlalchemy.SelectBase"
_VIEW = "pg_temp.sqlalchemy_select"


def relation_name(session: Session, relation: Output) -> str:
    if isinstance(relation, str):
        return relation
    import sqlalchemy

    # A mapped class stands for its table, unless it is a subclass, with other rows than that table's.
    table = relation if _is_subclass(relation) else getattr(relation, "__table__", relation)
    if not isinstance(table, sqlalchemy.TableClause):
        raise InputError(
            f"expected the name of a table or a SQLAlchemy Table, not a {type(relation).__name__}",
            "Copy a data frame to a table with db.load(frame, name), or score it in memory with model.transform."
            if hasattr(relation, "shape")
            else "A source to read may also be a select().",
        )
    schema = session.link.schema_map.get(table.schema, table.schema)
    return sql.Identifier(*filter(None, [schema, table.name])).as_string()


def _is_subclass(source: object) -> bool:
    return getattr(getattr(source, "__mapper__", None), "inherits", None) is not None


def is_select(source: object) -> bool:
    return bool(getattr(source, "is_select", False)) or _is_subclass(source)


@contextmanager
def as_relation(session: Session, source: Source) -> Iterator[str]:
    """The source's name. A select becomes a temporary view for as long as it is needed."""
    if not is_select(source):
        try:
            yield relation_name(session, source)  # type: ignore[arg-type]
        except (errors.UndefinedTable, errors.InvalidSchemaName, errors.InvalidName) as error:
            is_file = isinstance(source, str) and source.lower().endswith((".csv", ".parquet"))
            if not (is_file and str(source) in (message := error.diag.message_primary or "")):
                raise
            hint = 'A file must be copied to a table first, with "madpca load" or db.load.'
            raise NotFoundError(message, hint, error.sqlstate) from None
        return
    session.run(f"CREATE VIEW {_VIEW} AS {_select_sql(session, source)}")
    yield _VIEW
    session.run(f"DROP VIEW {_VIEW}")  # after an error, the rollback drops it


def _select_sql(session: Session, select: Any) -> str:
    import sqlalchemy

    compiled = (sqlalchemy.select(select) if _is_subclass(select) else select).compile(
        sqlalchemy.create_engine("postgresql+psycopg://"),  # which never connects
        schema_translate_map=session.link.schema_map or None,
        render_schema_translate=bool(session.link.schema_map),
    )
    state = compiled.construct_expanded_state()
    processors = {**compiled._bind_processors, **state.processors}
    values = {name: processors.get(name, lambda v: v)(value) for name, value in state.parameters.items()}
    # A view takes no parameters, so the driver writes them into the text.
    return ClientCursor(session.connection).mogrify(state.statement, values)
