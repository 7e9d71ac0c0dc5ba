"""t-distributed stochastic neighbour embedding."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array

from briskit._engines.distances.checks import check_rows, expect_rows, with_metric_tags
from briskit._engines.distances.metric import METRIC
from briskit._runtime.estimator import Estimator
from briskit._runtime.parameters import (
    N_JOBS,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    RANDOM_STATE,
    VERBOSE,
    instance_of,
    integer,
    number,
    one_of,
)
from briskit._runtime.progress import Progress
from briskit._runtime.random import check_random_state
from briskit._runtime.state import expect, expect_array
from briskit._runtime.threads import single_threaded_blas
from briskit.decomposition import PCA
from briskit.manifold._affinities import conditional_probabilities, joint_probabilities
from briskit.manifold._layout import EXAGGERATED_STEPS, Layout, Schedule, place
from briskit.neighbors import NearestNeighbors

_START_SPREAD = 1e-4
_NEW_ROW_PERPLEXITY = 5  # a new row belongs beside its few nearest, not between clusters
_MOST_EXACT_ROWS = 10_000


class TSNE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A map in which rows keep their neighbours.

    It locally minimises ``KL(P || Q)``, where P comes from a Gaussian about each row and Q is
    proportional to ``1 / (1 + |a - b|²)`` on the map.

    Parameters
    ----------
    n_components : int, default=2
        The map's dimensions, from 1 to 3.
    perplexity : float, default=30.0
        About how many neighbours each row attends to; less than the number of rows.
    early_exaggeration : float, default=12.0
        The factor on attraction in the first 250 steps, in which clusters form.
    learning_rate : float or "auto", default="auto"
        "auto" is ``max(n_samples / early_exaggeration / 4, 50)``.
    max_iter : int, default=1000
        The most steps; at least 250.
    n_iter_without_progress : int, default=300
        Stop after this many steps without a lower divergence; checked every 50.
    min_grad_norm : float, default=1e-7
        Stop when the gradient is this small; checked every 50 steps.
    metric : str or callable, default="euclidean"
        As in `NearestNeighbors`.
    metric_params : dict, default=None
        Options of the metric.
    init : {"pca", "random"} or ndarray of shape (n_samples, n_components), default="pca"
        The first map.
    verbose : int, default=0
        Show a progress bar.
    random_state : int or RandomState, default=None
        Fixes a random start.
    method : {"barnes_hut", "exact"}, default="barnes_hut"
        "exact" uses every pair of rows, and takes at most 10,000 rows.
    angle : float, default=0.5
        A cell acts as one mass when its size is under this share of its distance.
    n_jobs : int, default=None
        The number of threads; None uses all.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The map, in float32. Equal rows share a position.
    kl_divergence_ : float
        The objective.
    learning_rate_ : float
        The learning rate in use.
    n_iter_ : int
        The index of the last step.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.
    """

    _rules = {
        "n_components": integer(1, 3),
        "perplexity": POSITIVE,
        "early_exaggeration": number(1),
        "learning_rate": one_of("auto") | POSITIVE,
        "max_iter": integer(EXAGGERATED_STEPS),
        "n_iter_without_progress": integer(-1),
        "min_grad_norm": NON_NEGATIVE,
        "metric": METRIC,
        "metric_params": instance_of(dict) | NONE,
        "init": one_of("pca", "random") | instance_of(np.ndarray),
        "verbose": VERBOSE,
        "random_state": RANDOM_STATE,
        "method": one_of("barnes_hut", "exact"),
        "angle": number(0, 1, "[]"),
        "n_jobs": N_JOBS,
    }
    n_features_in_: int

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: float = 30.0,
        early_exaggeration: float = 12.0,
        learning_rate: Any = "auto",
        max_iter: int = 1000,
        n_iter_without_progress: int = 300,
        min_grad_norm: float = 1e-7,
        metric: Any = "euclidean",
        metric_params: dict | None = None,
        init: Any = "pca",
        verbose: int = 0,
        random_state: Any = None,
        method: str = "barnes_hut",
        angle: float = 0.5,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.early_exaggeration = early_exaggeration
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.n_iter_without_progress = n_iter_without_progress
        self.min_grad_norm = min_grad_norm
        self.metric = metric
        self.metric_params = metric_params
        self.init = init
        self.verbose = verbose
        self.random_state = random_state
        self.method = method
        self.angle = angle
        self.n_jobs = n_jobs

    def _start(self, X: Any) -> np.ndarray:
        shape = X.shape[0], self.n_components
        if isinstance(self.init, np.ndarray):
            if self.init.shape != shape:
                raise ValueError(f"init must have shape {shape}, not {self.init.shape}.")
            return check_array(self.init, input_name="init")
        start = check_random_state(self.random_state).standard_normal(shape)
        if self.init == "pca":
            pca = PCA(min(self.n_components, *X.shape), random_state=self.random_state)
            scores = pca.set_output(transform="default").fit_transform(X).astype(np.float64)
            spreads = scores.std(axis=0)
            varied = np.flatnonzero(spreads > 1e-6 * spreads[0])  # other axes stay random
            start[:, varied] = scores[:, varied] / spreads[0]
        return start * _START_SPREAD

    def fit(self, X: Any, y: Any = None) -> Self:
        """Lay out the map, and keep a copy of X for `transform`."""
        self._check_parameters()
        if self.metric == "precomputed" and isinstance(self.init, str) and self.init == "pca":
            raise ValueError('The parameter init="pca" cannot be used with metric="precomputed".')
        X = check_rows(self, X, reset=True, min_rows=2)
        n_rows, exact = X.shape[0], self.method == "exact"
        if self.perplexity >= n_rows:
            raise ValueError(
                f"perplexity ({self.perplexity}) must be less than n_samples ({n_rows})"
            )
        if exact and n_rows > _MOST_EXACT_ROWS:
            raise ValueError(
                f"method='exact' takes at most {_MOST_EXACT_ROWS:,} rows. Use 'barnes_hut'."
            )
        rate = self.learning_rate
        rate = max(n_rows / self.early_exaggeration / 4, 50.0) if rate == "auto" else float(rate)
        stops = self.max_iter, self.n_iter_without_progress, self.min_grad_norm
        schedule = Schedule(float(self.early_exaggeration), rate, *stops)
        index = NearestNeighbors(
            metric=self.metric, p=None, metric_params=self.metric_params, n_jobs=self.n_jobs
        )
        k = n_rows - 1 if exact else min(n_rows - 1, int(3 * self.perplexity + 1))
        angle = 0.0 if exact else float(self.angle)

        with single_threaded_blas(), Progress("t-SNE", self.max_iter, self.verbose) as progress:
            start = self._start(X)
            distances, neighbors = index.fit(X.copy()).kneighbors(None, k)
            if not (distances.min() >= 0 and distances.max() < np.inf):
                raise ValueError(
                    "All distances must be finite and not negative; the metric given broke that."
                )
            P = joint_probabilities(distances, neighbors, self.perplexity)
            layout = Layout(P, start, angle, self.n_jobs)
            self.n_iter_ = layout.optimise(schedule, progress)
            self.kl_divergence_ = layout.divergence()
        # A copy takes the place of its first occurrence, which is also what `transform` finds.
        rows = np.arange(n_rows)
        firsts = np.where(distances[:, 0] == 0, np.minimum(neighbors[:, 0], rows), rows)
        self.embedding_ = np.ascontiguousarray(layout.Y[: self.n_components].T[firsts])
        self.learning_rate_, self._neighbors, self._angle = rate, index, angle
        self._new_perplexity = float(min(self.perplexity, _NEW_ROW_PERPLEXITY))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return the map."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> np.ndarray:
        """Place each row, alone, on the fixed map. A training row gets its own position."""
        self._require_fitted("embedding_")
        k = min(len(self.embedding_), int(3 * self._new_perplexity + 1))
        distances, neighbors = self._neighbors.kneighbors(check_rows(self, X, reset=False), k)
        positions, new = self.embedding_[neighbors[:, 0]], distances[:, 0] > 0
        if new.any():
            p = conditional_probabilities(distances[new], self._new_perplexity)
            positions[new] = place(self.embedding_, neighbors[new], p, self._angle, self.n_jobs)
        return positions

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def _check_state(self) -> None:
        expect(isinstance(self._neighbors, NearestNeighbors), "the training rows are missing")
        n_rows = self._neighbors.n_samples_fit_
        expect_array("embedding_", self.embedding_, np.float32, (n_rows, None))
        expect_rows("embedding_", self.embedding_, (None, None))
        expect(1 <= self.embedding_.shape[1] <= 3, "embedding_ has too many columns")

    def __sklearn_tags__(self) -> Any:
        tags = with_metric_tags(super().__sklearn_tags__(), self.metric)
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
