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


def _finder_of(name: str) -> str:
    """The attribute that holds the function that finds a deferred one."""
    return f"_find_{name.rstrip('_')}"


class Deferred:
    """A fitted attribute that is costly and seldom wanted: see `Estimator._defer`."""

    def __set_name__(self, owner: Any, name: str) -> None:
        self._name = name
        owner._deferred += (name,)

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        state = vars(estimator)  # once the value is there, Python no longer asks this class
        if find := state.get(_finder_of(self._name)):
            state.setdefault(self._name, find())
            state.pop(_finder_of(self._name), None)
        if self._name not in state:
            raise AttributeError(f"This {type(estimator).__name__} has no fitted {self._name}.")
        return state[self._name]


class Estimator(Storable, BaseEstimator):
    """scikit-learn's contract, with checked parameters and a place in model files."""

    _rules: ClassVar[dict[str, Rule]] = {}
    _deferred: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        for name in ("fit", "fit_predict", "fit_transform"):
            if inspect.isfunction(vars(cls).get(name)):
                setattr(cls, name, _all_or_nothing(vars(cls)[name]))
        super().__init_subclass__(**options)

    def _keeps_partial_fit(self, before: dict[str, Any]) -> bool:
        """Whether a fit that was cut short has put a whole model in the place of `before`."""
        return False

    def _defer(self, name: str, find: Callable[[], Any] | None) -> None:
        """Have a `Deferred` attribute found when it is first read, copied or saved; or unset it."""
        self.__dict__.pop(name, None)
        setattr(self, _finder_of(name), find)

    def _is_deferred(self, name: str) -> bool:
        return name not in vars(self) and vars(self).get(_finder_of(name)) is not None

    def __getstate__(self) -> dict[str, Any]:
        for name in self._deferred:
            getattr(self, name, None)
            self.__dict__.pop(_finder_of(name), None)
        return super().__getstate__()

    def _check_parameters(self) -> None:
        check_parameters(type(self).__name__, self._rules, vars(self))

    def _require_fitted(self, attribute: str) -> None:
        """Raise `NotFittedError` unless `fit` has set `attribute`; nearly free when it has."""
        if not hasattr(self, attribute):
            check_is_fitted(self, attribute)
