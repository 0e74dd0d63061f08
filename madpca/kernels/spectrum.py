"""Solve symmetric eigenproblems. sql/spectrum/problems.sql describes their layout."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    Floats = np.typing.NDArray[np.float64]

# eigh errs by about 1e-16 of the largest eigenvalue, so below this share it gives fewer than 9 digits.
_TRUSTED_SHARE = 1e-7
_ORTHOGONAL_SHARE = 1e-4
ARRAY_CELL = np.dtype([("length", ">i4"), ("x", ">f8")])


def read_array(sent: bytes) -> Floats:
    """A float8[] without NULLs, from PostgreSQL's binary form."""
    dimensions = int.from_bytes(sent[:4], "big")
    shape = np.frombuffer(sent, ">i4", 2 * dimensions, 12)[::2]
    values = np.frombuffer(memoryview(sent)[12 + 8 * dimensions :], ARRAY_CELL)["x"]
    return values.astype(np.float64).reshape(shape if dimensions else 0)


def solve_flat(flat: Floats) -> Floats:
    """The solutions of all the problems, end to end."""
    problems = []
    start = 0
    while start < len(flat):
        width = int(flat[start])
        end = start + 3 + width * (width + 1) // 2
        if end > len(flat):
            raise ValueError(f"a problem of width {width} is cut short")
        problems.append(flat[start:end])
        start = end
    solutions = [np.empty(0)]
    for _, alike in groupby(problems, len):
        solutions += _solve_alike(np.array(list(alike)))
    return np.concatenate(solutions)


def _solve_alike(problems: Floats) -> list[Floats]:
    """Problems of one width share one call, which matters when there are thousands of small ones."""
    width = int(problems[0, 0])
    matrices = np.zeros((len(problems), width, width))
    matrices[:, np.tri(width, dtype=bool)] = problems[:, 3:]
    all_values, all_vectors = np.linalg.eigh(matrices)
    has_constants = (matrices.diagonal(axis1=1, axis2=2) == 0).any(axis=1)
    solutions = []
    for i, problem in enumerate(problems):
        wanted, is_graded = int(problem[1]), bool(problem[2])
        values, vectors = all_values[i, ::-1], all_vectors[i, :, ::-1].T[:wanted]
        if is_graded and values[wanted - 1] < _TRUSTED_SHARE * values[0]:
            values, vectors = _without_constants(matrices[i], careful=True)
        elif has_constants[i]:
            values, vectors = _without_constants(matrices[i], careful=False)
            vectors = vectors[:wanted]
        solutions.append(np.concatenate([[len(vectors)], values, vectors.ravel()]))
    return solutions


def solve_rows(z: Floats, wanted: int) -> Floats:
    """The solution for the matrix z.T @ z, in memory of the size of z."""
    rows, width = z.shape
    values = np.zeros(width)
    if rows < width and wanted <= rows:
        found, left = np.linalg.eigh(z @ z.T)
        # Vectors from the small matrix lose their orthogonality as their eigenvalues shrink.
        if found[-wanted] > _ORTHOGONAL_SHARE * found[-1]:
            values[:rows] = found[::-1]
            vectors = (left[:, ::-1][:, :wanted] / np.sqrt(values[:wanted])).T @ z
            return np.concatenate([[wanted], values, vectors.ravel()])
    # An SVD never squares the data. Rows of zeros give it more vectors, since weights count as rows.
    order = np.argsort(-np.einsum("ij,ij->j", z, z), kind="stable")
    factor = np.transpose(np.linalg.qr(np.pad(z[:, order], [(0, max(wanted - rows, 0)), (0, 0)]), mode="r"))
    singular_values, left = _graded_svd(factor, complete=False)
    values[: len(singular_values)] = singular_values**2
    # Rounding in large features can outrank a real eigenvalue, and SQL needs the vectors to tell which.
    count = wanted if values[wanted - 1] > _TRUSTED_SHARE * values[0] else len(singular_values)
    vectors = np.empty((count, width))
    vectors[:, order] = left.T[:count]
    return np.concatenate([[count], values, vectors.ravel()])


def _without_constants(lower: Floats, careful: bool) -> tuple[Floats, Floats]:
    """Leaves constant features out of the decomposition, so that their loadings are exactly zero."""
    varying = lower.diagonal() > 0
    count = int(varying.sum())
    values, vectors = np.zeros(len(lower)), np.zeros(lower.shape)
    vectors[count:, ~varying] = np.eye(len(lower) - count)
    matrix = (lower + np.tril(lower, -1).T)[np.ix_(varying, varying)]
    if careful:
        factor, order = _pivoted_cholesky(matrix)
        singular_values, left = _graded_svd(factor[order])
        values[: len(singular_values)] = singular_values**2
        vectors[:count, np.flatnonzero(varying)[order]] = left.T
    else:
        found_values, found_vectors = np.linalg.eigh(matrix)
        values[:count], vectors[:count, varying] = found_values[::-1], found_vectors[:, ::-1].T
    return values, vectors


def _pivoted_cholesky(matrix: Floats) -> tuple[Floats, list[int]]:
    """L with L @ L.T = matrix and one column per unit of rank, largest first; and the order of the pivots."""
    width = len(matrix)
    columns = np.zeros((width, width))
    unexplained = matrix.diagonal().copy()
    rounding = 1e-13 * unexplained
    pivots: list[int] = []
    while True:
        unexplained[unexplained <= rounding] = 0
        pivot, rank = int(unexplained.argmax()), len(pivots)
        if unexplained[pivot] == 0:
            return columns[:rank].T, pivots + sorted(set(range(width)) - set(pivots))
        column = (matrix[pivot] - columns[:rank, pivot] @ columns[:rank]) / np.sqrt(unexplained[pivot])
        column[unexplained == 0] = 0
        columns[rank] = column
        unexplained -= column**2
        unexplained[pivot] = 0
        pivots.append(pivot)


def _graded_svd(factor: Floats, complete: bool = True) -> tuple[Floats, Floats]:
    """Singular values, each accurate relative to its own size, and left vectors: with `complete`, all.

    One SVD is accurate only relative to the largest value. So the small end is split off and done again.
    """
    left, values, right = np.linalg.svd(factor, full_matrices=complete)
    large = int((values > 1e-5 * values[0]).sum())
    if large in (0, len(values)):
        return values, left
    basis, triangle = np.linalg.qr(factor @ right.T, mode="complete" if complete else "reduced")
    small_values, small_left = _graded_svd(triangle[large:, large:])
    return np.concatenate([values[:large], small_values]), np.hstack(
        [basis[:, :large], basis[:, large:] @ small_left]
    )
