"""Imputing from the nearest rows."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import MissingIndicator
from sklearn.metrics import pairwise_distances

from briskit._engines.distances.checks import expect_rows
from briskit._engines.distances.direct import BLOCK, aligned_empty, to_blocks
from briskit._engines.distances.heap import NO_ROW, empty_heaps, sort_heaps
from briskit._engines.distances.pairwise import as_points, batches
from briskit._runtime.estimator import Estimator
from briskit._runtime.inputs import check_features
from briskit._runtime.parameters import BOOLEAN, CALLABLE, NONE, Rule, integer, one_of
from briskit._runtime.state import Derived, expect, expect_array
from briskit._runtime.threads import parallel_map
from briskit.impute._donors import fill_gappy_distances, find_donors
from briskit.neighbors._weights import WEIGHTS, neighbor_weights

_MARKER = NONE | Rule(
    "a number, NaN or pandas.NA",
    lambda value: isinstance(value, Real) or type(value).__name__ == "NAType",
)


class KNNImputer(TransformerMixin, Estimator):
    """Fill each gap with the mean of that column over the k nearest rows that have it.

    Two rows are compared on the columns that both have: ``d² = n_columns * mean((a - b)²)``.
    A row that shares no column with any donor gets the column's mean.

    Parameters
    ----------
    missing_values : number, NaN, pandas.NA or None, default=np.nan
        What marks a gap.
    n_neighbors : int, default=5
        How many donors are averaged; of donors equally near, the earlier.
    weights : {"uniform", "distance"} or callable, default="uniform"
        Equal weights, 1 / distance, or a function from distances to weights.
    metric : "nan_euclidean" or callable, default="nan_euclidean"
        A function is called as ``metric(a, b, missing_values=np.nan)``, with gaps as NaN.
    copy : bool, default=True
        False allows `transform` to fill X in place.
    add_indicator : bool, default=False
        Append a 0/1 column for each column that had gaps in `fit`.
    keep_empty_features : bool, default=False
        Keep the columns that had no value in `fit`, as zeros, rather than drop them.

    Attributes
    ----------
    indicator_ : MissingIndicator or None
        What makes the appended columns.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.
    """

    _rules = {
        "missing_values": _MARKER,
        "n_neighbors": integer(1),
        "weights": WEIGHTS,
        "metric": one_of("nan_euclidean") | CALLABLE,
        "copy": BOOLEAN,
        "add_indicator": BOOLEAN,
        "keep_empty_features": BOOLEAN,
    }
    n_features_in_: int

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        n_neighbors: int = 5,
        weights: Any = "uniform",
        metric: Any = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
    ) -> None:
        self.missing_values = missing_values
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.copy = copy
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features

    def _gaps_are_nan(self) -> bool:
        return not isinstance(self.missing_values, Real) or bool(
            np.isnan(float(self.missing_values))
        )

    def _with_nan_gaps(self, X: Any, reset: bool) -> np.ndarray:
        X = check_features(self, X, reset=reset, allow_nan=self._gaps_are_nan())
        if reset or self.copy or not X.flags.writeable:
            X = X.copy()
        if not self._gaps_are_nan():
            X[self.missing_values == X] = np.nan
        return X

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of X as the donors."""
        self._check_parameters()
        X = self._with_nan_gaps(X, reset=True)
        known = ~np.isnan(X)
        counts = known.sum(axis=0)
        self._fit_X, self._blocks = X, Derived()
        self._has_values = counts > 0
        self._means = X.sum(axis=0, where=known, dtype=np.float64) / np.maximum(counts, 1)
        self.indicator_ = None
        if self.add_indicator:
            indicator = MissingIndicator(error_on_new=False).set_output(transform="default")
            self.indicator_ = indicator.fit(X)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """X with its gaps filled."""
        self._require_fitted("_fit_X")
        X = self._with_nan_gaps(X, reset=False)
        gaps = np.isnan(X)
        todo = np.flatnonzero((gaps & self._has_values).any(axis=1))
        blocks = self._blocks.get(lambda: to_blocks(self._fit_X))

        def fill(batch: slice) -> None:
            X[todo[batch]] = self._filled(as_points(X[todo[batch]]), blocks)

        size = min(2**20 // len(self._fit_X), 2**28 // self._fit_X.size)
        parallel_map(fill, batches(len(todo), max(1, min(size, 1024))))
        if self.keep_empty_features:
            X[:, ~self._has_values] = 0
        elif not self._has_values.all():
            X = X[:, self._has_values]
        return X if self.indicator_ is None else np.hstack([X, gaps[:, self.indicator_.features_]])

    def _filled(self, points: np.ndarray, blocks: np.ndarray) -> np.ndarray:
        block = aligned_empty((len(points), len(blocks) * BLOCK), np.float64)
        if callable(self.metric):
            block[:] = np.nan
            block[:, : len(self._fit_X)] = pairwise_distances(
                points, self._fit_X, self.metric, ensure_all_finite=False, missing_values=np.nan
            )
        else:
            fill_gappy_distances(blocks, points, block)
        rows, columns = map(np.ascontiguousarray, np.nonzero(np.isnan(points) & self._has_values))
        distances, donors = empty_heaps(len(rows), min(self.n_neighbors, len(self._fit_X)))
        find_donors(blocks, block, rows, columns, distances, donors)
        sort_heaps(distances, donors)

        found = donors != NO_ROW
        distances = distances if callable(self.metric) else np.sqrt(distances)
        weights = neighbor_weights(self.weights, np.where(found, distances, np.nan))
        weights = found if weights is None else np.where(found, weights, 0)
        values = np.where(found, self._fit_X[donors * found, columns[:, None]], 0)
        totals = weights.sum(axis=1)
        sums = (weights * values).sum(axis=1, dtype=np.float64)
        points[rows, columns] = np.divide(sums, totals, out=self._means[columns], where=totals != 0)
        return points

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` returns."""
        self._require_fitted("_fit_X")
        given = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names = given if self.keep_empty_features else given[self._has_values]
        if self.indicator_ is None:
            return names
        return np.concatenate([names, self.indicator_.get_feature_names_out(given)])

    def _check_state(self) -> None:
        expect_array("_fit_X", self._fit_X, None, (None, self.n_features_in_))
        expect_rows("_fit_X", self._fit_X, (None, None), allow_nan=True)
        expect(self._fit_X.size > 0, "there are no donors")
        expect_array("_has_values", self._has_values, np.bool_, (self.n_features_in_,))
        expect_array("_means", self._means, np.float64, (self.n_features_in_,))
        self._check_parameters()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._gaps_are_nan()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
