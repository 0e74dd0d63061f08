"""Fold packed chunks of rows into moments."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    Floats = np.typing.NDArray[np.float64]

_FLOAT_TYPES = {700: "f4", 701: "f8"}  # by PostgreSQL's type oid
_SEND_HEADER = struct.Struct(">7i")  # dimensions, has NULLs, type, then length and lower bound twice
_MEMORY_HEADER = struct.Struct("<7i")  # dimensions, where data starts, type, both lengths, both lower bounds
_FILL_HEADER = struct.Struct(">5i")  # as _SEND_HEADER, for one dimension
_FILL_CELL = np.dtype([("length", ">i4"), ("x", ">f8")])
_CUBE_POINT_FLAG = 0x80
_BAND = 256  # rows of the products that are updated at once
_LENGTH_WORD = 4  # which offsets in memory count, but which is not among the bytes


class Moments(NamedTuple):
    """The same fields as the SQL type `_moments`, whose triangle of products may lie in a square here."""

    n: float
    rows_used: float
    rows_dropped: float
    anchor: Floats
    shift: Floats
    gaps: Floats
    products: Floats


def fill_of(block: bytes) -> Floats | None:
    """The means that `_packing_kernel` put before the rows, if it did: a row of centers and a row of residuals."""
    if int.from_bytes(block[:4], "big") != 1:
        return None
    count = _FILL_HEADER.unpack_from(block)[3]
    return np.frombuffer(block, _FILL_CELL, count, _FILL_HEADER.size)["x"].astype(np.float64).reshape(2, -1)


def unpack(block: bytes) -> Floats:
    """The rows of a chunk, with NaN for NULL, from any of the three forms that `_packing_kernel` writes."""
    if (fill := fill_of(block)) is not None:
        block = block[_FILL_HEADER.size + fill.size * _FILL_CELL.itemsize :]
    if block[0] == _CUBE_POINT_FLAG:
        row = np.dtype([("header", ">u4"), ("x", ">f8", (block[3],))])
        return np.frombuffer(block, row)["x"].astype(np.float64)
    dimensions, _, type_oid, rows, _, width, _ = _SEND_HEADER.unpack_from(block)
    if dimensions == 2:
        cell = np.dtype([("length", ">i4"), ("x", ">" + _FLOAT_TYPES[type_oid])])
        cells = np.frombuffer(block, cell, offset=_SEND_HEADER.size)["x"]
        return cells.astype(_FLOAT_TYPES[type_oid]).reshape(rows, width)
    _, data_start, type_oid, rows, width, _, _ = _MEMORY_HEADER.unpack_from(block)
    if not data_start:
        values = np.frombuffer(block, "<" + _FLOAT_TYPES[type_oid], rows * width, _MEMORY_HEADER.size)
        return values.reshape(rows, width)
    bitmap = np.frombuffer(block, np.uint8, (rows * width + 7) // 8, _MEMORY_HEADER.size)
    present = np.unpackbits(bitmap, count=rows * width, bitorder="little").view(bool)
    x = np.full(rows * width, np.nan)
    x[present] = np.frombuffer(block, "<" + _FLOAT_TYPES[type_oid], offset=data_start - _LENGTH_WORD)
    return x.reshape(rows, width)


def to_cells(block: bytes) -> bytes:
    """The rows of a chunk as plain float64 values, which is how wide.py takes them."""
    return unpack(block).astype(np.float64, copy=False).tobytes()


def of_rows(x: Floats, weighted: bool) -> Moments:
    """The moments of the complete rows. If `weighted`, the last column holds the weights."""
    with np.errstate(all="ignore"):
        gaps = np.zeros(x.shape[1] + (not weighted))
        moments = _of_complete_rows(x, weighted, gaps)
        if np.isfinite(moments.shift).all():
            return moments
        complete = np.isfinite(x @ np.ones(x.shape[1]))
        dropped = x[~complete]
        gaps[: x.shape[1]] = np.where(np.isinf(dropped).any(axis=0), np.inf, np.isnan(dropped).sum(axis=0))
        return _of_complete_rows(x[complete], weighted, gaps)._replace(rows_dropped=len(dropped))


def _of_complete_rows(x: Floats, weighted: bool, gaps: Floats) -> Moments:
    rows, width = len(x), x.shape[1] - weighted
    if not rows:
        return Moments(0, 0, 0, np.zeros(width), np.zeros(width), gaps, np.zeros((width, width)))
    weights = x[:, width] if weighted else np.ones(rows)
    n = float(weights.sum())
    # A real row, so that a constant column gives exact zeros.
    anchor = x[weights.argmax() if weighted else rows // 2, :width].astype(np.float64)
    deviations = np.subtract(x[:, :width], anchor)
    shift = weights @ deviations / n
    if not np.isfinite(shift).all():
        return Moments(n, rows, 0, anchor, shift, gaps, np.full((width, width), np.nan))

    def sum_products(d: Floats) -> Floats:
        d = d * np.sqrt(weights)[:, None] if weighted else d
        return d.T @ d

    products = sum_products(deviations)
    if (n * shift**2 <= 0.97 * products.diagonal()).all():
        products -= np.outer(n * shift, shift)
    else:  # the anchor is so far from the mean that the subtraction above would lose digits
        products = sum_products(deviations - shift)
    return Moments(n, rows, 0, anchor, shift, gaps, products)


def merge(a: Moments, b: Moments) -> Moments:
    """Chan's formula. The anchors are subtracted first, which is exact when they are close."""
    n = a.n + b.n
    merged = a if a.n else b
    if a.n and b.n:
        with np.errstate(all="ignore"):
            distance = (b.anchor - a.anchor) + (b.shift - a.shift)
            weighted = distance * (a.n * (b.n / n))
            products = np.outer(weighted, distance)
            if a.products.ndim == 1:
                products = products[np.tri(len(distance), dtype=bool)]
            products += a.products
            products += b.products
            merged = a._replace(shift=a.shift + distance * (b.n / n), products=products)
    return merged._replace(
        n=n,
        rows_used=a.rows_used + b.rows_used,
        rows_dropped=a.rows_dropped + b.rows_dropped,
        gaps=a.gaps + b.gaps,
    )


