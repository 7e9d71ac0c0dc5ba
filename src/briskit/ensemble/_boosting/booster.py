"""The rounds of boosting, on binned rows."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from briskit._engines.ranks import starts_of
from briskit._runtime.crew import new_board, run_crew
from briskit._runtime.threads import checkpoint, map_chunks, parallel_map, thread_count
from briskit.ensemble._boosting import objectives, records
from briskit.ensemble._boosting.binning import Bins
from briskit.ensemble._boosting.grower import work
from briskit.ensemble._boosting.histograms import STRIDE
from briskit.ensemble._boosting.objectives import CHUNK, Objective, derive, weighted_quantile

_WORK_PER_MEMBER = 40_000  # rows times columns that are worth a thread
# Where histograms outgrow the cache, a small node's are quicker to fill again than to fetch.
_CACHE_BYTES = 2**23
_ROWS_PER_BIN = 3
GrownTree = tuple[np.ndarray, np.ndarray]  # stored nodes, and categories


class _Grower:
    """The memory in which a crew, or one thread, grows trees."""

    def __init__(self, booster: "Booster", n_members: int) -> None:
        bins, objective, settings = booster.bins, booster.objective, booster.settings
        (n_groups, _, width), n_rows = bins.bundles.codes.shape, len(objective.targets)
        n_columns, n_features = len(bins.feature), booster.rules.interactions.shape[1]
        n_nodes, n_chunks = 2 * settings["max_leaves"] - 1, booster.n_training_chunks
        n_histograms = settings["max_leaves"] + 1 if settings["best_first"] else 66
        n_categories = 255 * settings["max_leaves"] * bins.is_categorical.any()
        shares_rows = n_members > 1 and n_groups < 3 * n_members
        self.jobs = np.zeros(1, records.JOB)
        self.job = self.jobs[0]
        for name, value in settings.items():
            self.job[name] = value
        self.job["n_members"], self.job["shares_rows"] = n_members, shares_rows
        if not shares_rows and 16 * bins.starts[-1] * n_histograms > _CACHE_BYTES:
            self.job["keep_from"] = _ROWS_PER_BIN * bins.starts[-1] // len(bins.bundles.sizes)
        shares = np.arange(n_members + 1)
        held_chunks = (len(objective.sums) - n_chunks) * shares // n_members
        costs = starts_of((bins.bundles.sizes + 60) * np.diff(bins.bundles.starts))
        self.tree = records.Tree(
            nodes=np.zeros(n_nodes, records.NODE),
            left=np.zeros(n_nodes, np.int32),
            priorities=np.empty(n_nodes),
            waiting=np.empty(n_nodes, np.int32),
            free=np.empty(n_histograms, np.int32),
            shards=np.column_stack([n_chunks * shares // n_members, n_chunks + held_chunks]),
            bundle_shares=np.searchsorted(costs, costs[-1] * shares // n_members),
            rows=np.empty((2, n_rows), np.uint32),
            ranges=np.empty((n_members, n_nodes, 2, 2), np.int64),
            totals=np.empty((n_members, 2), np.int64),
            pairs=objective.derivatives.view(np.int64),
            goes_left=np.empty(256, np.uint8),
            filling=_aligned(n_members, STRIDE * width * (n_groups if shares_rows else 1)),
            histograms=np.empty((n_histograms + n_members, 2 * bins.starts[-1]), np.int64),
            allowed=np.empty((2, n_features), np.bool_),
            column_scores=np.empty((2, n_columns)),
            best_scores=np.empty((2, n_members)),
            scratch=np.empty((n_members, 5, 512), np.int64),
            candidates=np.empty(n_features, np.int64),
            streams=np.empty((n_members + 1, 16), np.uint64),
            categories=np.empty(n_categories, np.int32),
            order=np.empty(n_nodes, np.int32),
            stored=np.empty(n_nodes, records.STORED_NODE),
            stored_categories=np.empty(n_categories, np.int32),
        )
        self.board, self.objective = new_board(n_members), objective
        self.arguments = self.board, self.jobs, bins, objective, booster.rules, self.tree

    def grow(self, score: int, seed: np.uint64, derives: bool) -> GrownTree:
        """Grow a tree for one of the scores, and add it to them."""
        job, tree = self.job, self.tree
        job["step"], job["score"], job["seed"], job["derives"] = records.BEGIN, score, seed, derives
        work(0, *self.arguments)
        while job["step"] != records.FINISHED:
            checkpoint()
            if job["step"] == records.GROWN:
                self._set_quantiles()
            work(0, *self.arguments)
        return tree.stored[: job["n_nodes"]].copy(), tree.stored_categories[
            : job["n_categories"]
        ].copy()

    def _set_quantiles(self) -> None:
        """The pinball loss has no curvature, so a leaf takes its residuals' quantile instead."""
        tree, objective, n_nodes = self.tree, self.objective, self.job["n_nodes"]
        values = tree.nodes["value"]
        for leaf in np.flatnonzero(tree.left[:n_nodes] == 0) if n_nodes > 1 else ():
            line = tree.rows[tree.nodes["depth"][leaf] & 1]
            rows = np.concatenate([line[start:stop] for start, stop in tree.ranges[:, leaf, 0]])
            residuals = objective.targets.take(rows) - objective.scores[0].take(rows)
            step = weighted_quantile(residuals, objective.weights.take(rows), objective.quantile)
            values[leaf] = self.job["learning_rate"] * step
        if self.job["is_constrained"]:
            self._restore_monotony()

    def _restore_monotony(self) -> None:
        """Clip the leaves under each constrained split to either side of a value between them."""
        nodes, left = self.tree.nodes, self.tree.left[: self.job["n_nodes"]]
        values, directions = nodes["value"], self.arguments[4].monotonic
        counts = nodes["hessian"] & ((1 << self.job["count_bits"]) - 1)
        splits = np.flatnonzero(left)
        for node in splits[::-1]:
            children = slice(left[node], left[node] + 2)
            values[node] = np.average(values[children], weights=counts[children])
        bounds = np.tile([-np.inf, np.inf], (len(left), 1))
        for node in splits:
            child, direction = left[node], directions[nodes["column"][node]]
            bounds[child : child + 2] = bounds[node]
            if direction:
                middle = np.clip(values[child : child + 2].mean(), *bounds[node])
                bounds[child + (direction < 0), 1] = bounds[child + (direction > 0), 0] = middle
        values[: len(left)] = np.clip(values[: len(left)], *bounds.T)


