"""Pictures of the data itself, before any model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from briskit.plots import _style
from briskit.plots._style import BLUE, COLOURS, literal, styled

_MAX_SCATTERED = 10
_MAX_LEVELS = 8


def _frame(X: Any, feature_names: Sequence[Any] | None) -> pd.DataFrame:
    frame = X.to_pandas() if hasattr(X, "to_pandas") else pd.DataFrame(X)
    source = X if hasattr(X, "columns") else None
    return frame.set_axis(_style.feature_names(frame.shape[1], feature_names, source), axis=1)


def _histogram(ax: Axes, values: Any) -> None:
    values = np.asarray(values, float)
    values = values[np.isfinite(values)]
    ax.stairs(*np.histogram(values, int(np.clip(len(values) ** 0.5, 5, 30))), fill=True, color=BLUE)


@styled
def plot_distributions(
    X: Any, feature_names: Sequence[Any] | None = None, *, per_row: int = 4, ax: Axes | None = None
) -> Figure:
    """A histogram for each column of numbers or dates, and the commonest levels of the others."""
    frame = _frame(X, feature_names)
    figure, cells = _style.panels(ax, frame.shape[1], per_row, (2.6, 1.9))
    for cell, (name, column) in zip(cells, frame.items(), strict=True):
        if column.dtype.kind == "M":
            cell.hist(column.dropna().to_numpy(), 30, color=BLUE)
            cell.tick_params(axis="x", rotation=30)
        elif column.dtype.kind in "fiu":
            _histogram(cell, column.to_numpy(float, na_value=np.nan))
            cell.locator_params(nbins=4)
        else:
            counts = column.value_counts().head(_MAX_LEVELS)
            _style.horizontal_bars(
                cell, [literal(level, 12) for level in counts.index], counts.to_numpy()
            )
            cell.locator_params(axis="x", nbins=3)
        cell.set_title(name, fontsize=10)
        cell.tick_params(labelsize=8)
    return figure


@styled
def plot_correlations(
    X: Any, feature_names: Sequence[Any] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Pearson correlations between the numeric columns."""
    correlations = _frame(X, feature_names).corr(numeric_only=True)
    ax, values = _style.axes(ax, (6.4, 5.4)), correlations.to_numpy()
    texts = np.where(np.isnan(values), "", np.vectorize("{:.2f}".format)(values))
    image = _style.annotated_matrix(
        ax, values, texts, list(correlations), cmap="RdBu", vmin=-1, vmax=1
    )
    ax.figure.colorbar(image, ax=ax, shrink=0.8)
    return ax


@styled
def plot_scatter_matrix(
    X: Any,
    labels: Any = None,
    feature_names: Sequence[Any] | None = None,
    *,
    ax: Axes | None = None,
) -> Figure:
    """Each pair of up to ten numeric columns, with histograms on the diagonal."""
    frame = _frame(X, feature_names).select_dtypes("number")
    if not 0 < (count := frame.shape[1]) <= _MAX_SCATTERED:
        raise ValueError(f"Choose 1 to {_MAX_SCATTERED} numeric columns; X has {count}.")
    values = frame.to_numpy(float, na_value=np.nan)
    rows = _style.sampled(len(values), 2000)
    classes, codes = np.unique(
        np.zeros(len(rows)) if labels is None else np.asarray(labels)[rows], return_inverse=True
    )
    figure, cells = _style.grid(ax, count, count, (1.7, 1.6))
    look = _style.dots(len(rows)) | {"s": 12 if len(rows) < 500 else 4, "rasterized": True}
    for (i, j), cell in np.ndenumerate(cells):
        if j > i:
            cell.set_axis_off()
            continue
        if i == j:
            _histogram(cell, values[:, j])
        for k in range(len(classes)) if j < i else ():
            style = {"color": COLOURS[k % len(COLOURS)], "marker": _style.MARKERS[k % 11]}
            cell.scatter(
                *values[rows[codes == k]][:, [j, i]].T, label=literal(classes[k]), **style, **look
            )
        cell.locator_params(nbins=3)
        cell.tick_params(labelsize=7, labelleft=j == 0 < i, labelbottom=i == count - 1)
        cell.set_ylabel(frame.columns[i] if j == 0 else "", fontsize=8)
        cell.set_xlabel(frame.columns[j] if i == count - 1 else "", fontsize=8)
    if labels is not None and count > 1 and len(classes) <= _style.MAX_LEGEND:
        figure.legend(*cells[1, 0].get_legend_handles_labels(), loc="upper right", markerscale=2)
    return figure


@styled
def plot_images(
    images: Any,
    labels: Any = None,
    predictions: Any = None,
    *,
    per_row: int = 8,
    limit: int = 32,
    ax: Axes | None = None,
) -> Figure:
    """A grid of the first grey or colour images. Wrong predictions are named beside the truth."""
    figure, cells = _style.panels(ax, min(len(images), limit), per_row, (1.15, 1.3))
    for i, cell in enumerate(cells):
        image = np.squeeze(images[i])
        cell.imshow(
            image if image.dtype == np.uint8 or image.ndim == 2 else image.clip(0, 1), "gray"
        )
        cell.set_axis_off()
        truth, guess = (None if names is None else names[i] for names in (labels, predictions))
        if truth is not None and guess is not None and truth != guess:
            cell.set_title(
                f"{literal(guess, 12)},\nnot {literal(truth, 12)}", color=COLOURS[5], fontsize=9
            )
        elif (name := truth if guess is None else guess) is not None:
            cell.set_title(literal(name, 14), fontsize=9)
    return figure
