"""Each chart of the report as an Altair chart."""

import altair

from madpca.errors import InputError
from madpca.memory.model import InMemoryModel
from madpca.report import arrows, specs
from madpca.report.figures import MOST_COMPONENTS, Figures, Row, check_count
from madpca.report.preview import Preview


def _chart(
    title: str, figures: Figures, note: str, spec: specs.Spec, rows: list[Row], choice: Row
) -> altair.LayerChart:
    subtitle = [line for line in (figures.label, note) if line]
    heading = {"text": title, "anchor": "start", "fontSize": 15, "color": specs.INK, "offset": 10}
    heading |= {"subtitle": subtitle, "subtitleColor": "#52606d"} if subtitle else {}
    chart = altair.LayerChart.from_dict({**specs.complete(spec, choice), "title": heading}, validate=False)
    chart.data = altair.InlineData(values=rows)
    return chart


def plane(model: InMemoryModel, x: int, y: int | None) -> tuple[Figures, Row]:
    """Components count from 1. With no `y` it is the first other component, if there is one."""
    k = model.n_components_
    chosen = {"x": x} if y is None and k == 1 else {"x": x, "y": 1 + (x == 1) if y is None else y}
    for name, number in chosen.items():
        check_count(name, number)
        if number > k:
            raise InputError(f"{name} must be from 1 to the model's {k}, not {number}")
    if x == y:
        raise InputError(f"x and y must be different components, not both {x}")
    figures = Figures(model, max(MOST_COMPONENTS, *chosen.values()))
    return figures, {name: figures.axes()[number - 1] for name, number in chosen.items()}


def components(model: InMemoryModel, n_components: int, n_features: int) -> altair.LayerChart:
    figures = Figures(model, n_components, n_features)
    rows = [row for row in figures.loadings() if row["row"] is not None]
    return _chart("Components", figures, figures.cuts()["components"], specs.components(False), rows, {})


def variances(model: InMemoryModel) -> altair.LayerChart:
    figures = Figures(model)
    note = figures.cuts()["variances"]
    return _chart("Variances", figures, note, specs.variances(False), figures.spectrum(), {})


def cumulative(model: InMemoryModel, threshold: float) -> altair.LayerChart:
    figures = Figures(model, threshold=threshold)
    note, choice = figures.cuts()["cumulative"], {"threshold": figures.threshold}
    return _chart("Cumulative variance", figures, note, specs.cumulative(False), figures.spectrum(), choice)


def features(model: InMemoryModel, x: int, y: int | None) -> altair.LayerChart:
    figures, axes = plane(model, x, y)
    spec = (arrows.features if "y" in axes else arrows.features_on_a_line)(False)
    title = "Features in the principal component space"
    return _chart(title, figures, figures.cuts()["arrows"], spec, figures.loadings(), axes)


def scores(figures: Figures, axes: Row, preview: Preview) -> altair.LayerChart:
    spec = (arrows.biplot if "y" in axes else arrows.scores_on_a_line)(
        False, preview.columns, preview.coloring
    )
    (scored,) = preview.groups
    notes = [f"{scored.extent}.", figures.cuts()["arrows"] if "y" in axes else ""]
    notes += ["Rings mark the strongest outliers."] if scored.flagged and scored.strongest else []
    note = " ".join(filter(None, notes))
    return _chart("Scores", figures, note, spec, figures.loadings() + scored.points, axes)
