"""A model in a notebook: plain HTML, which needs no script and so also shows in a saved notebook."""

from __future__ import annotations

from typing import TYPE_CHECKING

from madpca.report.figures import Figures
from madpca.report.templates import render

if TYPE_CHECKING:
    from madpca.api.model import Model

_MOST_GROUPS = 20


def display(model: Model) -> str:
    groups = [Figures(group, n_components=8, n_features=12) for group in model.groups()[:_MOST_GROUPS]]
    return render("notebook.html", model=model, groups=groups)
