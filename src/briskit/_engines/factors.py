"""A triangular factor of the scatter matrix, as accurate as a QR decomposition of the data.

Cholesky on the Gram matrix is quickest, but squares the condition number. So a column that looks
dependent on others is checked against the rows, and one that is only nearly so brings in QR.
Columns are scaled to one length first, so their units decide nothing.
"""

import functools
import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from briskit._engines.gram import Scatter, slab, slab_slices
from briskit._engines.products import combine_rows, project
from briskit._engines.rows import Dataset, Rows
from briskit._runtime.threads import map_chunks

_SMALLEST_PIVOT = 1e-9  # of a unit Gram matrix; below it, too few digits are left


class Factor(NamedTuple):
    """``(X / scale)[:, order] = Q @ upper`` for some orthonormal Q; `upper` has rank(X) rows."""

    upper: np.ndarray  # what lies below its diagonal means nothing
    order: np.ndarray
    scale: np.ndarray
    targets: np.ndarray  # Q' y
    squared: bool  # made from the Gram matrix

    def solve(self, right: np.ndarray, transposed: bool = False) -> np.ndarray:
        """Solve with the square part of `upper`, which belongs to the independent columns."""
        if right.size == 0:
            return right
        return lapack.dtrtrs(self.upper[:, : len(self.upper)], right, trans=transposed)[0]

    def dependence(self) -> np.ndarray:
        """Each dependent column as a combination of the independent ones, all scaled."""
        return self.solve(self.upper[:, len(self.upper) :])

    def in_original_units(self) -> np.ndarray:
        """R such that R'R is the scatter matrix."""
        return np.triu(self.upper)[:, np.argsort(self.order)] * self.scale


@dataclass
class Triangle:
    """R of a QR decomposition. ``a + b`` is R of the rows of both."""

    matrix: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Triangle":
        return cls(np.asarray(np.linalg.qr(rows, mode="r")))

    def __add__(self, other: "Triangle") -> "Triangle":
        return Triangle.of(np.vstack((self.matrix, other.matrix)))


def _triangle(rows: Rows, shift: np.ndarray) -> Triangle:
    """The statistic: R of [1, X - shift, y - shift]."""
    width = len(shift) + 1
    parts = slab_slices(rows.n_rows, width, max(2**16, 4 * width * width))

    def of_part(part: slice) -> Triangle:
        ones_first = np.roll(slab(rows.X, rows.y, rows.weights, shift, part), 1, axis=1)
        return Triangle.of(ones_first)

    def of_parts(start: int, stop: int) -> Triangle:
        return functools.reduce(operator.add, map(of_part, parts[start:stop]))

    return functools.reduce(operator.add, map_chunks(of_parts, len(parts), 2**16 * width))


def triangle_of(data: Dataset, centre: np.ndarray, centred: bool) -> np.ndarray:
    """R of [X, y], by Householder's QR. Removing the row of the ones centres the rest exactly."""
    matrix = data.total(_triangle, centre).matrix
    return matrix[1:, 1:] if centred else matrix[:, 1:]


def residual_products(
    rows: Rows, coef: np.ndarray, centre: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """The statistic: weighted X'r and r'r about `centre`, for r = X w - y of each w and target."""
    errors = project(rows.X, coef, 0.0, centre[: rows.n_columns])
    errors -= rows.y[:, targets] - centre[rows.n_columns + targets]
    weighted = errors if rows.weights is None else errors * rows.weights[:, None]
    products = combine_rows(rows.X, weighted, centre[: rows.n_columns])
    products[:, -1] = np.einsum("ik,ik->k", weighted, errors)
    return products


def _squared_lengths(rows: Rows, vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    images = project(rows.X, vectors, 0.0, centre[: rows.n_columns])
    return np.einsum("i,ik,ik->k", rows.weights_or_ones, images, images)


def rounding_noise(dtype: np.dtype, offsets: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The share of each column's spread that storing it in `dtype` may have made up.

    `offsets` is the length that centring took from each column, and `scale` what it left.
    """
    return np.clip(4 * np.finfo(dtype).eps * np.hypot(1, offsets / scale), 1e-13, 1e-4)


def lengths(squares: np.ndarray) -> np.ndarray:
    """Square roots to scale columns by; 1 for an empty column."""
    return np.sqrt(np.where(squares > 0, squares, 1))


def cholesky_factor(matrix: np.ndarray, right: np.ndarray, ridge: float = 0.0) -> Factor:
    """Pivoted Cholesky of a Gram matrix plus `ridge` I, up to the first tiny pivot."""
    diagonal = matrix.diagonal() + ridge
    scale = lengths(diagonal)
    unit = matrix / scale
    unit /= scale[:, None]
    unit.flat[:: len(unit) + 1] = diagonal > 0
    upper, order, rank, _ = lapack.dpstrf(unit.T, tol=_SMALLEST_PIVOT, overwrite_a=True)
    order = order - 1
    factor = Factor(upper[:rank], order, scale, right, True)
    return factor._replace(targets=factor.solve((right / scale[:, None])[order[:rank]], True))


def qr_factor(matrix: np.ndarray, targets: np.ndarray, noise: np.ndarray) -> Factor:
    """Pivoted QR, up to the first column that adds no more than its own noise."""
    scale = lengths(np.einsum("ij,ij->j", matrix, matrix))
    if len(matrix) == 0:
        return Factor(matrix, np.arange(len(scale)), scale, targets, False)
    rotated, upper, order = scipy.linalg.qr_multiply(
        matrix / (scale * noise), targets.T if targets.size else np.ones(len(matrix)), pivoting=True
    )
    rank = np.count_nonzero(np.abs(upper.diagonal()) > 1)
    rotated = np.atleast_2d(rotated).T[:rank, : targets.shape[1]]
    return Factor(upper[:rank] * noise[order], order, scale, rotated, False)


def factorise(data: Dataset, scatter: Scatter, centred: bool, ridge: float = 0.0) -> Factor:
    """Factor the scatter of the features plus `ridge` times the identity."""
    width = data.n_columns
    factor = cholesky_factor(scatter.matrix[:width, :width], scatter.matrix[:width, width:], ridge)
    rank, order, scale = len(factor.upper), factor.order, factor.scale
    if rank == width:
        return factor
    noise = rounding_noise(data.dtype, np.sqrt(scatter.weight) * scatter.centre[:width], scale)
    if ridge == 0:
        null = np.zeros((width - rank, width))
        null[:, order[:rank]] = -factor.dependence().T
        null[np.arange(width - rank), order[rank:]] = 1
        null = null[scatter.matrix.diagonal()[order[rank:]] > 0]  # constants need no check
        if len(null) == 0:
            return factor
        leftover = np.sqrt(data.total(_squared_lengths, null / scale, scatter.centre))
        if (leftover <= np.maximum(1e-10, np.linalg.norm(null * noise, axis=1))).all():
            return factor
    triangle = triangle_of(data, scatter.centre, centred)
    triangle[:, scatter.matrix.diagonal() <= 0] = 0
    if ridge > 0:
        triangle = np.vstack((triangle, np.sqrt(ridge) * np.eye(width, triangle.shape[1])))
        noise = np.full(width, 1e-13)
    return qr_factor(triangle[:, :width], triangle[:, width:], noise)
