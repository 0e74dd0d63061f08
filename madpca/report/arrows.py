"""The charts in the plane of two components: the features' arrows, alone and over the rows' scores.

Arrows are laid out in pixels, so that their angles are true and their labels keep apart.
"""

import json

from madpca.report.figures import MOST_ARROWS
from madpca.report.specs import (
    BLUE,
    GREY,
    INK,
    PALETTE,
    Coloring,
    Spec,
    axis,
    calculate,
    chart,
    feature_names,
    layer,
    only_if,
    over_all,
    quantity,
    tooltip,
)

_LINE_HEIGHT, _LETTER_WIDTH = 15, 6.6
_FLATTEST = 3
_ARROWHEAD = "M0,-0.4L0.6,1.3L-0.6,1.3Z"
_SHAPES = ("circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "triangle-right")
_ON_X, _ON_Y = "datum.v[datum.choice.x.index]", "datum.v[datum.choice.y.index]"
_IS_FEATURE, _IS_POINT = {"filter": "isValid(datum.feature)"}, {"filter": "isValid(datum.labels)"}
_AXIS = axis(
    format=",.6~g",
    tickCount=7,
    labelOverlap=True,
    labelSeparation=6,
    gridColor={"condition": {"test": "datum.value == 0", "value": GREY}, "value": axis()["gridColor"]},
)
_PLANE = {channel: quantity(channel, scale={"nice": False}, axis=_AXIS) for channel in "xy"}


def _pixels(**fields: str) -> Spec:
    return {channel: {"value": {"expr": f"datum.{field}"}} for channel, field in fields.items()}


def _longest(y: str) -> list[Spec]:
    return [
        _IS_FEATURE,
        *calculate(x=_ON_X, y=y, length="datum.x * datum.x + datum.y * datum.y"),
        {
            "window": [{"op": "row_number", "as": "rank"}],
            "sort": [{"field": "length", "order": "descending"}],
        },
        {"filter": f"datum.rank <= {MOST_ARROWS}"},
    ]


def _label_limit(narrow: bool) -> int:
    return 130 if narrow else 170


def _tips(width: int, height: int, narrow: bool) -> list[Spec]:
    """The largest `zoom`, in pixels per unit, that leaves room for every label; and where each arrow ends."""
    # On a phone a label is centred over its tip. Otherwise it runs outwards from it.
    room = "datum.label_width / 2" if narrow else "datum.label_width + 12"
    return [
        *calculate(
            label_width=f"min({_label_limit(narrow)}, {_LETTER_WIDTH} * length(datum.feature))",
            fitting=f"min(({width / 2} - max({room}, 30)) / max(abs(datum.dx), 1e-9),"
            f" {height * 0.42} / max(abs(datum.dy), 1e-9))",
        ),
        over_all(zoom=("min", "fitting")),
        *calculate(
            tip_x=f"{width / 2} + datum.zoom * datum.dx",
            tip_y=f"{height / 2} - datum.zoom * datum.dy",
            angle="90 - atan2(datum.dy, datum.dx) * 180 / PI",
        ),
    ]


def _spread(narrow: bool) -> list[Spec]:
    """Moves each side's labels a line apart: the mean of pushing them down in order, and pushing them up."""
    in_order = {"groupby": ["side"], "sort": [{"field": "wanted"}, {"field": "rank"}], "ignorePeers": True}
    return [
        *calculate(
            side="0" if narrow else "datum.dx < 0 ? -1 : 1",
            wanted="datum.tip_y" + (" + (datum.dy < 0 ? 13 : -13)" if narrow else ""),
        ),
        {"window": [{"op": "row_number", "as": "line"}], **in_order},
        *calculate(top=f"datum.wanted - {_LINE_HEIGHT} * datum.line"),
        {"window": [{"op": "max", "field": "top", "as": "down"}], "frame": [None, 0], **in_order},
        {"window": [{"op": "min", "field": "top", "as": "up"}], "frame": [0, None], **in_order},
        *calculate(
            label_x="datum.tip_x + 10 * datum.side",
            label_y=f"(datum.down + datum.up) / 2 + {_LINE_HEIGHT} * datum.line",
        ),
    ]


def _arrows(width: int, height: int, narrow: bool, color: str) -> list[Spec]:
    """The layers, for rows that `_tips` and `_spread` have placed."""
    tips = [
        tooltip("feature", "Feature"),
        tooltip("x", "Loading across", ".4~g"),
        tooltip("y", "Loading up", ".4~g"),
    ]
    middle = {"x2": {"value": width / 2}, "y2": {"value": height / 2}}
    at_tip = {**_pixels(x="tip_x", y="tip_y"), "tooltip": tips}
    label = {**_pixels(x="label_x", y="label_y"), "text": {"field": "feature"}, "tooltip": tips}
    font: Spec = {
        "align": {"expr": "datum.side < 0 ? 'right' : datum.side > 0 ? 'left' : 'center'"},
        **{"baseline": "middle", "fontSize": 12, "limit": _label_limit(narrow)},
    }
    halo: Spec = {
        "color": "white",
        "stroke": "white",
        "strokeWidth": 3,
        "strokeJoin": "round",
        "opacity": 0.85,
    }
    leader = _pixels(x="tip_x", y="tip_y", x2="label_x - 2 * datum.side", y2="label_y")
    head = {**at_tip, "angle": quantity("angle", scale=None)}
    return [
        layer("rule", leader, [{"filter": "abs(datum.label_y - datum.wanted) > 4"}], color=GREY),
        layer("rule", {**at_tip, **middle}, color=color, strokeWidth=1.5),
        layer("text", label, **font, **halo),
        layer("point", head, shape=_ARROWHEAD, filled=True, color=color, size=130, opacity=1),
        layer("text", label, **font, color=INK),
    ]


def _frame(x: str, y: str) -> Spec:
    """Two unseen corners, which set the axes to run from -x to x and from -y to y."""
    corners = [*calculate(signs="[-1, 1]"), {"flatten": ["signs"], "as": ["sign"]}]
    corners += calculate(x=f"datum.sign * {x}", y=f"datum.sign * {y}")
    return layer("point", {}, [{"sample": 1}, *corners], size=0, opacity=0)


def features(narrow: bool) -> Spec:
    """From `Figures.loadings`, and the choice of two axes."""
    width, height = (300, 300) if narrow else (720, 440)
    transform = _longest(_ON_Y) + calculate(dx="datum.x", dy="datum.y")
    return chart(
        *(width, height, _PLANE, transform + _tips(width, height, narrow) + _spread(narrow)),
        _frame(f"{width / 2} / datum.zoom", f"{height / 2} / datum.zoom"),
        *_arrows(width, height, narrow, BLUE),
    )


def features_on_a_line(narrow: bool) -> Spec:
    """For a single component: each arrow on a line of its own."""
    y = feature_names({"field": "x", "op": "min", "order": "descending"}, _label_limit(narrow))
    x = quantity("x", scale={"zero": True}, axis=_AXIS)
    tips = [tooltip("feature", "Feature"), tooltip("x", "Loading", ".4~g")]
    head = {"expr": "datum.x < 0 ? 'triangle-left' : 'triangle-right'"}
    return chart(
        *(200 if narrow else 480, {"step": 26}, {"x": x, "y": y, "tooltip": tips}),
        _longest("0"),
        layer("rule", {"x2": {"datum": 0}}, color=BLUE, strokeWidth=1.5),
        layer("point", {}, shape=head, filled=True, color=BLUE, size=90, opacity=1),
    )


def _colors(coloring: Coloring | None, narrow: bool) -> Spec:
    if coloring is None:
        return {"color": {"value": BLUE}}
    legend: Spec = {
        **{"title": coloring.column, "labelFontSize": 12, "titleFontSize": 12, "symbolOpacity": 1},
        **({"orient": "bottom", "labelLimit": 80} if narrow else {}),
    }
    if coloring.categories is None:
        if coloring.time_format:
            legend["labelExpr"] = f"utcFormat(datum.value, '{coloring.time_format}')"
        grey = {"test": "!isValid(datum.color)", "value": GREY}
        return {"color": quantity("color", scale={"scheme": "viridis"}, legend=legend, condition=grey)}
    field = {"field": "color", "type": "nominal", "legend": legend}
    legend |= {"columns": 3} if narrow else {}
    count = len(coloring.categories)
    domain = coloring.categories + ([] if coloring.rest is None else [coloring.rest])
    return {
        "color": {**field, "scale": {"domain": domain, "range": [*PALETTE[:count], GREY]}},
        "shape": {**field, "scale": {"domain": domain, "range": [*_SHAPES[:count], "circle"]}},
    }


def _points(columns: list[str], coloring: Coloring | None, narrow: bool, *shown: str) -> list[Spec]:
    scores = " + ', ' + ".join(f"format({expression}, '.4~g')" for expression in shown)
    # The colon keeps a column called "image" or "title" from being read as an order to the tooltip.
    entries = [f"{json.dumps(name + ':')}: datum.labels[{i}]" for i, name in enumerate(columns)]
    entries += [f"'Scores': {scores}", "'T²': format(datum.t2, '.4~g')"]
    entries += ["'Reconstruction error': format(datum.error, '.4~g')"]
    described = calculate(tip="{" + ", ".join(entries) + "}")
    encoding = {**_colors(coloring, narrow), "tooltip": {"field": "tip"}}
    ring = {"opacity": only_if("datum.strong && datum.excess > 1")}
    size = {"expr": f"clamp({600 if narrow else 1000} / sqrt(datum.count), 16, 60)"}
    return [
        layer("point", ring, color=INK, size=170, strokeWidth=1),
        layer("point", encoding, described, filled=True, size=size, opacity=0.7, invalid=None),
    ]


def biplot(narrow: bool, columns: list[str], coloring: Coloring | None) -> Spec:
    """From `Figures.loadings` and a preview's points together, and the choice of two axes.

    Both axes have one scale, so distances are true, unless that would flatten the points into a line. Where
    an axis is stretched the arrows shrink by as much, so that a point's projection on an arrow still
    estimates that feature.
    """
    width, height = (300, 300) if narrow else (720, 480)
    widest = "max(datum.choice.x.spread, datum.choice.y.spread)"
    shrinks = calculate(
        **{f"shrink_{c}": f"min(1, {_FLATTEST} * datum.choice.{c}.spread / {widest})" for c in "xy"},
        **{f"unit_{c}": f"datum.shrink_{c} / datum.choice.{c}.divisor" for c in "xy"},
    )
    # The sample sets the axes, since one gross outlier would squeeze it into a dot. Others stop at the edge.
    placed = [
        _IS_POINT,
        *calculate(
            reach=f"datum.sampled * max(abs({_ON_X}) / datum.unit_x / {width},"
            f" abs({_ON_Y}) / datum.unit_y / {height})"
        ),
        over_all(farthest=("max", "reach"), count=("count", "reach")),
        *calculate(
            step=f"1.06 * (datum.farthest || 1 / {height})",
            end_x=f"datum.step * {width} * datum.unit_x",
            end_y=f"datum.step * {height} * datum.unit_y",
            x=f"clamp({_ON_X}, -datum.end_x, datum.end_x)",
            y=f"clamp({_ON_Y}, -datum.end_y, datum.end_y)",
        ),
    ]
    points = [_frame("datum.end_x", "datum.end_y"), *_points(columns, coloring, narrow, _ON_X, _ON_Y)]
    shrunk = _longest(_ON_Y) + calculate(dx="datum.x * datum.shrink_x", dy="datum.y * datum.shrink_y")
    return chart(
        *(width, height, _PLANE, shrinks),
        {"transform": placed, "layer": points},
        {
            "transform": shrunk + _tips(width, height, narrow) + _spread(narrow),
            "layer": _arrows(width, height, narrow, INK),
        },
    )


def scores_on_a_line(narrow: bool, columns: list[str], coloring: Coloring | None) -> Spec:
    """For a single component. Points are spread upwards at random, so that they can be told apart."""
    transform: list[Spec] = [
        _IS_POINT,
        {"window": [{"op": "row_number", "as": "number"}]},
        over_all(count=("count", "number")),
        *calculate(x=_ON_X, y="datum.number * 0.618034 % 1"),
    ]
    y = quantity("y", axis=None, scale={"domain": [-0.1, 1.1], "nice": False})
    encoding = {"x": quantity("x", axis=_AXIS, scale={"zero": False}), "y": y}
    return chart(300 if narrow else 720, 150, encoding, transform, *_points(columns, coloring, narrow, _ON_X))
