"""Passes over a CSR matrix of counts: document frequencies, weights and the norms of rows."""

import math
from typing import Any

import numpy as np

from briskit._runtime.compile import kernel
from briskit._runtime.threads import checkpoint, chunks, map_chunks

_POWERS = {None: 0, "l1": 1, "l2": 2}
NO_IDF = np.empty(0)


@kernel
def _count_documents(data: np.ndarray, indices: np.ndarray, frequencies: np.ndarray) -> None:
    for i in range(len(data)):
        frequencies[np.uint64(indices[i])] += data[i] != 0


def document_frequencies(X: Any) -> np.ndarray:
    frequencies = np.zeros(X.shape[1], np.int64)
    for start, stop in chunks(X.nnz, 1):
        _count_documents(X.data[start:stop], X.indices[start:stop], frequencies)
        checkpoint()
    return frequencies


@kernel(reassociate=True)
def _sum_of_powers(row: np.ndarray, power: int, unit: float) -> float:
    total = 0.0
    for i in range(len(row)):
        size = abs(row[i]) / unit if unit != 1 else abs(np.float64(row[i]))
        total += size * size if power == 2 else size
    return total


@kernel
def _weigh(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    sublinear: bool,
    idf: np.ndarray,
    power: int,
) -> bool:
    for document in range(len(indptr) - 1):
        row = data[indptr[document] : indptr[document + 1]]
        columns = indices[indptr[document] : indptr[document + 1]]
        for i in range(len(row) if sublinear else 0):
            if row[i] != 0 and row[i] != 1:
                row[i] = 1 + math.log(row[i])
        for i in range(len(row) if len(idf) else 0):
            row[i] *= idf[np.uint64(columns[i])]
        unit = np.float64(1)
        total = _sum_of_powers(row, power, unit)
        if not 1e-280 < total < 1e280:  # the squares may have left the range of floats
            unit = np.float64(5e-324)
            for i in range(len(row)):
                unit = max(unit, abs(row[i]))
            total = _sum_of_powers(row, power, unit)
        if not total < math.inf:
            return False
        if power and total > 0:
            length = unit * (math.sqrt(total) if power == 2 else total)
            for i in range(len(row)):
                row[i] /= length
    return True


def weigh(X: Any, norm: str | None, idf: np.ndarray = NO_IDF, sublinear: bool = False) -> Any:
    """Turn a writable float matrix of counts into weights, in place, and return it."""
    data, indices, indptr = X.data, X.indices, X.indptr

    def weigh_rows(start: int, stop: int) -> bool:
        return _weigh(data, indices, indptr[start : stop + 1], sublinear, idf, _POWERS[norm])

    if not all(map_chunks(weigh_rows, X.shape[0], 10 + 3 * len(data) / max(1, X.shape[0]))):
        raise ValueError(
            "A weight is not finite. Either sublinear_tf=True met a negative count, "
            "or smooth_idf=False met a term that no fitted document has."
        )
    return X
