"""A model in the terminal, for people and for scripts."""

import json
import math
import shlex

from madpca.db.session import Floats
from madpca.memory.model import InMemoryModel
from madpca.report.figures import Figures, amount, counted, options_in_words, percent, size_in_words
from madpca.terminal import console, print_rows
from madpca.text import cell

_BAR_WIDTH = 30
_MOST_BARS, _MOST_GROUPS = 12, 40


def _say(text: str) -> None:
    if text:
        console.print(text, soft_wrap=True)


def _bar(share: float) -> str:
    whole, eighths = divmod(round(share * _BAR_WIDTH * 8), 8)
    return "#" * whole if console.options.ascii_only else "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()


def print_model(model: InMemoryModel, groups: list[Figures]) -> None:
    console.print(f"{cell(model.name)}: PCA of {cell(model.source)}", style="bold", soft_wrap=True)
    _say(f"Options: {options_in_words(model)}")
    _say(f"Rows: {size_in_words([figures.model for figures in groups])}")
    if len(groups) == 1:
        _print_group(groups[0])
        return
    console.print()
    columns = ["group", "rows".rjust(9), "kept", f"to {groups[0].target}", "   PC1", ""]
    rows = [
        [
            g.label,
            amount(g.model.n_samples_).rjust(9),
            g.model.n_components_,
            g.needed or g.needed_in_words,
            percent(g.shares[0]).rjust(6),
            _bar(g.shares[0] / 2),
        ]
        for g in groups[:_MOST_GROUPS]
    ]
    print_rows(columns, rows, counted(len(groups), "group"))
    _say(f"... and {len(groups) - _MOST_GROUPS:,} more" if len(groups) > _MOST_GROUPS else "")
    _say(f"\nFor the loadings of one, add: --group-key {shlex.quote(cell(model.group_keys[0]))}")


def _print_group(figures: Figures) -> None:
    model = figures.model
    _say(figures.label and f"Group: {figures.label}")
    kept = f"{counted(model.n_components_, 'component')} of {counted(model.n_features_in_, 'feature')}"
    _say(f"Kept: {kept}, with {percent(figures.kept_share)} of the variance")
    _say(f"Components to reach {figures.target}: {figures.needed_in_words}")
    _say(figures.warning())
    console.print()
    shown = min(model.n_components_, max(_MOST_BARS, figures.k))
    # Against the largest, since a wide model's shares are all small.
    rows = [
        [
            f"PC{i + 1}",
            float(figures.eigenvalues[i]),
            percent(share).rjust(6),
            percent(figures.cumulative[i]).rjust(10),
            _bar(share / (figures.shares[0] or 1)),
        ]
        for i, share in enumerate(figures.shares[:shown])
    ]
    print_rows(["component", "eigenvalue", " share", "cumulative", ""], rows, "Variance")
    _say(f"... and {model.n_components_ - shown:,} more" if model.n_components_ > shown else "")
    console.print()
    columns = ["feature", *(f"PC{i + 1}".rjust(6) for i in range(figures.k))]
    rows = [[figures.names[j], *(f"{v:6.3f}" for v in figures.components[:, j])] for j in figures.leading]
    print_rows(columns, rows, "Loadings")
    _say(figures.cuts()["components"])


def _listed(values: Floats) -> list[float | None]:
    """JSON has no NaN, so what the model does not know is null."""
    return [None if math.isnan(value) else value for value in values.tolist()]


def _group_document(figures: Figures) -> dict[str, object]:
    model = figures.model
    return {
        "group_key": model.group_keys[0],
        "n": None if math.isnan(model.n_samples_) else model.n_samples_,
        "rows_dropped": model.rows_dropped_,
        "n_components": model.n_components_,
        "components_to_threshold": figures.needed,
        "total_variance": model.total_variance_,
        "eigenvalues": figures.eigenvalues.tolist(),
        "proportion": figures.shares.tolist(),
        "cumulative": figures.cumulative.tolist(),
        "features": model.feature_names_in_.tolist(),
        "center": _listed(model.center_),
        "scale": _listed(model.scale_),
        "mean": _listed(model.mean_),
        "std_dev": _listed(model.std_dev_),
        "components": model.components_.tolist(),
    }


def print_json(model: InMemoryModel, groups: list[Figures]) -> None:
    document = {
        "model": model.name,
        "source": model.source,
        "options": model.options,
        "method": model.method,
        "solver": model.solver,
        "created_at": model.created_at.isoformat(),
        "threshold": groups[0].threshold,
        "groups": [_group_document(figures) for figures in groups],
    }
    print(json.dumps(document, allow_nan=False))
