"""A database with madpca in it."""

from __future__ import annotations

import json
import os
import sys
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

from madpca.api.model import Model
from madpca.db import packaged_sql
from madpca.db.connector import Connector
from madpca.db.lenders import Target
from madpca.db.relations import Output, Source, relation_name
from madpca.db.versions import installed_build
from madpca.errors import InputError
from madpca.fitting import jobs
from madpca.memory.model_numbers import ModelNumbers
from madpca.options import FitOptions, MomentsOptions, Names, as_list, check_names
from madpca.results import Moments, Rows
from madpca.text import printable

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _print_notice(message: str) -> None:
    print(f"NOTICE: {printable(message)}", file=sys.stderr)


@dataclass(frozen=True)
class Installation:
    """Where madpca is, and which methods it has in the server."""

    schema: str
    version: str
    methods: list[str]


class Database(Connector):
    """Made by `connect`. Each call is all or nothing, and threads may share the object."""

    def __enter__(self) -> Database:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        schema = f", schema {self._named_schema!r}" if self._named_schema else ""
        return f"<madpca.Database on {self._link}{schema}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a madpca.Database cannot be pickled; send a model, or call madpca.connect over there"
        )

    def close(self) -> None:
        """Close the connection, if madpca opened it. The server of `embedded` stops."""
        with self._to_close:
            self._link.close()

    @property
    def dsn(self) -> str | None:
        """The connection string, if madpca opened the connection. It may hold a password."""
        return self._link.conninfo

    def install(self, *, plpython: bool = False, extensions: bool = True) -> Installation:
        """Install or upgrade. `plpython` creates that extension; `extensions=False` declines `cube`."""
        with self._bare_session("Installing") as session:
            session.run(
                packaged_sql.install_script(self._named_schema, extensions=extensions, plpython=plpython)
            )
            # A superuser may be installing, so no function of the schema is called.
            [(schema, methods)] = session.rows(
                "SELECT pg_catalog.current_setting('madpca.installed_in'),"
                " pg_catalog.current_setting('madpca.found_methods')"
            )
        return Installation(schema, packaged_sql.VERSION, methods.split(", "))

    def uninstall(self, *, force: bool = False) -> None:
        """Remove madpca from its schema. Refuses while models exist, unless `force` is set."""
        with self._bare_session("Uninstalling") as session:
            session.find_schema(self._named_schema, to_delete=True)
            session.run(packaged_sql.uninstall_script(session.schema, force=force))

    def version(self) -> str:
        """The version that is installed in the database."""
        with self._bare_session("Connecting") as session:
            session.find_schema(self._named_schema, to_delete=False)
            return installed_build(session).version

    def upgrade_outputs(self) -> Rows:
        """Convert this role's views and filled columns that version 0.1.0 made, if `install` could not."""
        with self._session("Converting", to_delete=True) as session:
            return session.table("SELECT output::pg_catalog.text, problem FROM @.upgrade_outputs()")

    def methods(self) -> Rows:
        """The ways to compute moments in this server, and how to get the missing ones."""
        return self._select("SELECT * FROM @.methods()")

    def grant_access(self, role: str, *, write: bool = False) -> None:
        """Let a role read and apply every model of the schema; with `write`, also fit, update and drop them."""
        self._select("SELECT FROM @.grant_access($1, $2)", role, write, doing="Granting", to_delete=True)

    def revoke_access(self, role: str) -> None:
        """Take back all that `grant_access` gave."""
        self._select("SELECT FROM @.revoke_access($1)", role, doing="Revoking", to_delete=True)

    def load(self, frame: object, name: Output, replace: bool = False) -> int:
        """Copy a pandas, polars or Arrow table to a new table, and return the rows written.

        `replace` overwrites the rows of a table that exists. It never drops an index, a grant or a view.
        """
        from madpca.interop import loading  # here, so that other calls need not import Arrow

        if isinstance(frame, str) and hasattr(name, "shape"):
            raise InputError(
                "load takes the data frame first, and then the name", f"Call db.load(frame, {frame!r})."
            )
        with self._session(f"Loading {name}") as session:
            return loading.load(session, frame, relation_name(session, name), replace)

    def moments(self, source: Source, **options: Unpack[MomentsOptions]) -> list[Moments]:
        """Means, standard deviations, covariance and correlation: one item per group. Writes nothing."""
        check_names(options, MomentsOptions)
        with self._session_on(source, "Reading the moments", need="fitting") as (session, relation):
            return jobs.moments(session, relation, options)

    def fit(
        self,
        model: str | None,
        source: Source,
        *,
        replace: bool = False,
        in_memory_threshold: int = 0,
        **options: Unpack[FitOptions],
    ) -> Model:
        """Find the principal components of `source`, and store them as `model` unless that is None.

        The options are those of the SQL function: features, exclude, n_components, variance, center, scale,
        whiten, ddof, missing, group_by, weights, sample, seed, method, solver, extra_passes,
        single_precision and memory_mb.
        A source of fewer than `in_memory_threshold` rows is read out and fitted by an SVD.
        """
        check_names(options, FitOptions)
        doing = f"Fitting {model or 'a model'}"
        with self._session_on(source, doing, to_delete=replace, need="fitting") as (session, relation):
            given = {**options, "in_memory_threshold": in_memory_threshold}
            return Model(self, jobs.run(session, "fit", model, relation, given, replace))

    def model(self, name: str) -> Model:
        """A stored model."""
        with self._session(f"Reading {name}") as session:
            return Model(self, ModelNumbers.read(session, name))

    def models(self) -> Rows:
        """The stored models, a row per model and group."""
        return self._select("SELECT * FROM @.models ORDER BY model, group_key")

    def filled_columns(self) -> Rows:
        """The columns that `apply_in_place` filled, each with its model."""
        return self._select(
            "SELECT model, source::pg_catalog.text, column_name, has_trigger FROM @.filled_columns()"
        )

    def drop(self, model: str) -> None:
        """Delete a model."""
        self._select("SELECT FROM @.drop_model($1)", model, doing=f"Dropping {model}", to_delete=True)

    def import_model(
        self, document: str | Mapping[str, object], model: str | None = None, *, replace: bool = False
    ) -> Model:
        """Store the model in a document from `Model.to_json`, under its own name or as `model`."""
        if not isinstance(document, str | Mapping):
            raise InputError(f"expected a JSON document as text or a dict, not a {type(document).__name__}")
        text = document if isinstance(document, str) else json.dumps(document, ensure_ascii=False)
        with self._session("Importing", to_delete=replace) as session:
            name = session.value(
                "SELECT @.import_model($1::pg_catalog.text::pg_catalog.jsonb, $2, $3)", text, model, replace
            )
            return Model(self, ModelNumbers.read(session, name))

    def import_madlib(
        self, model: str, pc_table: str, *, features: Names = None, replace: bool = False
    ) -> Model:
        """Store the model in MADlib's tables `pc_table` and `<pc_table>_mean`."""
        with self._session("Importing", to_delete=replace) as session:
            query = "SELECT FROM @.import_madlib($1, $2, $3::pg_catalog.text[], $4)"
            session.rows(query, model, pc_table, as_list(features), replace)
            return Model(self, ModelNumbers.read(session, model))


