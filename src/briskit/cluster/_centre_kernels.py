"""Kernels of k-means."""

import math
from typing import Any, NamedTuple

import numpy as np

from briskit._engines.blocks import Source, add_row
from briskit._engines.distances.direct import row_distance
from briskit._engines.distances.sparse import ACCURACY, Compressed, fill_centre_distances
from briskit._engines.distances.tile import (
    GROUP,
    Panels,
    Queries,
    cutoff,
    distance_bounds,
    load_lanes,
    load_queries,
    store_tile,
    tile,
)
from briskit._runtime.compile import inlined, kernel
from briskit._runtime.vector import (
    at_most,
    broadcast,
    lane_min,
    lanes,
    load,
    lowest_bit,
    minimum,
    multiply_add,
    store,
    where_at_most,
)

_WIDER = 1 + 1e-12  # keeps rounding from tightening a bound


class Assignment(NamedTuple):
    """Each row's cluster, with Hamerly's (2010) bounds: it stays while ``upper < lower``."""

    labels: np.ndarray
    upper: np.ndarray  # on the distance to its own centre; empty if bounds are not kept
    lower: np.ndarray  # on the distance to any other


@kernel
def measure_moves(old: np.ndarray, new: np.ndarray, moves: np.ndarray) -> None:
    """``moves[c]``: how far centre c went, and the farthest that any other did."""
    longest, second = 0.0, 0.0
    for c in range(len(new)):
        moves[c, 0] = length = math.sqrt(_squared_distance(old[c], new[c]))
        longest, second = max(longest, length), max(second, min(longest, length))
    for c in range(len(new)):
        moves[c, 1] = second if moves[c, 0] == longest else longest


@kernel
def loosen_bounds(state: Assignment, moves: np.ndarray, first: int, doubtful: np.ndarray) -> int:
    """Allow for the moves of the centres, and list the rows from `first` that may now change."""
    count, stop = np.uint64(0), first + len(doubtful)
    labels, upper, lower = (
        state.labels[first:stop],
        state.upper[first:stop],
        state.lower[first:stop],
    )
    for i in range(len(labels)):
        label = np.uint64(labels[i])
        upper[i] = (upper[i] + moves[label, 0]) * _WIDER
        lower[i] = lower[i] - moves[label, 1] * _WIDER
        doubtful[count] = first + i
        count += np.uint64(upper[i] >= lower[i])
    return int(np.int64(count))


@inlined
def _nearest_centre(
    point: np.ndarray,
    centres: np.ndarray,
    scores: np.ndarray,
    norm: float,
    margin: float,
    panels: Panels,
) -> tuple[int, float, float]:
    """The nearest centre and the two bounds, scaled and squared, from a row of the tile."""
    least, step = load_lanes(panels, scores, 0), panels.values.shape[2]
    for first in range(step, len(scores), step):
        least = minimum(least, load_lanes(panels, scores, first))
    estimate = norm + lane_min(least)
    upper = distance_bounds(estimate, 3 * (norm + abs(estimate)), margin)[1]
    highest = broadcast(cutoff(upper, norm, margin), least)
    others = infinity = broadcast(math.inf, least)
    nearest, n_rivals = 0, 0
    for first in range(0, len(scores), step):
        strip = load_lanes(panels, scores, first)
        others = minimum(others, where_at_most(strip, highest, infinity, strip))
        rivals = at_most(strip, highest)
        if rivals:
            nearest = first + lowest_bit(rivals)
            n_rivals += 1 if rivals & (rivals - 1) == 0 else 2
    if n_rivals == 1:
        estimate = norm + min(lane_min(others), 1e30)
        return nearest, upper, distance_bounds(estimate, 3 * (norm + abs(estimate)), margin)[0]
    nearest, shortest = 0, math.inf  # too close to call: measure
    for centre in range(len(centres)):
        if scores[centre] <= cutoff(upper, norm, margin):
            distance = row_distance(point, centres[centre], 2.0)
            if distance < shortest:
                nearest, shortest = centre, distance
    return nearest, upper, 0.0


