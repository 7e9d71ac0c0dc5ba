"""Linear discriminant analysis."""

from typing import Any, Self

import numpy as np
import scipy.linalg
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from briskit._engines.gram import Scatter, centred_rows, scatter_of, solving
from briskit._engines.products import project
from briskit._engines.rows import Dataset, Rows
from briskit._runtime.arrays import all_finite
from briskit._runtime.inputs import check_features, check_labels, encode_labels, require_finite
from briskit._runtime.notices import warn
from briskit._runtime.parameters import (
    ARRAY_LIKE,
    BOOLEAN,
    NON_NEGATIVE,
    NONE,
    has_methods,
    integer,
    number,
    one_of,
)
from briskit._runtime.state import FLOATS, expect_array
from briskit.discriminant_analysis._whitening import (
    Whitening,
    covariance_of,
    whiten_covariance,
    whiten_rows,
)
from briskit.linear_model._base import LinearClassifier, SoftmaxProbabilities, require_classes
from briskit.linear_model._loss_sums import class_totals

_OPTIONAL = ("covariance_", "within_scatter_", "scalings_", "explained_variance_ratio_", "xbar_")


class LinearDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, SoftmaxProbabilities, LinearClassifier
):
    """Bayes' rule for Gaussian classes with one covariance, and the projection that parts them.

    The projection maximises ``w' S_B w / w' S_W w``: the scatter between classes over that
    within them. A column that is constant within classes and differs between them is used.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        "svd" pools all rows into one covariance, and centres the projection. The others weight
        the classes' covariances by `priors`, and allow shrinkage; "eigen" projects without
        centring, and "lsqr" only classifies.
    shrinkage : float, "auto" or None, default=None
        How far to move the covariance towards a sphere. "auto" is Ledoit and Wolf's estimate.
    priors : array of shape (n_classes,), default=None
        None takes the classes' shares of the rows.
    n_components : int, default=None
        The width of the projection: at most, and by default, ``min(n_classes - 1, n_features)``.
    store_covariance : bool, default=False
        Keep `covariance_` with "svd" too.
    tol : float, default=1e-4
        With "svd", a direction of the standardised data with less spread than this counts as flat.
    covariance_estimator : estimator, default=None
        Takes the place of `shrinkage`. Its `fit` must set `covariance_`.

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (n_classes,)
    means_ : ndarray of shape (n_classes, n_features)
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,)
    within_scatter_ : ndarray of shape (n_features, n_features)
        S_W. With "svd" and more columns than rows, it needs `store_covariance`.
    between_scatter_ : ndarray of shape (n_features, n_features)
        S_B.
    covariance_ : ndarray of shape (n_features, n_features)
        The classes' covariances, weighted by `priors_`.
    scalings_ : ndarray of shape (n_features, rank)
        The discriminant directions. Not with "lsqr".
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each direction's share of the separation. Not with "lsqr".
    xbar_ : ndarray of shape (n_features,)
        The centre of the projection. Only with "svd".
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _rules = {
        "solver": one_of("svd", "lsqr", "eigen"),
        "shrinkage": one_of("auto") | number(0, 1, "[]") | NONE,
        "priors": ARRAY_LIKE | NONE,
        "n_components": integer(1) | NONE,
        "store_covariance": BOOLEAN,
        "tol": NON_NEGATIVE,
        "covariance_estimator": has_methods("fit") | NONE,
    }
    _sparse_format = None
    means_: np.ndarray

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: Any = None,
        priors: Any = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to dense X and class labels y."""
        self._check_parameters()
        X = check_features(self, X, reset=True, check_finite=False, min_rows=2)
        classes, codes = encode_labels(check_labels(self, y, len(X)))
        require_classes(self, classes)
        self.classes_ = classes
        with solving(self, X):
            self._fit_dataset(Rows(X, codes))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Project onto the leading discriminant directions."""
        if self.solver == "lsqr":
            raise NotImplementedError("transform not implemented for 'lsqr'; use 'svd' or 'eigen'.")
        self._require_fitted("scalings_")
        X = check_features(self, X, reset=False, order=None, check_finite=False)
        vectors = self.scalings_[:, : self._n_features_out].T
        dtype = np.promote_types(X.dtype, vectors.dtype)
        scores = project(X, vectors, 0.0, getattr(self, "xbar_", None), dtype=dtype)
        if scores.size == 0 or not all_finite(scores):
            require_finite(self, X)
        return scores

    @property
    def between_scatter_(self) -> np.ndarray:
        gaps = self._gaps(self._counts / self._counts.sum())[1]
        return gaps.T * self._counts @ gaps

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.solver == "svd" and self.shrinkage is not None:
            raise NotImplementedError("shrinkage needs solver='lsqr' or solver='eigen'.")
        if self.solver == "svd" and self.covariance_estimator is not None:
            raise ValueError("covariance estimator is not supported with svd; use another solver.")
        if self.shrinkage and self.covariance_estimator is not None:
            raise ValueError("Set only one of covariance_estimator and shrinkage.")

    def _fit_dataset(self, data: Dataset) -> None:
        """Fit to rows whose targets are positions in `classes_`."""
        n_classes, width = len(self.classes_), data.n_columns
        most, degrees = min(n_classes - 1, width), data.n_rows - n_classes
        if degrees < 1:
            raise ValueError("The number of samples must be more than the number of classes.")
        if (self.n_components or 0) > most:
            raise ValueError(
                f"n_components cannot be larger than min(n_features, n_classes - 1) = {most}."
            )
        for name in _OPTIONAL:
            self.__dict__.pop(name, None)
        self._counts = data.total(class_totals, n_classes)
        self.priors_ = self._checked_priors()
        by_rows = self.solver == "svd" and width > data.n_rows
        if not by_rows or self.store_covariance or not isinstance(data, Rows):
            self._gather_scatter(data)
        if by_rows and isinstance(data, Rows):
            parts = [centred_rows(data.of_class(code)) for code in range(n_classes)]
            self.means_ = np.array([mean for _, mean in parts])
            whitening = whiten_rows(np.vstack([rows for rows, _ in parts]), data.n_rows, self.tol)
        else:
            pooled = self.solver == "svd"
            covariance = self.within_scatter_ / data.n_rows if pooled else self.covariance_
            gaps, tol = self._gaps(self.priors_)[1], self.tol if pooled else 1e-6
            whitening = whiten_covariance(covariance, gaps, tol, degrees, data.n_rows)
        # Against perfect separation, float32 would have no digits left for the other columns.
        dtype = np.float64 if whitening.separates else data.dtype
        self._set_classifier(whitening, dtype)
        self._n_features_out = self.n_components or most
        if self.solver != "lsqr":
            self._set_projection(data, whitening.matrix, dtype)

    def _checked_priors(self) -> np.ndarray:
        if self.priors is None:
            return self._counts / self._counts.sum()
        priors = np.array(self.priors, np.float64)
        if priors.shape != self._counts.shape:
            raise ValueError(f"priors must have one value for each of {len(self._counts)} classes.")
        if not (np.isfinite(priors).all() and priors.min() >= 0 and priors.any()):
            raise ValueError("priors must be non-negative, finite, and not all zero.")
        if abs(priors.sum() - 1) > 1e-5:
            warn("The priors do not sum to 1, so they are rescaled.")
        return priors / priors.sum()

    def _gather_scatter(self, data: Dataset) -> None:
        self.means_ = np.empty((len(self.classes_), data.n_columns))
        self.within_scatter_ = np.zeros((data.n_columns, data.n_columns))
        if wants_covariance := self.solver != "svd" or self.store_covariance:
            self.covariance_ = np.zeros_like(self.within_scatter_)
        for code, prior in enumerate(self.priors_):
            members = data.of_class(code)
            scatter = scatter_of(members)
            self.means_[code] = scatter.centre
            self.within_scatter_ += scatter.matrix
            if wants_covariance:
                self.covariance_ += prior * self._covariance(members, scatter)

    def _covariance(self, data: Dataset, scatter: Scatter) -> np.ndarray:
        return covariance_of(data, scatter, self.shrinkage, self.covariance_estimator)

    def _gaps(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centre of the class means, and the means about it; exactly 0 where they agree."""
        differences = self.means_ - self.means_[0]
        drift = shares @ differences
        return self.means_[0] + drift, differences - drift

    def _set_classifier(self, whitening: Whitening, dtype: Any) -> None:
        """In whitened space, the best class is the nearest mean, allowing for its prior."""
        centre, gaps = self._gaps(self.priors_)
        # The other solvers measure from the origin, unless that is so far that it costs digits.
        distance = np.square(centre @ whitening.matrix).sum()
        if self.solver != "svd" and len(gaps) > 2 and distance * np.finfo(dtype).eps < 1e-9:
            centre, gaps = np.zeros(len(centre)), self.means_
        places = gaps @ whitening.matrix
        with np.errstate(divide="ignore"):
            coef, bias = (
                places @ whitening.matrix.T,
                np.log(self.priors_) - (places**2).sum(axis=1) / 2,
            )
        bias = np.maximum(bias, np.finfo(np.float32).min / 4)  # finite, even for a prior of zero
        if len(coef) == 2:
            coef, bias = coef[1:] - coef[0], bias[1:] - bias[0]
        self.coef_ = coef.astype(dtype)
        self.intercept_ = bias - self.coef_ @ centre

    def _set_projection(self, data: Dataset, whitening: np.ndarray, dtype: Any) -> None:
        """In whitened space, the best directions are the principal axes of the class means."""
        if self.solver == "svd":
            self.xbar_, gaps = self._gaps(self.priors_)
            places = np.sqrt(self.priors_)[:, None] * gaps @ whitening
            _, singular, axes = np.linalg.svd(places, full_matrices=False)
            kept = singular > self.tol * min(singular.max(initial=0), 1)
            values, axes = singular**2, axes[kept][: len(gaps) - 1].T
        else:
            mean = self._gaps(self._counts / data.n_rows)[0]
            total = Scatter(data.n_rows, mean, self.within_scatter_ + self.between_scatter_)
            between = whitening.T @ (self._covariance(data, total) - self.covariance_) @ whitening
            values, axes = (array[..., ::-1] for array in scipy.linalg.eigh(between, driver="evd"))
        # The sign of a direction is arbitrary: put the first class on its positive side.
        signs = np.where(self._gaps(self.priors_)[1][0] @ whitening @ axes < 0, -1, 1)
        self.scalings_ = (whitening @ (axes * signs)).astype(dtype)
        self._n_features_out = min(self._n_features_out, self.scalings_.shape[1])
        self.explained_variance_ratio_ = values[: self._n_features_out] / (values.sum() or 1)

    def _check_state(self) -> None:
        super()._check_state()
        width = self.n_features_in_
        expect_array("means_", self.means_, FLOATS, (len(self.classes_), width))
        for name, shape in {"scalings_": (width, None), "xbar_": (width,)}.items():
            if hasattr(self, name):
                expect_array(name, getattr(self, name), FLOATS, shape)
