"""Pictures of features, and of the components and topics made from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from briskit.plots import _style
from briskit.plots._style import BLUE, GREY, ORANGE, literal, styled

Names = Sequence[Any] | None


def _largest_bars(ax: Axes | None, values: np.ndarray, names: list[str], top: int) -> Axes:
    shown = np.argsort(-abs(values), kind="stable")[:top]
    ax = _style.axes(ax, (6, 1 + 0.25 * len(shown)))
    _style.horizontal_bars(ax, [names[j] for j in shown], values[shown])
    return ax


@styled
def plot_importances(
    model: Any, feature_names: Names = None, *, top: int = 20, ax: Axes | None = None
) -> Axes:
    """The largest of a model's ``feature_importances_``, or of an array of importances."""
    values = np.asarray(getattr(model, "feature_importances_", model), float)
    source = model if hasattr(model, "feature_names_in_") else None
    ax = _largest_bars(ax, values, _style.feature_names(len(values), feature_names, source), top)
    ax.set_xlabel("Importance")
    return ax


@styled
def plot_loadings(
    pca: Any,
    component: int = 0,
    feature_names: Names = None,
    *,
    top: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """How strongly each feature goes with one principal component."""
    loadings = pca.components_[component] * np.sqrt(pca.explained_variance_[component])
    ax = _largest_bars(ax, loadings, _style.feature_names(len(loadings), feature_names, pca), top)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_xlabel(f"Loading on component {component + 1}")
    return ax


@styled
def plot_coefficient_path(
    strengths: Any,
    coefficients: Any,
    feature_names: Names = None,
    *,
    parameter: str = "alpha",
    ax: Axes | None = None,
) -> Axes:
    """Coefficients of shape (n_features, n_strengths), as `lasso_path` gives them."""
    ax, coefficients = _style.axes(ax, (7, 4.2)), np.asarray(coefficients)
    names = _style.feature_names(len(coefficients), feature_names)
    order = np.argsort(-abs(coefficients).sum(axis=1), kind="stable")
    for j, style in zip(order[: _style.MAX_LEGEND], _style.line_styles(), strict=False):
        ax.plot(strengths, coefficients[j], label=names[j], **style)
    others = coefficients[order[_style.MAX_LEGEND : 500]]
    if len(others):
        ax.plot(strengths, others.T, color=GREY, linewidth=0.5, zorder=1)
    ax.set(xscale="log", xlabel=literal(parameter), ylabel="Coefficient")
    _style.legend(ax)
    return ax


@styled
def plot_explained_variance(model: Any, *, ax: Axes | None = None) -> Axes:
    """The share of variance in each component of a PCA or LDA, and its running total."""
    ax, shares = _style.axes(ax), model.explained_variance_ratio_
    edges = np.arange(len(shares) + 1) + 0.5
    ax.stairs(shares, edges, fill=True, color=BLUE, label="each")
    ax.stairs(np.cumsum(shares), edges, baseline=None, color=ORANGE, linewidth=2, label="total")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="Component", ylabel="Variance explained", ylim=(0, 1.03))
    _style.legend(ax, loc="center right")
    return ax


@styled
def plot_embedding(
    embedding: Any, labels: Any = None, *, class_names: Names = None, ax: Axes | None = None
) -> Axes:
    """The first two columns of a PCA, LDA or t-SNE embedding, coloured by label."""
    ax, points = _style.axes(ax, (6, 5)), np.asarray(embedding)[:, :2]
    if labels is None:
        rows = _style.sampled(len(points))
        ax.scatter(*points[rows].T, color=BLUE, **_style.dots(len(rows)))
    else:
        _style.scatter_by_label(ax, points, labels, class_names)
    ax.set(xlabel="Component 1", ylabel="Component 2")
    return ax


@styled
def plot_topics(model: Any, words: Any, *, top: int = 10, ax: Axes | None = None) -> Figure:
    """Each topic's likeliest words. `words` is the vocabulary in order, or the vectoriser."""
    words = words.get_feature_names_out() if hasattr(words, "get_feature_names_out") else words
    figure, cells = _style.panels(ax, len(model.components_), 5, (2.4, 0.6 + 0.2 * top))
    for number, (cell, weights) in enumerate(zip(cells, model.components_, strict=True)):
        best = np.argsort(-weights, kind="stable")[:top]
        _style.horizontal_bars(
            cell, [literal(words[j], 14) for j in best], weights[best] / weights.sum()
        )
        cell.set(title=f"Topic {number}", xticks=[])
    return figure
