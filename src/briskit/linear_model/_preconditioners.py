"""Cheap stand-ins for the inverse Hessian, which cut the steps of conjugate gradients."""

import functools

import numpy as np
from scipy.linalg import get_blas_funcs

from briskit._engines.rows import Dataset
from briskit._runtime.threads import parallel_map
from briskit.linear_model import _loss_sums as sums
from briskit.linear_model._conjugate_gradient import Operator

_SLOW = 5  # steps of conjugate gradients, from which a better preconditioner repays its cost


class Preconditioner:
    """Three approximations of rising cost. Each makes the units of the columns irrelevant.

    - The Hessian's diagonal, for sparse or very wide data.
    - The Gram matrix: the Hessian if all rows had the same curvature.
    - Each class's own block of the Hessian, from a sample of rows, once steps get slow.
    """

    def __init__(
        self, data: Dataset, model: sums.Model, l2: np.ndarray, n_scores: int, width: int
    ) -> None:
        self.data, self.model, self.l2, self.width = data, model, l2, width
        self.by_matrix = not data.is_sparse and width <= min(
            data.n_rows / 2, 200 * n_scores + 400, 3000
        )
        self.by_class = self.by_matrix and n_scores * width * width <= 2**25
        self.blocks: list | None = None

    def at(
        self, coef: np.ndarray, curvature: np.ndarray, squares: np.ndarray, last_steps: int
    ) -> Operator:
        """`curvature` is each score's mean, and `squares` the Gram matrix's diagonal."""
        loss_diagonal = curvature[:, None] * squares
        # The full diagonal slows text down (Hsia, Chiang and Lin, 2018). A share evens out units.
        diagonal = self.l2 + loss_diagonal / 100
        diagonal = np.where(diagonal > 0, diagonal, 1)
        if self.by_class and last_steps >= _SLOW * (1 if self.blocks is None else 2):

            def of_class(k: int) -> Operator | None:
                block = self.data.total(sums.sampled_hessian, self.model, coef, k, self.data.n_rows)
                return self._inverse(block, diagonal[k])

            blocks = parallel_map(of_class, range(len(coef)))
            self.blocks = blocks if all(blocks) else None
        if self.blocks:
            return self._solve_by_class
        if self.by_matrix:
            shared = self._inverse(curvature.mean() * self._gram, diagonal.mean(axis=0))
            if shared:
                return lambda residual: np.array([shared(row) for row in residual])
        return lambda residual: residual / diagonal

    @functools.cached_property
    def _gram(self) -> np.ndarray:
        return self.data.total(sums.plain_gram, self.model)

    def _solve_by_class(self, residual: np.ndarray) -> np.ndarray:
        pairs = zip(self.blocks or (), residual, strict=True)
        solution = np.array([solve(row) for solve, row in pairs])
        return solution - solution.mean(axis=0) if len(solution) > 1 else solution

    def _inverse(self, matrix: np.ndarray, diagonal: np.ndarray) -> Operator | None:
        """Solve with `matrix` plus a diagonal, by Cholesky; None if rounding forbids that."""
        width = self.width
        matrix.flat[:: len(matrix) + 1] += diagonal
        try:
            lower = np.linalg.cholesky(matrix[:width, :width])
        except np.linalg.LinAlgError:
            return None
        upper, substitute = lower.T, get_blas_funcs("trsv", (lower,))

        def solve(residual: np.ndarray) -> np.ndarray:
            solution = np.zeros(len(residual))
            solution[:width] = substitute(upper, substitute(upper, residual[:width], trans=1))
            return solution

        return solve
