"""The input of tree models: numbers, missing values and categories."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from briskit._runtime.estimator import Estimator
from briskit._runtime.inputs import check_features, is_pandas_frame, require_finite
from briskit._runtime.parameters import ARRAY_LIKE, NONE, one_of
from briskit._runtime.state import Derived, expect, expect_array
from briskit.tree._layout import Trees

CATEGORICAL_FEATURES = ARRAY_LIKE | one_of("from_dtype") | NONE
# What an estimator learns of its data before it grows a tree.
FITTED_ON = (
    *("n_features_in_", "feature_names_in_", "is_categorical_", "categories_", "_level_codes"),
    *("n_outputs_", "classes_", "n_classes_"),
)


def is_frame(X: Any) -> bool:
    """Whether X is a pandas or a Polars DataFrame."""
    return hasattr(X, "columns") and hasattr(X, "dtypes")


def _is_category(dtype: Any) -> bool:
    return type(dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum")


def categorical_mask(choice: Any, X: Any) -> np.ndarray | None:
    """Which columns of X the parameter `categorical_features` names; None if none."""
    if choice is None or (isinstance(choice, str) and not is_frame(X)):
        return None
    if isinstance(choice, str):
        mask = np.array([_is_category(dtype) for dtype in X.dtypes], bool)
        return mask if mask.any() else None
    given = np.asarray(choice)
    shape = X.shape if hasattr(X, "shape") else np.asarray(X, object).shape
    if given.size == 0 or len(shape) != 2:
        return None
    n_features = shape[1]
    if given.dtype.kind in "UO" and all(isinstance(name, str) for name in given.tolist()):
        if not is_frame(X):
            raise ValueError(
                "categorical_features should be passed as an array of integers or as a boolean "
                "mask when the model is fitted on data without feature names."
            )
        names = list(X.columns)
        if unknown := [name for name in given.tolist() if name not in names]:
            raise ValueError(f"categorical_features names {unknown[0]!r}, not among {names}.")
        given = np.array([names.index(name) for name in given])
    if given.dtype.kind in "iu":
        if given.min() < 0 or given.max() >= n_features:
            raise ValueError(
                "categorical_features set as integer indices must be in [0, n_features - 1]"
            )
        given = np.isin(np.arange(n_features), given)
    if given.dtype.kind != "b":
        raise ValueError(
            f"categorical_features must be an array-like of bool, int or str, "
            f"got: {given.dtype.name}."
        )
    if given.shape != (n_features,):
        raise ValueError(
            "categorical_features set as a boolean mask must have shape (n_features,), "
            f"got: {given.shape}"
        )
    return given if given.any() else None


def _columns(X: Any) -> Iterator[Any]:
    if is_pandas_frame(X):
        return (column for _, column in X.items())
    return (X[name].to_numpy() for name in X.columns) if is_frame(X) else iter(X.T)


def _factorize(column: Any) -> tuple[np.ndarray, list[Any]]:
    """Each row's position (-1 if missing) in a list of plain values, and that list."""
    if _is_category(column.dtype):
        codes, levels = column.array.codes, column.array.categories
    else:
        import pandas as pd  # slow to import, and needed only here

        codes, levels = pd.factorize(column)
    plain = (str, int, float)
    values = (level.item() if isinstance(level, np.generic) else level for level in levels.tolist())
    return codes, [level if isinstance(level, plain) else str(level) for level in values]


def _levels_present(codes: np.ndarray, levels: list[Any]) -> np.ndarray:
    counts = np.bincount(codes.astype(np.intp) + 1, minlength=len(levels) + 1)[1:]
    present = {level for level, count in zip(levels, counts, strict=True) if count}
    return np.array(sorted(present, key=lambda level: (isinstance(level, str), level)), object)


def _as_numbers(column: Any, name: Any) -> np.ndarray:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return np.asarray(column)
    try:
        if column.dtype.kind in "cmM":
            raise TypeError(f"its type is {column.dtype}")
        if isinstance(column, np.ndarray):
            return column.astype(np.float64)
        return column.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Column {name!r} is neither numeric nor categorical ({error}). Give it the dtype "
            "'category', or name it in categorical_features."
        ) from None


