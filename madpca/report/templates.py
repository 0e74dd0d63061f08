"""The HTML templates of this folder. They escape every value."""

from collections.abc import Sequence

import jinja2

from madpca.memory.model import InMemoryModel
from madpca.report import figures
from madpca.text import cell

_MOST_NOTEBOOK_GROUPS = 20
_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("madpca.report", "html"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_ENVIRONMENT.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
_ENVIRONMENT.filters.update(
    aligned=figures.aligned,
    amount=figures.amount,
    cell=cell,
    counted=figures.counted,
    number=figures.number,
    options=figures.options_in_words,
    percent=figures.percent,
    size=figures.size_in_words,
)


def render(name: str, **values: object) -> str:
    return _ENVIRONMENT.get_template(name).render(values)


def render_for_notebook(model: InMemoryModel, groups: Sequence[InMemoryModel]) -> str:
    """Plain HTML, which needs no script and so also shows in a saved notebook."""
    shown = [
        figures.Figures(group, n_components=8, n_features=12) for group in groups[:_MOST_NOTEBOOK_GROUPS]
    ]
    return render("notebook.html", model=model, groups=shown)