def _aligned(n_lines: int, length: int) -> np.ndarray:
    """An int64 matrix that starts on a cache line, so that no pair straddles two."""
    memory = np.empty(n_lines * length + 8, np.int64)
    skip = -memory.ctypes.data % 64 // 8
    return memory[skip : skip + n_lines * length].reshape(n_lines, length)


class Booster:
    """Adds trees to the `scores` of `n_training` rows, and of the validation rows after them.

    `settings` are the fields of `records.JOB` that the estimator's parameters decide.
    """

    def __init__(
        self,
        bins: Bins,
        rules: records.Rules,
        settings: dict[str, Any],
        loss: tuple[int, float, bool],
        rows: tuple[np.ndarray, np.ndarray, np.ndarray],
        n_training: int,
    ) -> None:
        targets, weights, scores = rows
        n_scores, n_rows = scores.shape
        self.bins, self.rules, self.n_training = bins, rules, n_training
        self.settings: dict[str, Any] = settings | {
            "count_bits": n_training.bit_length(),
            "is_constrained": rules.monotonic.any(),
            "pauses_when_grown": loss[0] == objectives.PINBALL,
        }
        self.n_training_chunks = -(-n_training // CHUNK)
        starts = np.r_[0:n_training:CHUNK, n_training:n_rows:CHUNK, n_rows]
        self.objective = Objective(
            loss=loss[0],
            quantile=loss[1],
            wants_loss=loss[2],
            targets=targets,
            weights=weights,
            scores=scores,
            derivatives=np.empty((n_scores, n_rows, 2)),
            chunk_starts=starts,
            sums=np.zeros((len(starts) - 1, n_scores, 3)),
            scratch=np.empty((2, n_rows if n_scores > 1 else 0)),
        )
        self._weight_totals = weights[:n_training].sum(), weights[n_training:].sum()
        work_per_tree = n_training * (len(bins.feature) + 4) + 20 * int(bins.starts[-1])
        n_threads = min(thread_count(), 1 + work_per_tree * n_scores // _WORK_PER_MEMBER)
        # The trees of many classes keep threads busy without a crew.
        self._by_class = n_threads > 1 and n_scores >= 4 * n_threads
        n_members = max(1, min(n_threads, work_per_tree // _WORK_PER_MEMBER))
        self._grower = _Grower(self, 1 if self._by_class else n_members)
        self._threads = threading.local()
        self._derive()

    def run(self, rounds: Callable[[], None]) -> None:
        """Call `rounds`, which calls `add_round`, with the crew standing by."""
        run_crew(self._grower.board, rounds, lambda member: work(member, *self._grower.arguments))

    def add_round(self, seeds: np.ndarray) -> list[GrownTree]:
        """Grow a tree for each score."""
        if not np.isfinite(self.objective.sums).all():
            raise ValueError(
                "The loss has overflowed: boosting diverged, or the targets are too large. "
                "Lower learning_rate, or rescale y."
            )
        last = len(seeds) - 1
        if not self._by_class:
            return [self._grower.grow(k, seed, k == last) for k, seed in enumerate(seeds)]

        def grow(score: int) -> GrownTree:
            if not hasattr(self._threads, "grower"):
                self._threads.grower = _Grower(self, 1)
            return self._threads.grower.grow(score, seeds[score], False)

        trees = parallel_map(grow, range(len(seeds)))
        self._derive()
        return trees

    def mean_loss(self, of_validation: bool) -> float:
        losses, split = self.objective.sums[:, 0, objectives.LOSS], self.n_training_chunks
        own = losses[split:] if of_validation else losses[:split]
        return own.sum() / self._weight_totals[of_validation]

    def _derive(self) -> None:
        n_chunks, n_scores, _ = self.objective.sums.shape
        map_chunks(lambda a, b: derive(self.objective, a, b), n_chunks, 3 * CHUNK * n_scores)


def as_part(trees: list[GrownTree]) -> dict[str, np.ndarray]:
    """Grown trees as arrays of the stored layout."""
    nodes = np.frombuffer(b"".join(own.tobytes() for own, _ in trees), records.STORED_NODE)
    is_split = nodes["feature"] >= 0
    return {
        "node_counts": np.array([len(own) for own, _ in trees]),
        "feature": nodes["feature"],
        "threshold": nodes["number"][is_split],
        "missing_left": nodes["missing_left"][is_split] != 0,
        "categories": np.concatenate([categories for _, categories in trees]),
        "leaf_values": nodes["number"][~is_split],
    }
