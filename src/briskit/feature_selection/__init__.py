"""Choosing columns: by a model's scores, or by its weights."""

from sklearn.feature_selection import SelectFromModel

from briskit.feature_selection._sequential import SequentialFeatureSelector

__all__ = ["SelectFromModel", "SequentialFeatureSelector"]
