"""A sort and a priority queue for kernels, which allocate nothing and compile quickly."""

import numpy as np

from briskit._runtime.compile import inlined


@inlined
def sort_by(keys: np.ndarray, items: np.ndarray, count: int) -> None:
    """Shell-sort the first `count` items, which are indices, by their keys and then themselves."""
    gap = count
    while gap > 1:
        gap = (5 * gap - 1) // 11 if gap > 12 else 1
        for first in range(gap, count):
            item, at = items[first], first
            key = keys[item]
            while at >= gap:
                other = items[at - gap]
                if keys[other] < key or (keys[other] == key and other < item):
                    break
                items[at] = other
                at -= gap
            items[at] = item


@inlined
def heap_push(heap: np.ndarray, size: int, priorities: np.ndarray, item: int) -> None:
    """Add an index to a binary heap that holds `size`. The caller counts the size."""
    at = size
    while at > 0 and priorities[heap[(at - 1) >> 1]] < priorities[item]:
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at] = item


@inlined
def heap_pop(heap: np.ndarray, size: int, priorities: np.ndarray) -> int:
    """Take the index of highest priority from a binary heap that holds `size`."""
    top, item = heap[0], heap[size - 1]
    at, child = 0, 1
    while child < size - 1:
        if child < size - 2 and priorities[heap[child + 1]] > priorities[heap[child]]:
            child += 1
        if priorities[heap[child]] <= priorities[item]:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = item
    return top
