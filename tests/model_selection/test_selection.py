import threading
from collections import Counter

import joblib
import numpy as np
import pytest
import sklearn.feature_selection
import sklearn.model_selection as theirs
import sklearn.naive_bayes
import sklearn.preprocessing
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import loguniform
from sklearn.utils.estimator_checks import parametrize_with_checks

from briskit import model_selection as ours
from briskit.datasets import load_diabetes, load_wine
from briskit.decomposition import PCA
from briskit.ensemble import RandomForestClassifier
from briskit.exceptions import FitFailedWarning
from briskit.feature_selection import SequentialFeatureSelector
from briskit.linear_model import LogisticRegression, Ridge, SGDClassifier
from briskit.metrics import f1_score, make_scorer
from briskit.neighbors import KNeighborsClassifier
from briskit.pipeline import Pipeline
from briskit.preprocessing import MinMaxScaler, StandardScaler
from briskit.svm import SVC
from tests.support import reloaded, threads

X, Y = load_wine(return_X_y=True, as_frame=True)
WEIGHTS = np.random.default_rng(0).integers(1, 4, len(Y))
GROUPS = np.arange(len(Y)) % 7


def chain(model, scaler=None):
    return Pipeline([("scale", scaler or StandardScaler()), ("pca", PCA(3)), ("model", model)])


def assert_same_results(got, expected):
    assert list(got) == list(expected)
    for name, column in expected.items():
        if "test" in name or "train" in name:
            assert_allclose(got[name], column, atol=1e-12, err_msg=name)
        elif name.startswith("param"):
            assert repr(list(got[name])) == repr(list(column))


KNOWN_FAILURES = {
    "GridSearchCV": {"check_supervised_y_2d": "y goes to Ridge, which takes a column as given"},
    "RandomizedSearchCV": {
        "check_classifiers_one_label_sample_weights": "a fold with one class fails, naming that",
        "check_supervised_y_no_nan": "scikit-learn's splitter sees y first, and warns of a cast",
    },
}


@parametrize_with_checks(
    [
        ours.GridSearchCV(Ridge(), {"alpha": [0.1, 1]}, cv=2, error_score="raise"),
        ours.RandomizedSearchCV(
            LogisticRegression(), {"C": [1, 2]}, n_iter=2, cv=2, error_score="raise", random_state=0
        ),
        SequentialFeatureSelector(LogisticRegression(), cv=3),
    ],
    expected_failed_checks=lambda estimator: KNOWN_FAILURES.get(type(estimator).__name__, {}),
)
def test_the_contract(estimator, check):
    check(estimator)


def peek(pipeline, X, y):
    return pipeline.score(X, y) + pipeline["pca"].n_components_


KNN_GRID = {
    "pca__n_components": [2, 5],
    "model__n_neighbors": [9, 1, 4],
    "model__weights": ["uniform", "distance"],
}
FOREST = RandomForestClassifier(random_state=0)
SEARCHES = {
    "neighbours": (chain(KNeighborsClassifier()), KNN_GRID, {"return_train_score": True}, {}),
    "forest": (
        FOREST,
        {"n_estimators": [7, 2, 4], "max_depth": [1, 3]},
        {"scoring": "roc_auc_ovr"},
        {},
    ),
    "swapped steps": (
        chain(SVC()),
        [
            {"scale": [MinMaxScaler(), "passthrough"]},
            {"pca": [None], "model": [LogisticRegression()], "model__C": [1, 0.01]},
        ],
        {
            "scoring": {"f1": make_scorer(f1_score, average="macro"), "right": "accuracy"},
            "refit": "f1",
        },
        {},
    ),
    "a scorer that looks inside": (chain(KNeighborsClassifier()), KNN_GRID, {"scoring": peek}, {}),
    "a step that writes to its input": (
        Pipeline(
            [
                ("first", MinMaxScaler()),
                ("second", sklearn.preprocessing.Binarizer(copy=False)),
                ("model", SVC()),
            ]
        ),
        {"second__threshold": [0.6, 0.2, 0.4]},
        {},
        {},
    ),
    "weights and groups": (
        LogisticRegression(),
        {"C": [1e-4, 1]},
        {"cv": ours.GroupKFold(3)},
        {"sample_weight": WEIGHTS, "groups": GROUPS},
    ),
    "a step's weights": (
        chain(SVC()),
        {"model__C": [0.1, 1]},
        {},
        {"model__sample_weight": WEIGHTS},
    ),
    "a foreign model": (sklearn.naive_bayes.GaussianNB(), {"var_smoothing": [1e-9, 1]}, {}, {}),
}


@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize("n_threads", [1, 3])
def test_a_search_returns_what_scikit_learn_returns(name, n_threads, monkeypatch):
    monkeypatch.setattr("briskit.model_selection._scheduler._SMALL_ROWS", 0)
    estimator, grid, options, params = SEARCHES[name]
    expected = theirs.GridSearchCV(estimator, grid, **options).fit(X, Y, **params)
    with threads(n_threads):
        search = ours.GridSearchCV(estimator, grid, **options).fit(X, Y, **params)
    assert_same_results(search.cv_results_, expected.cv_results_)
    assert search.best_index_ == expected.best_index_
    assert search.score(X, Y) == expected.score(X, Y)


