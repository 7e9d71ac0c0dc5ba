"""Trees packed for the prediction kernel, and the loop that feeds it blocks of rows."""

from typing import Any

import numpy as np

from briskit._engines.ranks import starts_of
from briskit._runtime.state import expect
from briskit._runtime.threads import checkpoint, parallel_map, thread_count
from briskit.tree._layout import Trees
from briskit.tree._router import PACKED_NODE, WALKERS, Packed, load_dense, pack, route, route_sparse

_BLOCK_KEYS = 2**17  # a megabyte, to stay in the cache
_ROUTES_PER_CALL = 2**21  # rows times trees
_ROUTES_PER_THREAD = 2**15
_ALL_COUNTED, _NO_SUMS, _NO_LEAVES = (np.empty((0, 0), kind) for kind in (bool, float, np.int64))


class Predictor:
    """Sums, over trees, what the leaves that rows reach predict.

    Parameters
    ----------
    trees : Trees
    entries : tuple of (sizes, slots, values), optional
        What the leaves are to add, in place of ``trees.leaf_entries()``.
    n_slots : int, optional
        The width of the sums, in place of ``trees.n_slots``.
    """

    def __init__(self, trees: Trees, entries: Any = None, n_slots: int | None = None) -> None:
        sizes, slots, values = trees.leaf_entries() if entries is None else entries
        feature = trees.feature.astype(np.int32)
        if max(len(feature), len(values)) >= 2**32:
            raise ValueError("These trees have over four billion nodes or leaf values.")
        is_used = np.zeros(trees.n_features + 1, bool)
        is_used[feature] = True
        self.n_trees, self.n_slots = len(trees), n_slots or trees.n_slots
        self._n_features = trees.n_features
        self._used = np.flatnonzero(is_used[:-1])
        self._places = np.full(trees.n_features, -1)
        self._places[self._used] = np.arange(len(self._used))
        self._levels = np.zeros(len(self._used), np.int64)
        if trees.level_counts is not None:
            self._levels[:] = trees.level_counts[self._used]
        counts = trees.category_counts()
        n_categorical = np.count_nonzero(self._levels[self._places[feature[feature >= 0]]])
        self._packed = Packed(
            roots=starts_of(trees.node_counts),
            nodes=np.empty(len(feature), PACKED_NODE),
            line_width=(2 * len(self._used) + 1).bit_length(),
            table=np.zeros(counts.sum() + 4 * n_categorical, np.int64),
            entry_starts=np.empty(len(feature) + 1, np.uint32),
            slots=slots.astype(np.uint32),
            values=np.ascontiguousarray(values, np.float64),
        )
        stored = (
            feature,
            np.ascontiguousarray(trees.threshold, np.float64),
            np.ascontiguousarray(trees.missing_left),
            trees.categories.astype(np.int64),
            sizes.astype(np.int32),
        )
        pack(stored, self._places, self._levels, self._packed)
        # Large trees are read from memory once a block, so their blocks are longer.
        longest = 8192 if len(feature) > 200 * len(trees) else 1024
        self._block_rows = int(np.clip(_BLOCK_KEYS // (len(self._used) + 1), 32, longest))

    def sums(
        self,
        X: Any,
        n_jobs: int | None = None,
        trees: range | None = None,
        out: np.ndarray | None = None,
        counted: np.ndarray = _ALL_COUNTED,
    ) -> np.ndarray:
        """Add the predictions of `trees` (all by default) to `out` (zeros by default).

        `counted`, of shape (len(trees), n_rows), picks the pairs that count.
        """
        sums = np.zeros((X.shape[0], self.n_slots)) if out is None else out
        expect(sums.shape == (X.shape[0], self.n_slots), "The outputs do not fit the leaves.")
        self._run(
            X, n_jobs, range(self.n_trees) if trees is None else trees, counted, sums, _NO_LEAVES
        )
        return sums

    def leaves(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """The node at which each row ends in each tree, of shape (n_rows, n_trees)."""
        leaves = np.empty((X.shape[0], self.n_trees), np.int64)
        self._run(X, n_jobs, range(self.n_trees), _ALL_COUNTED, _NO_SUMS, leaves)
        return leaves

    def _run(self, X: Any, n_jobs: int | None, trees: range, *arrays: np.ndarray) -> None:
        n_rows, n_features = X.shape
        if n_features != self._n_features:
            raise ValueError(f"X has {n_features} features, but the trees take {self._n_features}.")
        X = X if isinstance(X, np.ndarray) else X.tocsr()
        n_shares = n_rows * (len(trees) + 4) // _ROUTES_PER_THREAD
        if n_shares < 2:
            self._run_rows(X, 0, n_rows, trees, arrays)
            return
        n_threads = thread_count(n_jobs)  # rows are independent, so any cuts give the same bits
        n_shares = min(n_shares, n_threads * min(4, 1 + n_rows // (n_threads * 8192)), n_rows)
        cuts = [n_rows * share // n_shares for share in range(n_shares + 1)]
        parallel_map(
            lambda i: self._run_rows(X, cuts[i], cuts[i + 1], trees, arrays),
            range(n_shares),
            n_jobs,
        )

    def _run_rows(self, X: Any, first: int, stop: int, trees: range, arrays: Any) -> None:
        size = min(self._block_rows, stop - first, max(32, _ROUTES_PER_CALL // (len(trees) + 1)))
        is_dense = isinstance(X, np.ndarray)
        if not is_dense:  # its keys are scattered, so only more trees repay a longer block
            size = min(size, 16 * len(trees) + 16)
        shape = (
            2 * len(self._used) + 2,
            size + 8 * (size > 32),
        )  # the slack spreads lines over the cache
        keys = np.empty(shape, np.int64) if is_dense else np.zeros(shape, np.int64)
        at = np.empty(max(WALKERS, 1 << (size - 1).bit_length()), np.int64)
        active = np.empty(len(at), np.uint32)
        walk = self._packed, trees.start, trees.stop
        step = size if is_dense else size * max(1, _ROUTES_PER_CALL // (len(trees) + 30) // size)
        for start in range(first, stop, step):
            n_rows = min(step, stop - start)
            if is_dense:
                has_nan = load_dense(X, start, n_rows, self._used, self._levels, keys)
                route(*walk, keys, has_nan, start, n_rows, at, active, *arrays)
            else:
                matrix, blocks = (X.indptr, X.indices, X.data), (start, start + n_rows, size)
                route_sparse(*walk, matrix, self._places, blocks, (keys, at, active), arrays)
            if start + step < stop:
                checkpoint()
