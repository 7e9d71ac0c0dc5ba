"""The base class of briskit's estimators."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from briskit._runtime.parameters import Rule, check_parameters
from briskit._runtime.state import Storable


def _all_or_nothing(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Put the last fit back if this one fails: a half-new state would mislead the kernels."""

    @functools.wraps(fit)
    def guarded(self: "Estimator", *arguments: Any, **options: Any) -> Any:
        before = vars(self).copy()
        try:
            return fit(self, *arguments, **options)
        except BaseException:
            if not self._keeps_partial_fit(before):
                self.__dict__ = before
            raise

    return guarded


class Estimator(Storable, BaseEstimator):
    """scikit-learn's contract, with checked parameters and a place in model files."""

    _rules: ClassVar[dict[str, Rule]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        for name in ("fit", "fit_predict", "fit_transform"):
            if inspect.isfunction(vars(cls).get(name)):
                setattr(cls, name, _all_or_nothing(vars(cls)[name]))
        super().__init_subclass__(**options)

    def _keeps_partial_fit(self, before: dict[str, Any]) -> bool:
        """Whether a fit that was cut short has put a whole model in the place of `before`."""
        return False

    def _check_parameters(self) -> None:
        check_parameters(type(self).__name__, self._rules, vars(self))

    def _require_fitted(self, attribute: str) -> None:
        """Raise `NotFittedError` unless `fit` has set `attribute`; nearly free when it has."""
        if not hasattr(self, attribute):
            check_is_fitted(self, attribute)
