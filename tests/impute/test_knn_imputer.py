import numpy as np
import pandas as pd
import pytest
import sklearn.impute
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from briskit.impute import KNNImputer
from tests.support import reloaded

RNG = np.random.default_rng(0)
X = np.where(RNG.random((150, 5)) < 0.25, np.nan, RNG.normal(size=(150, 5)))
X[0] = X[:, 3] = np.nan


@parametrize_with_checks([KNNImputer()])
def test_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "distance"},
        {"n_neighbors": 500},
        {"add_indicator": True, "keep_empty_features": True},
        {"metric": lambda a, b, missing_values: np.abs(np.nansum(a) - np.nansum(b))},
    ],
)
def test_matches_scikit_learn(options):
    ours, theirs = (
        KNNImputer(**options).fit(X[:110]),
        sklearn.impute.KNNImputer(**options).fit(X[:110]),
    )
    assert_allclose(ours.transform(X[110:]), theirs.transform(X[110:]), atol=1e-9)
    assert len(ours.get_feature_names_out()) == ours.transform(X).shape[1]


@pytest.mark.parametrize(("scale", "offset"), [(1e-19, 0), (1, 1.75e9)])
def test_units_and_offsets(scale, offset):
    filled = KNNImputer().fit_transform(X * scale + offset)
    assert_allclose((filled - offset) / scale, KNNImputer().fit_transform(X), atol=1e-5)


def test_ties_go_to_the_earlier_row_and_strangers_get_the_mean():
    model = KNNImputer(n_neighbors=1, missing_values=-1).fit([[0, 10], [2, 20], [7, 60]])
    assert_array_equal(model.transform([[1, -1], [-1, -1]]), [[1, 10], [3, 30]])


def test_frames_files_and_single_rows():
    frame = pd.DataFrame(X, columns=list("abcde")).astype("Float64")
    model = reloaded(KNNImputer(add_indicator=True).fit(frame))
    assert_array_equal(model.transform(frame[5:6]), model.transform(frame)[5:6])
    assert frame.isna().sum().sum() == np.isnan(X).sum()
