"""Vega-Lite specifications without their data, so that each serves Python and every group of a page.

What a reader can choose (the axes, the threshold) reaches every row as `datum.choice`. Users' text is only
ever a value, never a field's name, in which Vega-Lite would read dots and brackets.
"""

import json
from dataclasses import dataclass
from typing import Any

from madpca.report.figures import MOST_BARS, ROUNDING, Row

Spec = dict[str, Any]

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness. Shapes repeat them.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000")
BLUE, ORANGE, INK, GREY = PALETTE[0], PALETTE[5], "#1f2933", "#a7afb8"
_AXIS = {
    **{"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal", "titlePadding": 8},
    **{"labelColor": "#52606d", "titleColor": INK, "gridColor": "#eef1f4", "domain": False, "ticks": False},
    "labelPadding": 5,
}


@dataclass(frozen=True)
class Coloring:
    """By categories, with `rest` as the name of the grey points in none of them; or else along a scale."""

    column: str
    categories: list[str] | None = None
    rest: str | None = None
    time_format: str | None = None


def complete(spec: Spec, choice: Row) -> Spec:
    """The specification for one choice. page.js does the same in the browser."""
    encoding = {
        channel: {**definition, "title": choice[channel]["title"]} if channel in choice else definition
        for channel, definition in spec["encoding"].items()
    }
    given = calculate(choice=json.dumps(choice))
    return {**spec, "encoding": encoding, "transform": given + spec["transform"]}


def calculate(**fields: str) -> list[Spec]:
    return [{"calculate": expression, "as": name} for name, expression in fields.items()]


def over_all(**fields: tuple[str, str]) -> Spec:
    """Gives every row an aggregate of all the rows, as name=(operation, field)."""
    return {"joinaggregate": [{"op": op, "field": field, "as": name} for name, (op, field) in fields.items()]}


def layer(mark: str, encoding: Spec, transform: list[Spec] | None = None, **properties: object) -> Spec:
    # Vega-Lite's descriptions for screen readers would paste column names into expressions.
    return {
        "mark": {"type": mark, "aria": False, **properties},
        "encoding": encoding,
        "transform": transform or [],
    }


def axis(**properties: object) -> Spec:
    return {**_AXIS, **properties}


def quantity(field: str, **properties: object) -> Spec:
    return {"field": field, "type": "quantitative", **properties}


def category(field: str, kind: str, title: str | None, **properties: object) -> Spec:
    return {"field": field, "type": kind, "title": title, **properties}


def feature_names(order: Spec, most_pixels: int) -> Spec:
    """An axis with a line for each feature."""
    labels = axis(labelLimit=most_pixels, labelColor=INK, labelFontSize=12)
    return category("feature", "nominal", None, sort=order, axis=labels)


def tooltip(field: str, title: str, pattern: str | None = None) -> Spec:
    return quantity(field, title=title, format=pattern) if pattern else {"field": field, "title": title}


def only_if(test: str) -> Spec:
    """An opacity. A filter could leave a layer with no rows, of which Vega warns."""
    return {"condition": {"test": test, "value": 1}, "value": 0}


def chart(width: object, height: object, encoding: Spec, transform: list[Spec], *layers: Spec) -> Spec:
    return {
        "width": width,
        "height": height,
        "encoding": encoding,
        "transform": transform,
        "layer": list(layers),
        "view": {"stroke": None},
    }


def components(narrow: bool) -> Spec:
    """The heat map, from `Figures.loadings`."""
    transform = [
        {"filter": "isValid(datum.row)"},
        *calculate(n="sequence(1, length(datum.v) + 1)"),
        {"flatten": ["v", "n"], "as": ["loading", "number"]},
        *calculate(component="'PC' + datum.number", size="abs(datum.loading)"),
        over_all(largest=("max", "size")),
        *calculate(
            shade="datum.loading / datum.largest",
            text="format(datum.loading, datum.largest < 0.2 ? '.3f' : '.2f')",
        ),
    ]
    above = axis(orient="top", labelAngle=0, labelColor=INK, labelFontSize=12)
    encoding = {
        "x": category("component", "ordinal", None, sort={"field": "number", "op": "min"}, axis=above),
        "y": feature_names({"field": "row", "op": "min"}, 120 if narrow else 340),
        "tooltip": [
            *(tooltip("feature", "Feature"), tooltip("component", "Component")),
            tooltip("loading", "Loading", ".4~g"),
        ],
    }
    shades = {"domain": [-1, 0, 1], "range": ["#ef8f3b", "#f7f7f7", "#4f9fdb"], "interpolate": "rgb"}
    return chart(
        *({"step": 46 if narrow else 62}, {"step": 24}, encoding, transform),
        layer("rect", {"color": quantity("shade", scale=shades, legend=None)}, stroke="white"),
        layer("text", {"text": {"field": "text"}}, fontSize=12),
    )