class TableEstimator(Estimator):
    """An estimator that reads X as a float matrix in which categories are 0, 1, 2, ... or NaN."""

    is_categorical_: np.ndarray | None
    categories_: list[np.ndarray | None] | None
    n_features_in_: int
    _accepts_sparse = True
    _accepts_infinity = False

    def _read_more(self, X: Any) -> Any:
        """More training data, with the columns and categories of the first."""
        X = self._read(X)
        return X if isinstance(X, np.ndarray) else X.tocsc()

    def _read_training(self, X: Any, categorical_features: Any) -> Any:
        """Learn X's columns and categories, and return it as a dense or CSC matrix."""
        self.is_categorical_ = categorical_mask(categorical_features, X)
        self.categories_, self._level_codes = None, Derived()
        return self._read(X, reset=True)

    def _read(self, X: Any, reset: bool = False) -> Any:
        """X as a dense matrix or, if it is sparse, as CSC for `fit` and otherwise CSR."""
        if self.is_categorical_ is None:
            sparse = ("csc" if reset else "csr") if self._accepts_sparse else None
            X = check_features(self, X, reset=reset, order=None, sparse=sparse, check_finite=False)
        else:
            X = self._encode(X, self.is_categorical_, reset)
        if not self._accepts_infinity:
            require_finite(self, X, allow_nan=isinstance(X, np.ndarray))
        return X

    def _encode(self, X: Any, is_categorical: np.ndarray, reset: bool) -> np.ndarray:
        if sp.issparse(X):
            raise TypeError("Sparse data was passed, but categorical features need dense data.")
        if not is_frame(X) or len(X) == 0:
            dtype = None if isinstance(X, np.ndarray) else object
            X = check_array(X, dtype=dtype, ensure_all_finite=False)
        names = list(X.columns) if is_frame(X) else range(X.shape[1])
        if reset or names != list(getattr(self, "feature_names_in_", range(self.n_features_in_))):
            validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            self.categories_ = [None] * X.shape[1]
        assert self.categories_ is not None
        lookups: dict[int, dict[Any, int]] = self._level_codes.get(dict)
        matrix = np.empty(X.shape, order="F")
        for j, column in enumerate(_columns(X)):
            if not is_categorical[j]:
                matrix[:, j] = _as_numbers(column, names[j])
                continue
            codes, levels = _factorize(column)
            if reset:
                self.categories_[j] = _levels_present(codes, levels)
            if j not in lookups:
                lookups[j] = {level: code for code, level in enumerate(self.categories_[j])}  # type: ignore[arg-type]
            known = [lookups[j].get(level, np.nan) for level in levels]
            matrix[:, j] = np.array([*known, np.nan])[codes]
        return matrix

    def _level_counts(self) -> np.ndarray | None:
        if self.categories_ is None:
            return None
        counts = [0 if levels is None else max(len(levels), 1) for levels in self.categories_]
        return np.array(counts, np.int32)

    def _check_table_state(self, trees: Trees | None) -> None:
        expect(isinstance(self._level_codes, Derived), "a derived value is stored")
        if self.is_categorical_ is not None:
            expect_array("is_categorical_", self.is_categorical_, np.bool_, (self.n_features_in_,))
            listed = [levels is not None for levels in self.categories_ or []]
            expect(listed == self.is_categorical_.tolist(), "categories_ do not fit the features")
        else:
            expect(self.categories_ is None, "categories_ do not fit the features")
        if trees is not None:
            expect(isinstance(trees, Trees), "the trees are missing")
            expect(trees.n_features == self.n_features_in_, "the trees have another width")
            fits = np.array_equal(trees.level_counts, self._level_counts())  # type: ignore[arg-type]
            expect(fits, "the trees have other categories")


def monotonic_directions(constraints: Any, is_categorical: np.ndarray, names: Any) -> np.ndarray:
    """The parameter `monotonic_cst` as -1, 0 or 1 for each feature."""
    n_features = len(is_categorical)
    if constraints is None:
        return np.zeros(n_features, np.int8)
    if isinstance(constraints, dict):
        if names is None:
            raise ValueError(
                "The model was not fitted on data with feature names. "
                "Pass monotonic_cst as an integer array instead."
            )
        if unknown := sorted(set(constraints) - set(names), key=str):
            shown = unknown[:5] + ["..."] * (len(unknown) > 5)
            raise ValueError(
                f"monotonic_cst contains {len(unknown)} unexpected feature names: {shown}."
            )
        constraints = [constraints.get(name, 0) for name in names]
    directions = np.asarray(constraints)
    if directions.shape != (n_features,):
        raise ValueError(
            f"monotonic_cst has shape {directions.shape} but the input data X has "
            f"{n_features} features."
        )
    if not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(
            "monotonic_cst must be an array-like of -1, 0 or 1. "
            f"Observed values: {np.unique(directions).tolist()}."
        )
    if directions[is_categorical].any():
        raise ValueError("Categorical features cannot have monotonic constraints.")
    return directions.astype(np.int8)
