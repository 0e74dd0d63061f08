"""The command that writes a report."""

from pathlib import Path

from madpca.cli.common import Database, Integer, Names, StoredModel, say
from madpca.cli.show import read_model


def report(
    db: Database,
    model: StoredModel,
    /,
    *,
    output: Path,
    source: str | None = None,
    color: str | None = None,
    keep: Names = None,
    n_points: Integer | None = None,
    n_outliers: Integer | None = None,
    alpha: float | None = None,
    threshold: float = 0.9,
    n_components: Integer = 10,
    n_features: Integer = 30,
    group_key: str | None = None,
) -> None:
    """Write a model's charts and tables to one HTML page, which needs no network.

    Args:
        output: The file to write or overwrite.
        source: Add scores and outliers of this table or view. Without it the page holds no rows.
        color: The column of the source that colours the points.
        keep: Columns of the source that label a row. Default: its keys.
        n_points: Rows to draw, for each group. Default: 2000, and fewer with many groups.
        n_outliers: Outliers to list, for each group. Default: 10.
        alpha: The share of ordinary rows that count as outliers. Default: 0.01.
        threshold: The share of the variance to mark, in (0, 1].
        n_components: Show at most this many components, and judge outliers by them.
        n_features: Show at most this many features in the heat map.
        group_key: Only this group, as a JSON object.
    """
    written = read_model(db, model, group_key).report(
        output,
        source=source,
        color=color,
        keep=keep,
        n_points=n_points,
        n_outliers=n_outliers,
        alpha=alpha,
        threshold=threshold,
        n_components=n_components,
        n_features=n_features,
    )
    say(f"Wrote {written}")
