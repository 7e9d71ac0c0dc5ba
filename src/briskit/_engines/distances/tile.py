"""The distance tile: dot products of four queries with a strip of rows, held in registers.

With them ``|q - x|² = |q|² + |x|² - 2 q·x``, which is quick but cancels. Two things tame that.
Rows are first moved by a median row, which removes offsets. And the error that is left is below
``rounding_margin * (|q|² + |x|²)``, so a caller knows when to measure a pair directly.

A median is also the usual value of an indicator, a count or a blank pixel, so the move makes such
data mostly zero. The tile skips each column that is zero in all four queries.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from briskit._engines.distances.direct import aligned_empty, row_distance
from briskit._engines.rows import sample_rows, typical_row
from briskit._runtime.compile import inlined, kernel
from briskit._runtime.threads import map_chunks
from briskit._runtime.vector import (
    STRIP_BYTES,
    VECTOR_BYTES,
    at_most,
    broadcast,
    load,
    load_strip,
    lowest_bit,
    multiply_add,
    store,
)

GROUP = 4  # queries in a tile
_CLIP = 1e15  # outliers are clipped, which brings no two rows farther apart, lest they overflow
_CLIPPED_NORM = 1e29
_UNDERFLOW = 1e-30  # above all that float32 can lose to underflow


class Panels(NamedTuple):
    """Rows as ``(x - shift) * scale``, in panels of one strip, column by column."""

    values: np.ndarray  # (n_panels, n_columns, lanes)
    norms: np.ndarray  # (n_panels * lanes,) squared; infinite in spare lanes
    shift: np.ndarray
    scale: float  # a power of two, so it is exact


class NarrowPanels(Panels):
    """Panels that are one vector wide, for so few rows that most of a strip would be spare."""


def load_lanes(panels: Panels, array: np.ndarray, index: int) -> Any:
    """In kernels: a strip or a vector from the array, as wide as the panels are."""


@overload(load_lanes, jit_options={"forceinline": True, "_nrt": False}, strict=False)
def _compile_load_lanes(panels: Any, array: Any, index: Any) -> Any:
    read = load if panels.instance_class is NarrowPanels else load_strip
    return lambda panels, array, index: read(array, index)


class Queries(NamedTuple):
    """Room for a batch of queries, moved like the panels."""

    values: np.ndarray  # (capacity, n_columns)
    norms: np.ndarray
    columns: np.ndarray  # (capacity / GROUP, n_columns): where a group is not all zero
    counts: np.ndarray  # how many such columns each group has


def to_panels(
    X: np.ndarray, dtype: Any, shift: np.ndarray | None = None, narrow: bool = False
) -> Panels:
    if shift is None:
        shift = typical_row(X)
    spread = float(np.abs(sample_rows(X) - shift).max())
    scale = math.ldexp(1.0, max(-500, min(500, -math.frexp(spread)[1])))
    lanes = (VECTOR_BYTES if narrow else STRIP_BYTES) // np.dtype(dtype).itemsize
    values = aligned_empty((-(-len(X) // lanes), X.shape[1], lanes), dtype)
    kind = NarrowPanels if narrow else Panels
    panels = kind(values, np.empty(len(values) * lanes, dtype), shift, scale)
    map_chunks(lambda a, b: fill_panels(X, panels, a, b), len(values), values[0].size)
    return panels


def query_room(panels: Panels, capacity: int) -> Queries:
    n_groups, width = -(-capacity // GROUP), panels.values.shape[1]
    return Queries(
        np.zeros((n_groups * GROUP, width), panels.values.dtype),
        np.zeros(n_groups * GROUP),
        np.empty((n_groups, width), np.uint32),
        np.empty(n_groups, np.int64),
    )


def rounding_margin(panels: Panels) -> float:
    """Twice the worst relative error of the dot product, the norms and the rounding of rows."""
    return (panels.values.shape[1] + 16) * float(np.finfo(panels.values.dtype).eps)


@inlined
def distance_bounds(estimate: float, norms: float, margin: float) -> tuple[float, float]:
    """What a scaled squared distance lies between, given the sum of the two squared norms."""
    error = margin * norms + _UNDERFLOW
    return estimate - error, estimate + error if norms < _CLIPPED_NORM else math.inf


@inlined
def cutoff(limit: float, norm: float, margin: float) -> float:
    """The tile's value above which a row is surely beyond `limit` from a query of this norm."""
    # A row within the limit has |x|² <= 2 |q|² + 2 limit, which bounds the error.
    return limit - norm - distance_bounds(0.0, 3 * norm + 2 * limit, margin)[0]


