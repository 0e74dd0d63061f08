"""The report: one HTML page that holds its own scripts and data."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import vl_convert

from madpca.errors import InputError
from madpca.memory.model import InMemoryModel
from madpca.options import PreviewOptions, check_names
from madpca.report import arrows, specs
from madpca.report.figures import Figures
from madpca.report.preview import Preview
from madpca.report.templates import render

_MOST_GROUPS = 1000
# The groups share this many rows of each long table.
_TABLE_ROWS_IN_ALL = 10_000


def figures_of_largest(
    groups: Sequence[InMemoryModel], n_components: int, n_features: int, threshold: float
) -> list[Figures]:
    """Of the groups that a page has room for, in the order of their keys."""
    largest = set(sorted(groups, key=lambda group: -group.n_samples_)[:_MOST_GROUPS])
    return [Figures(group, n_components, n_features, threshold) for group in groups if group in largest]


@cache
def _vega() -> str:
    return vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")


def _specs(preview: Preview | None, narrow: bool) -> dict[str, specs.Spec]:
    makers = (specs.components, specs.variances, specs.cumulative, arrows.features, arrows.features_on_a_line)
    made = {make.__name__: make(narrow) for make in makers}
    if preview:
        for make in (arrows.biplot, arrows.scores_on_a_line):
            made[make.__name__] = make(narrow, preview.columns, preview.coloring)
    return made


def render_page(model: InMemoryModel, groups: list[Figures], preview: Preview | None) -> str:
    data = {
        "specs": {"wide": _specs(preview, narrow=False), "narrow": _specs(preview, narrow=True)},
        "groups": [
            {
                "axes": figures.axes(),
                "spectrum": figures.spectrum(),
                "loadings": figures.loadings(),
                "points": preview.groups[i].points if preview else [],
            }
            for i, figures in enumerate(groups)
        ],
    }
    most_rows = max(20, _TABLE_ROWS_IN_ALL // len(groups))
    return render(
        "page.html", model=model, groups=groups, preview=preview, most_rows=most_rows, data=data, vega=_vega()
    )


def check_request(path: Path, source: object, options: PreviewOptions) -> None:
    """Refuses a bad request before a scan that may be long."""
    check_names(options, PreviewOptions)
    given = [name for name, value in options.items() if value is not None]
    if given and source is None:
        raise InputError(f"{given[0]} needs a source", "Name the table or view whose rows to show.")
    if path.suffix.lower() in (".png", ".svg", ".pdf"):
        raise InputError(
            f"a report is HTML, not {path.suffix}",
            "For a picture, save a chart: model.plot_variances().save(...).",
        )
    if not path.parent.is_dir():
        raise InputError(f'the folder "{path.parent}" does not exist')
