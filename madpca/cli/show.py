"""Commands that show a model, in the terminal or as a page."""

from pathlib import Path
from typing import Any

import madpca
from madpca.cli.common import Database, Integer, StoredModel, say
from madpca.options import PreviewOptions


def read_key(text: str) -> dict[str, Any]:
    """The value of `--group-key`."""
    from madpca.memory.group_keys import exact_key

    try:
        return {**exact_key(text)}
    except (TypeError, ValueError) as error:
        raise madpca.InputError(f"the group key must be a JSON object, not {text}") from error


def _read_model(db: Database, name: str, group_key: str | None) -> "madpca.Model":
    """The model, or the one group of it that `--group-key` names."""
    return db.model(name) if group_key is None else db.model(name).group(read_key(group_key))


def show(
    db: Database,
    model: StoredModel,
    /,
    *,
    json: bool = False,
    threshold: float = 0.9,
    n_components: Integer = 6,
    n_features: Integer = 12,
    group_key: str | None = None,
) -> None:
    """Print a model's variance and leading loadings.

    Args:
        json: Print all of its numbers as one JSON document instead.
        threshold: Count the components that reach this share of the variance.
        n_components: Show the loadings of at most this many components.
        n_features: Show at most this many features.
        group_key: Only this group, as a JSON object.
    """
    from madpca.report.figures import Figures
    from madpca.report.terminal import print_json, print_model

    found = _read_model(db, model, group_key)
    groups = [Figures(group, n_components, n_features, threshold) for group in found.groups()]
    (print_json if json else print_model)(found, groups)


def report(
    db: Database,
    model: StoredModel,
    /,
    *,
    output: Path,
    source: str | None = None,
    options: PreviewOptions,
    threshold: float = 0.9,
    n_components: Integer = 10,
    n_features: Integer = 30,
    group_key: str | None = None,
) -> None:
    """Write a model's charts and tables to one HTML page, which needs no network.

    Args:
        output: The file to write or overwrite.
        source: Add scores and outliers of this table or view. Without it the page holds no rows.
        threshold: The share of the variance to mark, in (0, 1].
        n_components: Show at most this many components, and judge outliers by them.
        n_features: Show at most this many features in the heat map.
        group_key: Only this group, as a JSON object.
    """
    written = _read_model(db, model, group_key).report(
        output, source, threshold=threshold, n_components=n_components, n_features=n_features, **options
    )
    say(f"Wrote {written}")
