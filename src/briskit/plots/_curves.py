"""Scores and losses as something grows: epochs, rows, a parameter, features or voters."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from briskit.plots import _style
from briskit.plots._style import GREY, literal, styled

_HISTORIES = {
    "errors": ["errors_"],
    "loss": ["loss_curve_", "validation_loss_curve_"],
    "score": ["train_score_", "validation_scores_", "validation_score_"],
}


def _histories(model: Any, what: str) -> dict[str, Any]:
    curves = {name: getattr(model, name, None) for name in _HISTORIES[what]}
    return {
        "validation" if "validation" in name else "training": values
        for name, values in curves.items()
        if np.ndim(values) and len(values)  # type: ignore[arg-type]
    }


@styled
def plot_history(models: Any, what: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The "errors", "loss" or "score" of each epoch, for a model or a dict of named models.

    By default it shows the first of those that the model keeps. A diverging loss gets a log scale.
    """
    named = models if isinstance(models, Mapping) else {"": models}
    kept = [kind for kind in _HISTORIES if _histories(next(iter(named.values())), kind)]
    if (what := what or next(iter(kept), "")) not in kept:
        raise ValueError(
            f"The model has no history of {what or 'epochs'}; it has {kept or 'none'}."
        )
    ax, styles, shown = _style.axes(ax), _style.line_styles(), []
    for name, model in named.items():
        curves = _histories(model, what)
        for part, values in curves.items():
            label = literal(f"{name} {part}".strip() if len(curves) > 1 or not name else name)
            marker = "o" if len(values) <= 30 else None
            ax.plot(
                range(1, len(values) + 1),
                values,
                label=label,
                marker=marker,
                markersize=4,
                **next(styles),
            )
            shown.append(np.ravel(values))
    values = np.concatenate(shown)
    if values.min() > 0 and values.max() > 1000 * values.min():
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Epoch", ylabel=what.capitalize())
    _style.legend(ax)
    return ax


def _training_and_validation(ax: Axes, x: Any, training: Any, validation: Any) -> None:
    """Means over the folds, in bands of one standard deviation."""
    curves = {"training": training, "validation": validation}
    for (name, scores), style, marker in zip(
        curves.items(), _style.line_styles(), "os", strict=False
    ):
        scores = np.reshape(scores, (len(x), -1))
        mean, spread = scores.mean(axis=1), scores.std(axis=1)
        ax.plot(x, mean, label=name, marker=marker, markersize=4, **style)
        ax.fill_between(
            x, mean - spread, mean + spread, color=style["color"], alpha=0.15, linewidth=0
        )
    _style.legend(ax)


@styled
def plot_learning_curve(
    sizes: Any,
    training_scores: Any,
    validation_scores: Any,
    *,
    score_name: str = "Score",
    ax: Axes | None = None,
) -> Axes:
    """The three results of `learning_curve`."""
    ax = _style.axes(ax)
    _training_and_validation(ax, sizes, training_scores, validation_scores)
    ax.locator_params(axis="x", nbins=5)
    ax.set(xlabel="Training rows", ylabel=literal(score_name))
    return ax


@styled
def plot_validation_curve(
    values: Any,
    training_scores: Any,
    validation_scores: Any,
    *,
    parameter: str = "Parameter",
    score_name: str = "Score",
    ax: Axes | None = None,
) -> Axes:
    """A parameter's values, and the two results of `validation_curve`."""
    ax = _style.axes(ax)
    numeric = np.asarray(values).dtype.kind in "fiu"
    x = values if numeric else [literal(value) for value in values]
    _training_and_validation(ax, x, training_scores, validation_scores)
    if numeric and 0 < 50 * min(values) < max(values):
        ax.set_xscale("log")
    ax.set(xlabel=literal(parameter), ylabel=literal(score_name))
    return ax


@styled
def plot_feature_selection(selector: Any, *, ax: Axes | None = None) -> Axes:
    """A fitted `SequentialFeatureSelector`'s score at each number of features."""
    ax = _style.axes(ax)
    ax.plot(
        [len(subset) for subset in selector.subsets_], selector.scores_, "o-", color=_style.BLUE
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Features", ylabel="Score")
    return ax


@styled
def plot_ensemble_error(n_voters: int = 11, *, ax: Axes | None = None) -> Axes:
    """The error of a majority of independent voters, against the error of each."""
    from briskit.ensemble import majority_error

    ax, errors = _style.axes(ax), np.linspace(0, 1, 101)
    majority = [majority_error(n_voters, error) for error in errors]
    ax.plot(errors, majority, color=_style.BLUE, label=f"majority of {n_voters}")
    ax.plot(errors, errors, color=GREY, linestyle="--", label="one voter")
    ax.set(xlabel="Error of one voter", ylabel="Error")
    _style.legend(ax)
    return ax
