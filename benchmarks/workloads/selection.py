"""Searches and feature selection."""

import pkgutil
import tempfile

from benchmarks import datasets
from benchmarks.workload import Contender, Workload


def part(package, path, *arguments, **parameters):
    return pkgutil.resolve_name(f"{package}.{path}")(*arguments, **parameters)


def text_search(package, memory, **options):
    steps = [
        ("tfidf", part(package, "feature_extraction.text.TfidfVectorizer")),
        ("model", part(package, "linear_model.LogisticRegression")),
    ]
    grid = {"tfidf__ngram_range": [(1, 1), (1, 2)], "model__C": [1.0, 10.0, 100.0]}
    pipeline = part(package, "pipeline.Pipeline", steps, memory=memory)
    return part(package, "model_selection.GridSearchCV", pipeline, grid, **options)


def knn_search(package, memory, **options):
    steps = [
        ("scale", part(package, "preprocessing.StandardScaler")),
        ("pca", part(package, "decomposition.PCA")),
        ("knn", part(package, "neighbors.KNeighborsClassifier")),
    ]
    grid = {"pca__n_components": [4, 8, 12], "knn__n_neighbors": [1, 3, 5, 7, 9]}
    pipeline = part(package, "pipeline.Pipeline", steps, memory=memory)
    return part(package, "model_selection.GridSearchCV", pipeline, grid, cv=10, **options)


def backward_selection(package, memory, **options):
    knn = part(package, "neighbors.KNeighborsClassifier")
    path = "feature_selection.SequentialFeatureSelector"
    return part(package, path, knn, n_features_to_select=8, direction="backward", **options)


def contenders(build, cached=True):
    peers = {
        "briskit": Contender(lambda: build("briskit", None)),
        "scikit-learn": Contender(lambda: build("sklearn", None, n_jobs=-1)),
        "scikit-learn, one job": Contender(lambda: build("sklearn", None)),
    }

    def with_new_cache(search, data):
        with tempfile.TemporaryDirectory() as folder:
            search.set_params(estimator__memory=folder).fit(data.X, data.y)

    tuned = Contender(lambda: build("sklearn", None, n_jobs=-1), with_new_cache)
    return peers | ({"tuned": tuned} if cached else {})


def best_score(search, result, data):
    return search.best_score_


def accuracy_of_subset(selector, result, data):
    knn = selector.estimator.fit(selector.transform(data.X), data.y)
    return knn.score(selector.transform(data.X_test), data.y_test)


TEXT = contenders(text_search)
del TEXT["scikit-learn, one job"]  # two are faster where fits are long

WORKLOADS = [
    Workload(
        "search-text",
        "Grid search, tf-idf and logistic, 6 candidates, 4,000 IMDb",
        lambda: datasets.imdb().head(4000),
        TEXT,
        quality=best_score,
    ),
    Workload(
        "search-knn",
        "Grid search, scaler, PCA and kNN, 15 candidates x 10 folds, 560 letter",
        lambda: datasets.letter().head(560),
        contenders(knn_search),
        quality=best_score,
    ),
    Workload(
        "search-backward",
        "Backward selection, kNN, 16 to 8 columns, 1,200 letter",
        lambda: datasets.letter().head(1200),
        contenders(backward_selection, cached=False),
        quality=accuracy_of_subset,
    ),
]