def test_a_random_search_draws_the_same_candidates_and_can_be_saved():
    X, y = load_diabetes(return_X_y=True)
    arguments, options = (
        (Ridge(), {"alpha": loguniform(1e-3, 10)}),
        {"random_state": 1, "cv": ours.KFold(3)},
    )
    for scoring in (None, "neg_mean_squared_error"):
        search = ours.RandomizedSearchCV(*arguments, scoring=scoring, **options).fit(X, y)
        expected = theirs.RandomizedSearchCV(*arguments, scoring=scoring, **options).fit(X, y)
        assert_same_results(reloaded(search).cv_results_, expected.cv_results_)
        assert reloaded(search).score(X, y) == expected.score(X, y)


def test_no_work_is_repeated(monkeypatch):
    calls = Counter()
    for cls, method in (
        (StandardScaler, "_fit_dataset"),
        (PCA, "_fit_dataset"),
        (KNeighborsClassifier, "kneighbors"),
    ):
        real = getattr(cls, method)

        def counted(self, *arguments, real=real):
            calls[type(self).__name__] += 1
            return real(self, *arguments)

        monkeypatch.setattr(cls, method, counted)
    ours.GridSearchCV(chain(KNeighborsClassifier()), KNN_GRID, cv=3, refit=False, n_jobs=1).fit(
        X, Y
    )
    assert calls == {"StandardScaler": 3, "PCA": 6, "KNeighborsClassifier": 6}


def test_a_failed_candidate_is_reported_and_the_rest_go_on():
    search = ours.GridSearchCV(
        chain(KNeighborsClassifier()), {"pca__n_components": [99, 2], "model__n_neighbors": [3, 0]}
    )
    with (
        pytest.warns(FitFailedWarning, match="15 fits failed"),
        pytest.warns(UserWarning, match="non-finite"),
    ):
        search.fit(X, Y)
    assert search.best_params_ == {"pca__n_components": 2, "model__n_neighbors": 3}


def test_a_users_code_stays_on_the_callers_thread(monkeypatch):
    monkeypatch.setattr("briskit.model_selection._scheduler._SMALL_ROWS", 0)
    with threads(3):
        idents = ours.cross_val_score(SVC(), X, Y, scoring=lambda *_: threading.get_ident() % 10**9)
    assert set(idents) == {threading.get_ident() % 10**9}


def test_a_chosen_joblib_backend_is_used():
    with joblib.parallel_config("threading", n_jobs=2):
        idents = ours.cross_val_score(SVC(), X, Y, scoring=lambda *_: threading.get_ident() % 10**9)
    assert threading.get_ident() % 10**9 not in idents


def test_cross_validation_and_curves():
    model, sgd = chain(LogisticRegression()), SGDClassifier(random_state=0)
    options = {
        "scoring": ["accuracy", "neg_log_loss"],
        "return_train_score": True,
        "return_estimator": True,
    }
    results = ours.cross_validate(model, X, Y, **options)
    assert_same_results(results, theirs.cross_validate(model, X, Y, **options))
    assert results["estimator"][0].score(X, Y) > 0.9
    kernel = (Z := StandardScaler().fit_transform(X)) @ Z.T
    shuffled = {"shuffle": True, "random_state": 0, "train_sizes": [0.3, 1.0]}
    for name, arguments, options in [
        ("cross_val_score", (SVC(kernel="precomputed"), kernel, Y), {}),
        ("validation_curve", (model, X, Y), {"param_name": "model__C", "param_range": [0.01, 1]}),
        ("learning_curve", (model, X, Y), shuffled),
        ("learning_curve", (sgd, Z, Y), shuffled | {"exploit_incremental_learning": True}),
    ]:
        got, expected = (getattr(module, name)(*arguments, **options) for module in (ours, theirs))
        for pair in zip(got, expected, strict=True):
            assert_allclose(*pair)


@pytest.mark.parametrize("direction, sizes", [("forward", [1, 2, 3]), ("backward", [6, 5, 4, 3])])
def test_sequential_selection_keeps_its_path(direction, sizes):
    few, knn = (X / X.std()).iloc[:, :6], KNeighborsClassifier()
    selector = reloaded(SequentialFeatureSelector(knn, direction=direction).fit(few, Y))
    expected = sklearn.feature_selection.SequentialFeatureSelector(knn, direction=direction).fit(
        few, Y
    )
    assert_array_equal(selector.get_feature_names_out(), expected.get_feature_names_out())
    assert list(map(len, selector.subsets_)) == sizes
    scores = [
        theirs.cross_val_score(knn, few.iloc[:, list(s)], Y).mean() for s in selector.subsets_
    ]
    assert_allclose(selector.scores_, scores)
