"""Filling in missing values."""

from sklearn.impute import MissingIndicator, SimpleImputer

from briskit.impute._knn import KNNImputer

__all__ = ["KNNImputer", "MissingIndicator", "SimpleImputer"]