_SPECTRUM_TIPS = [
    tooltip("n", "Component", "d"),
    tooltip("eigenvalue", "Eigenvalue", ".5~g"),
    tooltip("share", "Share", ".2%"),
    tooltip("cumulative", "Cumulative", ".2%"),
]


def variances(narrow: bool) -> Spec:
    """The scree chart, from `Figures.spectrum`."""
    transform: list[Spec] = [{"filter": f"datum.n <= {MOST_BARS}"}, over_all(last=("max", "n"))]
    numbers = axis(labelAngle=0, labelOverlap="parity", labelSeparation=4)
    encoding = {
        "x": category("n", "ordinal", "Component", axis=numbers),
        "y": quantity("eigenvalue", title="Variance (eigenvalue)", axis=axis(format=",.6~g", tickCount=5)),
        "tooltip": _SPECTRUM_TIPS,
    }
    color = {"condition": {"test": "datum.kept", "value": BLUE}, "value": GREY}
    share = {
        "text": {"field": "percent"},
        "opacity": only_if(f"datum.last <= {7 if narrow else 10}"),
    }
    width = 290 if narrow else 420
    return chart(
        *(width, 240, encoding, transform),
        layer("bar", {"color": color}, size={"expr": f"min(64, {0.8 * width} / datum.last)"}),
        layer("text", share, dy=-7, fontSize=11, color=INK),
    )


def cumulative(narrow: bool) -> Spec:
    """From `Figures.spectrum`, and the choice of a threshold."""
    transform = [
        *calculate(
            threshold="datum.choice.threshold",
            reaching=f"datum.cumulative >= datum.threshold - {ROUNDING} ? datum.n : null",
        ),
        over_all(needed=("min", "reaching"), last=("max", "n")),
        *calculate(target="format(datum.threshold, '.4~%')", zero="0"),
    ]
    x = quantity(
        "n",
        title="Components",
        scale={"nice": False, "zero": False, "padding": 14},
        axis=axis(
            format="d",
            tickMinStep=1,
            tickCount=6,
            grid=False,
            labelExpr="datum.value >= 1 && datum.value % 1 == 0 ? datum.label : ''",
        ),
    )
    y = quantity(
        "cumulative",
        title="Share of the variance",
        scale={"domain": [0, 1]},
        axis=axis(format="%", tickCount=5),
    )
    first, marked = [{"filter": "datum.n == 1"}], [{"filter": "datum.n == (datum.needed || 1)"}]
    verdict = calculate(
        verdict="!isValid(datum.needed) ? datum.target + ' is not reached'"
        " : datum.needed + (datum.needed == 1 ? ' component reaches ' : ' components reach ') + datum.target"
    )
    on_curve = {"x": x, "y": y}
    reached = {**on_curve, "opacity": only_if("isValid(datum.needed)")}
    few = only_if("datum.last <= 40")
    return chart(
        *(290 if narrow else 420, 240, {}, transform),
        layer("line", on_curve, color=BLUE),
        layer("rule", {"y": {**y, "field": "threshold"}}, first, color=ORANGE, strokeDash=[5, 4]),
        layer("rule", {**reached, "y2": {"field": "zero"}}, marked, color=ORANGE, strokeDash=[2, 3]),
        layer("point", reached, marked, color=ORANGE, size=150, strokeWidth=2),
        layer("circle", {**on_curve, "opacity": few, "tooltip": _SPECTRUM_TIPS}, color=BLUE, size=45),
        layer(
            "text",
            {"text": {"field": "verdict"}},
            first + verdict,
            x=0,
            y=-14,
            align="left",
            fontSize=12,
            color="#a84400",
        ),
    )
