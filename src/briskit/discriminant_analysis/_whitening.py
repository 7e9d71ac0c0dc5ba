"""Covariance within classes, and the map that makes it the identity."""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from sklearn.base import clone

from briskit._engines.factors import cholesky_factor, lengths
from briskit._engines.gram import Scatter, column_products, slab_slices
from briskit._engines.rows import Dataset, Rows

# Where classes differ but their members do not, the spread within them is taken to be this share
# of that between them. It stands for the limit as noise goes to zero.
_LEAST_SPREAD = 1e-4


class Whitening(NamedTuple):
    matrix: np.ndarray  # of shape (n_columns, rank)
    separates: bool  # some direction has no spread within classes, and yet tells them apart


def _fourth_powers(rows: Rows, mean: np.ndarray, scale: np.ndarray) -> float:
    """The statistic: the sum of each standardised row's length to the fourth."""
    parts = (
        (rows.X[part] - mean) / scale for part in slab_slices(rows.n_rows, rows.n_columns, 2**18)
    )
    return sum(float(np.square(np.einsum("ij,ij->i", part, part)).sum()) for part in parts)


def _shrunk(matrix: np.ndarray, share: float) -> np.ndarray:
    result = (1 - share) * matrix
    result.flat[:: len(matrix) + 1] += share * matrix.trace() / len(matrix)
    return result


def covariance_of(data: Dataset, scatter: Scatter, shrinkage: Any, estimator: Any) -> np.ndarray:
    """The covariance of some rows: plain, shrunk towards a sphere, or by another estimator."""
    if estimator is not None:
        assert isinstance(data, Rows)
        fitted = clone(estimator, safe=False)
        fitted.fit(data.X)
        if not hasattr(fitted, "covariance_"):
            raise ValueError(f"{type(estimator).__name__} does not have a covariance_ attribute.")
        return np.asarray(fitted.covariance_, np.float64)
    covariance = scatter.matrix / scatter.weight
    if shrinkage != "auto":
        return _shrunk(covariance, shrinkage) if shrinkage else covariance
    # Ledoit and Wolf (2004), on standardised columns: the estimate's noise over its distance
    # from the sphere.
    scale = lengths(covariance.diagonal())
    units = np.outer(scale, scale)
    correlation = covariance / units
    size = np.vdot(correlation, correlation)
    distance = size - correlation.trace() ** 2 / len(scale)
    noise = (
        data.total(_fourth_powers, scatter.centre, scale) / scatter.weight - size
    ) / scatter.weight
    return _shrunk(correlation, np.clip(noise / distance, 0, 1) if distance > 0 else 0) * units


def whiten_covariance(
    covariance: np.ndarray, gaps: np.ndarray, tol: float, degrees: int, n_rows: int
) -> Whitening:
    """Whiten, leaving out the directions whose standardised spread is under `tol`.

    `gaps` are the class means about their centre. With enough rows, a direction that has gaps but
    no spread is no accident, and it is kept.
    """
    width, variances = len(covariance), covariance.diagonal()
    varying = variances > 0
    factor = cholesky_factor(covariance, np.empty((width, 0)))
    rank, scale = len(factor.upper), factor.scale
    null = np.empty((width, 0))
    if rank == varying.sum() and (
        rank == 0 or factor.upper[rank - 1, rank - 1] > max(100 * tol, 1e-3)
    ):
        matrix = np.zeros((width, rank))
        matrix[factor.order[:rank]] = factor.solve(np.eye(rank))
    else:
        unit = (covariance / np.outer(scale, scale))[np.ix_(varying, varying)]
        values, found = scipy.linalg.eigh(unit, driver="evd", check_finite=False)
        vectors, kept = np.zeros((width, len(values))), values > max(tol * tol, 1e-14 * values[-1])
        vectors[varying] = found
        matrix = vectors[:, kept] / np.sqrt(values[kept])
        if degrees >= width and not kept.all():
            _, sizes, turns = scipy.linalg.svd(
                gaps / scale @ vectors[:, ~kept], full_matrices=False
            )
            null = vectors[:, ~kept] @ turns[sizes > 0.01].T / scale[:, None] / sizes[sizes > 0.01]
    reach = np.ptp(gaps, axis=0)
    telling = np.flatnonzero(~varying & (reach > 0) & (n_rows >= width))
    columns = np.zeros((width, len(telling)))
    columns[telling, np.arange(len(telling))] = 1 / reach[telling]
    extra = np.hstack((null, columns)) / _LEAST_SPREAD
    return Whitening(np.hstack((matrix / scale[:, None], extra)), extra.size > 0)


def whiten_rows(deviations: np.ndarray, n_rows: int, tol: float) -> Whitening:
    """The same from rows minus their class means, when there are more columns than rows."""
    scale = lengths(np.einsum("ij,ij->j", deviations, deviations) / n_rows)
    unit = deviations / (scale * np.sqrt(n_rows))
    values, vectors = scipy.linalg.eigh(column_products(unit.T), driver="evd", check_finite=False)
    kept = values > max(tol * tol, 1e-14 * values[-1])
    return Whitening(unit.T @ (vectors[:, kept] / values[kept]) / scale[:, None], False)
