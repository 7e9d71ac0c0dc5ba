"""What a class does to be saved: register a name, and check the state that a file gives it."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np

Value = TypeVar("Value")


class Storable:
    """A class of briskit's that a model file may hold, as ``<package>.<class>`` and its state.

    The state is what `pickle` would store. It is part of the file format, so keep it to what
    the model is, and put whatever can be computed from that in a `Derived`. The loader finds
    the class by importing the package, so define it in a module that the package imports.
    """

    registry: ClassVar[dict[str, type["Storable"]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("briskit."):
            Storable.registry[f"{cls.__module__.split('.')[1]}.{cls.__name__}"] = cls

    def _check_state(self) -> None:
        """Raise unless every size and index that a kernel will trust is sound.

        The loader calls this on each object, inner ones first, and reports any exception as a
        damaged file. Estimators that were saved before `fit` are not checked.
        """
        raise NotImplementedError(f"{type(self).__name__} cannot check its stored state")


class Derived(Storable):
    """A slot for a value that is built on first use and left out of copies, pickles and files."""

    def __init__(self, value: Any = None) -> None:
        self._value = value

    def get(self, build: Callable[[], Value]) -> Value:
        if self._value is None:
            self._value = build()
        return self._value

    def __getstate__(self) -> dict[str, Any]:
        return {"_value": None}

    def _check_state(self) -> None:
        expect(self._value is None, "a derived value is stored")


FLOATS = (np.float64, np.float32)


def expect(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def expect_array(name: str, array: Any, dtypes: Any, shape: tuple[int | None, ...]) -> None:
    """Check an array's dtype (one, a tuple, or None for any) and shape (None for any length)."""
    expect(isinstance(array, np.ndarray), f"{name} is not an array")
    allowed = dtypes if isinstance(dtypes, tuple) else (dtypes,)
    expect(dtypes is None or array.dtype in allowed, f"{name} has dtype {array.dtype}")
    fits = all(wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=False))
    expect(fits and array.ndim == len(shape), f"{name} has shape {array.shape}")


def expect_indices(name: str, indices: np.ndarray, stop: int, start: int = 0) -> None:
    """Check that integers lie in [start, stop)."""
    inside = indices.size == 0 or (indices.min() >= start and indices.max() < stop)
    expect(indices.dtype.kind in "iu" and inside, f"{name} has an index out of range")
