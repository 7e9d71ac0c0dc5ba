"""The leading eigenvalues and eigenvectors of a scatter matrix, by the cheapest accurate route.

Squaring the data costs the digits of small eigenvalues, so each route checks that those which
matter stand clear of its rounding, and otherwise hands over to a more careful one: from float32
to float64, and from there to an SVD.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import LinearOperator, eigsh

from briskit._engines.factors import factorise
from briskit._engines.gram import (
    centred_rows,
    column_products,
    scatter_of,
    scatter_products,
    spreads_of,
)
from briskit._engines.products import TINY, combine_rows, project
from briskit._engines.rows import Dataset, Rows
from briskit._runtime.threads import checkpoint
from briskit.decomposition._lanczos import leading_pairs

# How many components to keep: a number, or a function of all the eigenvalues.
Wanted = int | Callable[[np.ndarray], int]

# An eigenvalue under this share of the largest has lost too many digits.
_RESOLUTION = {np.float32: 1e-3, np.float64: 1e-10}
_EXTRA_VECTORS = 10


class Spectrum(NamedTuple):
    mean: np.ndarray
    values: np.ndarray  # in falling order
    vectors: np.ndarray  # one in each row
    rest: float  # the sum of the other eigenvalues


def spectrum_of(data: Dataset, wanted: Wanted, tol: float) -> Spectrum:
    side = min(data.n_rows, data.n_columns)
    few = isinstance(wanted, int) and side > (10 if data.is_sparse else 20) * (
        wanted + _EXTRA_VECTORS
    )
    single = data.dtype == np.float32 and not data.is_sparse and data.n_rows * data.n_columns > TINY
    single = single and (callable(wanted) or 4 * wanted <= side)
    precisions = (np.float32, np.float64) if single else (np.float64,)
    if isinstance(wanted, int) and wanted > 0 and wanted < side - 1:
        if data.is_sparse and data.n_columns > 1000 and (few or data.n_rows < data.n_columns):
            return _by_lanczos(data, wanted, tol)
        for precision in precisions if few and side > 1000 else ():
            if found := _by_block_krylov(data, wanted, tol, precision):
                return found
    if data.is_sparse and side > 10_000:
        raise ValueError("For sparse data of this size, n_components must be a small whole number.")
    if isinstance(data, Rows) and data.n_rows < data.n_columns:
        return _from_rows(Rows(data.X.toarray()) if data.is_sparse else data, wanted)
    return (single and _from_scatter(data, wanted, np.float32)) or _from_scatter(
        data, wanted, np.float64
    )


def _leading(matrix: np.ndarray, wanted: Wanted, side: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The wanted eigenvalues and vectors, as far as the matrix has them, and the wanted count."""
    size = len(matrix)
    if size == 0:
        return np.zeros(0), matrix, _count(wanted, np.zeros(0), side)
    pairs = (
        isinstance(wanted, int) and 0 < wanted <= size // 50 - 5 and leading_pairs(matrix, wanted)
    )
    if pairs:
        return *pairs, len(pairs[0])
    if isinstance(wanted, int) and size > 40 and 0 < 6 * wanted <= size:
        subset = size - wanted, size - 1
        values, vectors = scipy.linalg.eigh(matrix.T, subset_by_index=subset, check_finite=False)
        if len(values) == wanted:  # LAPACK may find fewer among equal eigenvalues
            return values[::-1].astype(np.float64), vectors.T[::-1], wanted
    values, vectors, _ = scipy.linalg.get_lapack_funcs("syevd", (matrix,))(matrix.T)
    values = np.maximum(values[::-1].astype(np.float64), 0)
    count = _count(wanted, values, side)
    return values[:count], vectors.T[::-1][:count], count


def _count(wanted: Wanted, values: np.ndarray, side: int) -> int:
    return wanted(np.r_[values, np.zeros(side)][:side]) if callable(wanted) else wanted


def _is_resolved(values: np.ndarray, rest: float | None, resolution: float) -> bool:
    smallest = values[-1:] if rest is None else np.minimum(values[-1:], rest)
    return bool((smallest > resolution * values[:1]).all())


def _completed(
    mean: np.ndarray, values: np.ndarray, vectors: np.ndarray, count: int, rest: float
) -> Spectrum:
    """Fill up to `count` components with directions in which the data does not vary."""
    if (missing := count - len(values)) > 0:
        extra = np.random.default_rng(0).normal(size=(vectors.shape[1], missing))
        for _ in range(2):
            extra = np.linalg.qr(extra - vectors.T @ (vectors @ extra))[0]
        values, vectors = np.r_[values, np.zeros(missing)], np.vstack((vectors, extra.T))
    return Spectrum(mean, values, vectors, max(rest, 0))


