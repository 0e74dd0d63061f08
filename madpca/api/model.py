"""A model, and what it does in the database."""

from __future__ import annotations

import dataclasses
from collections.abc import Generator, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from madpca import in_place
from madpca.db.connector import Connector
from madpca.db.entry_points import DOCUMENT, SAME_MODEL, STORED_KEY
from madpca.db.relations import Output, Source, is_select, relation_name
from madpca.db.session import to_json
from madpca.errors import Error, InputError, NotFoundError
from madpca.fitting import jobs
from madpca.memory.group_keys import Key, exact_key
from madpca.memory.key_values import KeyColumn, key_json
from madpca.memory.model import InMemoryModel
from madpca.memory.model_numbers import GroupNumbers, ModelNumbers
from madpca.options import (
    ComponentOptions,
    Layout,
    Names,
    PreviewOptions,
    ScanOptions,
    ScoreOptions,
    check_names,
)
from madpca.results import Rows
from madpca.text import suggestion

if TYPE_CHECKING:
    import altair
    import pyarrow
    import sqlalchemy
    from typing_extensions import Unpack

    from madpca.interop.scores import Scores

# So that SQL reads a list of names as it reads every other option.
_KEEP = "(SELECT keep FROM pg_catalog.jsonb_to_record($4) AS o(keep pg_catalog.text[]))"


