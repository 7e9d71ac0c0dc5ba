"""Decision trees and random forests."""

from functools import partial

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks import datasets
from benchmarks.workload import Workload, fit, model


def trees(kind, **parameters):
    return {
        name: model(f"{package}.tree.DecisionTree{kind}", random_state=0, **parameters)
        for name, package in [("briskit", "briskit"), ("scikit-learn", "sklearn")]
    }


def forests(kind, intelex=True, **parameters):
    path, parameters = f"ensemble.RandomForest{kind}", parameters | {"random_state": 0}
    contenders = {
        "briskit": model(f"briskit.{path}", **parameters),
        "scikit-learn": model(f"sklearn.{path}", n_jobs=-1, **parameters),
    }
    if intelex:
        contenders["intelex"] = model(f"sklearnex.{path}", n_jobs=-1, **parameters)
    return contenders


def continuous(n_rows, n_columns=16):
    """Normal columns, in which no value repeats, and two noisy classes."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows * 5 // 4, n_columns))
    score = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3:10].sum(axis=1) / 3
    return datasets.split(X, (score + random.normal(0, 0.5, len(X)) > 0).astype(int))


def imdb_words():
    data, vectorizer = datasets.imdb().head(5000), TfidfVectorizer()
    X = vectorizer.fit_transform(data.X)
    return data._replace(X=X, X_test=vectorizer.transform(data.X_test))


def predict_ten_times_over(model, data):
    return model.predict(np.tile(data.X_test, (10, 1)))


def predict_single_rows(model, data):
    return [model.predict(data.X_test[i : i + 1]) for i in range(200)]


WORKLOADS = [
    Workload("tree-flights", "Regression tree, flights", datasets.flights, trees("Regressor")),
    Workload("forest-adult", "Random forest, adult", datasets.adult, forests("Classifier")),
    Workload("forest-letter", "Random forest, letter", datasets.letter, forests("Classifier")),
    Workload(
        "forest-mnist",
        "Random forest, 20,000 MNIST",
        partial(datasets.mnist, 20_000),
        forests("Classifier"),
    ),
    Workload(
        "forest-california", "Random forest, california", datasets.california, forests("Regressor")
    ),
    Workload(
        "forest-continuous",
        "Random forest of 4 trees, 500,000 x 16 continuous",
        partial(continuous, 500_000),
        forests("Classifier", n_estimators=4),
    ),
    Workload(
        "forest-sparse",
        "Random forest, 5,000 IMDb tf-idf",
        imdb_words,
        forests("Classifier", intelex=False),
    ),
    Workload("forest-iris", "Random forest, iris", datasets.iris, forests("Classifier")),
    Workload(
        "forest-predict",
        "Forest predict, 97,690 adult rows",
        datasets.adult,
        forests("Classifier"),
        run=predict_ten_times_over,
        prepare=fit,
    ),
    Workload(
        "forest-one-row",
        "Forest predict, one row, 200 calls",
        datasets.adult,
        forests("Classifier"),
        run=predict_single_rows,
        prepare=fit,
    ),
]