@kernel
def assign_rows(
    X: np.ndarray,
    rows: np.ndarray,
    centres: np.ndarray,
    panels: Panels,
    margin: float,
    queries: Queries,
    scores: np.ndarray,
    state: Assignment,
) -> int:
    """Give these rows their nearest centre and fresh bounds. Return how many changed cluster."""
    step, unscale, n_changed = panels.values.shape[2], 1 / panels.scale, 0
    for start in range(0, len(rows), len(scores)):
        batch = rows[start : start + len(scores)]
        load_queries(X, batch, panels, queries)
        for panel in range(len(panels.values)):
            for q in range(0, len(batch), GROUP):
                store_tile(tile(panels, panel, queries, q // GROUP), scores, q, panel * step)
        for q in range(len(batch)):
            row = np.uint64(batch[q])
            label, upper, lower = _nearest_centre(
                X[row], centres, scores[q], queries.norms[q], margin, panels
            )
            n_changed += label != state.labels[row]
            state.labels[row] = label
            if len(state.upper):
                state.upper[row] = math.sqrt(upper) * unscale
                state.lower[row] = math.sqrt(max(lower, 0.0)) * unscale
    return n_changed


@inlined
def _take_nearest(squared: np.ndarray, row: Any, state: Assignment) -> int:
    """Label and bound a row. Return 1 if it changed cluster.

    Its squared distances are padded with infinity to whole vectors.
    """
    nearest, least, second = 0, math.inf, math.inf
    for first in range(0, len(squared), lanes(squared)):
        strip = load(squared, first)
        low = lane_min(strip)
        lowest, infinity = broadcast(low, strip), broadcast(math.inf, strip)
        ties = at_most(strip, lowest)
        runner_up = low
        if ties & (ties - 1) == 0 and len(state.upper):
            runner_up = lane_min(where_at_most(strip, lowest, infinity, strip))
        second = min(second, runner_up, max(least, low))
        if low < least:
            nearest, least = first + lowest_bit(ties), low
    changed = nearest != state.labels[row]
    state.labels[row] = nearest
    if len(state.upper):
        state.upper[row] = math.sqrt(least) * (1 + ACCURACY)
        state.lower[row] = math.sqrt(second) * (1 - ACCURACY)
    return changed


@inlined
def _add_square(value: float, column: Any, total: Any) -> Any:
    gap = broadcast(value, column) - column
    return multiply_add(gap, gap, total)


@inlined
def _squares_of_four(X: np.ndarray, rows: Any, columns: np.ndarray, lane: int) -> Any:
    """Squared distances from four rows to a vector of the points that are the `columns`."""
    p, q, r, s = X[rows[0]], X[rows[1]], X[rows[2]], X[rows[3]]
    a = b = c = d = broadcast(0.0, columns)
    for j in range(len(columns)):
        column = load(columns, j * columns.shape[1] + lane)
        a, b = _add_square(p[j], column, a), _add_square(q[j], column, b)
        c, d = _add_square(r[j], column, c), _add_square(s[j], column, d)
    return a, b, c, d


@kernel
def assign_to_few(
    X: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    squared: np.ndarray,
    state: Assignment,
) -> int:
    """`assign_rows` by direct subtraction, with a centre in each lane and four rows at a time.

    The centres are the `columns`, padded with infinity. `squared` has four rows of their width.
    """
    width, last, n_changed = columns.shape[1], len(rows) - 1, 0
    for start in range(0, len(rows), 4):
        second, third = rows[min(start + 1, last)], rows[min(start + 2, last)]
        four = rows[start], second, third, rows[min(start + 3, last)]
        for lane in range(0, width, lanes(columns)):
            for i, strip in enumerate(_squares_of_four(X, four, columns, lane)):
                store(squared, i * width + lane, strip)
        for i in range(min(4, len(rows) - start)):
            n_changed += _take_nearest(squared[i], np.uint64(rows[start + i]), state)
    return n_changed


@kernel
def assign_long_rows(
    X: np.ndarray, rows: np.ndarray, centres: np.ndarray, squared: np.ndarray, state: Assignment
) -> int:
    """The same with columns in the lanes, which two or three centres would leave half empty."""
    n_changed = 0
    for row in rows:
        for centre in range(len(centres)):
            squared[centre] = _squared_distance(X[row], centres[centre])
        n_changed += _take_nearest(squared, row, state)
    return n_changed


@kernel
def assign_sparse_rows(
    X: Compressed,
    rows: np.ndarray,
    columns: np.ndarray,
    norms: np.ndarray,
    squared: np.ndarray,
    state: Assignment,
) -> int:
    """The same for sparse rows, one at a time."""
    n_changed = 0
    for row in rows:
        fill_centre_distances(X, row, columns, norms, squared)
        n_changed += _take_nearest(squared[0], row, state)
    return n_changed


@kernel
def move_rows(
    source: Source,
    first: int,
    weights: np.ndarray,
    pivot: np.ndarray,
    old_labels: np.ndarray,
    labels: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Move each row that changed label in the totals: sums, weight and count. -1 is no label.

    The rows start at `first`. Sparse ones have had the pivot subtracted.
    """
    width = len(pivot)
    for row in range(len(labels)):
        if labels[row] == old_labels[row]:
            continue
        for label, sign in ((labels[row], 1.0), (old_labels[row], -1.0)):
            if label >= 0:
                total, weight = totals[label], sign * weights[row]
                if len(source.starts):
                    add_row(source, first + row, weight, total)
                else:
                    values = source.values[(first + row) * width :]
                    for column in range(width):
                        total[column] += weight * (values[column] - pivot[column])
                total[width] += weight
                total[width + 1] += sign
        old_labels[row] = labels[row]


@inlined(reassociate=True)
def _squared_distance(row: np.ndarray, point: np.ndarray) -> float:
    total = 0.0
    for column in range(len(row)):
        total += (row[column] - point[column]) ** 2
    return total


@kernel
def own_distances(X: np.ndarray, centres: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(X)):
        out[row] = _squared_distance(X[row], centres[labels[row]])


@kernel
def try_seeds(
    X: np.ndarray,
    weights: np.ndarray,
    closest: np.ndarray,
    candidates: np.ndarray,
    improves: np.ndarray,
    potentials: np.ndarray,
) -> None:
    """Sum the potential left by each candidate, and note in a bit mask which rows it would win."""
    step = 1 + 2048 // X.shape[1]  # rows that stay in the fastest cache
    for start in range(0, len(X), step):
        rows, old, masks = X[start : start + step], closest[start:], improves[start:]
        shares = weights[start:]
        for trial in range(len(candidates)):
            total = 0.0
            for i in range(len(rows)):
                distance = _squared_distance(rows[i], candidates[trial])
                masks[i] |= np.int32(distance < old[i]) << trial
                total += shares[i] * (distance if distance < old[i] else old[i])
            potentials[trial] += total


@kernel
def try_seeds_on_short_rows(
    X: np.ndarray,
    weights: np.ndarray,
    closest: np.ndarray,
    columns: np.ndarray,
    improves: np.ndarray,
    potentials: np.ndarray,
) -> None:
    """The same with a candidate in each lane. They are the `columns`, padded to whole vectors."""
    last = len(X) - 1
    for lane in range(0, len(potentials), lanes(columns)):
        total = broadcast(0.0, columns)
        for start in range(0, len(X), 4):
            four = start, min(start + 1, last), min(start + 2, last), min(start + 3, last)
            for i, strip in enumerate(_squares_of_four(X, four, columns, lane)):
                if start + i <= last:
                    row = np.uint64(start + i)
                    old = broadcast(closest[row], strip)
                    improves[row] |= at_most(strip, old) << lane
                    total = multiply_add(broadcast(weights[row], old), minimum(strip, old), total)
        store(potentials, lane, total)


@kernel
def take_seed(
    X: np.ndarray, seed: np.ndarray, trial: int, improves: np.ndarray, closest: np.ndarray
) -> None:
    for row in range(len(X)):
        if improves[row] >> trial & 1:
            closest[row] = _squared_distance(X[row], seed)
        improves[row] = 0
