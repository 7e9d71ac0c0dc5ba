"""Wide data in the coordinates of its own rows.

Under an L2 penalty the best weights are a combination of the rows, and turning the axes changes
neither scores nor penalty. So n rows of any width can be replaced by n rows of width n.
"""

import numpy as np

from briskit._engines.factors import Factor, cholesky_factor
from briskit._engines.gram import column_products
from briskit._engines.rows import Dataset, Rows


class RowSpace:
    def __init__(self, data: Rows, origin: np.ndarray, basis: np.ndarray, factor: Factor) -> None:
        self._origin, self._basis, self._factor = origin, basis, factor
        coordinates = np.zeros((data.n_rows, len(basis)))
        coordinates[-len(basis) :] = factor.in_original_units().T
        self.rows = Rows(coordinates, data.y, data.weights)

    @classmethod
    def of(cls, data: Dataset, centred: bool) -> "RowSpace | None":
        """None if the data is not wide enough to gain, or if its Gram matrix would lose digits."""
        n_rows = data.n_rows
        if not isinstance(data, Rows) or data.is_sparse or n_rows > min(2000, data.n_columns // 3):
            return None
        with np.errstate(invalid="ignore", over="ignore"):
            origin = data.X[0].astype(np.float64) * centred
            basis = data.X[int(centred) :] - origin
        gram = column_products(basis.T)
        if not np.isfinite(gram.diagonal()).all():
            return None
        factor = cholesky_factor(gram, np.empty((len(gram), 0)))
        accurate = len(factor.upper) == len(gram) and factor.upper[-1, -1] > 1e-3
        return cls(data, origin, basis, factor) if accurate else None

    def expand(self, found: np.ndarray) -> np.ndarray:
        """Rows of [coefficients, intercept] for the original columns."""
        shares = np.empty((len(found), len(self._basis)))
        shares[:, self._factor.order] = self._factor.solve(found[:, :-1].T).T
        coef = (shares / self._factor.scale) @ self._basis
        return np.column_stack((coef, found[:, -1] - coef @ self._origin))
