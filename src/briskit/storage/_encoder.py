"""From a model to JSON values and a list of arrays. `_decoder` is its mirror.

None, booleans, finite numbers, strings and lists stand for themselves. Anything else is a JSON
object whose "kind" says how to rebuild it from its "parts".
"""

import datetime
import math
import sys
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy import stats
from sklearn.utils import Bunch

from briskit._runtime.state import Storable
from briskit.storage import _registry

PLAIN = frozenset({type(None), bool, int, str})
TYPES: dict[str, type] = {cls.__name__: cls for cls in (bool, int, float, str, object)}
_NUMPY_TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 "
_NUMPY_TYPES += "str_ object_ number integer floating"
TYPES |= {f"numpy.{name}": getattr(np, name) for name in _NUMPY_TYPES.split()}


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._objects: list[Any] = []
        self._numbers: dict[int, int] = {}  # by id(): what is met twice is stored once

    def encode(self, value: Any, where: str) -> Any:
        """`where` names the value's place in the model, for errors."""
        cls = type(value)
        if cls in PLAIN or (cls is float and math.isfinite(value)):
            return value
        if cls is list:
            return [item if type(item) in PLAIN else self.encode(item, where) for item in value]
        if cls in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            return {"kind": "array", "number": self._number(value, self.arrays)}
        if id(value) in self._numbers:
            return {"kind": "reference", "number": self._numbers[id(value)]}
        if name := _registry.name_of_class(cls):
            return self._encode_object(value, name)
        if description := _take_apart(value) or _take_apart_foreign(value):
            kind, *parts = description
            return {"kind": kind, "parts": self.encode(parts, where)}
        name = getattr(value, "__qualname__", None) or f"{cls.__module__}.{cls.__qualname__}"
        raise TypeError(
            f"Cannot save {where}: it holds {name!r}. A model file stores briskit's classes, the "
            "steps that it borrows and plain data, and never code."
        )

    def _number(self, value: Any, stored: list[Any]) -> int:
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(stored)
            stored.append(value)
        return self._numbers[id(value)]

    def _encode_object(self, instance: Any, name: str) -> dict[str, Any]:
        title = type(instance).__name__
        state: Any = instance.__getstate__() if isinstance(instance, Storable) else vars(instance)
        if name == "sklearn.Pipeline":
            state = state | {"memory": None}  # a path on this machine
        elif left_out := getattr(instance, "_left_out_of_files", ()):  # paths, and users' code
            state = state | dict.fromkeys(left_out)
        encoded = {key: self.encode(part, f"{title}.{key}") for key, part in (state or {}).items()}
        self._number(instance, self._objects)  # after its parts, as the decoder will meet it
        return {"kind": "object", "class": name, "state": encoded}


def _take_apart(value: Any) -> tuple[Any, ...] | None:
    """The kind and the parts of a value from Python or NumPy."""
    cls = type(value)
    if cls is float:
        return "float", repr(value)
    if cls is tuple:
        return "tuple", *value
    if cls in (set, frozenset):
        return cls.__name__, *sorted(value, key=repr)
    if cls in (dict, Bunch):
        return cls.__name__.lower(), list(value), list(value.values())
    if cls in (range, slice):
        return cls.__name__, value.start, value.stop, value.step
    if cls is bytes:
        return "bytes", value.hex()
    if cls in (datetime.date, datetime.datetime):
        return cls.__name__, value.isoformat()
    if cls is np.ndarray and value.dtype == object:
        return "object array", value.shape, value.ravel().tolist()
    if cls is np.ma.MaskedArray:
        return "masked array", np.asarray(value.data), np.ma.getmaskarray(value)
    if isinstance(value, np.generic):
        return "scalar", value.dtype, value.item()
    if isinstance(value, np.dtype) and value.fields is None:
        return "dtype", value.str
    if cls is type and value in TYPES.values():
        return "type", next(name for name in TYPES if TYPES[name] is value)
    if cls is np.random.RandomState:
        return "random state", *value.get_state()
    if callable(value) and (name := _registry.name_of_function(value)):
        return "function", name
    return None


def _take_apart_foreign(value: Any) -> tuple[Any, ...] | None:
    """The kind and the parts of a value from SciPy or pandas."""
    if sp.issparse(value):
        layout = "csc" if value.format == "csc" else "csr"
        name = f"{layout}_{'matrix' if sp.isspmatrix(value) else 'array'}"
        value = value.asformat(layout)
        return "sparse", name, value.shape, value.data, value.indices, value.indptr
    pandas = sys.modules.get("pandas")
    if isinstance(value, stats.distributions.rv_frozen):
        name = value.dist.name
        if type(value.dist) is type(vars(stats).get(name)):
            return "distribution", name, value.args, value.kwds
    elif pandas and value is pandas.NA:
        return ("missing",)
    elif pandas and isinstance(value, pandas.Index):
        return "index", value.to_numpy()
    return None
