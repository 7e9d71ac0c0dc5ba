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
from briskit.tree._harvest import Harvest, breadth_first, read_classes, read_nodes
from briskit.tree._layout import Trees
from briskit.tree._medians import MedianScratch
from briskit.tree._pruning import prune
from briskit.tree._sparse import SparseScratch

MAX_ROWS = 2**30
Part = dict[str, np.ndarray]  # one tree's share of the arrays of `Trees`
_ROOT = np.array((*[0] * 12, -np.inf, np.inf, 0), records.NODE)[()]
_SMALL_TABLE = 4000  # values; trees on fewer are too quick to share the interpreter


def features_per_split(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, int((math.sqrt if max_features == "sqrt" else math.log2)(n_features)))
    if isinstance(max_features, Integral):
        return int(max_features)
    return max(1, int(max_features * n_features))


def stream_of(seed: Any) -> np.ndarray:
    """The random stream of a tree with this seed."""
    return np.array([seed], np.uint64)


def _unit_of(size: float) -> float:
    """1, or for a size whose squares could overflow or vanish, a power of two near it."""
    return 1.0 if size == 0 or 1e-40 < size < 1e40 else math.ldexp(0.5, math.frexp(size)[1])


def _row_count(size: Any, n_rows: int) -> int:
    return min(int(size), MAX_ROWS) if isinstance(size, Integral) else math.ceil(size * n_rows)


class _Workspace:
    """One thread's memory. Much of it is for the worst case, and never touched."""

    def __init__(self, builder: "Builder") -> None:
        (n_rows, n_outputs), n_slots = builder.problem.targets.shape, builder.n_slots
        n_entries, n_nodes = n_rows + n_slots + 64, 2 * n_rows
        n_buckets, n_keys = 2 * n_entries, int(np.diff(builder.ranks.starts).max()) + 1

        def indices(*shape: int) -> np.ndarray:
            return np.empty(shape, np.uint32)

        self.state, self.first_state = np.zeros((2, 1), records.STATE)
        self.planted_for = 0.0, 0
        self.tree = records.Tree(
            nodes=np.empty(n_nodes, records.NODE),
            left=np.zeros(n_nodes, np.int32),
            gains=np.empty(n_nodes),
            values=np.empty((n_nodes, n_outputs)),
            levels=indices(2 * n_rows),
            rows=indices(n_rows),
            features=np.empty(len(builder.ranks.place), np.int64),
            pending=np.empty(n_rows + 2, np.int32),
            waiting=np.empty(n_rows, np.int32),
        )
        self.stops = self.tree.nodes["stop"]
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
            splits=np.empty(n_rows, np.int32),
            leaves=np.empty(n_rows, np.int32),
            feature=np.empty(n_nodes, np.int32),
            threshold=np.empty(n_rows),
            missing_left=np.empty(n_rows, np.bool_),
            leaf_rows=np.empty(n_rows, np.int32),
            leaf_weights=np.empty(n_rows),
            leaf_impurity=np.empty(n_rows),
        )
        self.class_sums = np.zeros(n_slots)
        self.class_sizes, self.class_slots = np.empty((2, n_rows * n_outputs), np.int32)
        self.class_shares = np.empty(n_rows * n_outputs)


