"""What is learned about numbers, categories and words from the training rows of one fold."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri

from briskit._runtime.state import Storable, expect, expect_array, expect_indices

_KNOTS = np.linspace(0.005, 0.995, 100)
_ROWS_FOR_QUANTILES = 20_000
_MAX_PAIRED = 16
_PRIOR_ROWS = 10  # a level's mean is shrunk as if it had this many average rows more
INNER_FOLDS = 4


class NumberEncoder(Storable):
    """Fills gaps, and puts columns on one scale: by their spread, or by their ranks."""

    def __init__(self, numbers: np.ndarray) -> None:
        sample = numbers[:: max(1, len(numbers) // _ROWS_FOR_QUANTILES)]
        gaps = np.isnan(sample)
        last = np.maximum((~gaps).sum(axis=0) - 1, 0)
        positions = np.rint(np.outer(_KNOTS, last)).astype(np.intp)
        self.quantiles = np.nan_to_num(np.take_along_axis(np.sort(sample, axis=0), positions, 0))
        self.gappy = np.flatnonzero(gaps.any(axis=0))
        self.scale = np.ones(numbers.shape[1])
        deviations = self.scaled(numbers, limit=np.inf)
        largest = np.maximum(abs(deviations).max(axis=0), np.finfo(float).tiny)  # squares overflow
        spread = largest * (deviations / largest).std(axis=0)
        self.scale = np.where(spread > 0, spread, np.inf)

    def scaled(self, numbers: np.ndarray, limit: float = 1e3) -> np.ndarray:
        deviations = (numbers - self.quantiles[len(_KNOTS) // 2]) / self.scale
        return np.clip(np.where(np.isnan(deviations), 0, deviations), -limit, limit)

    def ranked(self, numbers: np.ndarray) -> np.ndarray:
        """Each column made roughly normal, which tames long tails and outliers."""
        result = np.clip(self.scaled(numbers), -4, 4)
        for j, quantiles in enumerate(self.quantiles.T):
            knots, groups = np.unique(quantiles, return_inverse=True)
            if len(knots) > 10:
                scores = np.bincount(groups, ndtri(_KNOTS)) / np.bincount(groups)
                result[:, j] = np.nan_to_num(np.interp(numbers[:, j], knots, scores))
        return result

    def gaps(self, numbers: np.ndarray) -> np.ndarray:
        return np.isnan(numbers[:, self.gappy])

    @property
    def paired(self) -> np.ndarray:
        """The columns with many values, if they are few enough to combine two by two."""
        varied = np.flatnonzero((np.diff(self.quantiles, axis=0) > 0).sum(axis=0) >= 8)
        return varied if len(varied) <= _MAX_PAIRED else varied[:0]

    def pairs(self, numbers: np.ndarray) -> np.ndarray:
        """Ratios of long-tailed amounts, and sums and differences of the rest.

        A tree needs many splits to follow a diagonal, and one once the diagonal is a column.
        """
        low, middle, high = self.quantiles[[0, len(_KNOTS) // 2, -1]]
        is_amount = (low > 0) & (high - middle > 2 * (middle - low))
        first, second = (self.paired[side] for side in np.triu_indices(len(self.paired), 1))
        ratio = is_amount[first] & is_amount[second]
        scaled = self.scaled(numbers)
        a, b = scaled[:, first[~ratio]], scaled[:, second[~ratio]]
        with np.errstate(all="ignore"):
            ratios = numbers[:, first[ratio]] / numbers[:, second[ratio]]
        return np.hstack([np.where(np.isfinite(ratios), ratios, np.nan), a + b, a - b])

    def _check_state(self) -> None:
        expect_array("quantiles", self.quantiles, np.float64, (len(_KNOTS), len(self.scale)))
        expect_indices("gappy", self.gappy, len(self.scale))


class CategoryEncoder(Storable):
    """One column's levels by how common they are, and the mean outcome of each."""

    def __init__(self, codes: np.ndarray, outcomes: np.ndarray) -> None:
        counts = np.bincount(codes, minlength=codes.max() + 2)  # the last is for any later code
        self.rank = np.argsort(np.argsort(-counts, kind="stable")).astype(np.int32)
        self.n_common = int((counts >= 3).sum())
        self.means = _level_means(codes, outcomes, len(counts))

    def _known(self, codes: np.ndarray) -> np.ndarray:
        return np.minimum(codes, len(self.rank) - 1)

    def ranks(self, codes: np.ndarray, limit: int) -> np.ndarray:
        """0 for the commonest level, and so on; the rare and those past `limit` share a rank."""
        return np.minimum(self.rank[self._known(codes)], min(self.n_common, limit))

    def one_hot(self, codes: np.ndarray, limit: int) -> np.ndarray:
        return self.ranks(codes, limit)[:, None] == np.arange(min(self.n_common, limit))

    def outcome_means(self, codes: np.ndarray) -> np.ndarray:
        return self.means[self._known(codes)]

    def cross_fitted_means(
        self, codes: np.ndarray, outcomes: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        """Means for the training rows, each from the other inner folds: never from its own y."""
        result = np.empty_like(outcomes)
        for fold in range(INNER_FOLDS):
            own = folds == fold
            result[own] = _level_means(codes[~own], outcomes[~own], len(self.rank))[codes[own]]
        return result

    def _check_state(self) -> None:
        expect_array("means", self.means, np.float64, (len(self.rank), None))
        expect_indices("rank", self.rank, len(self.rank))
        expect(0 <= self.n_common <= len(self.rank), "n_common is out of range")


def _level_means(codes: np.ndarray, outcomes: np.ndarray, n_levels: int) -> np.ndarray:
    """The outcomes are centred, so shrinking towards zero is shrinking towards the average."""
    sums = np.column_stack([np.bincount(codes, outcome, n_levels) for outcome in outcomes.T])
    return sums / (np.bincount(codes, minlength=n_levels)[:, None] + _PRIOR_ROWS)


class WordEncoder(Storable):
    """Tf-idf over the hashed words that more than one training document holds."""

    def __init__(self, counts: Any, limit: int) -> None:
        frequency = np.bincount(counts.indices, minlength=counts.shape[1])
        kept = np.flatnonzero(frequency >= 2)
        kept = kept[np.argsort(-frequency[kept], kind="stable")[:limit]]
        self.buckets = np.union1d(kept, [0]).astype(np.int32)  # never empty
        idf = np.log((1 + counts.shape[0]) / (1 + frequency[self.buckets])) + 1
        self.idf = idf.astype(np.float32)

    def weights(self, counts: Any) -> Any:
        kept = sp.csr_array(counts)[:, self.buckets]
        kept.data = (1 + np.log(kept.data)) * self.idf[kept.indices]
        lengths = np.sqrt(kept.power(2).sum(axis=1))
        kept.data /= np.repeat(lengths, np.diff(kept.indptr))
        return kept

    def _check_state(self) -> None:
        expect_array("idf", self.idf, np.float32, self.buckets.shape)
        expect_indices("buckets", self.buckets, 2**31)