def add_rows(
    total: Moments | None, x: Floats, weighted: bool, in_single: bool = False, fill: Floats | None = None
) -> Moments:
    """`total`, which may be overwritten, with the rows added."""
    if fill is not None:
        return _add_filled(total, x, weighted, fill)
    if not weighted and x.shape[1] >= _BAND:
        with np.errstate(all="ignore"):
            added = _add_in_place(total, x, np.float32 if in_single and x.itemsize == 4 else np.float64)
        if added:
            return added
    return merge(total, of_rows(x, weighted)) if total else of_rows(x, weighted)


def _add_filled(total: Moments | None, x: Floats, weighted: bool, fill: Floats) -> Moments:
    """Works on deviations, because at a large offset no float is near enough to the mean to stand in a gap."""
    center, residual = fill
    deviations = x.astype(np.float64)
    features = deviations[:, : len(center)]
    with np.errstate(all="ignore"):
        features -= center
        np.copyto(features, residual, where=np.isnan(features))
        added = add_rows(total and total._replace(anchor=total.anchor - center), deviations, weighted)
        return added._replace(anchor=center, shift=added.anchor + added.shift)


def _add_in_place(total: Moments | None, x: Floats, precision: type) -> Moments | None:
    """For wide rows, where temporary matrices cost as much as the products. None for gaps or extreme values."""
    rows, width = x.shape
    anchor = x[rows // 2].astype(np.float64)
    if not total or not total.n:
        dropped, gaps = (total.rows_dropped, total.gaps) if total else (0, np.zeros(width + 1))
        total = Moments(0, 0, dropped, anchor, np.zeros(width), gaps, np.zeros((width, width)))
    d: Floats = np.empty((rows + 1, width), precision)
    np.subtract(x, x[rows // 2], out=d[:-1], dtype=precision)
    shift = (np.ones(rows, precision) @ d[:-1] if d.itemsize == 8 else d[:-1].sum(0, np.float64)) / rows
    d[:-1] -= shift.astype(precision)
    # Chan's term for the distance between the means rides along as one more row.
    distance = (anchor - total.anchor) + (shift - total.shift)
    n = total.n + rows
    d[-1] = distance * np.sqrt(total.n * rows / n)
    squares = np.einsum("ij,ij->j", d, d)
    if not (squares < np.finfo(d.dtype).max / 4).all() or d[:, squares < np.finfo(d.dtype).tiny * 1e14].any():
        return None
    for start in range(0, width, _BAND):
        band, products = d[:, start : start + _BAND], total.products[start : start + _BAND]
        products[:, :start] += band.T @ d[:, :start]
        products[:, start : start + _BAND] += band.T @ band
    return total._replace(n=n, rows_used=total.rows_used + rows, shift=total.shift + distance * (rows / n))


def _flatten(moments: Moments, products: Floats) -> Floats:
    return np.concatenate([moments[:3], moments.anchor, moments.shift, moments.gaps, products])


def to_vector(moments: Moments) -> Floats:
    """The layout that the SQL function `_moments_from_vector` reads."""
    return _flatten(moments, moments.products[np.tri(len(moments.anchor), dtype=bool)])


def from_vector(folded: bytes) -> Moments:
    v = np.frombuffer(folded)
    width = round((2 * len(v) + 4.25) ** 0.5 - 3.5)  # solves len(v) = w (w + 1) / 2 + 3 w + 4
    anchor, shift, gaps = v[3 : 3 + width], v[3 + width : 3 + 2 * width], v[3 + 2 * width : 4 + 3 * width]
    return Moments(v[0], v[1], v[2], anchor, shift, gaps, v[4 + 3 * width :])


def fold_block(state: bytes | None, block: bytes, weighted: bool) -> bytes:
    """The transition function of the aggregate `_numpy_moments`."""
    x, fill = unpack(block), fill_of(block)
    added = to_vector(
        of_rows(x, weighted) if fill is None else _add_filled(None, x, weighted, fill)
    ).tobytes()
    return added if state is None else merge_vectors(state, added)


def merge_vectors(a: bytes, b: bytes) -> bytes:
    """`merge`, on the bytes of `to_vector`."""
    merged = merge(from_vector(a), from_vector(b))
    return _flatten(merged, merged.products).tobytes()


def to_summary(folded: bytes) -> Floats:
    """The bytes of `to_vector`, with only the diagonal of the products."""
    moments = from_vector(folded)
    return _flatten(moments, moments.products[np.arange(1, len(moments.anchor) + 1).cumsum() - 1])


def to_literal(numbers: Floats) -> str:
    """Finite numbers as an array's text, in hexadecimal. PL/Python's own way, by decimals, is much slower."""
    fractions, exponents = np.frexp(numbers)
    cells = np.empty(len(numbers), [("sign", "S3"), ("digits", "S16"), ("power", "S7")])
    cells["sign"] = np.where(numbers < 0, b"-0x", b"+0x")
    digits = (np.abs(fractions) * 2.0**53).astype(">i8").tobytes().hex().encode()
    cells["digits"] = np.frombuffer(digits, "S16")
    cells["power"] = np.array([f"p{power - 53:+05}," for power in range(-1100, 1100)], "S7")[exponents + 1100]
    return "{" + str(cells.view(np.uint8)[:-1].data, "ascii") + "}"
