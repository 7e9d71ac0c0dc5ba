import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

from briskit._runtime.threads import Cancelled, time_limit
from briskit.ensemble import RandomForestClassifier, RandomForestRegressor
from briskit.ensemble._sampling import RowSampler
from tests.support import reloaded, threads

DRAWN = "Weights act as repetitions in distribution only, as rows are drawn at random."
X, y = load_digits(return_X_y=True)


@parametrize_with_checks(
    [RandomForestClassifier(5), RandomForestRegressor(5)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": DRAWN for kind in ("dense", "sparse")
    },
)
def test_contract(estimator, check):
    check(estimator)


def test_forest_is_the_mean_of_its_trees():
    forest = RandomForestClassifier(12, min_samples_leaf=3, random_state=0).fit(X, y)
    shares = forest.predict_proba(X)
    assert_allclose(shares, np.mean([tree.predict_proba(X) for tree in forest], axis=0))
    assert_array_equal(forest.predict(X), shares.argmax(axis=1))
    assert_array_equal(forest.predict_proba(X[7:8]), shares[7:8])
    assert_array_equal(forest.apply(X)[:, 3], forest[3].apply(X))
    paths, starts = forest.decision_path(X[:5])
    assert (paths[:, starts[3] : starts[4]] != forest[3].decision_path(X[:5])).nnz == 0
    assert forest.feature_importances_.sum() == pytest.approx(1)


def test_seed_fixes_the_trees_for_any_threads_size_and_warm_start():
    with threads(1):
        large = RandomForestClassifier(9, random_state=1).fit(X, y)
    with threads(3):
        forest = RandomForestClassifier(4, random_state=1, warm_start=True).fit(X, y)
        assert_array_equal(forest.apply(X), large.apply(X)[:, :4])
        forest.set_params(n_estimators=9).fit(X, y)
        assert_array_equal(forest.predict_proba(X), large.predict_proba(X))
    with pytest.raises(ValueError, match="same outputs and classes"):
        forest.set_params(n_estimators=10).fit(X, y % 2)
    assert_array_equal(forest.predict(X), large.predict(X))


def test_out_of_bag_prediction_uses_the_trees_that_did_not_draw_the_row():
    X, y = load_diabetes(return_X_y=True)
    forest = reloaded(RandomForestRegressor(70, oob_score=True, random_state=0).fit(X, y))
    left_out = np.array(
        [np.bincount(rows, minlength=len(y)) == 0 for rows in forest.estimators_samples_]
    )
    expected = np.average([tree.predict(X) for tree in forest], axis=0, weights=left_out)
    assert_allclose(forest.oob_prediction_, expected)
    assert 0.38 < forest.oob_score_ < 0.5


def test_rows_without_an_out_of_bag_prediction_are_not_scored():
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest = RandomForestClassifier(2, oob_score=True, random_state=0).fit(X, y)
    assert forest.oob_score_ > 0.7


def test_weight_zero_means_removal():
    kept = np.arange(len(y)) % 3 > 0
    forest = RandomForestClassifier(5, random_state=0)
    expected = forest.fit(X[kept], y[kept]).predict_proba(X)
    assert_array_equal(forest.fit(X, y, kept).predict_proba(X), expected)


def test_rows_are_drawn_in_proportion_to_their_weights():
    weights = np.array([0, 1, 5, 0.01, 0, 4, 0])
    counts = RowSampler(weights, 200_000, replace=True).counts([0])[0]
    assert_allclose(counts / 200_000, weights / weights.sum(), atol=0.004)
    assert not counts[weights == 0].any()
    assert RowSampler(weights, 4, replace=False).draw(0).tolist() == [1, 2, 3, 5]


def test_forests_can_be_joined():
    a, b = (RandomForestClassifier(3, random_state=seed).fit(X, y) for seed in (0, 1))
    expected = (a.predict_proba(X) + b.predict_proba(X)) / 2
    a.estimators_ += b.estimators_
    assert_allclose(reloaded(a).predict_proba(X), expected)


def test_stored_forest_is_compact():
    forest = RandomForestClassifier(30, random_state=0).fit(X, y)
    n_nodes = sum(tree.tree_.node_count for tree in forest)
    forest.predict(X)
    assert len(pickle.dumps(forest)) < 11 * n_nodes


def test_fit_can_be_stopped():
    with pytest.raises(Cancelled), time_limit(0.02):
        RandomForestClassifier(50_000).fit(X, y)


@pytest.mark.parametrize(
    "options", [{}, {"max_leaf_nodes": 5}, {"min_impurity_decrease": 0.01, "bootstrap": False}]
)
def test_trees_grown_in_a_batch_equal_those_grown_alone(options, monkeypatch):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"size": random.normal(size=60), "town": random.integers(0, 20, 60)})
    X, y = X.astype({"town": "category"}), random.integers(0, 3, 60)
    together = RandomForestClassifier(30, random_state=0, **options).fit(X, y)._trees.part()
    monkeypatch.setattr("briskit.tree._builder._BATCH_VALUES", 1)
    alone = RandomForestClassifier(30, random_state=0, **options).fit(X, y)._trees.part()
    np.testing.assert_equal(together, alone)
