"""What a user's `metric` means to the kernels."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import DistanceMetric, pairwise_distances

from briskit._engines.distances.sparse import squared_norms
from briskit._runtime.notices import warn
from briskit._runtime.parameters import CALLABLE, instance_of, one_of

_POWERS = {
    **dict.fromkeys(["euclidean", "l2", "sqeuclidean", "cosine", "haversine"], 2.0),
    **dict.fromkeys(["manhattan", "cityblock", "l1"], 1.0),
    **dict.fromkeys(["chebyshev", "infinity"], math.inf),
}
_NAMES = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}
_OTHERS = (  # left to SciPy's general routines, a block at a time
    *("braycurtis", "canberra", "correlation", "dice", "hamming", "jaccard", "mahalanobis"),
    *("matching", "nan_euclidean", "rogerstanimoto", "russellrao", "seuclidean", "sokalsneath"),
    "yule",
)
METRIC = (
    one_of("minkowski", "p", "precomputed", *_POWERS, *_OTHERS)
    | CALLABLE
    | instance_of(DistanceMetric)
)


class Metric:
    """A Minkowski distance between embedded rows, or else (`power` is None) a general one.

    Cosine distance is half the squared distance between unit rows, and a great circle follows
    from its chord, so both are Euclidean searches.
    """

    def __init__(self, name: Any, p: float | None = None, options: dict | None = None) -> None:
        self.name, self.options = name, dict(options or {})
        if p is not None and "p" in self.options:
            message = "Parameter p is found in metric_params, so the estimator's own is ignored."
            warn(message, SyntaxWarning)
        self.power: Any = _POWERS.get(name) if isinstance(name, str) else None
        unused = set(self.options) if self.power else set()
        if name in ("minkowski", "p"):
            self.power = float(self.options.setdefault("p", 2 if p is None else p))
            if not self.power > 0:
                raise ValueError(f"The Minkowski metric needs p above 0, not {self.power}.")
            unused = set(self.options) - {"p", "w"}
            if self.options.setdefault("w", None) is None and self.power in _NAMES:
                self.name, self.options = _NAMES[self.power], {}
        if unused:
            raise ValueError(f"The {name} metric takes no option {min(unused)!r}.")

    def embed(self, X: Any) -> Any:
        """The rows between which the Minkowski distance is taken."""
        if self.name == "cosine":
            return _unit_rows(X)
        if self.name == "haversine":
            return _on_sphere(X.toarray() if sp.issparse(X) else X)
        if self.power is not None and self.options.get("w") is not None:
            w = np.asarray(self.options["w"], np.float64)
            if w.shape != X.shape[1:] or not ((w >= 0) & (w < math.inf)).all():
                raise ValueError(f"w must hold {X.shape[1]} weights, none of them negative.")
            factors = np.sign(w) if self.power == math.inf else w ** (1 / self.power)
            return X.multiply(factors).tocsr() if sp.issparse(X) else X * factors
        return X

    def expand(self, reduced: Any) -> Any:
        """Distances from reduced distances."""
        if self.name == "sqeuclidean" or self.power in (None, 1, math.inf):
            return reduced
        if self.name == "cosine":
            return reduced / 2
        if self.name == "haversine":
            return 2 * np.arcsin(np.minimum(np.sqrt(reduced) / 2, 1))
        return np.sqrt(reduced) if self.power == 2 else np.power(reduced, 1 / self.power)

    def reduce(self, radius: float) -> float:
        """The largest reduced distance that is reported as at most `radius`."""
        if self.name == "sqeuclidean" or self.power in (None, 1, math.inf):
            return float(radius)
        if self.name == "cosine":
            return 2 * float(radius)
        if self.name == "haversine" and radius >= math.pi:
            return math.inf
        length = 2 * math.sin(radius / 2) if self.name == "haversine" else radius
        with np.errstate(over="ignore"):
            guess = np.array(length, np.float64) ** self.power
        if not 0 < guess < 1e300:
            return float(guess)
        nearby = np.maximum(guess.view(np.int64) + np.arange(-32, 33), 0).view(np.float64)
        return float(nearby[self.expand(nearby) <= radius].max(initial=nearby[0]))

    def general_distances(self, queries: Any, X: Any) -> np.ndarray:
        """The block of distances for a metric that has no kernel."""
        if self.name == "precomputed":
            return np.asarray(queries, np.float64)
        if isinstance(self.name, DistanceMetric):
            return self.name.pairwise(queries, X)
        # A view, or a block that is all of X would get zeros on its diagonal and others not.
        return pairwise_distances(queries[:], X, metric=self.name, **self.options)

    def learn_scales(self, X: Any) -> None:
        """Take the variances that two metrics default to from X, so that all blocks share them."""
        if self.name == "seuclidean" and "V" not in self.options:
            self.options["V"] = np.var(X, axis=0, ddof=1)
        if self.name == "mahalanobis" and "VI" not in self.options:
            covariance = self.options.pop("V") if "V" in self.options else np.cov(X.T)
            self.options["VI"] = np.linalg.inv(np.atleast_2d(covariance))


def _unit_rows(X: Any) -> Any:
    """Rows of length one. A row of zeros gets a direction of its own, in an extra column."""
    norms = np.sqrt(squared_norms(X))
    blank = (norms == 0)[:, None]
    norms[norms == 0] = 1
    if not sp.issparse(X):
        unit = np.empty((len(X), X.shape[1] + 1))
        np.divide(X, norms[:, None], out=unit[:, :-1])
        unit[:, -1:] = blank
        return unit
    values = X.data / np.repeat(norms, np.diff(X.indptr))
    unit = sp.csr_array((values, X.indices, X.indptr), X.shape)
    return sp.hstack([unit, sp.csr_array(blank, dtype=np.float64)], format="csr")


def _on_sphere(X: np.ndarray) -> np.ndarray:
    if X.shape[1] != 2:
        raise ValueError(
            "The haversine metric needs two columns: latitude and longitude, in radians."
        )
    latitude, longitude = X.astype(np.float64).T
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
