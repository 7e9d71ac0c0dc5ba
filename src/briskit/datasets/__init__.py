"""Data sets: four classics that are downloaded once, and those that scikit-learn offers."""

from sklearn.datasets import (
    fetch_openml,
    load_breast_cancer,
    load_diabetes,
    load_digits,
    load_iris,
    load_linnerud,
    load_wine,
    make_blobs,
    make_circles,
    make_classification,
    make_moons,
    make_regression,
)

from briskit.datasets._loaders import load_ames, load_auto_mpg, load_imdb, load_mnist

__all__ = [
    "fetch_openml",
    "load_ames",
    "load_auto_mpg",
    "load_breast_cancer",
    "load_diabetes",
    "load_digits",
    "load_imdb",
    "load_iris",
    "load_linnerud",
    "load_mnist",
    "load_wine",
    "make_blobs",
    "make_circles",
    "make_classification",
    "make_moons",
    "make_regression",
]
