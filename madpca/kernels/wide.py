"""The wide solvers' work on rows, dense or sparse. sql/solvers/types.sql describes the JSON they take."""

from __future__ import annotations

import json
import struct
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    Floats = np.typing.NDArray[np.float64]
    Flags = np.typing.NDArray[np.bool_]

_MOST_PASSES = 300
_PASSES_TO_HALVE_THE_ERROR = 30
_EXPLAINED = 1e-10  # of each feature's variance: what is left is rounding


class Layout(NamedTuple):
    width: int
    is_weighted: bool
    is_sparse: bool
    fills_gaps: bool

    @classmethod
    def parse(cls, text: str) -> Layout:
        return cls(**json.loads(text))


class Recipe:
    """How rows become z, where z.T @ z is the matrix to decompose."""

    def __init__(self, text: str) -> None:
        fields = json.loads(text)
        self.wanted, self.divisor = int(fields["wanted"]), float(fields["divisor"])
        self.centers, self.is_graded = bool(fields["centers"]), bool(fields["is_graded"])
        self.mean, self.residual, self.scale, self.diagonal = (
            np.array(fields[name], np.float64) for name in ("mean", "residual", "scale", "diagonal")
        )


class Dense:
    """The usable rows of a block of float64 values. `gaps` counts what the other rows lacked."""

    def __init__(self, block: bytes, layout: Layout) -> None:
        cells = np.frombuffer(block).reshape(-1, layout.width + layout.is_weighted)
        weights = cells[:, -1] if layout.is_weighted else np.ones(len(cells))
        x = cells[:, : layout.width]
        is_whole = np.asarray(np.isfinite(x).all(axis=1))
        usable = np.isfinite(weights) & (~np.isinf(x).any(axis=1) if layout.fills_gaps else is_whole)
        self.dropped = int((~usable).sum())
        self.gaps = _count_gaps(np.column_stack([x[~usable], weights[~usable]]))
        self.x, self.weights = (x[usable], weights[usable]) if self.dropped else (x, weights)
        self.absent = None if is_whole[usable].all() else np.isnan(self.x)

    def _deviations(self, anchor: Floats, shift: Floats | float) -> Floats:
        deviations = self.x - anchor
        deviations -= shift
        if self.absent is not None:
            deviations[self.absent] = 0
        return deviations

    def summary(self) -> Floats:
        present = np.ones(self.x.shape, bool) if self.absent is None else ~self.absent
        counts = np.einsum("i,ij->j", self.weights, present)
        # A real value, so that a constant feature gives exact zeros.
        anchor = np.nan_to_num(self.x[present.argmax(axis=0), np.arange(len(counts))])
        shift = self.weights @ self._deviations(anchor, 0) / np.where(counts, counts, 1)
        return np.array([counts, anchor, shift, self.weights @ self._deviations(anchor, shift) ** 2])

    def centred(self, recipe: Recipe) -> Floats:
        deviations = self._deviations(recipe.mean, recipe.residual)
        return deviations if recipe.centers else deviations + recipe.mean

    def multiply(self, vectors: Floats, recipe: Recipe) -> Floats:
        z = self.centred(recipe)
        return (vectors @ z.T * self.weights) @ z


