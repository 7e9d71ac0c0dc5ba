"""The k nearest rows so far, as a binary heap with the farthest on top.

A heap is two arrays, of distances and of rows. It starts full of (infinity, NO_ROW). Of two rows
at one distance the lower is nearer, so the result does not depend on the order of the offers.
"""

import numpy as np

from briskit._runtime.compile import inlined, kernel

NO_ROW = 2**62


def empty_heaps(count: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    return np.full((count, k), np.inf), np.full((count, k), NO_ROW, np.int64)


@inlined
def is_nearer(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@inlined
def replace_top(
    distances: np.ndarray, rows: np.ndarray, size: int, distance: float, row: int
) -> None:
    """Drop the farthest of the first `size` entries, and sift a new one down from its place."""
    place, child = np.uint64(0), np.uint64(1)  # unsigned indices need no wrap-around test
    while child < np.uint64(size):
        sibling = min(child + np.uint64(1), np.uint64(size - 1))
        if is_nearer(distances[child], rows[child], distances[sibling], rows[sibling]):
            child = sibling
        if not is_nearer(distance, row, distances[child], rows[child]):
            break
        distances[place], rows[place] = distances[child], rows[child]
        place, child = child, child + child + np.uint64(1)
    distances[place], rows[place] = distance, row


@inlined
def offer(distances: np.ndarray, rows: np.ndarray, distance: float, row: int) -> None:
    if is_nearer(distance, row, distances[0], rows[0]):
        replace_top(distances, rows, len(rows), distance, row)


@kernel
def sort_heaps(distances: np.ndarray, rows: np.ndarray) -> None:
    """Turn each heap into a list, nearest first."""
    for q in range(len(rows)):
        for last in range(rows.shape[1] - 1, 0, -1):
            distance, row = distances[q, last], rows[q, last]
            distances[q, last], rows[q, last] = distances[q, 0], rows[q, 0]
            replace_top(distances[q], rows[q], last, distance, row)


@kernel
def offer_all(block: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> None:
    """Offer each row of a block of distances to its own heap."""
    for q in range(len(rows)):
        for row in range(block.shape[1]):
            if block[q, row] <= distances[q, 0]:
                offer(distances[q], rows[q], block[q, row], row)


def smallest(block: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k smallest entries of each row, in order, and their columns. NaN is never chosen."""
    distances, rows = empty_heaps(len(block), k)
    offer_all(np.ascontiguousarray(block, np.float64), distances, rows)
    sort_heaps(distances, rows)
    return distances, rows
