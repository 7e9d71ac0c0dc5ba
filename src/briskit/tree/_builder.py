"""The Python side of growing: encode the data once, then grow any number of trees on it."""

import math
import threading
from numbers import Integral
from typing import Any

import numpy as np

from briskit._engines.ranks import rank_columns
from briskit._runtime.threads import checkpoint
from briskit.tree import _records as records
from briskit.tree._grower import grow
from briskit.tree._harvest import Harvest, list_nodes, read_classes, read_nodes
from briskit.tree._layout import Trees
from briskit.tree._medians import MedianScratch
from briskit.tree._pruning import prune
from briskit.tree._sparse import SparseScratch

MAX_ROWS = 2**30
Part = dict[str, np.ndarray]  # some trees' share of the arrays of `Trees`
_BATCH_VALUES = 2**14  # rows times features tried, summed over the roots of a batch
_SMALL_TABLE = 4000  # values; trees on fewer are too quick to share the interpreter


def features_per_split(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, int((math.sqrt if max_features == "sqrt" else math.log2)(n_features)))
    if isinstance(max_features, Integral):
        return int(max_features)
    return max(1, int(max_features * n_features))


def streams_of(seeds: Any) -> np.ndarray:
    """The random streams of the trees with these seeds, or of one tree."""
    return np.array(seeds, np.uint64).reshape(-1, 1)


def _unit_of(size: float) -> float:
    """1, or for a size whose squares could overflow or vanish, a power of two near it."""
    return 1.0 if size == 0 or 1e-40 < size < 1e40 else math.ldexp(0.5, math.frexp(size)[1])


def _row_count(size: Any, n_rows: int) -> int:
    return min(int(size), MAX_ROWS) if isinstance(size, Integral) else math.ceil(size * n_rows)


