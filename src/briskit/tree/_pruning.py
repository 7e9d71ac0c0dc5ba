"""Minimal cost-complexity pruning (Breiman et al., 1984)."""

import numpy as np

from briskit._runtime.compile import kernel


@kernel
def prune(left: np.ndarray, costs: np.ndarray, alpha: float) -> None:
    """Cut back to the smallest subtree that minimises cost + alpha * leaves. Spoils `costs`."""
    for node in range(len(left) - 1, -1, -1):
        child = left[node]
        if child and costs[child] + costs[child + 1] < (costs[node] + alpha) * (1 - 1e-12):
            costs[node] = costs[child] + costs[child + 1]
        else:
            left[node], costs[node] = 0, costs[node] + alpha


@kernel
def _merge(a: int, b: int, alphas: np.ndarray, heirs: np.ndarray) -> int:
    """Merge two skew heaps that have the largest alpha on top. The last node is a dummy."""
    tail = len(heirs) - 1
    while a >= 0 and b >= 0:
        if alphas[a] < alphas[b]:
            a, b = b, a
        heirs[tail, 0], tail = a, a
        a, heirs[tail, 1] = heirs[tail, 1], heirs[tail, 0]
    heirs[tail, 0] = a if a >= 0 else b
    return heirs[len(heirs) - 1, 0]


@kernel
def _find_links(
    left: np.ndarray, savings: np.ndarray, alphas: np.ndarray, heirs: np.ndarray, tops: np.ndarray
) -> None:
    """Bottom up, let each split absorb the links below it that would outlast it.

    `savings` holds each split's (cost saved, leaves added), and ends at zero for the absorbed.
    """
    for node in range(len(left) - 1, -1, -1):
        if left[node] < 0:
            continue
        top = _merge(tops[left[node]], tops[left[node] + 1], alphas, heirs)
        while top >= 0 and alphas[top] >= savings[node, 0] / savings[node, 1]:
            for field in range(2):
                savings[node, field] += savings[top, field]
                savings[top, field] = 0
            top = _merge(heirs[top, 0], heirs[top, 1], alphas, heirs)
        alphas[node] = savings[node, 0] / savings[node, 1]
        tops[node] = _merge(top, node, alphas, heirs)


def pruning_path(left: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The alphas at which the weakest links go, from 0, and the leaves' total cost after each."""
    n_nodes, is_split = len(left), left >= 0
    gains = np.maximum(costs - costs[left] - costs[np.minimum(left + 1, n_nodes - 1)], 0)
    savings = np.column_stack([gains * is_split, is_split])
    alphas = np.zeros(n_nodes)
    _find_links(left, savings, alphas, np.full((n_nodes + 1, 2), -1), np.full(n_nodes, -1))
    links = np.flatnonzero(savings[:, 1])
    links = links[np.argsort(alphas[links], kind="stable")]
    return np.r_[0.0, alphas[links]], np.cumsum(np.r_[costs[~is_split].sum(), savings[links, 0]])