class Builder:
    """Grows trees with the parameters of `settings`, a tree estimator, on one encoding of X.

    `targets` has a column for each output: real values, or for a classifier the slots of the
    rows' classes, of which there are `n_slots`. `n_present` rows have any weight. Threads may
    call `grow` at the same time.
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
        self._n_present = n_present
        self._all_features = np.arange(n_features)
        self._threads = threading.local()

    def grow(
        self, weights: np.ndarray, stream: np.ndarray, features: np.ndarray | None = None
    ) -> Part:
        """Grow a tree on the rows of positive weight, using only `features` if they are given."""
        if not hasattr(self._threads, "workspace"):
            self._threads.workspace = _Workspace(self)
        work = self._threads.workspace
        total_weight = weights.sum()
        if (weight_unit := _unit_of(total_weight)) != 1:
            weights, total_weight = weights / weight_unit, total_weight / weight_unit
        self._plant(
            work, weights, total_weight, self._all_features if features is None else features
        )
        data = self.ranks, self.problem, weights
        while not grow(
            work.state, *data, work.tree, work.scratch, stream, work.sparse, work.medians
        ):
            checkpoint()
            if work.state["n_levels"][0] + len(weights) > len(work.tree.levels):
                work.tree = work.tree._replace(levels=np.tile(work.tree.levels, 2))
        if self.settings.ccp_alpha > 0:
            n_nodes = work.state["n_nodes"][0]
            alpha = self._as_cost(self.settings.ccp_alpha, total_weight)
            reached = work.order[: breadth_first(work.tree.left, work.order)]
            left, costs = np.zeros(n_nodes, np.int32), np.zeros(n_nodes)
            left[reached], costs[reached] = (
                work.tree.left[reached],
                work.tree.nodes["cost"][reached],
            )
            prune(left, costs, alpha)
            work.tree.left[:n_nodes] = left
        part = self._harvest(work, weights)
        if self._unit != 1 or weight_unit != 1:
            units = {"weights": weight_unit, "values": self._unit, "impurity": self._impurity_unit}
            for name, array in part.items():
                if (kind := name.partition("_")[2]) in units:
                    array *= units[kind]
        return part

    def _as_cost(self, impurity: float, total_weight: float) -> float:
        scaled = impurity / max(self._impurity_unit, 1e-308)
        return scaled * total_weight * self.problem.targets.shape[1]

    def _plant(
        self, work: _Workspace, weights: np.ndarray, total_weight: float, features: np.ndarray
    ) -> None:
        tree, rows = work.tree, (weights > 0).nonzero()[0]  # a mask is far faster
        tree.rows[: len(rows)], tree.features[: len(features)], tree.pending[0] = rows, features, 0
        tree.nodes[0] = _ROOT
        work.stops[0] = len(rows)
        if work.planted_for != (total_weight, len(features)):  # seldom, within one ensemble
            work.planted_for = total_weight, len(features)
            work.first_state[0] = self._first_state(*work.planted_for)
        work.state[0] = work.first_state[0]

    def _first_state(self, total_weight: float, n_features: int) -> tuple[Any, ...]:
        settings, n_rows = self.settings, len(self.problem.targets)
        min_rows_leaf = _row_count(settings.min_samples_leaf, self._n_present)
        return (
            self.criterion,
            settings.splitter == "random",
            self.is_constrained,
            min(settings.max_depth or n_rows, n_rows),
            min(features_per_split(settings.max_features, n_features), n_features),
            min(settings.max_leaf_nodes or 0, n_rows + 1),
            max(_row_count(settings.min_samples_split, self._n_present), 2 * min_rows_leaf),
            min_rows_leaf,
            settings.min_weight_fraction_leaf * total_weight,
            self._as_cost(settings.min_impurity_decrease, total_weight),
            n_features,
            *(1, 1, 0, 0),  # one node, which is pending
        )

    def _harvest(self, work: _Workspace, weights: np.ndarray) -> Part:
        tree, out, targets = work.tree, work.harvest, self.problem.targets
        n_nodes = breadth_first(tree.left, work.order)
        n_splits, n_leaves = n_nodes // 2, n_nodes // 2 + 1
        categories = np.empty(work.state[0]["n_levels"], np.int32)
        count = read_nodes(tree, work.order[:n_nodes], self.ranks, self.problem, out, categories)
        splits, leaves = out.splits[:n_splits], out.leaves[:n_leaves]
        part = {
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
        leaves = work.harvest.leaves[: breadth_first(work.tree.left, work.order) // 2 + 1]
        starts, stops = work.tree.nodes["start"][leaves], work.tree.nodes["stop"][leaves]
        order = np.argsort(starts)
        result = np.full(len(work.tree.rows), -1)
        result[work.tree.rows[: stops.max()]] = np.repeat(order, (stops - starts)[order])
        return result

    def assemble(self, parts: list[Part]) -> Trees:
        return Trees(len(self._all_features), self.n_slots, self.level_counts, parts)
