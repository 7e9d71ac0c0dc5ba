"""From JSON values and arrays back to a model, building only what the registry knows."""

import datetime
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy import stats
from sklearn.utils import Bunch

from briskit._runtime.state import Storable, expect
from briskit.storage import _registry
from briskit.storage._encoder import PLAIN, TYPES


class Decoder:
    def __init__(self, read_array: Callable[[int], np.ndarray]) -> None:
        self._read_array = read_array
        self.objects: list[Any] = []

    def decode(self, value: Any) -> Any:
        if type(value) is list:
            return [item if type(item) in PLAIN else self.decode(item) for item in value]
        if type(value) is not dict:
            return value
        kind = value["kind"]
        if kind == "array":
            return self._read_array(value["number"])
        if kind == "reference":
            return self.objects[value["number"]]
        if kind == "object":
            return self._decode_object(value["class"], value["state"])
        expect(kind in _BUILDERS, f"it holds an unknown kind of value, {kind!r}")
        return _BUILDERS[kind](*self.decode(value["parts"]))

    def _decode_object(self, name: str, encoded: dict[str, Any]) -> Any:
        cls = _registry.class_named(name)
        if cls is None:
            raise ValueError(f"it names an unknown class, {name!r}")
        state = {key: self.decode(part) for key, part in encoded.items()}
        expect(name != "sklearn.Pipeline" or state["memory"] is None, "it holds a path")
        instance: Any = object.__new__(cls)
        try:
            if isinstance(instance, Storable) and hasattr(instance, "__setstate__"):
                instance.__setstate__(state)
            else:
                vars(instance).update(state)
            _registry.check_object(instance)
        except Exception as error:
            raise ValueError(f"in {cls.__name__}, {error}") from error
        self.objects.append(instance)
        return instance


def _object_array(shape: tuple[int, ...], items: list[Any]) -> np.ndarray:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _scalar(dtype: np.dtype, item: Any) -> Any:
    return dtype.type(item) if dtype.kind in "US" else np.array(item, dtype)[()]


def _random_state(*state: Any) -> np.random.RandomState:
    expect(0 <= state[2] <= len(state[1]), "a random state is out of range")
    generator = np.random.RandomState(0)
    generator.set_state(state)
    return generator


def _function(name: str) -> Any:
    function = _registry.function_named(name)
    expect(function is not None, f"it names an unknown function, {name!r}")
    return function


def _sparse(name: str, shape: tuple[int, int], *arrays: np.ndarray) -> Any:
    classes = sp.csr_matrix, sp.csr_array, sp.csc_matrix, sp.csc_array
    matrix = {cls.__name__: cls for cls in classes}[name](arrays, shape=shape)
    matrix.check_format(full_check=True)
    expect((np.diff(matrix.indptr) >= 0).all(), "a sparse matrix has rows out of order")
    return matrix


def _distribution(name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    family = getattr(stats, name)
    expect(isinstance(family, stats.rv_continuous | stats.rv_discrete), "an unknown distribution")
    return family(*arguments, **options)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "float": float,
    "tuple": lambda *items: items,
    "set": lambda *items: set(items),
    "frozenset": lambda *items: frozenset(items),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "bunch": lambda keys, values: Bunch(**dict(zip(keys, values, strict=True))),
    "range": range,
    "slice": slice,
    "bytes": bytes.fromhex,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "object array": _object_array,
    "masked array": np.ma.MaskedArray,
    "scalar": _scalar,
    "dtype": np.dtype,
    "type": TYPES.__getitem__,
    "random state": _random_state,
    "function": _function,
    "sparse": _sparse,
    "distribution": _distribution,
    "missing": lambda: import_module("pandas").NA,
    "index": lambda values: import_module("pandas").Index(values),
}
