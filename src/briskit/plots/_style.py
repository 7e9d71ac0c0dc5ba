"""What the pictures share: colours, axes, names as plain text, and points by the million."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar, cast

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from briskit.tree._export import COLOURS

Function = TypeVar("Function", bound=Callable[..., Any])

# Markers and line styles repeat what the colours say.
BLUE, ORANGE, GREY = COLOURS[0], COLOURS[1], "#888888"
MARKERS = "os^DvPX*<>h"
LINE_STYLES = ["-", "--", "-.", ":", (0, (5, 1))]
MAX_POINTS = 5000
MAX_LEGEND = 12
_WIDE_FONTS = [
    "Noto Sans CJK SC",
    "PingFang SC",
    "Microsoft YaHei",
    "WenQuanYi Zen Hei",
    "Nirmala UI",
]


@functools.cache
def _installed_wide_fonts() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return [name for name in _WIDE_FONTS if name in installed]


def styled(function: Function) -> Function:
    """Draw with fonts for the scripts that Matplotlib's own lacks, where the system has them."""

    @functools.wraps(function)
    def draw(*arguments: Any, **options: Any) -> Any:
        fonts = list(dict.fromkeys([*mpl.rcParams["font.family"], *_installed_wide_fonts()]))
        settings = {"axes.spines.top": False, "axes.spines.right": False, "font.family": fonts}
        with mpl.rc_context(settings | {"legend.fontsize": "small"}):
            return function(*arguments, **options)

    return cast(Function, draw)


def axes(ax: Axes | None, size: tuple[float, float] = (6, 4.2)) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def grid(
    ax: Axes | None, n_rows: int, n_columns: int, cell: tuple[float, float], **options: Any
) -> tuple[Figure, np.ndarray]:
    """A new figure of panels, or panels in the place of the given axes."""
    ax = axes(ax, (cell[0] * n_columns + 0.5, cell[1] * n_rows + 0.4))
    figure, place = ax.figure, ax.get_subplotspec()
    ax.remove()
    return figure, place.subgridspec(n_rows, n_columns, **options).subplots(squeeze=False)


def panels(
    ax: Axes | None, count: int, per_row: int, cell: tuple[float, float]
) -> tuple[Figure, list[Axes]]:
    figure, cells = grid(ax, -(-count // per_row), min(count, per_row), cell)
    for spare in cells.flat[count:]:
        spare.remove()
    return figure, list(cells.flat[:count])


def literal(name: Any, limit: int = 28) -> str:
    """A name that Matplotlib shows as written: no formula, and no hiding from the legend."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    text = text if len(text) <= limit else f"{text[: limit - 1]}…"
    return (f" {text}" if text.startswith("_") else text).replace("$", r"\$")


def feature_names(count: int, *sources: Any) -> list[str]:
    """Names from the first source that has them: a list, a DataFrame or a fitted estimator."""
    for source in sources:
        names = getattr(source, "feature_names_in_", getattr(source, "columns", source))
        if names is not None and np.ndim(names) == 1 and len(names) == count:
            return [literal(name) for name in names]
    return [f"x{j}" for j in range(count)]


def sampled(n_rows: int, limit: int = MAX_POINTS) -> np.ndarray:
    if n_rows <= limit:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, limit, replace=False))


def dots(n_points: int) -> dict[str, Any]:
    """Scatter options that keep a crowd of points legible and its file small."""
    crowded = n_points > 1000
    size = float(np.clip(6000 / max(n_points, 1), 4, 28))
    return {"s": size, "alpha": 0.55 if crowded else 0.85, "linewidths": 0, "rasterized": crowded}


def line_styles() -> Iterator[dict[str, Any]]:
    for colour, style in zip(itertools.cycle(COLOURS), itertools.cycle(LINE_STYLES)):
        yield {"color": colour, "linestyle": style}


def scatter_by_label(
    ax: Axes, points: np.ndarray, labels: Any, names: Iterable[Any] | None = None, order: Any = None
) -> None:
    """Points with a colour and marker for each label. Small groups survive the sampling."""
    labels = np.asarray(labels)
    order = np.unique(labels) if order is None else order
    look, share = dots(min(len(points), MAX_POINTS)), min(1, MAX_POINTS / len(points))
    for k, (label, name) in enumerate(zip(order, order if names is None else names, strict=True)):
        rows = np.flatnonzero(labels == label)
        rows = rows[
            sampled(len(rows), max(int(share * len(rows)), MAX_POINTS // 20 // len(order) + 1))
        ]
        style = {"color": COLOURS[k % len(COLOURS)], "marker": MARKERS[k % len(MARKERS)]}
        ax.scatter(*points[rows].T, label=literal(name), **style, **look)
    legend(ax, markerscale=max(1, (24 / look["s"]) ** 0.5))


def legend(ax: Axes, **options: Any) -> None:
    if 0 < (count := len(ax.get_legend_handles_labels()[1])) <= MAX_LEGEND:
        outside = {"loc": "center left", "bbox_to_anchor": (1, 0.5)} if count > 6 else {}
        ax.legend(framealpha=0.8, **outside | options)


def horizontal_bars(ax: Axes, names: list[str], values: np.ndarray) -> None:
    """Bars from the top down, with negative ones in a second colour."""
    ax.barh(range(len(names)), values, color=np.where(values < 0, ORANGE, BLUE))
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)


def annotated_matrix(
    ax: Axes, shades: np.ndarray, texts: np.ndarray, names: list[str], **options: Any
) -> Any:
    """A square heat map, with its cells written out while they are few enough to read."""
    image = ax.imshow(shades, **options)
    ticks = range(0, len(names), -(-len(names) // 40))
    size = float(np.clip(220 / len(ticks), 6, 10))
    turned = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    turned = turned if sum(map(len, names)) > 30 and max(map(len, names)) > 2 else {}
    ax.set_xticks(ticks, [names[i] for i in ticks], fontsize=size, **turned)
    ax.set_yticks(ticks, [names[i] for i in ticks], fontsize=size)
    for (row, column), text in np.ndenumerate(texts) if len(names) <= 12 else ():
        colour = "white" if abs(shades[row, column]) > 0.6 else "black"
        look = {"ha": "center", "va": "center", "fontsize": min(10, 70 / len(names))}
        ax.text(column, row, text, color=colour, **look)
    return image
