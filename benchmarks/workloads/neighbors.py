"""Neighbours and imputing."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks import datasets
from benchmarks.workload import Workload, fit_and_predict, model


def contenders(name, **parameters):
    return {
        "briskit": model(f"briskit.neighbors.{name}", **parameters),
        "scikit-learn": model(f"sklearn.neighbors.{name}", n_jobs=-1, **parameters),
        "intelex": model(f"sklearnex.neighbors.{name}", n_jobs=-1, **parameters),
    }


def california_with_gaps():
    """y is the complete table."""
    complete = datasets.california().X[:12_000]
    gaps = np.random.default_rng(0).random(complete.shape) < 0.05
    return datasets.Data(np.where(gaps, np.nan, complete), complete, None, None)


def imputation_error(imputer, filled, data):
    return float(np.sqrt((((filled - data.y) / data.y.std(axis=0))[np.isnan(data.X)] ** 2).mean()))


def letter_frame():
    data = datasets.letter()
    return data._replace(X=pd.DataFrame(data.X), X_test=pd.DataFrame(data.X_test))


def imdb_tfidf():
    data, vectorizer = datasets.imdb().head(6000), TfidfVectorizer()
    return data._replace(
        X=vectorizer.fit_transform(data.X), X_test=vectorizer.transform(data.X_test)
    )


def classification(name, title, data, **parameters):
    peers = contenders("KNeighborsClassifier", **parameters)
    return Workload(f"knn-{name}", f"kNN fit and predict, {title}", data, peers, fit_and_predict)


FLIGHT_COLUMNS = ["sched_dep_time", "dep_delay", "air_time", "distance"]

WORKLOADS = [
    classification("mnist", "20,000 MNIST", partial(datasets.mnist, 20_000)),
    classification("adult", "adult one-hot", partial(datasets.adult, "one-hot")),
    classification("letter", "letter as a DataFrame", letter_frame),
    classification("iris", "iris", datasets.iris),
    classification("sparse", "cosine, 6,000 IMDb tf-idf", imdb_tfidf, metric="cosine"),
    Workload(
        "knn-flights",
        "kNN regression, flights, 4 numeric columns",
        partial(datasets.flights, columns=FLIGHT_COLUMNS),
        contenders("KNeighborsRegressor"),
        run=fit_and_predict,
    ),
    Workload(
        "knn-imputer",
        "KNNImputer, 12,000 california, 5% missing",
        california_with_gaps,
        {
            "briskit": model("briskit.impute.KNNImputer"),
            "scikit-learn": model("sklearn.impute.KNNImputer"),
        },
        run=lambda imputer, data: imputer.fit_transform(data.X),
        quality=imputation_error,
        metric="error",
    ),
]