class Model(InMemoryModel):
    """A fitted PCA. Get one from `Database.fit` or `Database.model`.

    Pickling it, or a deep copy, keeps its numbers and leaves its database behind.
    """

    def __init__(self, database: Connector | None, numbers: ModelNumbers) -> None:
        super().__init__(numbers)
        self._database = database

    def __reduce__(self) -> tuple[type[Model], tuple[None, ModelNumbers]]:
        return Model, (None, dataclasses.replace(self._numbers, unstored=[]))

    def __copy__(self) -> Model:
        return Model(self._database, self._numbers)

    @property
    def database(self) -> Any:
        """The `Database` that the model came from."""
        return self._connector

    @property
    def _connector(self) -> Connector:
        if self._database is None:
            again = f"Read it again with madpca.connect(...).model({self.name!r})."
            raise Error(
                "this model was pickled or copied, so it has no database and works only in memory",
                again if self.name else "Use the original, whose to_json can take it to another database.",
            )
        return self._database

    def group(self, key: Mapping[str, object] | None = None, /, **values: object) -> Model:
        """One group's numbers, as in `model.group(species="Adelie")`. Calls that write still use all groups."""
        if not isinstance(key, Mapping | None):
            raise InputError(
                f"a group's key names its columns, so it cannot be {key!r}",
                f"Write it as in model.group({self.group_keys[0]!r}).",
            )
        wanted = {**(key or {}), **values}
        (found,) = self._find_groups([wanted])
        if found is None:
            texts = [value for key in self.group_keys for value in key.values() if isinstance(value, str)]
            hints = (suggestion(v, texts) for v in wanted.values() if isinstance(v, str) and v not in texts)
            raise NotFoundError(
                f"the model has no group {key_json(wanted)}",
                next(filter(None, hints), f"Its first group is {self.group_keys[0]!r}."),
            )
        return self._with_only(found)

    def groups(self) -> list[Model]:
        """Each group's numbers, in the order of the keys."""
        return [self._with_only(group) for group in self._numbers.groups]

    def _with_only(self, group: GroupNumbers) -> Model:
        return Model(self._database, dataclasses.replace(self._numbers, groups=[group], is_chosen=True))

    def _stored_keys(self, keys: Sequence[Key], column: KeyColumn) -> list[Key | None]:
        if self._database is None or self.name is None:
            return super()._stored_keys(keys, column)
        query = (
            f"SELECT {STORED_KEY}::pg_catalog.text AS stored FROM pg_catalog.jsonb_array_elements("
            "$3::pg_catalog.text::pg_catalog.jsonb) WITH ORDINALITY AS given(key, i) ORDER BY i"
        )
        model = (self.name, self._numbers.inputs_json)
        rows = self._database._select(query, *model, key_json(list(keys)), doing="Finding groups")
        return [row["stored"] and exact_key(row["stored"]) for row in rows]

    def apply(
        self,
        source: Source,
        output: Output,
        *,
        keep: Names = None,
        n_components: int | None = None,
        layout: Layout | None = None,
        diagnostics: bool = False,
        alpha: float = 0.01,
        as_view: bool = False,
        replace: bool = False,
    ) -> int | None:
        """Write the scores of `source` to `output`. Returns the rows written, or None for a view."""
        if isinstance(n_components, Real) and n_components % 1:  # which SQL would round
            raise InputError(f"n_components must be a whole number, not {n_components}")
        if as_view and is_select(source):
            raise InputError(
                "a view cannot be made over a select", "Create a view of the select, and apply to that."
            )
        call = f"apply($1, $2, $3, {_KEEP}, $5::integer, $6, $7, $8::pg_catalog.float8, $9, $10)"
        options = (n_components, layout, diagnostics, alpha, as_view, replace)
        written: int | None = self._write("Applying", call, source, output, keep, *options)
        return written

    def _write(
        self, doing: str, call: str, source: Source, output: Output, keep: Names, *options: object
    ) -> Any:
        """Calls a SQL function whose first arguments are the model, the source, the output and `keep`."""
        with self._connector._session_on(source, f"{doing} {self.name}") as (session, relation):
            names = (self._stored_name, relation, relation_name(session, output))
            return session.value(f"SELECT @.{call}", *names, to_json({"keep": keep}), *options)

    def scores(self, source: Source, **options: Unpack[ScoreOptions]) -> Scores:
        """The rows that `apply` would write, with `.to_pandas()`, `.to_polars()` and `.to_arrow()`.

        The options are those of `apply`: keep, n_components, layout, diagnostics and alpha.
        """
        from madpca.interop.scores import Scores

        return Scores(self.score_batches(source, **options))

    def score_batches(
        self, source: Source, **options: Unpack[ScoreOptions]
    ) -> Generator[pyarrow.RecordBatch]:
        """As `scores`, in Arrow batches and constant memory. It holds its connection until it ends or is closed."""
        from madpca.interop import scores

        check_names(options, ScoreOptions)
        return scores.batches(self._connector, self._stored_name, source, options)

    def apply_in_place(
        self,
        source: Output,
        column_name: str,
        *,
        layout: in_place.ColumnLayout | None = None,
        trigger: bool = False,
        overwrite: bool = False,
        batch_rows: int | None = in_place.BATCH_ROWS,
    ) -> int:
        """Fill a column of `source` with its scores, and return the rows written. Call it again to resume.

        On madpca's own connection each batch is committed. A new or changed row gets its scores at once with
        `trigger`, and is otherwise NULL until the next call.
        """
        return in_place.apply_in_place(
            self._connector, self._stored_name, source, column_name, layout, trigger, overwrite, batch_rows
        )

    def inverse(self, source: Source, output: Output, *, keep: Names = None, replace: bool = False) -> int:
        """Turn the scores in `source` back into the original columns and units. Returns the rows written."""
        call = f"inverse($1, $2, $3, {_KEEP}, $5)"
        return int(self._write("Inverting", call, source, output, keep, replace))

    def update(self, source: Source, **options: Unpack[ScanOptions]) -> Model:
        """Merge new rows into the model, in the database and in this object, which it returns."""
        check_names(options, ScanOptions)
        doing = f"Updating {self.name}"
        with self._connector._session_on(source, doing, need="fitting") as (session, relation):
            numbers = jobs.run(session, "update", self._stored_name, relation, options, replace=True)
        self._numbers = numbers
        return self

    def refit(
        self, new_model: str | None, *, replace: bool = False, **options: Unpack[ComponentOptions]
    ) -> Model:
        """Another model from the stored moments, with no scan. Options not given stay as they were."""
        check_names(options, ComponentOptions)
        with self._connector._session(f"Refitting {self.name}", to_delete=replace, need="fitting") as session:
            return Model(
                self._connector, jobs.run(session, "refit", new_model, self._stored_name, options, replace)
            )

    def project(self, x: object, group_key: Mapping[str, object] | None = None) -> list[float] | None:
        """One row's scores, computed by the server from the stored model."""
        scores: list[float] | None = self._call_on_row("Projecting", "project", x, group_key)[0]["project"]
        return scores

    def explain_outlier(self, x: object, group_key: Mapping[str, object] | None = None) -> Rows:
        """Each feature's share of one row's reconstruction error and T², the largest first."""
        return self._call_on_row("Reading", "explain_outlier", x, group_key)

    def _call_on_row(self, doing: str, function: str, x: object, group_key: Key | None) -> Rows:
        rows = self._read_rows(x)
        if rows.values.shape[0] != 1:
            raise InputError(f"expected one row, not {rows.values.shape[0]}", "Use transform for many.")
        own = {name: column[0] for name, column in rows.keys.items()}
        key = (own or None) if group_key is None else group_key
        model = (self._stored_name, self._numbers.inputs_json)
        if key is None:
            sent = self._group.key_json
        else:
            # A key that is not found here goes as it is, since the stored model may have more groups.
            at = self._numbers.index.find(key)
            sent = self._numbers.groups[at].key_json if isinstance(at, int) else key_json(key)
        query = f"SELECT * FROM @.{function}({SAME_MODEL}, $3::pg_catalog.float8[], $4)"
        return self._connector._select(query, *model, rows.take(slice(None))[0], sent, doing=doing)

    def variance(self) -> Rows:
        """The model's rows of the relation `variance`. `.to_pandas()` and `.to_polars()` give data frames."""
        return self._relation("variance", "component")

    def loadings(self) -> Rows:
        """The model's rows of the relation `loadings`."""
        return self._relation("loadings", "component, position")

    def features(self) -> Rows:
        """The model's rows of the relation `features`."""
        return self._relation("features", "position")

    def _relation(self, relation: str, order: str) -> Rows:
        """Every column but `model`, and without groups `group_key`."""
        chosen = self._group.key_json if self._numbers.is_chosen else None
        rows = self._connector._select(
            f"SELECT * FROM @.{relation} WHERE model = $1"
            f" AND ($2::pg_catalog.jsonb IS NULL OR group_key = $2) ORDER BY group_key, {order}",
            self._stored_name,
            chosen,
        )
        if not rows:
            raise NotFoundError(
                f'model "{self.name}" has been dropped or changed since it was read',
                "Read it again with db.model.",
            )
        columns = rows.columns[1 if rows[0]["group_key"] else 2 :]
        return Rows(columns, (list(row.values())[-len(columns) :] for row in rows))

    def score_columns(self, table: sqlalchemy.FromClause) -> list[sqlalchemy.Label[Any]]:
        """The expressions `pc1`, `pc2`, ... over a table with the model's columns, for a `select()`."""
        from madpca.interop.expressions import score_columns

        return score_columns(self._connector.schema, self._stored_name, self._numbers, table)

    def to_sklearn(self) -> Any:
        """A fitted scikit-learn pipeline that gives the same scores. A clone fits with the same options."""
        try:
            from madpca.interop.sklearn_export import to_pipeline
        except ImportError as error:
            hint = "Run: pip install 'scikit-learn>=1.6'"
            raise Error("to_sklearn needs scikit-learn 1.6 or later", hint) from error
        return to_pipeline(self)

    def to_json(self) -> str:
        """The model as one JSON document, for `Database.import_model`."""
        if self.name is None:
            with self._connector._session("Exporting", need="fitting") as session:
                query = f"SELECT {DOCUMENT}::pg_catalog.text"
                return str(session.value(query, *self._numbers.unstored))
        with self._connector._session("Exporting") as session:
            return str(session.value("SELECT @.export_model($1)::pg_catalog.text", self.name))

    def export_madlib(self, pc_table: Output) -> None:
        """Write the stored model as MADlib's tables `pc_table` and `<pc_table>_mean`."""
        with self._connector._session("Exporting") as session:
            session.rows(
                "SELECT @.export_madlib($1, $2) IS NULL", self._stored_name, relation_name(session, pc_table)
            )

    def report(
        self,
        path: str | Path,
        source: Source | None = None,
        *,
        threshold: float = 0.9,
        n_components: int = 10,
        n_features: int = 30,
        **options: Unpack[PreviewOptions],
    ) -> Path:
        """Write one HTML page that needs no network, and return its path.

        With `source` it also holds a sample of the scores and the strongest outliers, for which the options
        are color, keep, n_points, n_outliers and alpha. Without, it holds no row of the data.
        """
        from madpca.report import page, preview

        groups = page.figures_of_largest(self.groups(), n_components, n_features, threshold)
        path = Path(path).expanduser()
        page.check_request(path, source, options)
        rows = (
            None if source is None else preview.read_preview(self._connector, self, groups, source, options)
        )
        # The file is opened only once the whole page is ready, so a failure leaves an older report as it was.
        path.write_text(page.render_page(self, groups, rows), encoding="utf-8")
        return path

    def plot_components(self, *, n_components: int = 10, n_features: int = 30) -> altair.LayerChart:
        """The heat map of the loadings. Each chart shows in a notebook, and has `.save("chart.png")`."""
        from madpca.report import charts

        return charts.components(self, n_components, n_features)

    def plot_variances(self) -> altair.LayerChart:
        """The scree chart."""
        from madpca.report import charts

        return charts.variances(self)

    def plot_cumulative_variance(self, threshold: float = 0.9) -> altair.LayerChart:
        """The share of the variance by number of components, with the one that reaches `threshold` marked."""
        from madpca.report import charts

        return charts.cumulative(self, threshold)

    def plot_features(self, x: int = 1, y: int | None = None) -> altair.LayerChart:
        """The features as arrows on the components `x` and `y`, by default the first two."""
        from madpca.report import charts

        return charts.features(self, x, y)

    def plot_scores(
        self, source: Source, x: int = 1, y: int | None = None, **options: Unpack[PreviewOptions]
    ) -> altair.LayerChart:
        """A biplot of a sample of `source`. The options are color, keep, n_points, n_outliers and alpha."""
        from madpca.report import charts, preview

        check_names(options, PreviewOptions)
        figures, axes = charts.plane(self, x, y)
        rows = preview.read_preview(self._connector, self, [figures], source, options)
        return charts.scores(figures, axes, rows)

    def _repr_html_(self) -> str:
        from madpca.report.templates import render_for_notebook

        return render_for_notebook(self, self.groups())