def connect(
    target: Target | None = None,
    schema: str | None = None,
    *,
    on_notice: Callable[[str], None] = _print_notice,
    progress: bool | None = None,
) -> Database:
    """Connect with a URL or conninfo, a psycopg connection or pool, or a SQLAlchemy engine, connection or session.

    With no target, DATABASE_URL or else libpq's PG* variables are used. On a borrowed connection or session,
    madpca joins the caller's transaction, and never commits or closes it. With no `schema` and no
    MADPCA_SCHEMA, it finds the installation. `on_notice` gets the server's notices, which by default go to
    standard error. `progress` turns the progress bar on or off; by default terminals and notebooks show it.
    """
    target = os.environ.get("DATABASE_URL", "") if target is None else target
    return Database(target, schema or os.environ.get("MADPCA_SCHEMA") or None, on_notice, progress)


def embedded() -> Database:
    """A private, temporary PostgreSQL with madpca installed. It is deleted by `close`, `with` or Python's end."""
    from madpca.server import temporary_server

    with ExitStack() as stack:
        server = stack.enter_context(temporary_server())
        with connect(server.dsn, "madpca", on_notice=lambda _: None) as quiet:
            quiet.install()
        database = connect(server.dsn, "madpca")
        database._to_close = stack.pop_all()
    weakref.finalize(database, database._to_close.close)
    return database
