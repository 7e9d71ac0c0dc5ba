"""The only classes and functions that a model file can name."""

import pkgutil
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

import briskit
from briskit._runtime.state import Storable

_BORROWED = {
    "compose": "ColumnTransformer TransformedTargetRegressor make_column_selector",
    "dummy": "DummyClassifier DummyRegressor",
    "feature_selection": "SelectFromModel",
    "impute": "MissingIndicator SimpleImputer",
    "metrics._scorer": "_MultimetricScorer _PassthroughScorer _Scorer",
    "model_selection": "GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut LeaveOneOut "
    "PredefinedSplit RepeatedKFold RepeatedStratifiedKFold ShuffleSplit StratifiedGroupKFold "
    "StratifiedKFold StratifiedShuffleSplit TimeSeriesSplit",
    "multiclass": "OneVsOneClassifier OneVsRestClassifier _ConstantPredictor",
    "pipeline": "FeatureUnion Pipeline",
    "preprocessing": "FunctionTransformer KBinsDiscretizer LabelBinarizer LabelEncoder "
    "Normalizer OneHotEncoder OrdinalEncoder PolynomialFeatures",
}
_HOME_OF_BORROWED = {name: home for home, names in _BORROWED.items() for name in names.split()}
_BOOKKEEPING = {"_sklearn_output_config", "_metadata_request"}


def class_named(name: str) -> type | None:
    """The class that a stored name stands for, importing its package if need be."""
    package, _, short_name = name.partition(".")
    if package == "sklearn" and short_name in _HOME_OF_BORROWED:
        return getattr(import_module(f"sklearn.{_HOME_OF_BORROWED[short_name]}"), short_name)
    if name not in Storable.registry:
        known = (module.name for module in pkgutil.iter_modules(briskit.__path__))
        if package in known and not package.startswith("__"):
            import_module(f"briskit.{package}")
    return Storable.registry.get(name)


def name_of_class(cls: type) -> str | None:
    root, _, rest = cls.__module__.partition(".")
    name = f"{rest.partition('.')[0] if root == 'briskit' else 'sklearn'}.{cls.__name__}"
    return name if class_named(name) is cls else None


def function_named(name: str) -> Any:
    """A NumPy ufunc such as ``numpy.log1p``, or a metric such as ``metrics.f1_score``."""
    package, _, short_name = name.partition(".")
    if package == "numpy" and isinstance(function := vars(np).get(short_name), np.ufunc):
        return function
    if package == "metrics" and short_name.endswith(("_score", "_error", "_loss", "_corrcoef")):
        return vars(import_module("sklearn.metrics")).get(short_name)
    return None


def name_of_function(function: Any) -> str | None:
    package = "numpy" if isinstance(function, np.ufunc) else "metrics"
    name = f"{package}.{getattr(function, '__name__', '')}"
    return name if function_named(name) is function else None


def check_object(instance: Any) -> None:
    """Raise unless an object's state is complete, and safe to hand to kernels."""
    cls = type(instance)
    for name in vars(instance):
        if callable(getattr(cls, name, None)):
            raise ValueError(f"{name} hides a method")
    if isinstance(instance, BaseEstimator):
        parameters = instance.get_params(deep=False)
        if vars(instance).keys() <= parameters.keys() | _BOOKKEEPING:
            return  # not fitted
    if isinstance(instance, Storable):
        if hasattr(instance, "_check_parameters"):
            instance._check_parameters()
        instance._check_state()
