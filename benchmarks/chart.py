"""Draw the performance page's chart: python -m benchmarks.chart SECONDS.json PICTURE.png"""

import json
import sys
from pathlib import Path

import altair

_OURS = {"numpy", "client", "blocks", "aggregates"}
_KINDS = {"madpca": "#0072b2", "export": "#e69f00", "plain SQL": "#888888"}

seconds_file, picture = sys.argv[1:]
bars = [
    {
        "shape": title.removeprefix("fit, "),
        "way": f"madpca, {way}" if way in _OURS else way,
        "kind": "madpca" if way in _OURS else "export" if "scikit-learn" in way else "plain SQL",
        "seconds": seconds,
    }
    for title, ways in json.loads(Path(seconds_file).read_text()).items()
    if title.startswith("fit, ")
    for way, seconds in ways.items()
    if not way.startswith("auto")
]
base = altair.Chart(altair.Data(values=bars), width=190).encode(
    altair.X(
        "seconds:Q",
        scale=altair.Scale(type="log", domain=[0.05, 50]),
        title="seconds (log scale)",
        axis=altair.Axis(values=[0.1, 1, 10]),
    ),
    altair.Y(
        "way:N",
        sort=altair.EncodingSortField("seconds", op="min"),
        title=None,
        axis=altair.Axis(labelLimit=300),
    ),
)
colors = altair.Color(
    "kind:N", scale=altair.Scale(domain=list(_KINDS), range=list(_KINDS.values())), legend=None
)
dots = base.mark_circle(size=90, opacity=1).encode(colors)
labels = base.mark_text(align="left", dx=8).encode(altair.Text("seconds:Q", format=".2f"))
shapes = list(dict.fromkeys(bar["shape"] for bar in bars))
(dots + labels).facet(column=altair.Column("shape:N", sort=shapes, title=None)).save(
    picture, scale_factor=1.5
)
