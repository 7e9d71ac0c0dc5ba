"""Storing rows, and asking which of them are near."""

import math
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn import get_config

from briskit._engines.distances.checks import (
    SEARCH_RULES,
    check_precomputed,
    check_rows,
    expect_rows,
    with_metric_tags,
)
from briskit._engines.distances.metric import METRIC, Metric
from briskit._engines.distances.search import NeighborSearch
from briskit._runtime.estimator import Estimator
from briskit._runtime.parameters import NONE, integer, number
from briskit._runtime.state import Derived, expect


def _graph(mode: str, distances: np.ndarray, rows: np.ndarray, starts: Any, width: int) -> Any:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            'Unsupported mode, must be one of "connectivity", or "distance" '
            f'but got "{mode}" instead'
        )
    kind = sp.csr_array if get_config()["sparse_interface"] == "sparray" else sp.csr_matrix
    values = distances if mode == "distance" else np.ones(len(rows))
    return kind((values, rows, starts), shape=(len(starts) - 1, width))


class KNeighborsBase(Estimator):
    """An estimator that keeps its training rows and finds the k nearest to a query."""

    _rules = {"n_neighbors": integer(1) | NONE, **SEARCH_RULES}
    n_neighbors: int
    metric: Any
    p: float | None
    metric_params: dict | None
    n_jobs: int | None
    n_features_in_: int

    def _store(self, X: Any) -> None:
        """Keep checked rows. The index is built at the first query, which shows what suits."""
        metric = Metric(self.metric, self.p, self.metric_params)
        metric.embed(X[:1])  # raises now if the metric cannot apply
        self.effective_metric_, self.effective_metric_params_ = metric.name, metric.options
        self.n_samples_fit_ = X.shape[0]
        self._fit_X, self._index = X, Derived()

    def _search(self) -> NeighborSearch:
        def build() -> NeighborSearch:
            metric = Metric(self.effective_metric_, None, self.effective_metric_params_)
            return NeighborSearch(self._fit_X, metric)

        search = self._index.get(build)
        search.n_jobs = self.n_jobs
        return search

    def _queries(self, X: Any) -> Any:
        return self._search().metric.embed(check_rows(self, X, reset=False))

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows of each query; of rows equally near, the earlier.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            The queries. None stands for the training rows, none being its own neighbour.
        n_neighbors : int, default=None
            How many to find, if not the estimator's own number.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances, indices : ndarrays of shape (n_queries, n_neighbors)
            Nearest first.
        """
        self._require_fitted("_fit_X")
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if not isinstance(k, Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value")
        if k <= 0:
            raise ValueError(f"Expected n_neighbors > 0. Got {k}")
        queries = self._fit_X if X is None else self._queries(X)
        if k + (X is None) > self.n_samples_fit_:
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self.n_samples_fit_}, "
                f"n_samples = {queries.shape[0]}"
            )
        search = self._search()
        found = search.nearest_others(int(k)) if X is None else search.nearest(queries, int(k))
        return found if return_distance else found[1]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a CSR matrix of ones or, with ``mode="distance"``, of distances."""
        distances, rows = self.kneighbors(X, n_neighbors)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return _graph(mode, distances.ravel(), rows.ravel(), starts, self.n_samples_fit_)

    def _check_state(self) -> None:
        allow_nan = self.effective_metric_ == "nan_euclidean"
        expect_rows("_fit_X", self._fit_X, (self.n_samples_fit_, self.n_features_in_), allow_nan)
        expect(min(self._fit_X.shape) > 0, "there are no training rows")
        expect(METRIC.accepts(self.effective_metric_), "the metric is unknown")
        if self.effective_metric_ == "precomputed":
            check_precomputed(self._fit_X, square=True)

    def __sklearn_tags__(self) -> Any:
        tags = with_metric_tags(super().__sklearn_tags__(), self.metric)
        tags.target_tags.multi_output = True
        return tags


class NearestNeighbors(KNeighborsBase):
    """Exact search for the k nearest rows, or for all within a radius.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows `kneighbors` finds.
    radius : float, default=1.0
        How far `radius_neighbors` reaches, the boundary included.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        A hint only: the data decides the route, and all routes give the same answer.
    leaf_size : int, default=30
        A hint only.
    metric : str or callable, default="minkowski"
        Quick ones are "minkowski", "euclidean", "manhattan", "chebyshev", "cosine" and
        "haversine". SciPy's other names and functions of two rows work too. With "precomputed",
        X holds the distances to the training rows; if it is sparse, absent pairs are far apart.
    p : float, default=2
        The power of the Minkowski metric, ``(Σ |a - b|^p)^(1/p)``.
    metric_params : dict, default=None
        Options of the metric, such as Minkowski's column weights ``w``.
    n_jobs : int, default=None
        The number of threads; None uses all.

    Attributes
    ----------
    effective_metric_ : str or callable
        The metric in use: Minkowski with p=2 is "euclidean".
    effective_metric_params_ : dict
        Its options.
    n_samples_fit_ : int
        The number of training rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.
    """

    _rules = {**KNeighborsBase._rules, "radius": number(0, math.inf, "[]") | NONE}

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows of X, without copying them if they are already floats in row order."""
        self._check_parameters()
        self._store(check_rows(self, X, reset=True))
        return self

    def _within(self, X: Any, radius: float | None, by_distance: bool) -> tuple[np.ndarray, ...]:
        """The distances, indices and row starts of a CSR matrix of neighbours."""
        self._require_fitted("_fit_X")
        radius = self.radius if radius is None else radius
        if not number(0, math.inf, "[]").accepts(radius):
            raise ValueError(f"The radius must be a number that is not negative, not {radius!r}.")
        search = self._search()
        graph = search.within(search.rows if X is None else self._queries(X), radius)
        query = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
        kept: Any = np.lexsort((graph.data, query)) if by_distance else slice(None)
        distances, rows = graph.data[kept], graph.indices[kept].astype(np.intp)
        if X is None:
            others = rows != query
            distances, rows, query = distances[others], rows[others], query[others]
        return distances, rows, np.searchsorted(query, np.arange(graph.shape[0] + 1))

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows within a radius of each query.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            The queries. None stands for the training rows, none being its own neighbour.
        radius : float, default=None
            The radius, if not the estimator's own.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            List the nearest first, rather than in row order.

        Returns
        -------
        distances, indices : object ndarrays of shape (n_queries,)
            An array for each query.
        """
        distances, rows, starts = self._within(X, radius, sort_results)
        spans = [
            slice(*span) for span in zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True)
        ]

        def ragged(values: np.ndarray) -> np.ndarray:
            return np.fromiter((values[span] for span in spans), object, len(spans))

        return (ragged(distances), ragged(rows)) if return_distance else ragged(rows)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """`radius_neighbors` as a CSR matrix of ones or, with ``mode="distance"``, of distances."""
        distances, rows, starts = self._within(X, radius, sort_results)
        return _graph(mode, distances, rows, starts, self.n_samples_fit_)
