"""The keyword options of the Python API. SQL holds their defaults and checks their values."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from madpca.errors import InputError
from madpca.text import suggestion

Method = Literal["auto", "aggregates", "blocks", "numpy", "client"]
Solver = Literal["auto", "covariance", "gram", "randomized"]
Missing = Literal["drop", "mean", "error"]
Layout = Literal["columns", "array", "vector"]
Names = Sequence[str] | str | None


class PrecisionOptions(TypedDict, total=False):
    """Whether products may be taken in single precision."""

    single_precision: bool | None


class ScanOptions(PrecisionOptions, total=False):
    """How the rows are read."""

    method: Method | None
    memory_mb: int | None


class MomentsOptions(ScanOptions, total=False):
    """Which rows and columns count."""

    features: Names
    exclude: Names
    ddof: int | None
    missing: Missing | None
    group_by: Names
    weights: str | None
    sample: float | None
    seed: int | None


class ComponentOptions(PrecisionOptions, total=False):
    """Which matrix is decomposed, and how much of it is kept."""

    n_components: int | None
    variance: float | None
    center: bool | None
    scale: bool | None
    whiten: bool | None


class FitOptions(MomentsOptions, ComponentOptions, total=False):
    """Everything that `fit` takes."""

    solver: Solver | None
    extra_passes: int | None


class ScoreOptions(TypedDict, total=False):
    """Which columns `scores` gives."""

    keep: Names
    n_components: int | None
    layout: Layout | None
    diagnostics: bool
    alpha: float


class PreviewOptions(TypedDict, total=False):
    """What is shown of a source."""

    color: str | None
    keep: Names
    n_points: int | None
    n_outliers: int | None
    alpha: float | None


def as_list(names: Names) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(names)


def check_names(given: Mapping[str, object], kind: type) -> None:
    unknown = sorted(set(given) - set(kind.__annotations__))
    if unknown:
        raise InputError(
            f"there is no option {unknown[0]!r}",
            suggestion(unknown[0], kind.__annotations__)
            or f"The options are {', '.join(kind.__annotations__)}.",
        )