@inlined(reassociate=True)
def _move_row(row: np.ndarray, panels: Panels, out: np.ndarray) -> float:
    """Shift and scale a row into `out`, and return its squared norm."""
    norm = 0.0
    for column in range(len(row)):
        value = _moved(row[column], panels.shift[column], panels.scale)
        out[column] = value
        norm += value * value
    return norm


@inlined
def _moved(value: float, shift: float, scale: float) -> float:
    value = (value - shift) * scale
    value = value if value < _CLIP else _CLIP
    return value if value > -_CLIP else -_CLIP


@kernel
def fill_panels(X: np.ndarray, panels: Panels, start: int, stop: int) -> None:
    lanes = panels.values.shape[2]
    for row in range(start * lanes, stop * lanes):
        norm = _move_row(
            X[min(row, len(X) - 1)], panels, panels.values[row // lanes, :, row % lanes]
        )
        panels.norms[row] = norm if row < len(X) else math.inf


@kernel
def load_queries(X: np.ndarray, rows: np.ndarray, panels: Panels, queries: Queries) -> None:
    """Put ``X[rows]`` into the room for queries, and list each group's non-zero columns."""
    values, width = queries.values, X.shape[1]
    for q in range(len(rows)):
        queries.norms[q] = _move_row(X[rows[q]], panels, values[q])
    for q in range(0, len(rows), GROUP):
        columns, count = queries.columns[q // GROUP], np.uint64(0)
        a, b, c, d = values[q], values[q + 1], values[q + 2], values[q + 3]
        for column in range(width):
            columns[count] = column
            count += np.uint64(
                abs(a[column]) + abs(b[column]) + abs(c[column]) + abs(d[column]) > 0
            )
        queries.counts[q // GROUP] = count


@inlined
def tile(panels: Panels, panel: int, queries: Queries, group: int) -> Any:
    """Four strips of ``|x|² - 2 q·x``: a panel's rows x, for each query q of a group."""
    _, width, lanes = panels.values.shape
    norms = load_lanes(panels, panels.norms, panel * lanes)
    a = b = c = d = broadcast(0.0, norms)
    values, q = queries.values, np.uint64(group * GROUP)
    qa, qb = values[q], values[q + np.uint64(1)]
    qc, qd = values[q + np.uint64(2)], values[q + np.uint64(3)]
    columns = queries.columns[group]
    for position in range(queries.counts[group]):
        column = columns[position]
        strip = load_lanes(panels, panels.values, (panel * width + np.int64(column)) * lanes)
        a = multiply_add(strip, broadcast(qa[column], strip), a)
        b = multiply_add(strip, broadcast(qb[column], strip), b)
        c = multiply_add(strip, broadcast(qc[column], strip), c)
        d = multiply_add(strip, broadcast(qd[column], strip), d)
    minus_two = broadcast(-2.0, norms)
    return (
        multiply_add(a, minus_two, norms),
        multiply_add(b, minus_two, norms),
        multiply_add(c, minus_two, norms),
        multiply_add(d, minus_two, norms),
    )


@inlined
def store_tile(strips: Any, out: np.ndarray, row: int, column: int) -> None:
    """Write a tile into four rows of a matrix."""
    first, width = row * out.shape[1] + column, out.shape[1]
    store(out, first, strips[0])
    store(out, first + width, strips[1])
    store(out, first + 2 * width, strips[2])
    store(out, first + 3 * width, strips[3])


@kernel
def fill_squared_distances(
    X: np.ndarray, panels: Panels, points: np.ndarray, queries: Queries, out: np.ndarray
) -> None:
    """``out[q, row]`` to about ten digits, from float64 panels of X and the loaded `points`.

    `out` is a whole number of groups high and of panels wide.
    """
    lanes, unscale = panels.values.shape[2], 1 / panels.scale**2
    for panel in range(len(panels.values)):
        first = panel * lanes
        norms = load_strip(panels.norms, first)
        clipped = ~at_most(norms, broadcast(_CLIPPED_NORM, norms))
        filled = (1 << min(lanes, len(X) - first)) - 1
        for group in range(0, len(points), GROUP):
            store_tile(tile(panels, panel, queries, group // GROUP), out, group, first)
            for q in range(group, min(group + GROUP, len(points))):
                norm = queries.norms[q]
                squared = load_strip(out[q], first) + broadcast(norm, norms)
                store(out[q], first, squared * broadcast(unscale, norms))
                # Where most digits cancelled, |x| is near |q|: measure those pairs directly.
                least = 1e-5 * norm + _UNDERFLOW if norm < _CLIPPED_NORM else math.inf
                doubtful = (at_most(squared, broadcast(least, norms)) | clipped) & filled
                while doubtful:
                    row = first + lowest_bit(doubtful)
                    doubtful &= doubtful - 1
                    out[q, row] = row_distance(X[row], points[q], 2.0)
