"""Rules for parameters, and the error that says which rule a value broke."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

# Built-in types come first because abstract classes are slow to test for.
_WHOLE: Any = (int, Integral)
_REAL: Any = (float, int, Real)


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value."""


@dataclass(frozen=True)
class Rule:
    """A test of a value with its description. ``a | b`` accepts what either accepts."""

    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )


def integer(low: float = -math.inf, high: float = math.inf) -> Rule:
    """A whole number from `low` to `high`, both included."""
    ending = "inf)" if high == math.inf else f"{high}]"
    return Rule(
        f"an int in the range [{low}, {ending}",
        lambda value: isinstance(value, _WHOLE) and low <= value <= high,
    )


def number(low: float = -math.inf, high: float = math.inf, ends: str = "[)") -> Rule:
    """A real number in an interval, whose `ends` are written as in mathematics."""
    return Rule(
        f"a float in the range {ends[0]}{float(low)}, {float(high)}{ends[1]}",
        lambda value: (
            isinstance(value, _REAL)
            and (low <= value if ends[0] == "[" else low < value)
            and (value <= high if ends[1] == "]" else value < high)
        ),
    )


def fraction(ends: str = "(]") -> Rule:
    """A float, and not an int, between 0 and 1: for parameters where an int means a count."""
    interval = number(0, 1, ends)
    return Rule(
        interval.description,
        lambda value: not isinstance(value, Integral) and interval.accepts(value),
    )


def one_of(*options: str) -> Rule:
    return Rule(
        f"a str among {{{', '.join(map(repr, options))}}}",
        lambda value: isinstance(value, str) and value in options,
    )


def instance_of(*classes: type) -> Rule:
    names = " or ".join(repr(cls.__name__) for cls in classes)
    return Rule(f"an instance of {names}", lambda value: isinstance(value, classes))


def has_methods(*names: str) -> Rule:
    return Rule(
        f"an object implementing {' and '.join(map(repr, names))}",
        lambda value: all(callable(getattr(value, name, None)) for name in names),
    )


NONE = Rule("None", lambda value: value is None)
BOOLEAN = Rule("a bool", lambda value: isinstance(value, bool | np.bool_))
CALLABLE = Rule("a callable", callable)
ARRAY_LIKE = Rule(
    "an array-like",
    lambda value: hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping),
)
POSITIVE = number(0, ends="()")
NON_NEGATIVE = number(0)
VERBOSE = BOOLEAN | integer(0)
N_JOBS = NONE | Rule("a non-zero int", lambda value: isinstance(value, Integral) and value != 0)
RANDOM_STATE = integer(0, 2**32 - 1) | instance_of(np.random.RandomState) | NONE
CLASS_WEIGHT = instance_of(dict) | one_of("balanced") | NONE


def check_parameters(owner: str, rules: Mapping[str, Rule], values: Mapping[str, Any]) -> None:
    """Raise `ParameterError` for the first of `values` that breaks its rule."""
    for name, rule in rules.items():
        if name in values and not rule.accepts(values[name]):
            raise ParameterError(
                f"The {name!r} parameter of {owner} must be {rule.description}. "
                f"Got {values[name]!r} instead."
            )