class _Workspace:
    """One thread's memory. Much of it is for the worst case, and never touched."""

    def __init__(self, builder: "Builder", n_trees: int) -> None:
        (n_rows, n_outputs), n_slots = builder.problem.targets.shape, builder.n_slots
        n_entries, n_leaves = n_rows + n_slots + 64, n_trees * n_rows
        n_nodes = 2 * n_leaves
        n_buckets, n_keys = 2 * n_entries, int(np.diff(builder.ranks.starts).max()) + 1

        def indices(*shape: int) -> np.ndarray:
            return np.empty(shape, np.uint32)

        self.n_leaves = 0  # of the last batch
        self.tree = records.Tree(
            roots=np.empty(n_trees, np.int32),
            nodes=np.empty(n_nodes, records.NODE),
            left=np.zeros(n_nodes, np.int32),
            gains=np.empty(n_nodes),
            values=np.empty((n_nodes, n_outputs)),
            levels=indices(2 * n_rows),
            rows=indices(n_leaves),
            features=np.empty(len(builder.ranks.place), np.int64),
            pending=np.empty(n_rows + 2, np.int32),
            waiting=np.empty(n_rows, np.int32),
        )
        self.scratch = records.Scratch(
            entries=np.empty((n_entries, 2 + 2 * n_outputs)),
            total=np.empty(n_slots + 3),
            side=np.empty(n_slots + 3),
            cells=np.empty(4 * n_buckets),
            local_slots=np.full(n_slots, -1),
            present=np.empty(n_slots, np.int64),
            slot_ends=np.arange(1, n_outputs + 1),
            keys=indices(2, n_entries),
            buckets=indices(n_entries),
            bucket_keys=indices(n_entries),
            bits=np.zeros(n_keys // 64 + 1, np.uint64),
            words=np.zeros(n_keys // 4096 + 1, np.uint64),
            before=indices(n_keys // 64 + 1),
            heads=indices(n_buckets),
            links=indices(n_entries),
            ascending=np.arange(n_buckets, dtype=np.uint32),
            order=indices(n_buckets + 1),
            means=np.empty((2, n_buckets)),
            spare=indices(n_rows),
            goes_left=np.empty(n_keys, np.bool_),
        )
        self.sparse = self.medians = None
        if builder.sparse_ranks is not None:
            self.sparse = SparseScratch(
                builder.sparse_ranks,
                position=np.zeros(n_rows, np.uint32),
                members=indices(n_rows),
                codes=indices(n_rows),
                entries=np.empty_like(self.scratch.entries),
            )
        if builder.criterion == records.ABSOLUTE_ERROR:
            self.medians = MedianScratch(
                positions=np.empty((n_outputs, n_rows), np.int64),
                values=np.empty((n_outputs, n_entries)),
                weights=np.empty((n_outputs, n_entries)),
                unsorted=np.empty(n_rows),
                following=np.empty(n_entries, np.int64),
                preceding=np.empty(n_entries, np.int64),
                costs=np.empty(n_buckets),
                middles=np.empty((2, n_buckets)),
            )
        self.order = np.empty(n_nodes, np.int32)
        self.harvest = Harvest(
            splits=np.empty(n_leaves, np.int32),
            leaves=np.empty(n_leaves, np.int32),
            feature=np.empty(n_nodes, np.int32),
            threshold=np.empty(n_leaves),
            missing_left=np.empty(n_leaves, np.bool_),
            leaf_rows=np.empty(n_leaves, np.int32),
            leaf_weights=np.empty(n_leaves),
            leaf_impurity=np.empty(n_leaves),
        )
        self.class_sums = np.zeros(n_slots)
        self.class_sizes, self.class_slots = np.empty((2, n_leaves * n_outputs), np.int32)
        self.class_shares = np.empty(n_leaves * n_outputs)


class Builder:
    """Grows trees with the parameters of `settings`, a tree estimator, on one encoding of X.

    `targets` has a column for each output: real values, or for a classifier the slots of the
    rows' classes, of which there are `n_slots`. `n_present` rows have any weight. Threads may
    call `grow` at the same time. A small tree takes less time to grow than to ask for, so a call
    may ask for up to `batch_size`.
    """

    def __init__(
        self,
        settings: Any,
        X: Any,
        level_counts: np.ndarray | None,
        targets: np.ndarray,
        n_slots: int,
        n_present: int,
        n_jobs: int | None = None,
    ) -> None:
        n_rows, n_features = X.shape
        if n_rows >= MAX_ROWS:
            raise ValueError(f"Trees take fewer than {MAX_ROWS:,} rows; X has {n_rows:,}.")
        self.settings, self.level_counts, self.n_slots = settings, level_counts, n_slots
        self.criterion = (records.CLASS_CRITERIA | records.REGRESSION_CRITERIA)[settings.criterion]
        is_categorical = np.zeros(n_features, bool) if level_counts is None else level_counts > 0
        monotonic = settings._monotonic_directions(is_categorical, targets.shape[1], n_slots)
        self._unit = _unit_of(max(float(targets.max()), -float(targets.min())))
        is_squared = self.criterion == records.SQUARED_ERROR
        self._impurity_unit = min(self._unit * self._unit, 1e308) if is_squared else self._unit
        self.problem = records.Problem(
            np.divide(targets, self._unit, order="C"), is_categorical, monotonic
        )
        self.is_constrained = bool(monotonic.any())
        self.ranks, self.sparse_ranks = rank_columns(X, n_jobs)
        self.n_jobs = n_jobs if n_rows * n_features > _SMALL_TABLE else 1
        n_tried = features_per_split(settings.max_features, n_features)
        self.batch_size = 1 if settings.ccp_alpha else max(1, _BATCH_VALUES // (n_rows * n_tried))
        self._first_state = np.zeros(1, records.STATE)
        self._describe_limits(self._first_state[0], n_present)
        self._all_features = np.arange(n_features)
        self._threads = threading.local()

    def _describe_limits(self, state: Any, n_present: int) -> None:
        settings, n_rows = self.settings, len(self.problem.targets)
        state["criterion"], state["is_constrained"] = self.criterion, self.is_constrained
        state["random_splits"] = settings.splitter == "random"
        state["max_depth"] = min(settings.max_depth or n_rows, n_rows)
        state["leaf_limit"] = min(settings.max_leaf_nodes or 0, n_rows + 1)
        state["min_rows_leaf"] = least = _row_count(settings.min_samples_leaf, n_present)
        state["min_rows_split"] = max(_row_count(settings.min_samples_split, n_present), 2 * least)
        state["min_weight_share"] = settings.min_weight_fraction_leaf
        state["min_gain_per_weight"] = self._cost_per_weight(settings.min_impurity_decrease)

    def _cost_per_weight(self, impurity: float) -> float:
        return impurity / max(self._impurity_unit, 1e-308) * self.problem.targets.shape[1]

    def grow(
        self, weights: np.ndarray, streams: np.ndarray, features: np.ndarray | None = None
    ) -> Part:
        """Grow a tree for each stream and row of weights, on `features` if they are given."""
        work = getattr(self._threads, "workspace", None)
        if work is None or len(work.tree.roots) < len(streams):
            work = self._threads.workspace = _Workspace(self, len(streams))
        n_rows = len(self.problem.targets)
        weights = np.ascontiguousarray(weights).reshape(len(streams), n_rows)
        if (weight_unit := _unit_of(weights.sum())) != 1:
            weights = weights / weight_unit
        features = self._all_features if features is None else features
        states, n_tried = self._first_state.copy(), self.settings.max_features
        states["n_features"] = len(features)
        states["max_features"] = min(features_per_split(n_tried, len(features)), len(features))
        data = self.ranks, self.problem, (weights, streams, features)
        while not grow(states, *data, work.tree, work.scratch, work.sparse, work.medians):
            checkpoint()
            if states["n_levels"][0] + n_rows > len(work.tree.levels):
                work.tree = work.tree._replace(levels=np.tile(work.tree.levels, 2))
        if self.settings.ccp_alpha > 0:
            self._prune(work, states["n_nodes"][0])
        part = self._harvest(work, weights, states["n_levels"][0])
        if self._unit != 1 or weight_unit != 1:
            units = {"weights": weight_unit, "values": self._unit, "impurity": self._impurity_unit}
            for name, array in part.items():
                if (kind := name.partition("_")[2]) in units:
                    array *= units[kind]
        return part

    def _prune(self, work: _Workspace, n_nodes: int) -> None:
        tree = work.tree
        reached = work.order[: list_nodes(tree, work.order, np.empty(1, np.int32))]
        left, costs = np.zeros(n_nodes, np.int32), np.zeros(n_nodes)
        left[reached], costs[reached] = tree.left[reached], tree.nodes["cost"][reached]
        prune(left, costs, self._cost_per_weight(self.settings.ccp_alpha) * tree.nodes["weight"][0])
        tree.left[:n_nodes] = left

    def _harvest(self, work: _Workspace, weights: np.ndarray, n_levels: int) -> Part:
        tree, out, targets = work.tree, work.harvest, self.problem.targets
        node_counts, categories = np.empty(len(weights), np.int32), np.empty(n_levels, np.int32)
        n_nodes = list_nodes(tree, work.order, node_counts)
        n_splits = (n_nodes - len(weights)) // 2
        work.n_leaves = n_leaves = n_nodes - n_splits
        count = read_nodes(tree, work.order[:n_nodes], self.ranks, self.problem, out, categories)
        splits, leaves = out.splits[:n_splits], out.leaves[:n_leaves]
        part = {
            "node_counts": node_counts,
            "feature": out.feature[:n_nodes],
            "threshold": out.threshold[:n_splits],
            "missing_left": out.missing_left[:n_splits],
            "categories": categories[:count],
            "leaf_rows": out.leaf_rows[:n_leaves],
            "leaf_weights": out.leaf_weights[:n_leaves],
        }
        is_classifier = self.criterion < records.SQUARED_ERROR
        if is_classifier and not self.is_constrained:
            lists = work.class_sizes, work.class_slots, work.class_shares
            count = read_classes(tree, leaves, targets, weights, work.class_sums, *lists)
            part["leaf_sizes"] = work.class_sizes[:n_leaves]
            part["leaf_slots"] = work.class_slots[:count]
            part["leaf_values"] = work.class_shares[:count]
        else:

            def values_of(nodes: np.ndarray) -> np.ndarray:
                values = tree.values.take(nodes, axis=0)
                return np.hstack([1 - values, values]) if is_classifier else values

            part["leaf_values"] = values_of(leaves).ravel()
            part["leaf_impurity"] = out.leaf_impurity[:n_leaves]
            if self.is_constrained or self.criterion == records.ABSOLUTE_ERROR:
                nodes = tree.nodes[splits]
                part["split_values"] = values_of(splits)
                part["split_impurity"] = nodes["cost"] / nodes["weight"] / targets.shape[1]
        return {name: array.copy() for name, array in part.items()}

    def row_leaves(self) -> np.ndarray:
        """The leaf, counted from 0, of each row that this thread's last tree grew on; else -1."""
        work = self._threads.workspace
        leaves = work.harvest.leaves[: work.n_leaves]
        starts, stops = work.tree.nodes["start"][leaves], work.tree.nodes["stop"][leaves]
        order = np.argsort(starts)
        result = np.full(len(self.problem.targets), -1)
        result[work.tree.rows[: stops.max()]] = np.repeat(order, (stops - starts)[order])
        return result

    def assemble(self, parts: list[Part]) -> Trees:
        return Trees(len(self._all_features), self.n_slots, self.level_counts, parts)
