"""Principal component analysis."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.special import gammaln
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array

from briskit._engines.gram import solving
from briskit._engines.products import project
from briskit._engines.rows import Dataset, Rows
from briskit._runtime.arrays import all_finite
from briskit._runtime.estimator import Estimator
from briskit._runtime.inputs import check_features, require_finite
from briskit._runtime.parameters import (
    BOOLEAN,
    NON_NEGATIVE,
    NONE,
    RANDOM_STATE,
    fraction,
    integer,
    one_of,
)
from briskit._runtime.state import FLOATS, expect_array
from briskit.decomposition._spectrum import Wanted, spectrum_of


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Project onto the directions of greatest variance: the eigenvectors of the covariance.

    X may be dense or sparse, tall or wide. It is centred but not scaled.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        How many components to keep; or the share of the variance that they must exceed; or
        Minka's estimate. None keeps ``min(n_samples, n_features)``.
    copy : bool, default=True
        A hint. X is never overwritten.
    whiten : bool, default=False
        Scale each output to a variance of 1.
    svd_solver : str, default="auto"
        A hint: any of scikit-learn's names. Every route runs until it has converged.
    tol : float, default=0.0
        Lets the iterative routes, which large data takes, stop sooner.
    iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Hints. The result is not random.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal rows, each with its largest entry positive.
    explained_variance_ : ndarray of shape (n_components,)
    explained_variance_ratio_ : ndarray of shape (n_components,)
    singular_values_ : ndarray of shape (n_components,)
    loadings_ : ndarray of shape (n_features, n_components)
        The components times their standard deviations. For standardised columns, these are the
        correlations of features with components.
    mean_ : ndarray of shape (n_features,)
    noise_variance_ : float
        The mean variance of the components that were left out.
    n_components_, n_samples_, n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _rules = {
        "n_components": integer(0) | fraction("()") | one_of("mle") | NONE,
        "copy": BOOLEAN,
        "whiten": BOOLEAN,
        "svd_solver": one_of("auto", "full", "covariance_eigh", "arpack", "randomized"),
        "tol": NON_NEGATIVE,
        "iterated_power": one_of("auto") | integer(0),
        "n_oversamples": integer(1),
        "power_iteration_normalizer": one_of("auto", "QR", "LU", "none"),
        "random_state": RANDOM_STATE,
    }
    n_features_in_: int

    def __init__(
        self,
        n_components: Any = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components of X."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Find the components of X, and project it onto them."""
        return self._project(self._fit(X))

    def transform(self, X: Any) -> np.ndarray:
        """The coordinates of each row, of shape (n_rows, n_components)."""
        self._require_fitted("components_")
        X = self._check_input(X, reset=False)
        scores = self._project(X)
        if scores.size == 0 or not all_finite(scores):
            require_finite(self, X)
        return scores

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The points in the original space that have these coordinates."""
        self._require_fitted("components_")
        scores = check_array(X, dtype=FLOATS, ensure_min_features=0)
        if scores.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {scores.shape[1]} columns, for {self.n_components_} components."
            )
        points = scores @ (self.loadings_.T if self.whiten else self.components_)
        points += self.mean_.astype(points.dtype)
        return points

    @property
    def loadings_(self) -> np.ndarray:
        return self.components_.T * np.sqrt(self.explained_variance_)

    def get_covariance(self) -> np.ndarray:
        """The covariance of probabilistic PCA: the components, and equal noise elsewhere."""
        self._require_fitted("components_")
        return self._with_eigenvalues(self.explained_variance_, self.noise_variance_)

    def get_precision(self) -> np.ndarray:
        """The inverse of `get_covariance`."""
        variances, noise = self._model_variances()
        return self._with_eigenvalues(1 / variances, 1 / noise if noise else 0)

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-likelihood of each row under probabilistic PCA (Tipping and Bishop, 1999)."""
        variances, noise = self._model_variances()
        centred = check_features(self, X, reset=False, order=None) - self.mean_
        scores = centred @ self.components_.T
        terms = (scores**2 / variances).sum(axis=1) + np.log(2 * np.pi * variances).sum()
        if noise:
            outside = ((centred - scores @ self.components_) ** 2).sum(axis=1)
            n_others = self.n_features_in_ - self.n_components_
            terms += outside / noise + n_others * np.log(2 * np.pi * noise)
        return -terms / 2

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def _check_input(self, X: Any, reset: bool) -> Any:
        return check_features(self, X, reset=reset, order=None, sparse="csr", check_finite=False)

    def _fit(self, X: Any) -> Any:
        self._check_parameters()
        X = self._check_input(X, reset=True)
        with solving(self, X):
            self._fit_dataset(Rows(X))
        return X

    def _fit_dataset(self, data: Dataset) -> None:
        mean, values, vectors, rest = spectrum_of(data, self._wanted(data), self.tol)
        count, degrees = len(values), max(data.n_rows - 1, 1)
        signs = np.sign(vectors[np.arange(count), np.abs(vectors).argmax(axis=1)])
        self.components_ = np.ascontiguousarray(vectors * signs[:, None], data.dtype)
        self.mean_, self.n_components_, self.n_samples_ = mean, count, data.n_rows
        self.explained_variance_ = (values / degrees).astype(data.dtype)
        self.explained_variance_ratio_ = (values / (values.sum() + rest or 1)).astype(data.dtype)
        self.singular_values_ = np.sqrt(values).astype(data.dtype)
        n_others = min(data.n_rows, data.n_columns) - count
        self.noise_variance_ = float(rest / degrees / n_others) if n_others else 0.0

    def _wanted(self, data: Dataset) -> Wanted:
        asked, side = self.n_components, min(data.n_rows, data.n_columns)
        if asked == "mle":
            if data.n_rows < data.n_columns:
                raise ValueError("n_components='mle' is only supported if n_samples >= n_features.")
            return lambda values: _likeliest_dimension(values, data.n_rows)
        if asked is not None and not isinstance(asked, Integral):
            return lambda values: min(
                side, 1 + int((values.cumsum() <= asked * values.sum()).sum())
            )
        if asked is not None and int(asked) > side:
            raise ValueError(
                f"n_components={asked} must be between 0 and min(n_samples, n_features)={side}."
            )
        return side if asked is None else int(asked)

    def _project(self, X: Any) -> np.ndarray:
        vectors, dtype = self.components_, np.promote_types(X.dtype, self.components_.dtype)
        if self.whiten:  # a direction without variance has only rounding to magnify, and gives 0
            deviations = self.singular_values_ / np.sqrt(max(self.n_samples_ - 1, 1))
            rounding = 10 * np.finfo(np.float64).eps * np.abs(vectors) @ np.abs(self.mean_)
            vectors = vectors / np.where(deviations > rounding, deviations, np.inf)[:, None]
        return project(X, vectors, 0.0, self.mean_, dtype, dtype)

    def _model_variances(self) -> tuple[np.ndarray, float]:
        """The variances along the components and across them, lifted off zero."""
        self._require_fitted("components_")
        variances = self.explained_variance_.astype(np.float64)
        floor = np.finfo(np.float64).eps * (
            variances[variances > 0].min(initial=np.inf) if variances.any() else 1
        )
        complete = self.n_components_ == self.n_features_in_
        return np.maximum(variances, floor), 0.0 if complete else self.noise_variance_ or floor

    def _with_eigenvalues(self, along: np.ndarray, across: float) -> np.ndarray:
        matrix = self.components_.T * (along - across) @ self.components_
        matrix.flat[:: len(matrix) + 1] += across
        return matrix

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _check_state(self) -> None:
        count, width = self.n_components_, self.n_features_in_
        expect_array("components_", self.components_, FLOATS, (count, width))
        expect_array("mean_", self.mean_, FLOATS, (width,))
        for name in ("explained_variance_", "explained_variance_ratio_", "singular_values_"):
            expect_array(name, getattr(self, name), FLOATS, (count,))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _likeliest_dimension(values: np.ndarray, n_rows: int) -> int:
    """The rank with the most evidence, by equation 30 of Minka (2000)."""
    width, best, most = len(values), 1, -np.inf
    values = values / (values[0] or 1)
    logs = np.log(np.maximum(values, 1e-300))
    prior = among_kept = gaps = 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        for rank in range(1, min(width - 1, int((values > 1e-15).sum())) + 1):
            last, half = values[rank - 1], (width - rank + 1) / 2
            noise = max(values[rank:].mean(), 1e-15)
            prior += gammaln(half) - half * np.log(np.pi) - np.log(2)
            gaps += np.log(last - values[rank:]).sum()
            among_kept += np.log(1 / last - 1 / values[: rank - 1]).sum()
            n_angles = width * rank - rank * (rank + 1) / 2
            with_noise = (width - rank) * np.log(1 / noise - 1 / values[:rank]).sum()
            curvature = gaps + among_kept + with_noise + n_angles * np.log(n_rows)
            fit = -n_rows / 2 * (logs[:rank].sum() + (width - rank) * np.log(noise))
            volume = (n_angles + rank) / 2 * np.log(2 * np.pi) - rank / 2 * np.log(n_rows)
            if (evidence := prior + fit + volume - curvature / 2) > most:
                best, most = rank, evidence
    return best
