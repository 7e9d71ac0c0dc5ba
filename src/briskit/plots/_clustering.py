"""Pictures of clusters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.cluster import hierarchy

from briskit.plots import _style
from briskit.plots._style import BLUE, COLOURS, GREY, literal, styled

_MAX_LEAVES = 40


@styled
def plot_clusters(X: Any, labels: Any, centres: Any = None, *, ax: Axes | None = None) -> Axes:
    """The first two features by cluster, with any centres. The label -1 is noise."""
    ax, points, labels = _style.axes(ax, (6, 5)), np.asarray(X)[:, :2], np.asarray(labels)
    noise = points[labels < 0]
    if len(noise):
        shown = noise[_style.sampled(len(noise), 1000)]
        ax.scatter(*shown.T, color=GREY, marker="x", s=10, linewidths=0.6, label="noise")
    if centres is not None:
        look = {"marker": "*", "s": 220, "color": "white", "edgecolors": "black", "zorder": 3}
        ax.scatter(*np.asarray(centres)[:, :2].T, **look)
    if len(noise) < len(points):
        names = [f"cluster {label}" for label in np.unique(labels[labels >= 0])]
        _style.scatter_by_label(ax, points[labels >= 0], labels[labels >= 0], names)
    names = _style.feature_names(np.shape(X)[1], X if hasattr(X, "columns") else None)
    ax.set(xlabel=names[0], ylabel=names[1])
    return ax


@styled
def plot_elbow(
    n_clusters: Any, values: Any, *, score_name: str = "Inertia", ax: Axes | None = None
) -> Axes:
    """Inertia, or another score, against the number of clusters."""
    ax = _style.axes(ax)
    ax.plot(n_clusters, values, "o-", color=BLUE)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Clusters", ylabel=literal(score_name))
    return ax


@styled
def plot_silhouettes(silhouettes: Any, labels: Any, *, ax: Axes | None = None) -> Axes:
    """The result of `silhouette_samples`, sorted within each cluster, and its mean."""
    ax, silhouettes, labels = _style.axes(ax), np.asarray(silhouettes), np.asarray(labels)
    clusters, bottom, middles = np.unique(labels), 0.0, []
    for k, cluster in enumerate(clusters):
        values = silhouettes[labels == cluster]
        steps = np.linspace(0, 1, 200)
        colour = COLOURS[k % len(COLOURS)]
        ax.fill_betweenx(
            bottom + steps * len(values), np.quantile(values, steps), color=colour, linewidth=0
        )
        middles.append(bottom + len(values) / 2)
        bottom += len(values) + 0.02 * len(labels)
    ax.axvline(silhouettes.mean(), color="black", linestyle="--", linewidth=1)
    ax.set_yticks(middles, [literal(cluster) for cluster in clusters])
    ax.set(xlabel="Silhouette", ylabel="Cluster")
    return ax


def _draw_merges(ax: Axes, linkage: np.ndarray, names: Any, **options: Any) -> dict[str, Any]:
    """SciPy's dendrogram of the last merges; a leaf that stands for several rows counts them."""
    return hierarchy.dendrogram(
        linkage,
        _MAX_LEAVES,
        "lastp",
        ax=ax,
        link_color_func=lambda _: BLUE,
        leaf_label_func=lambda node: _leaf_name(linkage, node, names),
        leaf_font_size=8,
        **options,
    )


def _leaf_name(linkage: np.ndarray, node: int, names: Any) -> str:
    if node > len(linkage):
        return f"({int(linkage[node - len(linkage) - 1, 3]):,})"
    return literal(node if names is None else names[node], 16)


@styled
def plot_dendrogram(
    model: Any, names: Sequence[Any] | None = None, *, ax: Axes | None = None
) -> Axes:
    """The merges of a fitted `AgglomerativeClustering`, or of a SciPy linkage matrix."""
    ax = _style.axes(ax, (7, 4.2))
    linkage = getattr(model, "linkage_matrix_", model)
    _draw_merges(ax, linkage, names, leaf_rotation=90 if len(linkage) > 8 else 0)
    ax.set_ylabel("Distance")
    return ax


@styled
def plot_cluster_heatmap(
    model: Any, X: Any, names: Sequence[Any] | None = None, *, ax: Axes | None = None
) -> Figure:
    """A dendrogram beside the rows in its order. A leaf of several rows shows their mean."""
    linkage, values = getattr(model, "linkage_matrix_", model), np.asarray(X, float)
    height = 2.5 + 0.1 * min(len(values), _MAX_LEAVES)
    figure, ((left, right),) = _style.grid(ax, 1, 2, (3.5, height), width_ratios=[1, 2])
    drawn = _draw_merges(left, linkage, names, orientation="left")
    left.set_axis_off()
    in_order, means, start = values[hierarchy.leaves_list(linkage)], [], 0
    for node in drawn["leaves"]:
        size = int(linkage[node - len(values), 3]) if node >= len(values) else 1
        means.append(in_order[start : start + size].mean(axis=0))
        start += size
    image = right.imshow(means, "cividis", aspect="auto", origin="lower")
    right.set_yticks(range(len(means)), drawn["ivl"], fontsize=8)
    columns = _style.feature_names(values.shape[1], X if hasattr(X, "columns") else None)
    if len(columns) <= 30:
        right.set_xticks(range(len(columns)), columns, rotation=45, ha="right")
    figure.colorbar(image, ax=right)
    return figure
