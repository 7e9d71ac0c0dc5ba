"""The kernel that grows one tree leaf by leaf, alone or with a crew of threads."""

from typing import Any

import numpy as np

from briskit._engines.ordering import heap_pop
from briskit._runtime.compile import inlined, kernel
from briskit._runtime.crew import await_task, finish, post, take_or_wait
from briskit.ensemble._boosting import leader, tasks
from briskit.ensemble._boosting.histograms import STRIDE
from briskit.ensemble._boosting.objectives import derive
from briskit.ensemble._boosting.records import (
    BEGIN,
    DIVIDE,
    FINISHED,
    GROWN,
    PLANT,
    SEARCH,
    UPDATE,
)
from briskit.ensemble._boosting.splitting import choose_cut, row_count, score_column

_WORK_PER_CALL = 2**28  # rows times columns


@kernel
def work(
    member: int,
    board: np.ndarray,
    jobs: np.ndarray,
    bins: Any,
    objective: Any,
    rules: Any,
    tree: Any,
) -> None:
    """Do a member's part. The leader goes on from ``job.step``, for a while or until FINISHED."""
    job, spent = jobs[0], 0
    bundles = bins.bundles
    n_groups, _, width = bundles.codes.shape
    while True:
        task = await_task(board, member) if member else take_or_wait(board, job.n_members)
        if task < 0:
            if member or spent > _WORK_PER_CALL or not _advance(job, bins, objective, rules, tree):
                return
            if job.step == SEARCH:
                spent += _work_of_search(job, bins, tree)
            task = 0
            post(board, job.n_members)

        if job.step == PLANT:
            tasks.plant_shard(job, task, objective, tree)
        elif job.step == DIVIDE:
            tasks.divide_shard(job, task, bins, tree)
        elif job.step == UPDATE:
            tasks.update_shard(job, task, objective.scores[job.score], tree)
            for kind in range(2 if job.derives else 0):
                derive(objective, tree.shards[task, kind], tree.shards[task + 1, kind])

        # With few columns, a member fills all histograms from its own rows and then searches
        # its share of the columns. With many, it fills and searches its groups of columns.
        first, stop, first_shard, stop_shard = 0, 0, task, task + 1
        if job.step == SEARCH and job.shares_rows:
            stop = 1
        elif job.step == SEARCH:
            first, stop = n_groups * task // job.n_members, n_groups * (task + 1) // job.n_members
            first_shard, stop_shard = 0, job.n_members
        elif job.step < SEARCH and job.shares_rows and job.searches:
            stop = n_groups
        n_sides = 2 if job.fills_both else 1
        for turn in range(first * n_sides, stop * n_sides):
            group, side = turn // n_sides, turn % n_sides
            filled = job.larger if side else job.smaller
            if job.fills_both and not tree.nodes[filled].may_split:
                continue
            if job.step != SEARCH or not job.shares_rows:
                cells = tree.filling[task, group * width * STRIDE * job.shares_rows :]
                tasks.fill_group(job, filled, group, first_shard, stop_shard, bins, tree, cells)
            if job.step == SEARCH:
                origin = 0 if job.shares_rows else group * width
                bundle = tree.bundle_shares[task] if job.shares_rows else origin
                end = tree.bundle_shares[task + 1] if job.shares_rows else origin + width
                while bundle < end and bundle < len(bundles.sizes):
                    at, size = (bundle - origin) * STRIDE, bundles.sizes[bundle]
                    if job.shares_rows:
                        tasks.merge_shards(job, task, at, size, tree.filling)
                    for digit in range(bundles.starts[bundle], bundles.starts[bundle + 1]):
                        own = tree.filling[task, at:]
                        tasks.search_column(
                            job, task, side, own, bundles.digits[digit], bins, rules.monotonic, tree
                        )
                    bundle += 1
        finish(board, task)


@inlined
def _work_of_search(job: Any, bins: Any, tree: Any) -> int:
    n_rows = row_count(job, tree.nodes[job.smaller].hessian)
    return (n_rows + 512) * (len(bins.feature) + 8) // job.n_members


@inlined
def _advance(job: Any, bins: Any, objective: Any, rules: Any, tree: Any) -> bool:
    """Prepare the step after the one just done; False if the kernel should return instead."""
    if job.step == BEGIN:
        leader.begin_tree(job, objective.sums, tree)
        job.step = PLANT
        return True
    if job.step == PLANT:
        tree.nodes[0].gradient = tree.nodes[0].hessian = 0
        for shard in range(job.n_members):
            tree.nodes[0].gradient += tree.totals[shard, 0]
            tree.nodes[0].hessian += tree.totals[shard, 1]
    if job.step >= UPDATE:
        job.step = FINISHED
        return False
    if job.step < GROWN:
        will_search = job.step != SEARCH and job.searches
        for side in range(2 if job.larger >= 0 else 1):
            index = job.larger if side else job.smaller
            if will_search:
                leader.allow_features(
                    job, index, bins, rules.interactions, tree, tree.allowed[side]
                )
            else:
                leader.queue_or_close(job, index, tree.column_scores[side], tree)
        if will_search:
            for member in range(job.n_members):
                tree.best_scores[0, member] = tree.best_scores[1, member] = 0.0
            job.step = SEARCH
            return True
        if job.n_waiting and job.n_nodes < 2 * job.max_leaves - 1:
            job.parent = heap_pop(tree.waiting, job.n_waiting, tree.priorities)
            job.n_waiting -= 1
            node = tree.nodes[job.parent]
            column, direction = node.column, rules.monotonic[node.column]
            start, stop = 2 * bins.starts[column], 2 * bins.starts[column + 1]
            histogram, is_categorical = (
                tree.histograms[node.histogram, start:stop],
                bins.is_categorical[column],
            )
            best = score_column(job, node, histogram, is_categorical, direction, tree.scratch[0])
            gradient, hessian = choose_cut(
                job, node, histogram, is_categorical, bins.labels[column], best, tree
            )
            leader.add_children(job, gradient, hessian, direction, tree)
            job.step = DIVIDE
            return True
        leader.set_values(job, tree)
        job.step = GROWN
        if job.pauses_when_grown:
            return False
    leader.store_tree(job, bins, tree)
    job.step = UPDATE
    return True
