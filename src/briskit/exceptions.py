"""The errors and warnings of the estimators."""

from sklearn.exceptions import (
    ConvergenceWarning,
    DataConversionWarning,
    FitFailedWarning,
    NotFittedError,
    UndefinedMetricWarning,
)

from briskit._runtime.parameters import ParameterError

__all__ = [
    "ConvergenceWarning",
    "DataConversionWarning",
    "FitFailedWarning",
    "NotFittedError",
    "ParameterError",
    "UndefinedMetricWarning",
]
