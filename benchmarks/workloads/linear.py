"""Linear models and scalers."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.workload import Workload, model

flights = partial(datasets.flights, "one-hot")
adult = partial(datasets.adult, "one-hot")
mnist = partial(datasets.mnist, 20_000)


def imdb_tfidf():
    from sklearn.feature_extraction.text import TfidfVectorizer

    data, vectorizer = datasets.imdb(), TfidfVectorizer()
    X = vectorizer.fit_transform(data.X).sorted_indices()
    return data._replace(X=X, X_test=vectorizer.transform(data.X_test))


def imdb_batches():
    """200 batches of 10 reviews, hashed to 2**20 columns."""
    from sklearn.feature_extraction.text import HashingVectorizer

    data, hashed = datasets.imdb().head(2000), HashingVectorizer().transform
    batches = [(hashed(data.X[i : i + 10]), data.y[i : i + 10]) for i in range(0, 2000, 10)]
    return data._replace(X=batches, X_test=hashed(data.X_test))


def as_frames(data):
    return data._replace(X=pd.DataFrame(data.X), X_test=pd.DataFrame(data.X_test))


def stream(learner, data):
    for X, y in data.X:
        learner.partial_fit(X, y, classes=[0, 1])


def contenders(path, tuned=None, intelex=False, **parameters):
    """Ours and scikit-learn's; that also with an expert's options, and Intel's if it has one."""
    entries = {
        "briskit": model(f"briskit.{path}", **parameters),
        "scikit-learn": model(f"sklearn.{path}", **parameters),
    }
    if tuned:
        entries["scikit-learn, tuned"] = model(f"sklearn.{path}", **parameters | tuned)
    if intelex:
        entries["intelex"] = model(f"sklearnex.{path}", **parameters)
    return entries


LOGISTIC = "linear_model.LogisticRegression"
SGD = "linear_model.SGDClassifier"

WORKLOADS = [
    Workload(
        "least-squares-flights",
        "LinearRegression, flights one-hot",
        flights,
        contenders("linear_model.LinearRegression", intelex=True),
    ),
    Workload(
        "ridge-flights",
        "Ridge, flights one-hot",
        flights,
        contenders("linear_model.Ridge", intelex=True),
    ),
    Workload(
        "ridge-frame",
        "Ridge, california as a DataFrame",
        lambda: as_frames(datasets.california()),
        contenders("linear_model.Ridge", intelex=True),
    ),
    Workload(
        "lasso-flights",
        "Lasso, flights one-hot",
        flights,
        contenders("linear_model.Lasso", {"precompute": True}, alpha=0.02),
    ),
    Workload(
        "logistic-adult",
        "LogisticRegression, adult one-hot",
        adult,
        contenders(LOGISTIC, {"solver": "newton-cholesky"}, intelex=True),
    ),
    Workload(
        "logistic-mnist",
        "LogisticRegression, 20,000 MNIST",
        mnist,
        contenders(LOGISTIC, {"solver": "newton-cg"}, C=0.1),
    ),
    Workload(
        "logistic-imdb",
        "LogisticRegression, IMDb tf-idf",
        imdb_tfidf,
        contenders(LOGISTIC, {"dual": True}, C=10, solver="liblinear"),
    ),
    Workload(
        "logistic-iris",
        "LogisticRegression, iris",
        datasets.iris,
        contenders(LOGISTIC, {"solver": "newton-cholesky"}),
    ),
    Workload(
        "logistic-predict",
        "LogisticRegression probabilities, adult one-hot",
        adult,
        contenders(LOGISTIC, solver="newton-cholesky"),
        prepare=lambda learner, data: learner.fit(data.X, data.y),
        run=lambda learner, data: learner.predict_proba(data.X),
    ),
    Workload("linear-svc-adult", "LinearSVC, adult one-hot", adult, contenders("svm.LinearSVC")),
    Workload(
        "sgd-mnist",
        "SGDClassifier, 10 epochs, 20,000 MNIST",
        mnist,
        contenders(SGD, loss="log_loss", max_iter=10, tol=None, n_jobs=-1, random_state=0),
    ),
    Workload(
        "sgd-stream",
        "SGDClassifier, 200 batches of 10 hashed reviews",
        imdb_batches,
        contenders(SGD, loss="log_loss", random_state=0),
        run=stream,
    ),
    Workload(
        "ransac-california",
        "RANSAC, california",
        datasets.california,
        contenders("linear_model.RANSACRegressor", min_samples=0.5, random_state=0),
    ),
    Workload(
        "scaler-adult",
        "StandardScaler, adult one-hot",
        adult,
        contenders("preprocessing.StandardScaler"),
        run=lambda scaler, data: scaler.fit_transform(data.X),
        quality=lambda scaler, scaled, data: np.var(scaled),
        metric="variance",
    ),
]
