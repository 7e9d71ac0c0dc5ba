"""A few leading eigenvectors of a large symmetric matrix, without reducing all of it."""

import numpy as np
from scipy.linalg import blas, eigh_tridiagonal, lapack

from briskit._runtime.threads import checkpoint

_STEPS_PER_CHECK = 12


def leading_pairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Falling eigenvalues of a semi-definite matrix, and a vector in each row, by Lanczos's method.

    None unless they have converged, stand clear of rounding, and are proven to be the largest.
    """
    size, unit = len(matrix), float(matrix.diagonal().max())
    if not unit > 0:
        return None
    matrix = np.divide(matrix, unit, dtype=np.float64, order="C").T
    basis, (diagonal, beside) = np.empty((size // 3, size)), np.empty((2, size // 3))
    vector = np.random.default_rng(0).normal(size=size)
    vector /= np.linalg.norm(vector)
    for step in range(len(basis)):
        basis[step], known = vector, basis[: step + 1]
        vector = blas.dsymv(1.0, matrix, vector)
        diagonal[step] = vector @ basis[step]
        vector -= (known[-2:] @ vector) @ known[-2:]
        vector -= (known @ vector) @ known  # what rounding left along the earlier ones
        beside[step] = np.linalg.norm(vector)
        if beside[step] < 1e-7 * diagonal[: step + 1].max():  # the rank is used up
            return None
        vector /= beside[step]
        if step > count and step % _STEPS_PER_CHECK == 0:
            checkpoint()
            values, shares = eigh_tridiagonal(
                diagonal[: step + 1],
                beside[:step],
                select="i",
                select_range=(step + 1 - count, step),
            )
            if (beside[step] * np.abs(shares[-1]) <= 1e-11 * values).all():
                values, vectors = values[::-1], shares.T[::-1].copy() @ known
                is_sound = values[-1] > 1e-6 * values[0] and _none_missed(matrix, values, vectors)
                return (values * unit, vectors) if is_sound else None
    return None


def _none_missed(matrix: np.ndarray, values: np.ndarray, vectors: np.ndarray) -> bool:
    """Lanczos sees a repeated eigenvalue only once. `matrix` is overwritten.

    Cholesky succeeds on ``least I - (matrix - pairs)`` only if no other exceeds the least found.
    """
    gap = blas.dsyrk(1.0, vectors.T * np.sqrt(values), -1.0, matrix, lower=True, overwrite_c=True)
    gap[np.diag_indices(len(gap))] += values[-1] * (1 + 1e-8)
    return lapack.dpotrf(gap, lower=True, clean=False, overwrite_a=True)[1] == 0
