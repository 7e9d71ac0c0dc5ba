"""Pictures of regressions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from briskit.plots import _style
from briskit.plots._style import BLUE, GREY, literal, styled


def _cloud(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    """Points, or their density once they would hide each other. Outliers show either way."""
    if len(x) <= _style.MAX_POINTS:
        ax.scatter(x, y, color=BLUE, **_style.dots(len(x)))
    else:
        ax.hexbin(
            x, y, gridsize=70, bins="log", mincnt=1, cmap="viridis", linewidths=0, rasterized=True
        )
    ax.locator_params(axis="x", nbins=5)


@styled
def plot_residuals(y_true: Any, y_predicted: Any, *, ax: Axes | None = None) -> Axes:
    """Errors against predictions. A pattern is something that the model has missed."""
    ax, predicted = _style.axes(ax), np.ravel(y_predicted)
    _cloud(ax, predicted, np.ravel(y_true) - predicted)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel="Predicted", ylabel="True less predicted")
    return ax


@styled
def plot_predictions(y_true: Any, y_predicted: Any, *, ax: Axes | None = None) -> Axes:
    """True values against predictions; a perfect model lies on the diagonal."""
    ax, predicted = _style.axes(ax), np.ravel(y_predicted)
    _cloud(ax, predicted, np.ravel(y_true))
    ax.axline((predicted[0], predicted[0]), slope=1, color=GREY, linewidth=0.8)
    ax.set(xlabel="Predicted", ylabel="True")
    return ax


@styled
def plot_fit(models: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The curve of a model of one feature, or of a dict of named models, over the data.

    A single model with an ``inlier_mask_`` for these rows has its inliers and outliers marked.
    """
    x, target = np.asarray(X, float).reshape(len(y), -1), np.asarray(y, float).ravel()
    if x.shape[1] != 1:
        raise ValueError(f"A fitted curve needs exactly one feature; X has {x.shape[1]}.")
    ax, points = _style.axes(ax), np.column_stack([x, target])
    styles = _style.line_styles()
    inliers = getattr(models, "inlier_mask_", ())
    if len(inliers) == len(points):
        _style.scatter_by_label(ax, points, inliers, ["inliers", "outliers"], [True, False])
        styles = iter([{"color": "black"}])
    else:
        rows = _style.sampled(len(points))
        ax.scatter(*points[rows].T, color=GREY, **_style.dots(len(rows)))
    line = np.linspace(x.min(), x.max(), 400)[:, None]
    named = models if isinstance(models, Mapping) else {type(models).__name__: models}
    for (name, model), style in zip(named.items(), styles, strict=False):
        rows = line
        if hasattr(model, "feature_names_in_"):
            import pandas as pd

            rows = pd.DataFrame(line, columns=model.feature_names_in_)
        ax.plot(line, model.predict(rows), label=literal(name), linewidth=2, **style)
    xlabel = _style.feature_names(1, X if hasattr(X, "columns") else None)[0]
    ax.set(xlabel=xlabel, ylabel=literal(getattr(y, "name", None) or "y"))
    _style.legend(ax)
    return ax
