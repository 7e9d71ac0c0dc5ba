"""Euclidean neighbours by brute force: the tile rules rows out, and the rest are measured."""

import math
from typing import Any, NamedTuple

import numpy as np

from briskit._engines.distances.direct import row_distance
from briskit._engines.distances.heap import offer
from briskit._engines.distances.tile import (
    GROUP,
    Panels,
    Queries,
    cutoff,
    distance_bounds,
    store_tile,
    tile,
)
from briskit._runtime.compile import inlined, kernel
from briskit._runtime.vector import at_most, broadcast, load_strip, lowest_bit


class Shortlists(NamedTuple):
    """For each query, the rows that may be among its k nearest and are not yet measured."""

    rows: np.ndarray
    lower_bounds: np.ndarray
    lengths: np.ndarray
    upper_bounds: np.ndarray  # the k least so far, in a heap with the largest on top
    cutoffs: np.ndarray  # the tile's value above which a row is ruled out
    scores: np.ndarray  # room for one tile


def shortlists(panels: Panels, queries: Queries, k: int) -> Shortlists:
    count, dtype = len(queries.values), panels.values.dtype
    return Shortlists(
        np.empty((count, 2 * k + 32), np.int64),
        np.empty((count, 2 * k + 32)),
        np.zeros(count, np.int64),
        np.full((count, k), np.inf),
        np.full(count, -np.inf, dtype),
        np.empty((GROUP, panels.values.shape[2]), dtype),
    )


@inlined
def _any_within(strips: Any, cutoffs: np.ndarray) -> bool:
    a, b, c, d = strips
    near = at_most(a, broadcast(cutoffs[0], a)) | at_most(b, broadcast(cutoffs[1], a))
    near |= at_most(c, broadcast(cutoffs[2], a)) | at_most(d, broadcast(cutoffs[3], a))
    return near != 0


@inlined
def _lanes_within(scores: np.ndarray, highest: float) -> int:
    strip = load_strip(scores, 0)
    return at_most(strip, broadcast(highest, strip))


@inlined
def _replace_largest(heap: np.ndarray, value: float) -> None:
    place, child, last = np.uint64(0), np.uint64(1), np.uint64(len(heap) - 1)
    while child <= last:
        child += np.uint64(heap[min(child + np.uint64(1), last)] > heap[child])
        if heap[child] <= value:
            break
        heap[place] = heap[child]
        place, child = child, child + child + np.uint64(1)
    heap[place] = value


@inlined
def _prune(lists: Shortlists, q: int) -> int:
    """Drop the rows that k others are now known to beat, and return how many are left."""
    rows, bounds, kept = lists.rows[q], lists.lower_bounds[q], np.uint64(0)
    for i in range(lists.lengths[q]):
        rows[kept], bounds[kept] = rows[i], bounds[i]
        kept += np.uint64(bounds[i] <= lists.upper_bounds[q, 0])
    lists.lengths[q] = kept
    return lists.lengths[q]


@kernel
def _measure(
    X: np.ndarray, point: np.ndarray, listed: np.ndarray, distances: np.ndarray, rows: np.ndarray
) -> None:
    for row in listed:
        offer(distances, rows, row_distance(X[row], point, 2.0), row)


@kernel
def tile_nearest(
    X: np.ndarray,
    panels: Panels,
    margin: float,
    points: np.ndarray,
    queries: Queries,
    lists: Shortlists,
    distances: np.ndarray,
    rows: np.ndarray,
) -> int:
    """Fill the heaps of the loaded `points`. Return how many rows overflowed the shortlists.

    Most rows that are among the nearest for a while do not stay there, so measuring waits.
    """
    lanes, capacity, overflow = panels.values.shape[2], lists.rows.shape[1], 0
    for q in range(len(points)):
        lists.cutoffs[q] = math.inf
    for panel in range(len(panels.values)):
        for group in range(0, len(points), GROUP):
            strips = tile(panels, panel, queries, group // GROUP)
            if not _any_within(strips, lists.cutoffs[group:]):
                continue
            store_tile(strips, lists.scores, 0, 0)
            for q in range(group, min(group + GROUP, len(points))):
                scores, heap, norm = (
                    lists.scores[q - group],
                    lists.upper_bounds[q],
                    queries.norms[q],
                )
                near = _lanes_within(scores, lists.cutoffs[q])
                while near:
                    row = panel * lanes + lowest_bit(near)
                    if row >= len(X):
                        break
                    estimate = norm + scores[lowest_bit(near)]
                    lower, upper = distance_bounds(estimate, norm + panels.norms[row], margin)
                    near &= near - 1
                    if upper < heap[0]:
                        _replace_largest(heap, upper)
                        lists.cutoffs[q] = cutoff(heap[0], norm, margin)
                        near &= _lanes_within(scores, lists.cutoffs[q])
                    if lists.lengths[q] == capacity and _prune(lists, q) > capacity * 3 // 4:
                        _measure(
                            X, points[q], lists.rows[q, : lists.lengths[q]], distances[q], rows[q]
                        )
                        overflow += lists.lengths[q]
                        lists.lengths[q] = 0
                    lists.rows[q, lists.lengths[q]] = row
                    lists.lower_bounds[q, lists.lengths[q]] = lower
                    lists.lengths[q] += 1
    for q in range(len(points)):
        _measure(X, points[q], lists.rows[q, : _prune(lists, q)], distances[q], rows[q])
    return overflow


@kernel
def tile_within(
    X: np.ndarray,
    panels: Panels,
    margin: float,
    points: np.ndarray,
    queries: Queries,
    lists: Shortlists,
    limit: float,
    measure: bool,
    pairs: np.ndarray,
    distances: np.ndarray,
) -> int:
    """List the (query, row) pairs within a limit while there is room, and return their number.

    Without `measure`, a pair that is surely within the limit is given a distance of zero.
    """
    lanes, scaled_limit, count = panels.values.shape[2], limit * panels.scale**2, 0
    for q in range(len(points)):
        lists.cutoffs[q] = cutoff(scaled_limit, queries.norms[q], margin)
    for panel in range(len(panels.values)):
        for group in range(0, len(points), GROUP):
            strips = tile(panels, panel, queries, group // GROUP)
            if not _any_within(strips, lists.cutoffs[group:]):
                continue
            store_tile(strips, lists.scores, 0, 0)
            for q in range(group, min(group + GROUP, len(points))):
                scores, norm = lists.scores[q - group], queries.norms[q]
                near = _lanes_within(scores, lists.cutoffs[q])
                while near:
                    row = panel * lanes + lowest_bit(near)
                    if row >= len(X):
                        break
                    estimate = norm + scores[lowest_bit(near)]
                    upper = distance_bounds(estimate, norm + panels.norms[row], margin)[1]
                    near &= near - 1
                    sure = upper < scaled_limit and not measure
                    distance = 0.0 if sure else row_distance(X[row], points[q], 2.0)
                    if count < len(distances):
                        pairs[0, count], pairs[1, count], distances[count] = q, row, distance
                    count += distance <= limit
    return count
