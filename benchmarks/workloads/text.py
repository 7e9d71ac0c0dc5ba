"""Vectorisers and topics."""

from functools import partial

import pandas as pd

from benchmarks import datasets
from benchmarks.workload import Workload
from benchmarks.workloads.linear import contenders


def imdb(n_reviews=None):
    return datasets.imdb() if n_reviews is None else datasets.imdb().head(n_reviews)


def chinese():
    frame = pd.read_csv(datasets.data_file("zh_reviews.csv.gz"))
    y = frame.pop("sentiment")
    return datasets.split(frame.iloc[:, 0], y)


def imdb_counts(n_reviews, n_words):
    from sklearn.feature_extraction.text import CountVectorizer

    data = imdb(n_reviews)
    words = CountVectorizer(stop_words="english", max_df=0.1, max_features=n_words)
    return data._replace(X=words.fit_transform(data.X), X_test=words.transform(data.X_test))


def fit_transform(model, data):
    return model.fit_transform(data.X)


def one_at_a_time(model, data):
    return [model.transform([review]) for review in data.X_test][-1]


def vectorizer(name, title, data, kind, run=fit_transform, prepare=None, **parameters):
    return Workload(
        name,
        title,
        data,
        contenders(f"feature_extraction.text.{kind}Vectorizer", **parameters),
        run=run,
        prepare=prepare,
        quality=lambda model, matrix, data: matrix.sum() / matrix.shape[0],
        metric="mean row sum",
    )


def topics(name, title, n_reviews, n_words, **parameters):
    return Workload(
        name,
        title,
        partial(imdb_counts, n_reviews, n_words),
        contenders("decomposition.LatentDirichletAllocation", random_state=0, **parameters),
        quality=lambda model, result, data: model.bound_,
        metric="perplexity",
    )


WORKLOADS = [
    vectorizer("tfidf-imdb", "TfidfVectorizer, IMDb", imdb, "Tfidf"),
    vectorizer(
        "tfidf-bigrams",
        "TfidfVectorizer with bigrams, IMDb",
        imdb,
        "Tfidf",
        ngram_range=(1, 2),
        min_df=2,
    ),
    vectorizer("hashing-imdb", "HashingVectorizer, IMDb", imdb, "Hashing"),
    vectorizer("tfidf-small", "TfidfVectorizer, 100 IMDb", partial(imdb, 100), "Tfidf"),
    vectorizer(
        "tfidf-one-document",
        "TfidfVectorizer transform, one review, 200 calls",
        partial(imdb, 800),
        "Tfidf",
        run=one_at_a_time,
        prepare=fit_transform,
    ),
    vectorizer(
        "count-characters",
        "CountVectorizer, 1 to 3 characters, Chinese reviews",
        chinese,
        "Count",
        analyzer="char",
        ngram_range=(1, 3),
    ),
    topics("topics-imdb", "10 topics, 10,000 IMDb x 5,000 words", 10_000, 5000),
    topics(
        "topics-online",
        "20 topics online, 1,000 IMDb x 2,000 words",
        1000,
        2000,
        n_components=20,
        learning_method="online",
    ),
]