def _from_scatter(data: Dataset, wanted: Wanted, precision: Any) -> Any:
    """The route for tall data. In float32 it may return None."""
    scatter, side = scatter_of(data, precision=precision), min(data.n_rows, data.n_columns)
    varying = scatter.matrix.diagonal() > 0
    matrix = scatter.matrix.astype(precision, copy=False)
    matrix = matrix if varying.all() else matrix.compress(varying, axis=0).compress(varying, axis=1)
    values, found, count = _leading(matrix, wanted, side)
    vectors = np.zeros((len(values), data.n_columns))
    vectors[:, varying] = found
    rest, resolution = scatter.matrix.trace() - values.sum(), _RESOLUTION[precision]
    if len(values) and _is_resolved(values, rest if count < len(matrix) else None, resolution):
        return _completed(scatter.centre, values, vectors, count, rest * (count < len(matrix)))
    if precision == np.float32:
        return None
    factor = factorise(data, scatter, centred=True)
    rank = len(factor.upper)
    if rank <= count and _is_resolved(values[:rank], None, resolution):  # the others are zero
        return _completed(
            scatter.centre, values * (np.arange(len(values)) < rank), vectors, count, 0
        )
    return _by_svd(scatter.centre, factor.in_original_units(), wanted, side)


def _from_rows(rows: Rows, wanted: Wanted) -> Spectrum:
    """The route for wide data: X X' has the same eigenvalues as X'X, and is smaller."""
    X, mean = centred_rows(rows)
    gram = column_products(X.T)
    values, found, count = _leading(gram, wanted, rows.n_rows)
    rest = gram.trace() - values.sum() if count < len(gram) else None
    if not _is_resolved(values, rest, 1e-7):
        return _by_svd(mean, X, wanted, rows.n_rows)
    vectors = np.ascontiguousarray(found / np.sqrt(values)[:, None]) @ X
    return _completed(mean, values, vectors, count, rest or 0)


def _by_svd(mean: np.ndarray, matrix: np.ndarray, wanted: Wanted, side: int) -> Spectrum:
    """With its largest columns first, QR iteration is accurate for columns of any size."""
    sizes = np.linalg.norm(matrix, axis=0)
    order, graded = np.argsort(-sizes), sizes.max() > 1e4 * sizes[sizes > 0].min(initial=np.inf)
    driver = "gesvd" if graded else "gesdd"
    left, singular, _ = scipy.linalg.svd(matrix.T[order], full_matrices=False, lapack_driver=driver)
    values = singular**2
    count = _count(wanted, values, side)
    return _completed(
        mean, values[:count], left[np.argsort(order), :count].T, count, values[count:].sum()
    )


def _by_lanczos(data: Dataset, count: int, tol: float) -> Spectrum:
    """The route for large sparse data: ARPACK, with the centring left implicit."""
    _, mean, squares = spreads_of(data)
    total, width = squares.sum(), data.n_columns
    if total == 0:
        return _completed(mean, np.zeros(0), np.zeros((0, width)), count, 0)

    # For wide rows at hand, X X' has the same eigenvalues as X'X, with shorter vectors.
    X = data.X if isinstance(data, Rows) and data.n_rows < width else None
    side = width if X is None else data.n_rows

    def multiply(vector: np.ndarray) -> np.ndarray:  # ARPACK's own tests assume a size near 1
        if X is None:
            return data.total(scatter_products, vector.reshape(1, -1), mean, np.float64) / total
        return project(X, combine_rows(X, vector.reshape(-1, 1), mean)[:, :-1], 0.0, mean) / total

    start = np.random.default_rng(0).normal(size=side)
    operator = LinearOperator((side, side), multiply, dtype=np.float64)
    values, vectors = eigsh(operator, count, which="LA", v0=start, tol=max(tol * tol, 1e-12))
    values, vectors = np.maximum(values[::-1], 0) * total, vectors[:, ::-1]
    if X is not None:
        images = combine_rows(X, vectors, mean)[:, :-1].T
        if _is_resolved(values, None, 1e-7):
            vectors = images / np.sqrt(values)
        else:
            vectors = scipy.linalg.qr(images, mode="economic")[0]
    return _completed(mean, values, vectors.T, count, total - values.sum())


def _by_block_krylov(data: Dataset, count: int, tol: float, precision: Any) -> Spectrum | None:
    """The route for a few components of large dense data (Musco and Musco, 2015).

    Each pass multiplies a block of vectors by the scatter matrix. The best answer within all the
    blocks so far converges far sooner than the power method. None if it stays unresolved.
    """
    _, mean, squares = spreads_of(data)
    total, width = squares.sum(), count + _EXTRA_VECTORS
    if not (1e-20 < total < 1e30 if precision == np.float32 else total > 0):
        return None
    tol, rounding = max(tol * tol, 1e-6), 10 * np.finfo(precision).eps
    images = np.random.default_rng(0).normal(size=(width, data.n_columns))
    basis, reduced, previous = images[:0], np.empty((0, 0)), np.zeros(count)
    while len(basis) + width <= min(data.n_rows, data.n_columns) // 2:
        checkpoint()
        block = images
        for _ in range(2):  # once is not enough when little is left outside the basis
            block = np.linalg.qr((block - block @ basis.T @ basis).T)[0].T
        images = data.total(scatter_products, block, mean, precision)
        basis, reduced = np.vstack((basis, block)), np.pad(reduced, (0, width))
        reduced[-width:] = images @ basis.T
        reduced[:, -width:] = reduced[-width:].T.copy()
        values, vectors, _ = _leading(reduced, count, len(reduced))
        if (values - previous <= tol * values + rounding * values[0]).all():
            rest = total - values.sum()
            resolved = _is_resolved(values, rest, max(_RESOLUTION[precision], 1e-6))
            return Spectrum(mean, values, vectors @ basis, rest) if resolved else None
        previous = values
    return None
