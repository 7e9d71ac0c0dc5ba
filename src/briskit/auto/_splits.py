"""Which rows are held out for the verdict, and how the others are cut into folds."""

from dataclasses import dataclass

import numpy as np

from briskit.auto._preparation import Sample

N_FOLDS = 5
MIN_GROUPS = 10
_HELD_OUT_SHARE = 0.2
_MAX_HELD_OUT = 100_000
_MIN_CLASS_GROUPS = 3  # one to learn from, one to tune on and one to judge by

Fold = tuple[np.ndarray, np.ndarray]  # training rows, validation rows


def merge_groups(*keys: np.ndarray) -> np.ndarray:
    """Group numbers under which rows that share any of their keys are together."""
    codes = [np.unique(key, return_inverse=True)[1] for key in keys]
    if len(codes) == 1:
        return codes[0]
    from scipy.sparse import coo_array, csgraph

    first, second = codes[0], codes[1] + codes[0].max() + 1
    links = coo_array((np.ones(len(first)), (first, second)), shape=(second.max() + 1,) * 2)
    return csgraph.connected_components(links, directed=False)[1][first]


@dataclass
class Splitter:
    """Stratified splits that keep groups whole or, given `times`, splits that look forward."""

    sample: Sample
    times: np.ndarray | None
    seed: int

    def rare_classes(self) -> np.ndarray:
        """Classes with too few groups to validate. Their rows always train."""
        if not self.sample.n_classes:
            return np.array([], int)
        pairs = np.unique(self.sample.groups * self.sample.n_classes + self.sample.y)
        sizes = np.bincount(pairs % self.sample.n_classes, minlength=self.sample.n_classes)
        return np.flatnonzero(sizes < _MIN_CLASS_GROUPS)

    def hold_out(self) -> Fold:
        n_rows = len(self.sample)
        share = min(_HELD_OUT_SHARE, _MAX_HELD_OUT / n_rows)
        return self._cut(np.arange(n_rows), 1 - share, 1, self.seed)

    def folds(self, rows: np.ndarray) -> list[Fold]:
        """Folds of some rows. Forward folds cover the later half, the latest first."""
        edges = np.linspace(1, 0 if self.times is None else 0.5, N_FOLDS + 1)
        cuts = (self._cut(rows, edges[i + 1], edges[i], self.seed + 1) for i in range(N_FOLDS))
        return [(train, test) for train, test in cuts if len(train) and len(test)]

    def subset(self, rows: np.ndarray, size: int) -> np.ndarray:
        """About `size` of the rows: a stratified sample, or the latest."""
        if size >= len(rows):
            return rows
        if self.times is not None:
            return np.sort(rows[np.argsort(self.times[rows], kind="stable")[-size:]])
        places = _stratified_places(self._strata(rows), np.arange(len(rows)), self.seed + 2)
        return rows[(places < size / len(rows)) | np.isin(self.sample.y[rows], self.rare_classes())]

    def _cut(self, rows: np.ndarray, start: float, stop: float, seed: int) -> Fold:
        """Line the rows up from 0 to 1, and validate on those from `start` to `stop`."""
        groups = self.sample.groups[rows]
        if self.times is None:
            places = _stratified_places(self._strata(rows), groups, seed)
            always = np.isin(groups, groups[np.isin(self.sample.y[rows], self.rare_classes())])
            test = (start <= places) & (places < stop) & ~always
            return rows[~test], rows[test]
        times = self.times[rows]
        places = np.searchsorted(np.sort(times), times) / len(rows)  # equal times stay together
        start = min(start, places.max()) if stop == 1 else start
        test = (start <= places) & (places < stop)
        return rows[(places < start) & ~np.isin(groups, groups[test])], rows[test]

    def _strata(self, rows: np.ndarray) -> np.ndarray:
        y = self.sample.y[rows]
        if self.sample.n_classes:
            return y
        return np.searchsorted(np.quantile(y, np.linspace(0, 1, 11)[1:-1]), y)


def _stratified_places(strata: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """A random place in [0, 1) for each group, spread evenly within every stratum."""
    generator = np.random.default_rng(seed)
    _, groups = np.unique(groups, return_inverse=True)
    # A mixed group counts for its rarest stratum, which needs the even spread most.
    commonest_first = np.argsort(-np.bincount(strata)[strata], kind="stable")
    stratum = np.empty(groups.max() + 1, np.intp)
    stratum[groups[commonest_first]] = strata[commonest_first]
    order = generator.permutation(len(stratum))
    order = order[np.argsort(stratum[order], kind="stable")]
    sizes, sorted_strata = np.bincount(stratum), stratum[order]
    position = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[sorted_strata]
    places = np.empty(len(order))
    places[order] = (position + generator.random(len(sizes))[sorted_strata]) / sizes[sorted_strata]
    return places[groups]