class Sparse:
    """The same for sparsevec values in their binary form, each followed by a weight. NULL has length 0."""

    def __init__(self, block: bytes, layout: Layout) -> None:
        offsets, at = [], 0
        while at < len(block):  # length, count of entries, a spare word, columns, values, weight
            offsets.append(at // 4)
            at += 20 + 8 * struct.unpack_from(">I", block, at + 4)[0]
        if at != len(block):
            raise ValueError("the last sparsevec of the block is cut short")
        words, starts = np.frombuffer(block, ">i4"), np.array(offsets)
        ends = starts + 3 + 2 * words[starts + 1]
        weights = words[ends[:, None] + [0, 1]].view(">f8")[:, 0].astype(np.float64)
        absent = words[starts] == 0
        usable = np.isfinite(weights) & (~absent | layout.fills_gaps)
        self.dropped = int((~usable).sum())
        self.gaps = np.append(np.full(layout.width, (absent & ~usable).sum()), _count_gaps(weights[:, None]))
        self.weights, self.absent, self.width = weights[usable], absent[usable], layout.width
        starts = starts[usable]
        counts = words[starts + 1].astype(np.intp)
        self.rows = np.repeat(np.arange(len(starts)), counts)
        places = np.arange(len(self.rows)) + (starts + 3 - (counts.cumsum() - counts))[self.rows]
        self.columns = words[places].astype(np.intp)
        if (self.columns >= layout.width).any():  # np.bincount would make room for it
            raise ValueError(f"a sparsevec has an entry beyond its {layout.width} dimensions")
        self.values = words.view(">f4")[places + counts[self.rows]].astype(np.float64)

    def _by_column(self, entries: Floats | None) -> Floats:
        return np.bincount(self.columns, entries, self.width).astype(np.float64, copy=False)

    def summary(self) -> Floats:
        count = self.weights[~self.absent].sum()
        weights = self.weights[self.rows]
        has_zeros = self._by_column(None) < (~self.absent).sum()
        zeros = np.where(has_zeros, np.maximum(count - self._by_column(weights), 0), 0)
        anchor = np.zeros(self.width)
        anchor[self.columns] = self.values
        anchor[has_zeros] = 0
        deviations = self.values - anchor[self.columns]
        shift = self._by_column(weights * deviations) / (count or 1)
        squares = self._by_column(weights * (deviations - shift[self.columns]) ** 2) + zeros * shift**2
        return np.array([np.full(self.width, count), anchor, shift, squares])

    def centred(self, recipe: Recipe) -> Floats:
        x = np.outer(self.absent, recipe.mean)
        x[self.rows, self.columns] = self.values
        return x - recipe.mean - recipe.residual if recipe.centers else x

    def multiply(self, vectors: Floats, recipe: Recipe) -> Floats:
        """A row is its entries plus a multiple of the mean, so centring never fills it in."""
        multiples = self.absent - float(recipe.centers)
        products = np.empty(vectors.shape)
        for i, vector in enumerate(vectors):
            scores = np.bincount(self.rows, self.values * vector[self.columns], len(self.weights))
            scores = (scores + multiples * (vector @ recipe.mean)) * self.weights
            products[i] = (
                self._by_column(self.values * scores[self.rows]) + (scores @ multiples) * recipe.mean
            )
        return products


def _count_gaps(cells: Floats) -> Floats:
    return np.where(np.isinf(cells).any(axis=0), np.inf, np.isnan(cells).sum(axis=0))


def _read(block: bytes, layout: Layout) -> Dense | Sparse:
    return Sparse(block, layout) if layout.is_sparse else Dense(block, layout)


def summarize(state: bytes | None, block: bytes, layout: Layout) -> bytes:
    """Adds a block to the totals and gaps, and to each feature's count, anchor, shift and squares."""
    rows, width = _read(block, layout), layout.width
    merged = np.zeros(4 + 5 * width) if state is None else np.frombuffer(state).copy()
    merged[: 4 + width] += np.append([rows.weights.sum(), len(rows.weights), rows.dropped], rows.gaps)
    if len(rows.weights):
        counts, anchor, shift, squares = merged[4 + width :].reshape(4, width)
        with np.errstate(all="ignore"):  # SQL names the feature that overflows
            added, new_anchor, new_shift, new_squares = rows.summary()
            anchor[counts == 0] = new_anchor[counts == 0]
            # Chan's formula, feature by feature, since with gaps to fill their counts differ.
            distance = (new_anchor - anchor) + (new_shift - shift)
            share = added / np.where(added, counts + added, 1)
            shift += distance * share
            squares += new_squares + distance * (distance * counts * share)
            counts += added
    return merged.tobytes()


def summary_vector(state: bytes) -> Floats:
    """The layout that `_moments_from_vector` reads, with only the diagonal of the products."""
    numbers = np.frombuffer(state)
    width = len(numbers) // 5
    totals, gaps = numbers[:3], numbers[3 : 4 + width]
    counts, anchor, shift, squares = numbers[4 + width :].reshape(4, width)
    if not counts.all():  # a feature with no values has no mean to fill its gaps
        gaps = gaps + np.append(counts == 0, 0) * totals[1]
        totals = np.array([0, 0, totals[1] + totals[2]])
    return np.concatenate([totals, anchor, shift, gaps, squares])


def standardize(block: bytes, layout: Layout, recipe: Recipe) -> Floats:
    """The matrix z of a block that holds all the rows."""
    rows = _read(block, layout)
    z = rows.centred(recipe)
    z[:, recipe.diagonal == 0] = 0  # a constant may still vary in its last bits
    z /= recipe.scale
    z *= np.sqrt(rows.weights / recipe.divisor)[:, None]
    return z


def to_problem(n: float, products: Floats, recipe: Recipe) -> Floats:
    """What the SQL function `_problems` gives, from the triangle of the products of n rows."""
    width = len(recipe.scale)
    problem = np.concatenate([[width, recipe.wanted, recipe.is_graded], products])
    varies = recipe.diagonal > 0  # a constant may still vary in its last bits
    for i in range(width):
        row = problem[3 + i * (i + 1) // 2 :][: i + 1]
        if not recipe.centers:
            row += n * recipe.mean[i] * recipe.mean[: i + 1]
        row /= recipe.divisor * recipe.scale[i] * recipe.scale[: i + 1]
        row *= varies[: i + 1] & varies[i]
        row[i] = recipe.diagonal[i]
    return problem


class _Matrix:
    """z.T @ z over the features that vary, in units of its largest entry. Each product reads the rows."""

    def __init__(self, passes: Iterator[Iterable[Dense | Sparse]], recipe: Recipe) -> None:
        self._passes, self._recipe = passes, recipe
        self.varying: Flags = recipe.diagonal > 0
        self.unit = float(recipe.diagonal.max()) or 1.0
        self.diagonal = recipe.diagonal[self.varying] / self.unit
        self._factors: Floats = 1 / (
            recipe.scale[self.varying] * np.sqrt(self.unit) * np.sqrt(recipe.divisor)
        )

    def times(self, vectors: Floats) -> Floats:
        spread = np.zeros((len(vectors), len(self.varying)))
        products = np.zeros(spread.shape)
        spread[:, self.varying] = vectors * self._factors
        for rows in next(self._passes):
            products += rows.multiply(spread, self._recipe)
        return products[:, self.varying] * self._factors


def _passes(
    read: Callable[[], Iterable[bytes]], layout: Layout, spare_bytes: float
) -> Iterator[Iterable[Dense | Sparse]]:
    """The rows, again and again: from memory if they fit there, and else from the source."""
    kept: list[Dense | Sparse] = []

    def from_source() -> Iterator[Dense | Sparse]:
        nonlocal spare_bytes
        for block in read():
            kept.append(rows := _read(block, layout))
            spare_bytes -= len(block) * (3 if isinstance(rows, Sparse) else 1.2) + rows.gaps.nbytes
            if spare_bytes < 0:
                kept.clear()
            yield rows

    while True:
        yield kept or from_source()


def _new_directions(vectors: Floats, basis: Floats) -> Floats:
    """Orthonormal rows that span what `vectors` add to the orthonormal rows of `basis`."""
    lengths: Floats = np.linalg.norm(vectors, axis=1)
    vectors = vectors[lengths > 0] / lengths[lengths > 0, None]
    for least in (1e-12, 0.25):  # the second round removes the rounding of the first
        vectors -= vectors @ basis.T @ basis
        sizes, directions = np.linalg.eigh(vectors @ vectors.T)
        vectors = (directions[:, sizes > least] / np.sqrt(sizes[sizes > least])).T @ vectors
    return vectors


def _iterate(matrix: _Matrix, start: Floats) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Eigenvalues, vectors and relative residuals that improve with each pass (Knyazev's LOBPCG).

    Each step searches the current vectors, the previous ones and the residuals. Where the spectrum is flat,
    that takes about the square root of the passes that plain power iteration would.
    """
    size = len(start)
    basis = np.transpose(np.linalg.qr(start.T)[0])
    images = matrix.times(basis)
    while True:
        values, turns = np.linalg.eigh(basis @ images.T)
        values, turns = np.maximum(values[::-1][:size], 0), turns[:, ::-1]
        previous = turns[:, size:] @ np.linalg.qr(turns[:size, size:].T)[0]
        turns = np.hstack([turns[:, :size], previous]).T
        basis, images = turns @ basis, turns @ images
        residuals = images[:size] - values[:, None] * basis[:size]
        errors = np.linalg.norm(residuals, axis=1) / np.maximum(values, 1e-100)
        yield values, basis[:size], errors
        added = _new_directions(residuals[errors > 1e-11], basis)
        if not len(added):
            return
        basis, images = np.vstack([basis, added]), np.vstack([images, matrix.times(added)])


def solve_randomized(
    read: Callable[[], Iterable[bytes]], layout: Layout, recipe: Recipe, settings_json: str
) -> tuple[Floats, float, int]:
    """The solution, the tolerance reached and the passes made. Each call of `read` is one pass.

    Some eigenvalue lies within a vector's residual of its estimate, so the tolerance is a bound, not a guess.
    """
    settings = json.loads(settings_json)
    tolerance, extra_passes = settings["tolerance"], settings["extra_passes"]
    matrix = _Matrix(_passes(read, layout, settings["spare_bytes"]), recipe)
    width, wanted, varying = layout.width, recipe.wanted, len(matrix.diagonal)
    values, vectors = np.zeros(width), np.zeros((wanted, width))
    vectors[np.arange(varying, wanted), np.flatnonzero(~matrix.varying)[: max(wanted - varying, 0)]] = 1
    start = np.random.default_rng(settings["seed"]).standard_normal(
        (min(settings["vectors"], varying), varying)
    )
    reached: list[float] = []
    for found, basis, errors in _iterate(matrix, start) if varying else ():
        settled = int(np.logical_and.accumulate(errors <= tolerance).sum())
        unexplained = matrix.diagonal - found[:settled] @ basis[:settled] ** 2
        # The residual of a zero eigenvalue is never small beside it, but then the others explain everything.
        is_complete = (np.abs(unexplained) <= _EXPLAINED * matrix.diagonal).all()
        known = settled if is_complete else wanted
        reached.append(errors[: min(known, wanted)].max())
        values[:] = 0 if is_complete else np.nan
        values[: min(known, len(found))] = found[:known] * matrix.unit
        is_stuck = min(reached) > min(reached[:-_PASSES_TO_HALVE_THE_ERROR], default=np.inf) / 2
        is_spent = len(reached) >= (_MOST_PASSES if extra_passes is None else 2 + extra_passes)
        vectors[: min(wanted, varying), matrix.varying] = basis[:wanted]
        if reached[-1] <= tolerance or is_stuck or is_spent:
            break
    return (
        np.concatenate([[wanted], values, vectors.ravel()]),
        float(reached[-1] if reached else 0),
        len(reached),
    )
