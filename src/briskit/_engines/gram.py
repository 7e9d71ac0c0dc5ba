"""Gram matrices of centred rows: the one statistic behind least squares, PCA and LDA."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from briskit._engines.blocks import as_source, new_block
from briskit._engines.gram_kernels import (
    ALL_VALUES,
    BLOCK_ROWS,
    ONLY_NON_ZEROS,
    PANEL_VECTORS,
    SKIP_ZERO_FACTORS,
    add_products,
    mirror,
)
from briskit._engines.moments import Moments, column_moments
from briskit._engines.products import TINY, gram_product, in_steps, ordered_sum, row_ranges
from briskit._engines.rows import Dataset, Rows, sample_rows
from briskit._runtime.arrays import all_finite
from briskit._runtime.inputs import require_finite
from briskit._runtime.threads import parallel_map, single_threaded_blas
from briskit._runtime.vector import VECTOR_BYTES

_WIDEST_BLOCK = 1200  # columns; a wider block leaves the cache, and BLAS does better
_SLAB = 2**23  # values that are centred at a time for BLAS and LAPACK
_UNWEIGHTED = np.empty(0)


class NonFiniteError(ValueError):
    """A sum over the data is infinite or NaN."""

    def __init__(self) -> None:
        super().__init__("The input has NaN, infinity, or values too large to square.")


@contextlib.contextmanager
def solving(estimator: Any, X: Any) -> Iterator[None]:
    """Surround a fit whose first sum over X stands in for a separate check that X is finite."""
    try:
        with single_threaded_blas():
            yield
    except NonFiniteError:
        require_finite(estimator, X)
        raise


def slab(
    X: Any, targets: np.ndarray, weights: Any, shift: np.ndarray, part: slice = slice(None)
) -> np.ndarray:
    """Some rows of sqrt(weights) * [X - shift, targets - shift, 1], dense and in float64."""
    X, targets = X[part], targets[part]
    out = np.ones((X.shape[0], len(shift) + 1))
    out[:, : X.shape[1]] = X if isinstance(X, np.ndarray) else X.toarray()
    out[:, X.shape[1] : -1] = targets
    out[:, :-1] -= shift
    if weights is not None:
        out *= np.sqrt(weights[part])[:, None]
    return out


def slab_slices(n_rows: int, width: int, size: int = _SLAB) -> list[slice]:
    step = max(size // width, 256)
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def column_products(matrix: np.ndarray) -> np.ndarray:
    """``matrix.T @ matrix`` by BLAS, in tiles that our own threads share."""
    width = matrix.shape[1]
    step = min(512, max(96, -(-width // 3)))
    out = np.empty((width, width), matrix.dtype)

    def fill(corner: tuple[int, int]) -> None:
        down, across = (slice(first, first + step) for first in corner)
        with np.errstate(invalid="ignore", over="ignore"):  # callers check the diagonal
            tile = matrix[:, down].T @ matrix[:, across]
        out[down, across], out[across, down] = tile, tile.T

    corners = [(i, j) for j in range(0, width, step) for i in range(0, j + 1, step)]
    parallel_map(fill, sorted(corners, key=lambda corner: corner[0] == corner[1]))
    return out


def _quickest_route(width: int, filled: float, precision: Any) -> tuple[int, float]:
    """The kernel for rows with this many non-zero values, and its nanoseconds for each row."""
    vectors = width * np.dtype(precision).itemsize / VECTOR_BYTES
    costs = {
        ALL_VALUES: width * (vectors + 2) / 15,
        SKIP_ZERO_FACTORS: (filled + min(width / 12, 5 * filled)) * (vectors + PANEL_VECTORS) / 10,
        ONLY_NON_ZEROS: (filled + 8) ** 2 / 4,
    }
    route = min(costs, key=costs.__getitem__)
    return route, costs[route] + width / 2 + 4


def cross_products(
    X: Any, targets: np.ndarray, weights: Any, shift: np.ndarray, precision: Any = np.float64
) -> np.ndarray:
    """Z' diag(weights) Z for Z = [X - shift, targets - shift, 1], in float64.

    Its last row is the weighted sum of each column of Z, ending in the total weight.
    """
    (n_rows, n_columns), width = X.shape, len(shift) + 1
    dense = isinstance(X, np.ndarray)
    if n_rows * width <= TINY:
        rows = slab(X, targets, weights, shift)
        return rows.T @ rows
    filled = np.mean(sample_rows(X) != shift[:n_columns]) * n_columns if dense else X.nnz / n_rows
    route, work = _quickest_route(width, filled + width - n_columns, precision)
    if route == ONLY_NON_ZEROS:
        precision = np.float64  # its sums are not split into short ones
    elif width > (_WIDEST_BLOCK if route == ALL_VALUES else 3 * _WIDEST_BLOCK):
        total = np.zeros((width, width))
        for part in slab_slices(n_rows, width):
            rows = slab(X, targets, weights, shift, part)
            total += column_products(rows.astype(precision, copy=False))
        return total
    source, rounded = as_source(X), shift.astype(precision)
    weights = _UNWEIGHTED if weights is None else weights

    def partial_sum(bounds: tuple[int, int]) -> np.ndarray:
        room = width + PANEL_VECTORS * VECTOR_BYTES // 4 * (route == SKIP_ZERO_FACTORS)
        gram, block = new_block(width, room, precision), new_block(BLOCK_ROWS, room, precision)
        scratch = block, np.empty(width, np.int64), np.empty(width, np.uint32), np.empty(width)

        def step(first: int, last: int) -> None:
            add_products(source, targets, weights, rounded, first, last, route, scratch, gram)

        in_steps(step, *bounds, work)
        return gram[:width, :width]

    parts = parallel_map(partial_sum, row_ranges(n_rows, work, 2 * width * width))
    total = np.ascontiguousarray(ordered_sum(parts))
    mirror(total)
    return total


def _cross_products_of(rows: Rows, shift: np.ndarray, precision: Any) -> np.ndarray:
    return cross_products(rows.X, rows.y, rows.weights, shift, precision)


class Scatter(NamedTuple):
    """Weighted sums of products of the columns of [X, y], about `centre`."""

    weight: float
    centre: np.ndarray
    matrix: np.ndarray


def scatter_of(data: Dataset, *, centred: bool = True, precision: Any = np.float64) -> Scatter:
    """The scatter of features and targets about their means or, if not `centred`, about zero.

    Raises `NonFiniteError` if the data is not finite, so no other pass need check that.
    """
    shift = np.concatenate((data.pivot, data.target_pivot))
    with np.errstate(invalid="ignore", over="ignore"):
        sums = data.total(_cross_products_of, shift, precision)
    squares = sums.diagonal()[:-1]
    if (
        precision != np.float64
        and not ((squares < 1e30) & ((squares > 1e-20) | (squares == 0))).all()
    ):
        return scatter_of(data, centred=centred)  # the squares leave the range of float32
    if not np.isfinite(squares).all():
        raise NonFiniteError
    weight = sums[-1, -1]
    drift = sums[-1, :-1] / weight
    if (weight * drift * drift > 0.99 * squares).any():  # the pivot was far from some mean
        shift = (shift + drift).astype(precision).astype(np.float64)
        sums = data.total(_cross_products_of, shift, precision)
        drift = sums[-1, :-1] / weight
    mean, root = shift + drift, np.sqrt(weight)
    matrix = np.multiply.outer(-root * drift, root * drift)
    matrix += sums[:-1, :-1]
    if centred:
        return Scatter(weight, mean, matrix)
    return Scatter(
        weight, np.zeros(len(mean)), matrix + np.multiply.outer(root * mean, root * mean)
    )


def scatter_products(
    rows: Rows, vectors: np.ndarray, centre: np.ndarray, precision: Any
) -> np.ndarray:
    """The statistic: `vectors` times the features' scatter matrix, without forming that."""
    weights = np.broadcast_to(rows.weights_or_ones[:, None], (rows.n_rows, len(vectors)))
    padded = np.column_stack((vectors, np.zeros(len(vectors))))
    return gram_product(rows.X, padded, centre[: rows.n_columns], weights, None, precision)[:, :-1]


