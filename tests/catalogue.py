"""Every estimator that learns from a matrix of numbers, in a small form, for tests of them all."""

import inspect

import numpy as np
from sklearn.base import is_classifier

from briskit._runtime.estimator import Estimator
from briskit.dropin import owned_names
from briskit.linear_model import LogisticRegression, Ridge
from briskit.tree import DecisionTreeClassifier

ESTIMATORS = {
    name: cls
    for _, name, cls in owned_names()
    if inspect.isclass(cls) and issubclass(cls, Estimator)
}
READ_TEXT = {"CountVectorizer", "HashingVectorizer", "TextTokenizer", "TfidfVectorizer"}
READ_COUNTS = {"LatentDirichletAllocation", "TfidfTransformer"}
NUMERIC = sorted(ESTIMATORS.keys() - READ_TEXT)

_SMALL = {"n_estimators": 5, "random_state": 0, "n_clusters": 3}
_SETTINGS = {
    "DBSCAN": {"eps": 1.5},
    "GridSearchCV": {"estimator": Ridge(), "param_grid": {"alpha": [1.0, 9.0]}, "cv": 2},
    "HashingVectorizer": {"n_features": 2**6},
    "HistGradientBoostingClassifier": {"max_iter": 5, "min_samples_leaf": 3},
    "HistGradientBoostingRegressor": {"max_iter": 5, "min_samples_leaf": 3},
    "LatentDirichletAllocation": {"n_components": 3, "max_iter": 3},
    "MLPClassifier": {"hidden_layer_sizes": (8,), "max_iter": 5},
    "MLPRegressor": {"hidden_layer_sizes": (8,), "max_iter": 5},
    "MajorityVoteClassifier": {
        "classifiers": [LogisticRegression(), DecisionTreeClassifier(random_state=0)],
        "vote": "probability",
    },
    "RandomizedSearchCV": {
        "estimator": Ridge(),
        "param_distributions": {"alpha": [1.0, 9.0]},
        "n_iter": 2,
        "cv": 2,
    },
    "SVC": {"probability": True},
    "SequentialFeatureSelector": {"estimator": Ridge(), "cv": 2},
    "TSNE": {"perplexity": 4, "max_iter": 400},
}


def small(name):
    accepted = inspect.signature(ESTIMATORS[name]).parameters
    settings = {key: value for key, value in _SMALL.items() if key in accepted}
    return ESTIMATORS[name](**settings | _SETTINGS.get(name, {}))


def data_for(name, n_rows, n_columns=4):
    """Rows about three centres, on a grid so that adding an offset rounds nothing, and a target."""
    random = np.random.default_rng(0)
    labels = np.arange(n_rows) % 3
    X = random.normal(size=(n_rows, n_columns)) + 2 * random.normal(size=(3, n_columns))[labels]
    X = np.round(X * 4096) / 4096
    if name in READ_TEXT:
        return [" ".join(f"wörd{value:.0f}" for value in row) for row in abs(X)], None
    y = labels if is_classifier(small(name)) else X[:, 0] - X[:, 1] + random.normal(size=n_rows)
    if name == "KNNImputer":
        X[::7, 1] = np.nan
    return np.round(abs(X)) if name in READ_COUNTS else X, y


def answers(model, X):
    """The most informative output that a fitted model has for some rows."""
    for method in ("predict_proba", "decision_function", "predict", "transform"):
        if hasattr(model, method):
            result = getattr(model, method)(X)
            return result.toarray() if hasattr(result, "toarray") else result
    return model.kneighbors(X)[0] if hasattr(model, "kneighbors") else model.labels_[: len(X)]
