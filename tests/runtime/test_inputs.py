import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator

from briskit._runtime import inputs
from briskit._runtime import parameters as p
from briskit.linear_model import LogisticRegression
from briskit.pipeline import make_pipeline


def checked(X, **options):
    return inputs.check_features(BaseEstimator(), X, reset=True, **options)


@pytest.mark.parametrize("n_rows", [5, 70_001])
@pytest.mark.parametrize("order", ["C", "F"])
def test_every_container_gives_the_same_matrix(n_rows, order):
    X = np.arange(n_rows * 6).reshape(-1, 6)[:, ::2] + 2**40
    for given in (X, np.asfortranarray(X), X.astype(">f8"), pd.DataFrame(X), X.tolist()):
        result = checked(given, order=order)
        assert result.dtype == np.float64 and result.flags[order]
        assert_array_equal(result, X)


@pytest.mark.parametrize("n_rows", [5, 70_001])
def test_non_finite_values_are_named(n_rows):
    X = np.ones((n_rows, 2), np.float32)
    X[-1, -1] = np.nan
    assert checked(X, allow_nan=True) is X
    with pytest.raises(ValueError, match="contains NaN"):
        checked(X)
    X[0, 0] = -np.inf
    with pytest.raises(ValueError, match="contains infinity"):
        checked(X, allow_nan=True)


def test_a_missing_time_is_never_a_number():
    times = pd.Series(pd.to_timedelta([None, 1], "s"))
    with pytest.raises(ValueError, match="X contains NaT"):
        checked(times.to_frame())
    with pytest.raises(ValueError, match="y contains NaT"):
        inputs.check_targets(BaseEstimator(), times, 2)


def test_columns_are_checked_after_fit():
    estimator, frame = BaseEstimator(), pd.DataFrame({"a": [1], "b": [2.0]})
    inputs.check_features(estimator, frame, reset=True)
    with pytest.raises(ValueError, match="same order"):
        inputs.check_features(estimator, frame[["b", "a"]], reset=False)
    inputs.check_features(estimator, np.ones((1, 3)), reset=True)
    with pytest.raises(ValueError, match="expecting 3 features"):
        inputs.check_features(estimator, np.ones((1, 2)), reset=False)


def test_sparse_input_is_made_canonical_without_being_changed():
    X = sp.csr_array(([1.0, 2.0, 3.0], [1, 0, 1], [0, 3]), shape=(1, 2))
    assert checked(X, sparse="csr").data.tolist() == [2, 4]
    assert X.data.tolist() == [1, 2, 3]
    X.indices[0] = 9
    with pytest.raises(ValueError, match="indices"):
        checked(X, sparse="csr")


@pytest.mark.parametrize("n_columns", [3000, 10**7])
def test_a_large_sparse_matrix_is_sorted_as_scipy_sorts_it(n_columns):
    random = np.random.default_rng(0)
    starts = np.cumsum([0, 0, 1, 2000, *random.integers(0, 200, 900)], dtype=np.int32)
    indices = random.integers(0, n_columns, starts[-1], dtype=np.int32)
    X = sp.csr_array((random.random(starts[-1]), indices.copy(), starts))
    ours, theirs = checked(X, sparse="csr"), X.copy()
    theirs.sum_duplicates()
    assert_array_equal(X.indices, indices)
    assert_array_equal(ours.indptr, theirs.indptr)
    assert_array_equal(ours.indices, theirs.indices)
    assert_allclose(ours.data, theirs.data)


@pytest.mark.parametrize(
    "labels",
    [
        [3, 1, 3],
        [-5, 2**40, -5],
        [True, False],
        [2.0, 1.0],
        ["b", "a"],
        np.array(["b", "a"], object),
    ],
)
def test_labels_are_encoded_as_numpy_would(labels):
    classes, codes = inputs.encode_labels(np.asarray(labels))
    expected_classes, expected_codes = np.unique(labels, return_inverse=True)
    assert_array_equal(classes, expected_classes, strict=True)
    assert_array_equal(codes, expected_codes)


@pytest.mark.parametrize(
    "labels, message",
    [([0.5, 1], "continuous"), ([1, np.nan], "NaN"), (np.array(["a", None]), "None")],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        inputs.encode_labels(np.asarray(labels))


def test_balanced_class_weights_follow_the_sample_weights():
    weights = inputs.class_weights("balanced", np.arange(3), np.arange(3), np.array([3.0, 1, 0]))
    assert_allclose(weights, [2 / 3, 2, 0])


@pytest.mark.parametrize("value", [0, 1.5, "all", float("nan")])
def test_a_bad_parameter_is_named_with_its_rule(value):
    rules = {"size": p.integer(1) | p.fraction() | p.one_of("auto")}
    with pytest.raises(p.ParameterError, match=r"'size' parameter of Tree must be an int .* or"):
        p.check_parameters("Tree", rules, {"size": value})


def test_a_warning_points_at_the_callers_line():
    X, y = np.eye(4), [0, 1, 0, 1]
    with pytest.warns(UserWarning, match="ignore the C") as caught:
        make_pipeline(LogisticRegression(penalty=None, C=2)).fit(X, y)
    assert caught[0].filename == __file__
