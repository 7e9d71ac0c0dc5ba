"""Ensembles: forests, gradient boosting, AdaBoost, bagging and voting."""

from briskit.ensemble._adaboost import AdaBoostClassifier, AdaBoostRegressor
from briskit.ensemble._bagging import BaggingClassifier, BaggingRegressor
from briskit.ensemble._boosting.estimators import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from briskit.ensemble._forest import RandomForestClassifier, RandomForestRegressor
from briskit.ensemble._voting import MajorityVoteClassifier, majority_error

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "MajorityVoteClassifier",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "majority_error",
]
