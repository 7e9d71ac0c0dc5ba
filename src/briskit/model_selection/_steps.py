"""An estimator as a chain of steps, and a candidate as the settings of each step."""

import functools
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from briskit.model_selection._routing import routing_is_on

_IMMUTABLE = (type(None), bool, int, float, str)


def identity(value: Any) -> Any:
    """Equal for values that surely configure a step alike."""
    if type(value) is tuple:
        return tuple(map(identity, value))
    return (type(value), value) if isinstance(value, _IMMUTABLE) else id(value)


@dataclass(eq=False)
class Step:
    """One configuration of one step. Candidates that configure a step alike share the object."""

    name: str
    template: Any  # never fitted; None for a step that is passed through

    @functools.cached_property
    def is_pairwise(self) -> bool:
        return get_tags(self.template).input_tags.pairwise

    @functools.cached_property
    def _is_plain(self) -> bool:
        return _is_plain(self.template)

    def new(self) -> Any:
        """An unfitted copy. `clone` inspects signatures, which takes as long as a small fit."""
        return shallow_copy(self.template) if self._is_plain else clone(self.template)


def shallow_copy(estimator: Any) -> Any:
    twin = object.__new__(type(estimator))
    vars(twin).update(vars(estimator))
    return twin


@dataclass
class Candidate:
    number: int
    steps: list[Step]
    columns: Any = None  # the positions of the only columns that it sees


def configure(estimator: Any, settings: Mapping[str, Any]) -> Any:
    estimator = clone(estimator)
    return estimator.set_params(**clone(dict(settings), safe=False)) if settings else estimator


def settled(estimator: Any, y: Any) -> Any:
    """The estimator, with anything that it would guess from a fold's y fixed from all of y."""
    last, prefix = estimator, ""
    if isinstance(estimator, Pipeline) and estimator.steps:
        last, prefix = estimator.steps[-1][1], f"{estimator.steps[-1][0]}__"
    settings = last._settled_for(y) if y is not None and hasattr(last, "_settled_for") else {}
    return (
        configure(estimator, {prefix + k: v for k, v in settings.items()})
        if settings
        else estimator
    )


def is_chain(estimator: Any, candidates: Sequence[Mapping[str, Any]], fit_options: Any) -> bool:
    """Whether fitting a pipeline's steps one by one is surely the same as fitting it."""
    if type(estimator) is not Pipeline or estimator.transform_input or routing_is_on():
        return False
    names = [name for name, _ in estimator.steps]
    keys = {key for settings in candidates for key in settings}
    finals = [estimator.steps[-1][1], *(c[names[-1]] for c in candidates if names[-1] in c)]
    return (
        len(set(names)) == len(names)
        and all(key.partition("__")[0] in names for key in keys)
        and all("__" in key and key.partition("__")[0] in names for key in fit_options)
        and all(hasattr(final, "fit") for final in finals)
    )


def as_candidates(
    estimator: Any, grid: Sequence[Mapping[str, Any]], chain: bool
) -> list[Candidate]:
    if not chain:
        return [Candidate(i, [Step("", configure(estimator, s))]) for i, s in enumerate(grid)]
    known: dict[Hashable, Step] = {}

    def steps(settings: Mapping[str, Any]) -> Iterator[Step]:
        for name, default in estimator.steps:
            base, own = settings.get(name, default), options_of(name, settings)
            key = name, identity(base), frozenset((k, identity(v)) for k, v in own.items())
            if key not in known:
                skipped = (base is None or isinstance(base, str)) and not own
                known[key] = Step(name, None if skipped else configure(base, own))
            yield known[key]

    return [Candidate(number, list(steps(settings))) for number, settings in enumerate(grid)]


def options_of(step: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options named ``<step>__<option>``; all of them for a lone estimator."""
    prefix = f"{step}__" if step else ""
    return {
        key.removeprefix(prefix): value for key, value in options.items() if key.startswith(prefix)
    }


def suit_threads(templates: Iterable[Any]) -> bool:
    """Whether briskit's kernels do the work, and nothing runs that may be unsafe on threads."""
    homes = set()
    for template in templates:
        inner = (
            template.get_params()
            if hasattr(template, "get_params") and not _is_plain(template)
            else {}
        )
        parts = (part for part in (template, *inner.values()) if hasattr(part, "fit"))
        homes |= {".".join(type(part).__module__.split(".")[:2]) for part in parts}
    roots = {home.partition(".")[0] for home in homes}
    return "briskit" in roots and roots <= {"briskit", "sklearn"} and "briskit.deep" not in homes


def _is_plain(estimator: Any) -> bool:
    """Whether it is briskit's, and holds nothing that a shallow copy would share."""
    ours = type(estimator).__module__.startswith("briskit.")
    return ours and all(isinstance(value, _IMMUTABLE) for value in vars(estimator).values())
