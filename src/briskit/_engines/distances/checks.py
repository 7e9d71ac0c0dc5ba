"""The checks that estimators with a `metric` share: of parameters, input and stored rows."""

import math
from typing import Any

import scipy.sparse as sp

from briskit._engines.distances.metric import METRIC
from briskit._runtime.arrays import all_finite
from briskit._runtime.inputs import check_features
from briskit._runtime.parameters import N_JOBS, NONE, instance_of, integer, number, one_of
from briskit._runtime.state import FLOATS, expect, expect_array

SEARCH_RULES = {
    "algorithm": one_of("auto", "ball_tree", "kd_tree", "brute"),
    "leaf_size": integer(1),
    "metric": METRIC,
    "p": number(0, math.inf, "(]") | NONE,
    "metric_params": instance_of(dict) | NONE,
    "n_jobs": N_JOBS,
}


def check_precomputed(X: Any, square: bool) -> None:
    """Raise unless X can be a matrix of distances."""
    if square and X.shape[0] != X.shape[1]:
        raise ValueError(
            f"Precomputed matrix must be square. Input is a {X.shape[0]}x{X.shape[1]} matrix, "
            "not a square distance matrix."
        )
    if (X.data if sp.issparse(X) else X).min(initial=0) < 0:
        raise ValueError(
            "Negative values in data passed to precomputed distance matrix. "
            "Distances must be positive or zero."
        )


def check_rows(estimator: Any, X: Any, reset: bool, min_rows: int = 1) -> Any:
    """X as dense or CSR rows, or distances, that suit the estimator's metric."""
    allow_nan = estimator.metric == "nan_euclidean"
    X = check_features(
        estimator, X, reset=reset, sparse="csr", allow_nan=allow_nan, min_rows=min_rows
    )
    if estimator.metric == "precomputed":
        check_precomputed(X, square=reset)
    return X


def with_metric_tags(tags: Any, metric: Any) -> Any:
    """Declare what `check_rows` accepts."""
    tags.input_tags.sparse = True
    tags.input_tags.pairwise = tags.input_tags.positive_only = metric == "precomputed"
    tags.input_tags.allow_nan = metric == "nan_euclidean"
    return tags


def expect_rows(
    name: str, X: Any, shape: tuple[int | None, int | None], allow_nan: bool = False
) -> None:
    """Check that X is a finite float matrix: C-ordered, or CSR with sorted, distinct indices."""
    if sp.issparse(X):
        expect(X.format == "csr" and X.dtype in FLOATS, f"{name} is not a CSR matrix of floats")
        X.check_format(full_check=True)
        fits = all(wanted in (None, size) for wanted, size in zip(shape, X.shape, strict=True))
        expect(fits, f"{name} has shape {X.shape}")
        expect(X.has_canonical_format, f"{name} has unsorted indices")
    else:
        expect_array(name, X, FLOATS, shape)
        expect(X.flags.c_contiguous, f"{name} is not in row order")
    expect(all_finite(X.data if sp.issparse(X) else X, allow_nan), f"{name} is not finite")
