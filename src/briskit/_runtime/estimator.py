"""The base class of briskit's estimators."""

from typing import ClassVar

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from briskit._runtime.parameters import Rule, check_parameters
from briskit._runtime.state import Storable


class Estimator(Storable, BaseEstimator):
    """scikit-learn's contract, with checked parameters and a place in model files."""

    _rules: ClassVar[dict[str, Rule]] = {}

    def _check_parameters(self) -> None:
        check_parameters(type(self).__name__, self._rules, vars(self))

    def _require_fitted(self, attribute: str) -> None:
        """Raise `NotFittedError` unless `fit` has set `attribute`; nearly free when it has."""
        if not hasattr(self, attribute):
            check_is_fitted(self, attribute)
