"""Pictures of classifiers."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from sklearn import metrics

from briskit.plots import _style
from briskit.plots._style import GREY, literal, styled

_MAX_CURVES = 8
_CURVE_POINTS = 400


@styled
def plot_decision_regions(
    model: Any,
    X: Any,
    y: Any,
    *,
    class_names: Sequence[Any] | None = None,
    resolution: int = 300,
    ax: Axes | None = None,
) -> Axes:
    """Shade the plane of two features by the class that a fitted model predicts."""
    points = np.asarray(X, float)
    if points.ndim != 2 or points.shape[1] != 2:
        raise ValueError(f"Decision regions need exactly two features; X has shape {points.shape}.")
    ax = _style.axes(ax)
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.08 * (high - low), 1)
    xs, ys = np.linspace(low - margin, high + margin, resolution).T
    plane: Any = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    if hasattr(model, "feature_names_in_"):
        import pandas as pd

        plane = pd.DataFrame(plane, columns=model.feature_names_in_)
    predicted = model.predict(plane)
    classes = np.union1d(np.unique(y), np.unique(predicted))
    colours = ListedColormap(np.resize(_style.COLOURS, len(classes)).tolist())
    ax.imshow(
        np.searchsorted(classes, predicted).reshape(resolution, resolution),
        colours,
        vmin=-0.5,
        vmax=len(classes) - 0.5,
        alpha=0.22,
        origin="lower",
        aspect="auto",
        extent=(xs[0], xs[-1], ys[0], ys[-1]),
        interpolation="nearest",
    )
    _style.scatter_by_label(ax, points, y, class_names, classes)
    names = _style.feature_names(2, model, X if hasattr(X, "columns") else None)
    ax.set(xlabel=names[0], ylabel=names[1])
    return ax


@styled
def plot_confusion_matrix(
    y_true: Any,
    y_predicted: Any,
    *,
    class_names: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Counts of true against predicted classes, shaded by their share of the true class."""
    from briskit._runtime.inputs import encode_labels

    classes, codes = encode_labels(np.concatenate([np.asarray(y_true), np.asarray(y_predicted)]))
    counts = np.zeros((len(classes),) * 2, int)
    np.add.at(counts, tuple(np.split(codes, [len(y_true)])), 1)
    names = [literal(name, 18) for name in (classes if class_names is None else class_names)]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = _style.axes(ax, (5.2, 4.6))
    texts = np.vectorize("{:,}".format)(counts)
    _style.annotated_matrix(ax, shares, texts, names, cmap="Blues", vmin=0, vmax=1)
    ax.set(xlabel="Predicted", ylabel="True")
    return ax


def _one_against_rest(
    y_true: Any, scores: Any, class_names: Sequence[Any] | None, classes: Any
) -> Iterator[tuple[str, np.ndarray, np.ndarray, dict[str, Any]]]:
    """Name, membership, scores and line style: for the second of two classes, or the commonest."""
    y_true, scores = np.asarray(y_true), np.asarray(scores)
    classes = np.unique(y_true) if classes is None else np.asarray(classes)
    if (scores.shape[1] if scores.ndim == 2 else 2) != len(classes):
        raise ValueError(f"There are {len(classes)} classes, but scores of shape {scores.shape}.")
    sizes = np.array([(y_true == label).sum() for label in classes])
    shown = [1] if len(classes) == 2 else np.sort(np.argsort(-sizes, kind="stable")[:_MAX_CURVES])
    for k, style in zip(shown, _style.line_styles(), strict=False):
        if 0 < sizes[k] < len(y_true):
            name = literal(classes[k] if class_names is None else class_names[k], 18)
            yield name, y_true == classes[k], scores if scores.ndim == 1 else scores[:, k], style


def _thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A curve's points at even steps along its length."""
    length = np.cumsum(abs(np.diff(x, prepend=x[0])) + abs(np.diff(y, prepend=y[0])))
    kept = np.unique(np.searchsorted(length, np.linspace(0, length[-1], _CURVE_POINTS)))
    return (x, y) if len(x) <= _CURVE_POINTS else (x[kept], y[kept])


@styled
def plot_roc(
    y_true: Any,
    scores: Any,
    *,
    classes: Any = None,
    class_names: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """ROC curves from probabilities or decision scores, whose columns are `classes`, sorted."""
    ax = _style.axes(ax, (4.8, 4.4))
    for name, members, score, style in _one_against_rest(y_true, scores, class_names, classes):
        false, true, _ = metrics.roc_curve(members, score)
        ax.plot(
            *_thinned(false, true), label=f"{name} (AUC {metrics.auc(false, true):.3f})", **style
        )
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
    ax.set(xlabel="False positive rate", ylabel="True positive rate")
    _style.legend(ax, loc="lower right", bbox_to_anchor=None)
    return ax


@styled
def plot_precision_recall(
    y_true: Any,
    scores: Any,
    *,
    classes: Any = None,
    class_names: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Precision against recall, with each curve's average precision. See `plot_roc`."""
    ax = _style.axes(ax, (4.8, 4.4))
    for name, members, score, style in _one_against_rest(y_true, scores, class_names, classes):
        precision, recall, _ = metrics.precision_recall_curve(members, score)
        label = f"{name} (AP {-np.diff(recall) @ precision[:-1]:.3f})"
        ax.plot(*_thinned(recall, precision), label=label, drawstyle="steps-post", **style)
    ax.set(xlabel="Recall", ylabel="Precision", ylim=(-0.03, 1.03))
    _style.legend(ax, loc="lower left", bbox_to_anchor=None)
    return ax


@styled
def plot_calibration(
    y_true: Any, probabilities: Any, *, classes: Any = None, ax: Axes | None = None
) -> Axes:
    """Stated probability against observed frequency: of the second class, or the likeliest."""
    y_true, probabilities = np.asarray(y_true), np.asarray(probabilities)
    classes = np.unique(y_true) if classes is None else np.asarray(classes)
    if len(classes) == 2:
        stated, happened = probabilities.reshape(len(y_true), -1)[:, -1], y_true == classes[1]
    else:
        stated, happened = (
            probabilities.max(axis=1),
            y_true == classes[probabilities.argmax(axis=1)],
        )
    n_bins = int(np.clip(len(stated) // 25, 3, 10))
    bins = np.unique(np.minimum(stated * n_bins, n_bins - 1).astype(int), return_inverse=True)[1]
    sizes = np.bincount(bins)
    x, y = np.bincount(bins, stated) / sizes, np.bincount(bins, happened) / sizes
    ax = _style.axes(ax, (4.8, 4.4))
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
    chance = 2 * np.sqrt(x * (1 - x) / sizes)
    ax.errorbar(x, y, chance, color=_style.BLUE, marker="o", elinewidth=0.7)
    ax.set(xlabel="Stated probability", ylabel="Observed frequency", ylim=(-0.03, 1.03))
    return ax
