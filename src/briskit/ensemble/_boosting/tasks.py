"""The steps of growing a tree that the crew shares: each task is one shard, or some columns."""

from typing import Any

import numpy as np

from briskit._runtime.compile import inlined
from briskit.ensemble._boosting.histograms import (
    accumulate,
    clear,
    divide,
    fill,
    fix_pairs,
    plant_rows,
)
from briskit.ensemble._boosting.splitting import TIE, row_count, score_column


@inlined
def plant_shard(job: Any, shard: int, objective: Any, tree: Any) -> None:
    """Fix the shard's gradients, and put all its rows in the root."""
    starts, shards = objective.chunk_starts, tree.shards
    start, stop = starts[shards[shard, 0]], starts[shards[shard + 1, 0]]
    held_start, held_stop = starts[shards[shard, 1]], starts[shards[shard + 1, 1]]
    pairs = tree.pairs[job.score]
    gradient, hessian = fix_pairs(job, pairs[start:stop].flat, stop - start)
    first = start + held_start - starts[shards[0, 1]]
    rows, root = tree.rows[0, first:], tree.ranges[shard, 0]
    n_kept = plant_rows(job, start, stop, rows, tree.streams[shard + 1])
    for i in range(n_kept, stop - start):
        gradient -= pairs[rows[i], 0]
        hessian -= pairs[rows[i], 1]
    tree.totals[shard, 0], tree.totals[shard, 1] = gradient, hessian
    root[0, 0] = first
    root[0, 1] = root[1, 0] = first + n_kept
    root[1, 1] = first + stop - start + held_stop - held_start
    for i in range(held_stop - held_start):
        rows[np.uint64(stop - start + i)] = held_start + i


@inlined
def divide_shard(job: Any, shard: int, bins: Any, tree: Any) -> None:
    """Hand the parent's rows in the shard to its children."""
    parent, child, ranges = tree.nodes[job.parent], tree.left[job.parent], tree.ranges[shard]
    source, target = tree.rows[parent.depth & 1], tree.rows[1 - (parent.depth & 1)]
    column = bins.by_column[parent.column]
    for kind in range(2):
        start, stop = ranges[job.parent, kind, 0], ranges[job.parent, kind, 1]
        middle = start + divide(source[start:stop], column, tree.goes_left, target[start:stop])
        ranges[child, kind, 0], ranges[child, kind, 1] = start, middle
        ranges[child + 1, kind, 0], ranges[child + 1, kind, 1] = middle, stop


@inlined
def fill_group(
    job: Any,
    index: int,
    group: int,
    first_shard: int,
    stop_shard: int,
    bins: Any,
    tree: Any,
    cells: np.ndarray,
) -> None:
    """Fill a node's histograms of a group of bundles, from the rows of some shards."""
    codes, width = bins.bundles.codes[group], bins.bundles.codes.shape[2]
    sizes = bins.bundles.sizes[group * width : (group + 1) * width]
    clear(cells, sizes)
    line = tree.rows[tree.nodes[index].depth & 1]
    for shard in range(first_shard, stop_shard):
        rows = line[tree.ranges[shard, index, 0, 0] : tree.ranges[shard, index, 0, 1]]
        fill(cells, codes, len(sizes), tree.pairs[job.score], rows)


@inlined
def merge_shards(job: Any, member: int, at: int, size: int, filling: np.ndarray) -> None:
    """Add the other members' histograms of a bundle to this member's."""
    cells = filling[member, at:]
    for other in range(job.n_members):
        theirs = filling[other, at : at + 2 * size * (other != member)]
        for i in range(len(theirs)):
            cells[i] += theirs[i]


@inlined
def search_column(
    job: Any,
    member: int,
    filled: int,
    cells: np.ndarray,
    digit: np.ndarray,
    bins: Any,
    monotonic: np.ndarray,
    tree: Any,
) -> None:
    """Finish a column's histogram for the child on the `filled` side, and score it.

    Unless both are filled, do the same for the larger child, which has the parent's histograms.
    """
    column = digit[0]
    start, size = 2 * bins.starts[column], 2 * (bins.starts[column + 1] - bins.starts[column])
    node = tree.nodes[job.larger if filled else job.smaller]
    is_kept = row_count(job, node.hessian) >= job.keep_from
    line, at = (node.histogram, start) if is_kept else (len(tree.free) + member, 0)
    own = tree.histograms[line, at : at + size]
    accumulate(cells, digit[1], digit[2], own)
    for side in range(filled, filled + 1 if job.fills_both else 2):
        tree.column_scores[side, column] = 0.0
        index = job.larger if side else job.smaller
        if index < 0 or not tree.nodes[index].may_split:
            continue
        node = tree.nodes[index]
        kept = tree.histograms[node.histogram, start : start + size]
        for i in range(len(kept) * (side - filled)):
            kept[i] -= own[i]
        if not tree.allowed[side, bins.feature[column]]:
            continue
        tree.column_scores[side, column] = score = score_column(
            job,
            node,
            own if side == filled else kept,
            bins.is_categorical[column],
            monotonic[column],
            tree.scratch[member],
        )
        best = tree.best_scores[side, member]
        if side == filled and not is_kept and score > best * (1 - 2 * TIE):
            tree.best_scores[side, member] = score if score > best else best
            for i in range(len(kept)):
                kept[i] = own[i]


@inlined
def update_shard(job: Any, shard: int, scores: np.ndarray, tree: Any) -> None:
    """Add each leaf's value to the scores of its rows."""
    for index in range(job.n_nodes):
        node = tree.nodes[index]
        for kind in range(0 if tree.left[index] else 2):
            start, stop = tree.ranges[shard, index, kind, 0], tree.ranges[shard, index, kind, 1]
            rows, value = tree.rows[node.depth & 1, start:stop], node.value
            for i in range(len(rows)):
                scores[rows[i]] += value
