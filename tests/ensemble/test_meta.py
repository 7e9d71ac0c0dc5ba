"""AdaBoost, bagging and voting."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from briskit.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    BaggingRegressor,
    MajorityVoteClassifier,
    majority_error,
)
from briskit.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.support import reloaded, threads

DRAWN = "Weights act as repetitions in distribution only, as rows are drawn at random."
X, y = load_wine(return_X_y=True)


def expected_failures(estimator):
    draws = isinstance(estimator, AdaBoostRegressor | BaggingClassifier | BaggingRegressor)
    kinds = ("dense", "sparse") if draws else ()
    return {f"check_sample_weight_equivalence_on_{kind}_data": DRAWN for kind in kinds}


@parametrize_with_checks(
    [
        AdaBoostClassifier(n_estimators=5),
        AdaBoostRegressor(n_estimators=5),
        BaggingClassifier(n_estimators=5),
        BaggingRegressor(n_estimators=5),
        MajorityVoteClassifier(
            [DecisionTreeClassifier(max_depth=depth, random_state=0) for depth in (2, 5)],
            vote="probability",
        ),
    ],
    expected_failed_checks=expected_failures,
)
def test_contract(estimator, check):
    check(estimator)


class OtherClassifier(DecisionTreeClassifier):
    """The same tree, which an ensemble must treat as any foreign estimator."""


class OtherRegressor(DecisionTreeRegressor):
    pass


@pytest.mark.parametrize("labels", [y, y == 1])
@pytest.mark.parametrize("member", [None, OtherClassifier(max_depth=1)])
def test_adaboost_is_scikit_learns(labels, member):
    ours = AdaBoostClassifier(member, n_estimators=12, learning_rate=0.7).fit(X, labels)
    theirs = sklearn.ensemble.AdaBoostClassifier(n_estimators=12, learning_rate=0.7).fit(X, labels)
    for name in ("estimator_weights_", "estimator_errors_", "feature_importances_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-12)
    assert_allclose(list(ours.staged_predict_proba(X)), list(theirs.staged_predict_proba(X)))


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_adaboost_regression_is_the_weighted_median(loss):
    X, y = load_diabetes(return_X_y=True)
    model = reloaded(AdaBoostRegressor(n_estimators=15, loss=loss, random_state=0).fit(X, y))
    opinions, weights = np.array([tree.predict(X) for tree in model]), model.estimator_weights_
    medians = np.quantile(
        opinions, 0.5, axis=0, weights=weights[: len(model)], method="inverted_cdf"
    )
    assert_array_equal(model.predict(X), medians)
    assert_array_equal(list(model.staged_predict(X))[-1], medians)
    other = AdaBoostRegressor(
        OtherRegressor(max_depth=3), n_estimators=15, loss=loss, random_state=0
    )
    assert other.fit(X, y).score(X, y) == pytest.approx(model.score(X, y), abs=0.05)
    assert model.score(X, y) > 0.55


def test_adaboost_stops_at_a_perfect_member_and_refuses_a_useless_one():
    assert len(AdaBoostClassifier().fit([[0], [1]], ["a", "b"])) == 1
    with pytest.raises(ValueError, match="worse than random"):
        AdaBoostClassifier().fit([[0], [0]], ["a", "b"])
    assert np.isfinite(AdaBoostClassifier(learning_rate=500).fit(X, y).predict_proba(X)).all()


@pytest.mark.parametrize("member", [None, OtherClassifier(), KNeighborsClassifier(1)])
@pytest.mark.parametrize("bootstrap_features", [False, True])
def test_bagging_is_the_mean_of_its_members(member, bootstrap_features):
    labels = np.array(list("abc"))[y]
    options = {"max_features": 5, "bootstrap_features": bootstrap_features, "random_state": 0}
    with threads(3):
        model = BaggingClassifier(member, 30, oob_score=True, **options).fit(X, labels)
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    shares = np.array([each.predict_proba(X[:, features]) for each, features in pairs])
    assert_allclose(model.predict_proba(X), shares.mean(axis=0))
    left_out = np.array(
        [np.bincount(rows, minlength=len(y)) == 0 for rows in model.estimators_samples_]
    )
    expected = (shares * left_out[..., None]).sum(axis=0) / left_out.sum(axis=0)[:, None]
    assert_allclose(model.oob_decision_function_, expected)
    with threads(1):
        grown = BaggingClassifier(member, 11, warm_start=True, **options).fit(X, labels)
        grown.set_params(n_estimators=30).fit(X, labels)
        assert_array_equal(grown.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    "model",
    [
        AdaBoostClassifier(n_estimators=3),
        BaggingClassifier(max_features=1.0, bootstrap_features=True),
        BaggingRegressor(AdaBoostRegressor(n_estimators=2), 2),
        MajorityVoteClassifier([DecisionTreeClassifier(), BaggingClassifier()]),
    ],
)
def test_categories_reach_the_members_and_survive_saving(model):
    frame = pd.DataFrame({"town": pd.Categorical(list("abcd") * 100)})  # so no draw misses one
    labels = np.arange(400) % 2
    assert_array_equal(reloaded(model.fit(frame, labels)).predict(frame), labels)


def test_bagging_takes_several_outputs():
    model = reloaded(
        BaggingRegressor(n_estimators=30, oob_score=True, random_state=0).fit(X, X[:, :2])
    )
    assert model.predict(X).shape == model.oob_prediction_.shape == (len(X), 2)
    assert model.oob_score_ > 0.9


def test_bagging_never_hands_a_member_one_class():
    rare = np.arange(12) == 0
    model = BaggingClassifier(KNeighborsClassifier(1), 20, random_state=0).fit(X[:12], rare)
    assert all(0 in rows for rows in model.estimators_samples_)


def test_bagged_wine_trees():
    parts = train_test_split(
        X[y > 0][:, [0, 11]], y[y > 0], test_size=0.2, random_state=1, stratify=y[y > 0]
    )
    tree = DecisionTreeClassifier(criterion="entropy", random_state=1)
    bag = BaggingClassifier(tree, 500, random_state=1)
    one, many = (model.fit(*parts[::2]).score(*parts[1::2]) for model in (tree, bag))
    assert one >= 0.833 and many >= 0.916


def iris_vote():
    members = [
        make_pipeline(StandardScaler(), LogisticRegression(C=0.001)),
        DecisionTreeClassifier(max_depth=1, criterion="entropy", random_state=0),
        make_pipeline(StandardScaler(), KNeighborsClassifier(1)),
    ]
    X, y = load_iris(return_X_y=True)
    X, _, y, _ = train_test_split(
        X[50:, 1:3], y[50:], test_size=0.5, random_state=1, stratify=y[50:]
    )
    return MajorityVoteClassifier(members), X, y


def test_vote_beats_its_members_on_iris():
    vote, X, y = iris_vote()
    *members, joint = (
        cross_val_score(model, X, y, cv=10, scoring="roc_auc").mean()
        for model in [*vote.classifiers, vote]
    )
    assert joint >= 0.975 and all(0.84 < score < 0.93 for score in members)


def test_a_search_reaches_into_the_members():
    vote, X, y = iris_vote()
    grid = {"decisiontreeclassifier__max_depth": [2], "pipeline-1__logisticregression__C": [7.0]}
    best = GridSearchCV(vote, grid, cv=2).fit(X, y).best_estimator_.named_classifiers_
    assert best["decisiontreeclassifier"].max_depth == 2 and best["pipeline-1"][-1].C == 7
    vote.set_params(**{"pipeline-2": RidgeClassifier(), "pipeline-2__alpha": 3})
    assert vote.classifiers[2].alpha == 3 and not hasattr(vote, "predict_proba")
    assert vote.fit(X, y, sample_weight=np.ones(len(y))).score(X, y) > 0.8
    with pytest.raises(ValueError, match="ridgeclassifier lacks"):
        vote.set_params(vote="probability").fit(X, y)
    with pytest.raises(ValueError, match="a weight for each"):
        vote.set_params(weights=[1]).fit(X, y)


def test_weighted_votes():
    members = [DummyClassifier() for _ in range(3)]
    vote = MajorityVoteClassifier(members, weights=[0.2, 0.2, 0.6]).fit([[0], [0]], [0, 1])
    for member, share in zip(vote.classifiers_, [0.9, 0.8, 0.4], strict=True):
        member.fit([[0], [0]], [0, 1], sample_weight=[share, 1 - share])
    assert vote.predict([[0]]) == 1
    assert vote.set_params(vote="probability").predict([[0]]) == 0
    assert_allclose(vote.predict_proba([[0]]), [[0.58, 0.42]])


def test_majority_error():
    assert round(majority_error(11, 0.25), 3) == 0.034
    assert_allclose(majority_error(2, [0, 0.5, 1]), [0, 0.75, 1])
    with pytest.raises(ValueError, match="between 0 and 1"):
        majority_error(3, 25)


def test_a_warm_bag_follows_its_tree_and_refuses_other_outputs():
    X, y = load_diabetes(return_X_y=True)
    bag = BaggingRegressor(DecisionTreeRegressor(max_depth=1), 2, warm_start=True).fit(X, y)
    bag.set_params(n_estimators=4, estimator__max_depth=3).fit(X, y)
    assert [tree.get_depth() for tree in bag.estimators_] == [1, 1, 3, 3]
    with pytest.raises(ValueError, match="same classes and outputs"):
        bag.set_params(n_estimators=6).fit(X, np.c_[y, y])


def test_a_voter_may_lack_a_class():
    from briskit.svm import SVC

    X, y = load_iris(return_X_y=True)
    vote = MajorityVoteClassifier([SVC(probability=True), DecisionTreeClassifier()], "probability")
    assert_array_equal(vote.fit(X, y, sample_weight=1.0 * (y > 0)).predict_proba(X)[:, 0], 0)


def test_a_wrong_count_of_classes_never_reaches_the_kernel():
    X, y = load_iris(return_X_y=True)
    model = AdaBoostClassifier(n_estimators=3).fit(X, y)
    model.n_classes_ = 2
    with pytest.raises(ValueError, match="do not fit the leaves"):
        model.predict(X)
    with pytest.raises(ValueError, match="n_classes_ does not fit"):
        reloaded(model)
