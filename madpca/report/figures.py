"""The numbers of one group that are worth showing, and the words that go with them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np

from madpca.errors import InputError
from madpca.memory.model import InMemoryModel
from madpca.text import cell

Row = dict[str, Any]
MOST_ARROWS = 10
MOST_BARS = 30
MOST_COMPONENTS = 10
# As in the server's choice of components for the option `variance`.
ROUNDING = 1e-12


def check_count(name: str, value: object, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")


def short(value: float) -> float:
    """More digits would only make the page larger."""
    return float(f"{value:.8g}")


def number(value: float) -> str:
    return "unknown" if np.isnan(value) else cell(float(value))


def aligned(value: float, typical: float) -> str:
    """With the decimals that suit a typical value of its column, so that the points line up."""
    return (
        f"{value:,.{max(0, 2 - int(np.floor(np.log10(typical))))}f}"
        if 1e-5 < typical < 1e9
        else f"{value:.2e}"
    )


def percent(share: float) -> str:
    """Only all of it reads as 100%, and only none as 0%."""
    if ROUNDING < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 - ROUNDING else f"{share:.1%}"


def amount(count: float) -> str:
    """An imported model does not know how many rows it had."""
    return "unknown" if np.isnan(count) else f"{count:,.12g}"


def counted(count: float, noun: str) -> str:
    return f"{amount(count)} {noun}{'' if count == 1 else 's'}"


def group_label(key: Mapping[str, object]) -> str:
    """Floats keep all their digits, or two groups could read the same."""
    values = ("NULL" if v is None else repr(v) if isinstance(v, float) else cell(v) for v in key.values())
    return ", ".join(f"{cell(name)} = {value}" for name, value in zip(key, values, strict=True))


def options_in_words(model: InMemoryModel) -> str:
    options = model.options
    words = [
        "centred" if options["center"] else "not centred",
        "scaled" if options["scale"] else "not scaled",
    ]
    words += ["whitened"] if options["whiten"] else []
    others = ("n_components", "variance", "ddof", "missing", "group_by", "weights", "sample", "seed")
    return ", ".join(
        words + [f"{n} = {cell(options[n])}" for n in others if options.get(n) not in (None, [])]
    )


def size_in_words(groups: Sequence[InMemoryModel]) -> str:
    n = sum(group.n_samples_ for group in groups)
    if np.isnan(n):
        return "unknown"
    dropped = f"{sum(group.rows_dropped_ for group in groups):,} dropped"
    return (
        f"a weight of {amount(n)}, {dropped}"
        if groups[0].options.get("weights")
        else f"{amount(n)} used, {dropped}"
    )


class Figures:
    """One group, cut to at most `n_components` components and `n_features` leading features."""

    def __init__(
        self,
        model: InMemoryModel,
        n_components: int = MOST_COMPONENTS,
        n_features: int = 30,
        threshold: float = 0.9,
    ) -> None:
        check_count("n_components", n_components)
        check_count("n_features", n_features)
        if not isinstance(threshold, int | float | np.floating) or not 0 < threshold <= 1:
            raise InputError(f"threshold must be in (0, 1], not {threshold!r}", "Write 90% as 0.9.")
        self.model = model
        self.threshold = float(threshold)
        self.target = f"{self.threshold * 100:.10g}%"
        self.label = group_label(model.group_keys[0])
        self.components = model.components_[:n_components]
        self.k = len(self.components)
        self._most_features = n_features
        # An imported or truncated model knows only the leading eigenvalues.
        self.eigenvalues = model.eigenvalues_[~np.isnan(model.eigenvalues_)]
        self.shares = self.eigenvalues / (model.total_variance_ or 1)
        self.cumulative = np.minimum(self.shares.cumsum(), 1)
        self.kept_share = float(self.cumulative[model.n_components_ - 1])
        # The fewest components that reach the threshold, if the known ones do.
        reaching = np.flatnonzero(self.cumulative >= self.threshold - ROUNDING)
        self.needed = int(reaching[0]) + 1 if len(reaching) else None

    @cached_property
    def names(self) -> list[str]:
        return [cell(name) for name in self.model.feature_names_in_]

    @property
    def needed_in_words(self) -> str:
        if not self.model.total_variance_:
            return "no variance"
        return f"more than {len(self.eigenvalues)}" if self.needed is None else str(self.needed)

    @cached_property
    def leading(self) -> list[int]:
        """Every feature, or else each component's largest in turn, listed by component."""
        if len(self.names) <= self._most_features:
            return list(range(len(self.names)))
        rankings = [iter(row) for row in np.argsort(-np.abs(self.components), axis=1, kind="stable").tolist()]
        chosen_by: dict[int, int] = {}
        for turn in range(self._most_features):
            chosen_by[next(j for j in rankings[turn % self.k] if j not in chosen_by)] = turn % self.k
        return sorted(chosen_by, key=chosen_by.__getitem__)

    def spectrum(self) -> list[Row]:
        """A row per known eigenvalue. The cumulative share keeps its digits, to compare with a threshold."""
        return [
            {
                "n": n,
                "eigenvalue": short(e),
                "share": short(s),
                "percent": percent(s),
                "cumulative": c,
                "kept": n <= self.model.n_components_,
            }
            for n, (e, s, c) in enumerate(
                zip(self.eigenvalues, self.shares, self.cumulative.tolist(), strict=True), 1
            )
        ]

    def loadings(self) -> list[Row]:
        """The leading features, with their `row` in the heat map, and any others with a long arrow."""
        places = {j: row for row, j in enumerate(self.leading)}
        wanted = set(places)
        if len(wanted) < len(self.names):
            squares = self.components**2
            for a, b in list(combinations(squares, 2)) or [(squares[0], 0)]:
                wanted.update(np.argsort(-(a + b))[:MOST_ARROWS].tolist())
        return [
            {"feature": self.names[j], "row": places.get(j), "v": [short(v) for v in self.components[:, j]]}
            for j in sorted(wanted)
        ]

    def axes(self) -> list[Row]:
        """Each component as an axis. Scores have been divided by `divisor`."""
        spreads = [short(np.sqrt(e or self.eigenvalues[0] or 1)) for e in self.eigenvalues[: self.k]]
        return [
            {
                "index": i,
                "title": f"PC{i + 1} ({percent(self.shares[i])})",
                "spread": spread,
                "divisor": spread if self.model.options["whiten"] else 1,
            }
            for i, spread in enumerate(spreads)
        ]

    def cuts(self) -> dict[str, str]:
        """What each chart leaves out, in a sentence, or nothing."""
        p, known, kept = len(self.names), len(self.eigenvalues), self.model.n_components_
        unknown = f"The model knows {known} of the {p} eigenvalues." if known < p else ""
        bars = f"Shown: the first {MOST_BARS} of {p}." if known > MOST_BARS else unknown
        bars += " Grey ones were not kept." if kept < min(known, MOST_BARS) else ""
        parts = [f"the {len(self.leading)} leading features of {p}"] if len(self.leading) < p else []
        parts += [f"the first {self.k} components of {kept}"] if self.k < kept else []
        return {
            "components": f"Shown: {' and '.join(parts)}." if parts else "",
            "variances": bars.strip(),
            "cumulative": unknown,
            "arrows": f"Shown: the {MOST_ARROWS} longest arrows of {p}." if p > MOST_ARROWS else "",
        }

    def warning(self) -> str:
        """Unscaled features in mixed units are the commonest way to a meaningless PCA."""
        model = self.model
        if model.options["scale"] or len(self.names) < 3 or not model.total_variance_:
            return ""
        shares = np.nan_to_num(model.std_dev_) ** 2 / model.total_variance_
        if shares.max() < 0.9:
            return ""
        return (
            f"{self.names[shares.argmax()]} alone has {percent(shares.max())} of the variance."
            " If the features have different units, refit with scale."
        )
