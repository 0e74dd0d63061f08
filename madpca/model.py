"""A model, and what it does in the database."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Mapping
from datetime import date, datetime, time, timezone
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from madpca import in_place, training
from madpca.errors import InputError, NotFoundError
from madpca.fits import Fits
from madpca.fitted import Fitted, to_numbers
from madpca.options import ComponentOptions, Layout, Names, ScanOptions, check_names
from madpca.report.figures import Figures
from madpca.results import Rows
from madpca.session import to_json
from madpca.sources import as_relation, is_select, relation_name

if TYPE_CHECKING:
    import altair
    import sqlalchemy
    from numpy.typing import ArrayLike
    from typing_extensions import Unpack

    from madpca.database import Database
    from madpca.report.preview import PreviewOptions
    from madpca.sources import Output, Source

# So that SQL reads a list of names as it reads every other option.
_KEEP = "(SELECT keep FROM pg_catalog.jsonb_to_record($4) AS o(keep pg_catalog.text[]))"


class Model(Fitted):
    """A fitted PCA. Get one from `Database.fit` or `Database.model`."""

    def __init__(self, database: Database, fits: Fits) -> None:
        super().__init__(fits)
        self.database = database

    @property
    def _stored_name(self) -> str:
        if self.name is None:
            raise InputError("this model is not stored in the database", "Give fit a name.")
        return self.name

    def group(self, key: Mapping[str, object] | None = None, /, **values: object) -> Model:
        """One group's numbers, as in `model.group(species="Adelie")`. Calls that write still use all groups."""
        wanted = json.loads(json.dumps({**(key or {}), **values}, default=_json_value))
        found = [fit for fit in self._fits.groups if fit.key == wanted]
        if not found:
            raise NotFoundError(
                f"the model has no group {wanted!r}", f"Its first group is {self.group_keys[0]!r}."
            )
        return Model(self.database, dataclasses.replace(self._fits, groups=found))

    def groups(self) -> list[Model]:
        """Each group's numbers, in the order of the keys."""
        return [
            Model(self.database, dataclasses.replace(self._fits, groups=[fit])) for fit in self._fits.groups
        ]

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
        if as_view and is_select(source):
            raise InputError(
                "a view cannot be made over a select", "Create a view of the select, and apply to that."
            )
        with (
            self.database._session(f"Applying {self.name}") as session,
            as_relation(session, source) as relation,
        ):
            written: int | None = session.value(
                f"SELECT @.apply($1, $2, $3, {_KEEP}, $5::integer, $6, $7, $8::pg_catalog.float8, $9, $10)",
                *(self._stored_name, relation, relation_name(session, output), to_json({"keep": keep})),
                *(n_components, layout, diagnostics, alpha, as_view, replace),
            )
        return written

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

        On madpca's own connection each batch is committed. `trigger` keeps the column current.
        """
        return in_place.apply_in_place(
            self.database, self._stored_name, source, column_name, layout, trigger, overwrite, batch_rows
        )

    def inverse(self, source: Source, output: Output, *, keep: Names = None, replace: bool = False) -> int:
        """Turn the scores in `source` back into the original columns and units. Returns the rows written."""
        with (
            self.database._session(f"Inverting {self.name}") as session,
            as_relation(session, source) as relation,
        ):
            written: int = session.value(
                f"SELECT @.inverse($1, $2, $3, {_KEEP}, $5)",
                *(
                    self._stored_name,
                    relation,
                    relation_name(session, output),
                    to_json({"keep": keep}),
                    replace,
                ),
            )
        return written

    def update(self, source: Source, **options: Unpack[ScanOptions]) -> Model:
        """Merge new rows into the model, in the database and in this object, which it returns."""
        check_names(options, ScanOptions)
        with (
            self.database._session(f"Updating {self.name}", need="fitting") as session,
            as_relation(session, source) as relation,
        ):
            fits = training.update(session, self._stored_name, relation, options)
        self._fits = fits
        return self

    def refit(
        self, new_model: str | None, *, replace: bool = False, **options: Unpack[ComponentOptions]
    ) -> Model:
        """Another model from the stored moments, with no scan. Options not given stay as they were."""
        check_names(options, ComponentOptions)
        with self.database._session(f"Refitting {self.name}", to_delete=replace, need="fitting") as session:
            return Model(
                self.database, training.refit(session, self._stored_name, new_model, options, replace)
            )

    def project(
        self, x: ArrayLike | Mapping[str, object], group_key: Mapping[str, object] | None = None
    ) -> list[float] | None:
        """One row's scores, computed by the server from the stored model."""
        with self.database._session("Projecting") as session:
            scores: list[float] | None = session.value(
                "SELECT @.project($1, $2::pg_catalog.float8[], $3)", *self._row(x, group_key)
            )
        return scores

    def explain_outlier(
        self, x: ArrayLike | Mapping[str, object], group_key: Mapping[str, object] | None = None
    ) -> Rows:
        """Each feature's share of one row's reconstruction error and T², the largest first."""
        return self.database._select(
            "SELECT * FROM @.explain_outlier($1, $2::pg_catalog.float8[], $3)", *self._row(x, group_key)
        )

    def _row(
        self, x: ArrayLike | Mapping[str, object], group_key: Mapping[str, object] | None
    ) -> tuple[object, ...]:
        key = self._fit.key_json if group_key is None else json.dumps(dict(group_key), default=_json_value)
        row = to_numbers(x, self._fits.columns, self._fits.is_array)
        if row.ndim != 1:
            raise InputError(f"expected one row, not {len(row)}", "Use transform for many.")
        return self._stored_name, row, key

    def variance(self) -> Rows:
        """The model's rows of the relation `variance`. `.to_pandas()` and `.to_polars()` give data frames."""
        return self._relation(
            "variance", "component, eigenvalue, std_dev, proportion, cumulative", "component"
        )

    def loadings(self) -> Rows:
        """The model's rows of the relation `loadings`."""
        columns = "component, feature, loading, correlation, contribution"
        return self._relation("loadings", columns, "component, position")

    def features(self) -> Rows:
        """The model's rows of the relation `features`."""
        return self._relation("features", "position, feature, center, scale, mean, std_dev", "position")

    def _relation(self, relation: str, columns: str, order: str) -> Rows:
        groups = self._fits.groups
        return self.database._select(
            f"SELECT {'group_key, ' if groups[0].key else ''}{columns} FROM @.{relation}"
            f" WHERE model = $1 AND ($2::pg_catalog.jsonb IS NULL OR group_key = $2) ORDER BY group_key, {order}",
            self._stored_name,
            groups[0].key_json if len(groups) == 1 else None,
        )

    def score_columns(self, table: sqlalchemy.FromClause) -> list[sqlalchemy.Label[Any]]:
        """The expressions `pc1`, `pc2`, ... over a table with the model's columns, for a `select()`."""
        from madpca.expressions import score_columns

        return score_columns(self.database.schema, self._stored_name, self._fits, table)

    def to_json(self) -> str:
        """The stored model as one JSON document, for `Database.import_model`."""
        with self.database._session("Exporting") as session:
            return str(session.value("SELECT @.export_model($1)::pg_catalog.text", self._stored_name))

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
        from madpca.report import page

        groups = [Figures(group, n_components, n_features, threshold) for group in page.largest_groups(self)]
        return page.write(Path(path), self, groups, source, options)

    def plot_components(self, *, n_components: int = 10, n_features: int = 30) -> altair.LayerChart:
        """The heat map of the loadings. Each chart shows in a notebook, and has `.save("chart.png")`."""
        from madpca.report import charts

        return charts.components(Figures(self, n_components, n_features))

    def plot_variances(self) -> altair.LayerChart:
        """The scree chart."""
        from madpca.report import charts

        return charts.variances(Figures(self))

    def plot_cumulative_variance(self, threshold: float = 0.9) -> altair.LayerChart:
        """The share of the variance by number of components, with the one that reaches `threshold` marked."""
        from madpca.report import charts

        return charts.cumulative(Figures(self, threshold=threshold))

    def plot_features(self, x: int = 1, y: int | None = None) -> altair.LayerChart:
        """The features as arrows on the components `x` and `y`, by default the first two."""
        from madpca.report import charts

        return charts.features(self, x, y)

    def plot_scores(
        self, source: Source, x: int = 1, y: int | None = None, **options: Unpack[PreviewOptions]
    ) -> altair.LayerChart:
        """A biplot of a sample of `source`. The options are color, keep, n_points, n_outliers and alpha."""
        from madpca.report import charts

        return charts.scores(self, source, x, y, options)

    def _repr_html_(self) -> str:
        from madpca.report import notebook

        return notebook.display(self)


def _json_value(value: Any) -> object:
    """A group's value as PostgreSQL writes it in JSON."""
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(timezone.utc)
    if isinstance(value, date | time):
        return re.sub(r"(\.\d*?[1-9])0+(?!\d)", r"\1", value.isoformat())
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    if isinstance(value, np.generic):
        return value.item()
    return float(value) if isinstance(value, Decimal) else str(value)
