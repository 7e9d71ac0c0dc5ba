"""The best class of each row. NumPy's `argmax` is slow along short rows, and uses one thread."""

import numpy as np

from briskit._runtime.compile import kernel
from briskit._runtime.threads import map_chunks


@kernel
def _write_argmax(scores: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(scores)):
        best, highest = 0, scores[i, 0]
        for k in range(1, scores.shape[1]):
            best = k if scores[i, k] > highest else best
            highest = scores[i, k] if scores[i, k] > highest else highest
        out[i] = best


def best_classes(classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """``classes[scores.argmax(axis=1)]``, for float scores without NaN."""
    if len(scores) < 5000 or scores.shape[1] > 32 or not scores.flags.c_contiguous:
        return classes.take(scores.argmax(axis=1))
    best = np.empty(len(scores), np.intp)
    map_chunks(lambda a, b: _write_argmax(scores[a:b], best[a:b]), len(scores), scores.shape[1])
    return classes.take(best)
