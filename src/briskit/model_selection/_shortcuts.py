"""Several candidates from one fit, where the result is exactly that of a fit for each."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

from briskit.model_selection._steps import Step, identity, shallow_copy

Fit = Callable[[Any], Any]  # fits an estimator to the fold, and returns it
Thunk = Callable[[], Any]

_NEIGHBOURS = "briskit.neighbors"
_FORESTS = "briskit.ensemble._forest"


def _free_parameters(template: Any) -> tuple[str, ...]:
    """The parameters in which candidates may differ and still share a fit."""
    home, is_count = type(template).__module__, lambda value: type(value) is int and value > 0
    if home.startswith(_NEIGHBOURS) and hasattr(template, "predict"):
        return ("n_neighbors", "weights") if is_count(template.n_neighbors) else ()
    if home == _FORESTS and is_count(template.n_estimators) and not template.oob_score:
        return ("n_estimators",)
    return ()


def family_of(step: Step) -> Hashable:
    """Equal for final steps that one fit can serve."""
    if not (free := _free_parameters(step.template)):
        return step
    others = ((name, value) for name, value in vars(step.template).items() if name not in free)
    return type(step.template), *((name, identity(value)) for name, value in others)


def fits(steps: list[Step], fit: Fit) -> Iterator[tuple[Step, Thunk]]:
    """Each step of a family with the call that gives it fitted. Score each before the next."""
    if len(steps) == 1:
        yield steps[0], lambda: fit(steps[0].new())
    elif hasattr(steps[0].template, "n_neighbors"):
        yield from _one_query(steps, fit)
    else:
        yield from _one_forest(steps, fit)


def _one_forest(steps: list[Step], fit: Fit) -> Iterator[tuple[Step, Thunk]]:
    """Tree i depends only on the seed and i, so a small forest grows into the next."""
    forest = steps[0].new().set_params(warm_start=True)

    def grow(size: int) -> Any:
        if size > len(getattr(forest, "_seeds", ())):
            fit(forest.set_params(n_estimators=size))
        return forest

    for step in sorted(steps, key=lambda step: step.template.n_estimators):
        yield step, lambda size=step.template.n_estimators: grow(size)  # type: ignore[misc]


def _one_query(steps: list[Step], fit: Fit) -> Iterator[tuple[Step, Thunk]]:
    """Neighbours come in order, ties by row, so the first k of the most are the nearest k."""
    fitted: list[Any] = []
    answers: dict[int, Any] = {}
    most = max(step.template.n_neighbors for step in steps)

    def nearest(X: Any, k: int) -> Any:
        model = fitted[0]
        if k > model.n_samples_fit_:
            return model.kneighbors(X, k)  # raises
        if id(X) not in answers:
            answers[id(X)] = model.kneighbors(X, min(most, model.n_samples_fit_))
        return tuple(part[:, :k] for part in answers[id(X)])

    def view(template: Any) -> Any:
        template._check_parameters()
        if not fitted:
            fitted.append(fit(shallow_copy(template)))
        model = shallow_copy(fitted[0])
        model.n_neighbors, model.weights = template.n_neighbors, template.weights
        model.kneighbors = lambda X: nearest(X, template.n_neighbors)
        return model

    for step in steps:
        yield step, lambda template=step.template: view(template)  # type: ignore[misc]