def _moments_of(rows: Rows) -> Moments:
    """The statistic: moments of the columns of [X, y]."""
    parts = [column_moments(rows)]
    if rows.y.ndim == 2 and rows.y.shape[1]:
        parts.append(column_moments(Rows(rows.y, None, rows.weights)))
    moments = Moments(
        *map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True))
    )
    if not (all_finite(rows.X.data if rows.is_sparse else rows.X) and all_finite(moments.squares)):
        raise NonFiniteError
    return moments


def spreads_of(data: Dataset, centred: bool = True) -> Scatter:
    """Like `scatter_of`, with only the diagonal of the matrix, for data that is too wide for it."""
    moments = data.total(_moments_of)
    centre = moments.mean if centred else np.zeros(len(moments.mean))
    return Scatter(moments.weight.max(), centre, moments.squares_about(centre))


def centred_rows(rows: Rows, centred: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """A dense matrix whose Gram matrix is the scatter of [X, y], and their centre.

    Centring leaves n rows with only n - 1 dimensions, so a Householder reflection that removes
    the mean also removes one row. Wide data then has a Gram matrix of rows that can be inverted.
    """
    shift = np.concatenate((rows.X[0], rows.y[0])).astype(np.float64) * centred
    with np.errstate(invalid="ignore", over="ignore"):
        matrix = slab(rows.X, rows.y, rows.weights, shift)
        if not np.isfinite(np.einsum("ij,ij->i", matrix, matrix)).all():
            raise NonFiniteError
    if not centred:
        return matrix[:, :-1], shift
    roots, sums = matrix[:, -1].copy(), matrix[:, -1] @ matrix  # the first row is now zero
    length = np.sqrt(sums[-1])
    mirrored = sums / (length * (length + roots[0]))
    matrix[1:] -= mirrored if rows.weights is None else roots[1:, None] * mirrored
    return matrix[1:, :-1], shift + sums[:-1] / sums[-1]
