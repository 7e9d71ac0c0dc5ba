"""What SVC and SVR share: preparing the kernel, and evaluating the support vectors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from briskit._engines.distances.checks import expect_rows
from briskit._engines.distances.pairwise import as_points, batches
from briskit._engines.distances.sparse import dense_if_cheap
from briskit._engines.rows import shifted, typical_row
from briskit._runtime.estimator import Estimator
from briskit._runtime.inputs import check_features
from briskit._runtime.notices import warn
from briskit._runtime.parameters import (
    BOOLEAN,
    CALLABLE,
    NON_NEGATIVE,
    POSITIVE,
    VERBOSE,
    check_parameters,
    integer,
    number,
    one_of,
)
from briskit._runtime.progress import Progress
from briskit._runtime.state import Derived, expect, expect_array, expect_indices
from briskit._runtime.threads import parallel_map
from briskit.svm._batch import Problems, Solutions
from briskit.svm._kernels import Kernel, KernelRows
from briskit.svm._multiclass import class_pairs
from briskit.svm._solver import Settings


def _variance(X: Any, weights: np.ndarray) -> float:
    """The variance of all of X's values, each row counting by its weight."""
    width, shares = X.shape[1], weights / weights.sum() / X.shape[1]
    if sp.issparse(X):
        stored = np.diff(X.indptr)
        values, value_shares = X.data.astype(np.float64), np.repeat(shares, stored)
        mean = value_shares @ values
        return value_shares @ np.square(values - mean) + shares @ (width - stored) * mean**2
    if np.ptp(X[weights > 0, 0]) == 0 and np.ptp(X[weights > 0]) == 0:
        return 0.0  # which a rounded mean would miss
    mean, variance = shares @ X.sum(axis=1, dtype=np.float64), 0.0
    for batch in batches(len(X), 1 + 2**16 // width):
        deviations = X[batch] - mean
        variance += shares[batch] @ np.einsum("ij,ij->i", deviations, deviations)
    return variance


class KernelMachine(Estimator):
    """Decision values of the form ``Σ β · kernel(x, support vector) + intercept``."""

    _rules = {
        "C": number(0, math.inf, "(]"),
        "kernel": one_of("linear", "poly", "rbf", "sigmoid", "precomputed") | CALLABLE,
        "degree": integer(0, 1000),
        "gamma": one_of("scale", "auto") | NON_NEGATIVE,
        "coef0": number(ends="()"),
        "tol": POSITIVE,
        "shrinking": BOOLEAN,
        "cache_size": POSITIVE,
        "verbose": VERBOSE,
        "max_iter": integer(-1),
    }
    kernel: Any
    degree: int
    gamma: Any
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float
    max_iter: int
    n_features_in_: int
    n_support_: np.ndarray
    _dual_coef: np.ndarray
    _kernel: tuple[Any, ...]

    def _check_rows(self, X: Any, reset: bool) -> Any:
        precomputed = (self.kernel if reset else self._kernel[0]) == "precomputed"
        if precomputed and sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        X = check_features(self, X, reset=reset, sparse="csr")
        if precomputed and reset and X.shape[0] != X.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be a square matrix. "
                f"Input is a {len(X)}x{X.shape[1]} matrix."
            )
        return X

    def _prepare(self, X: Any, weights: np.ndarray, progress: Progress) -> tuple[Any, Settings]:
        """The rows as the solver should see them, and its settings."""
        rows, gamma = X if callable(self.kernel) else dense_if_cheap(X), self.gamma
        if isinstance(gamma, str):
            scaled = gamma == "scale" and self.kernel in ("rbf", "poly", "sigmoid")
            variance = _variance(rows, weights) if scaled else 1.0
            gamma = 1 / (X.shape[1] * variance) if variance > 0 else 1.0
        if self.kernel == "linear":  # since Σβ = 0, moving the rows changes only the intercept
            rows = shifted(rows, typical_row(X))
        kernel = Kernel(self.kernel, float(gamma), int(self.degree), float(self.coef0))
        limits = self.max_iter, self.shrinking, self.cache_size * 2**20
        return rows, Settings(kernel, 0.0, float(self.tol), *limits, progress)

    def _keep(
        self,
        X: Any,
        settings: Settings,
        support: np.ndarray,
        problems: Problems,
        solutions: Solutions,
    ) -> None:
        """Set the attributes that do not depend on classes."""
        self._kernel, self._prepared = tuple(settings.kernel), Derived()
        self.shape_fit_, self.support_ = X.shape, support.astype(np.int32)
        precomputed = self.kernel == "precomputed"
        self.support_vectors_ = np.empty((0, 0)) if precomputed else X[support].astype(np.float64)
        self.intercept_ = solutions.intercepts
        self._coef = None
        if self.kernel == "linear":
            shape = len(self.intercept_), X.shape[0]
            betas = sp.csr_array((solutions.beta, problems.rows, problems.starts), shape)
            pivot = typical_row(X)
            coef = betas[:, support] @ shifted(X[support], pivot)
            self._coef = (
                type(X)(coef).sorted_indices() if sp.issparse(X) else np.ascontiguousarray(coef)
            )
            self.intercept_ -= coef @ pivot
        self.fit_status_ = int(not solutions.converged.all())
        if self.fit_status_:
            n_iter = solutions.n_iter.max()
            message = (
                f"Solver terminated early (max_iter={n_iter}). Scale the columns, as with "
                "StandardScaler, or lower C, or raise max_iter."
            )
            warn(message, ConvergenceWarning)

    @property
    def dual_coef_(self) -> Any:
        vectors = self.support_vectors_
        return type(vectors)(self._dual_coef) if sp.issparse(vectors) else self._dual_coef

    @property
    def coef_(self) -> Any:
        if (stored := getattr(self, "_coef", None)) is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = stored.copy()
        (coef.data if sp.issparse(coef) else coef).flags.writeable = False  # it is only a copy
        return coef

    def _kernel_rows(self) -> KernelRows:
        kernel = Kernel(*self._kernel)
        if kernel.name == "precomputed":
            return KernelRows(kernel, None, self.support_)
        vectors = self.support_vectors_
        vectors = vectors if callable(kernel.name) else dense_if_cheap(vectors)
        return KernelRows(kernel, vectors, np.arange(len(self.support_)))

    def _evaluate(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`finish` of the decision values, of shape (n_rows, n_problems), a batch at a time."""
        self._require_fitted("support_")
        X = self._check_rows(X, reset=False)
        if self._coef is not None or len(self.support_) == 0:
            size = 1 + 2**18 // max(len(self.intercept_), X.size // X.shape[0])
            sums = self._linear_sums
        else:
            size, sums = self._prepared.get(self._kernel_rows).batch_size, self._kernel_sums

        def evaluate(batch: slice) -> np.ndarray:
            return finish(sums(X[batch]) + self.intercept_)

        return np.concatenate(parallel_map(evaluate, batches(X.shape[0], size)))

    def _linear_sums(self, X: Any) -> np.ndarray:
        if self._coef is None:
            return np.zeros((X.shape[0], len(self.intercept_)))
        return as_points(X @ self._coef.T)

    def _kernel_sums(self, X: Any) -> np.ndarray:
        starts = np.concatenate([[0], self.n_support_]).cumsum()
        weights = np.ascontiguousarray(self._dual_coef)
        sums = self._prepared.get(self._kernel_rows).span_sums(X, starts, weights)
        if len(self.n_support_) == 1:
            return sums[:, 0]
        # The vectors of class c keep their β against class o in line o, or o - 1 if o > c.
        first, second = class_pairs(len(self.n_support_))
        return sums[:, first, second - 1] + sums[:, second, first]

    def _check_state(self) -> None:
        expect_array("n_support_", self.n_support_, np.int32, (None,))
        n_groups, count = len(self.n_support_), len(self.support_)
        expect(self.n_support_.min() >= 0 and self.n_support_.sum() == count, "n_support_ is wrong")
        n_problems = max(1, n_groups * (n_groups - 1) // 2)
        expect_array("_dual_coef", self._dual_coef, np.float64, (max(1, n_groups - 1), count))
        expect_array("intercept_", self.intercept_, np.float64, (n_problems,))
        kernel = Kernel(*self._kernel)._asdict()
        check_parameters("the kernel", self._rules, kernel | {"kernel": kernel["name"]})
        expect_array("support_", self.support_, np.int32, (count,))
        if kernel["name"] == "precomputed":
            expect_indices("support_", self.support_, self.n_features_in_)
        else:
            expect_rows("support_vectors_", self.support_vectors_, (count, self.n_features_in_))
        if self._coef is not None:
            expect_rows("_coef", self._coef, (n_problems, self.n_features_in_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags
