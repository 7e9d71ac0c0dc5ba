"""Ensembles: forests, gradient boosting, AdaBoost, bagging and voting."""

from briskit.ensemble._forest import RandomForestClassifier, RandomForestRegressor

__all__ = ["RandomForestClassifier", "RandomForestRegressor"]
