"""Exact nearest neighbours, and the classifier and regressor that vote among them."""

from briskit.neighbors._predictors import KNeighborsClassifier, KNeighborsRegressor
from briskit.neighbors._queries import NearestNeighbors

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"]
