"""t-SNE's input probabilities: a Gaussian over each row's neighbours, of a given perplexity."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from briskit._engines.elementary import exp
from briskit._runtime.compile import kernel
from briskit._runtime.threads import map_chunks


@kernel(reassociate=True)
def _fit_gaussians(squared: np.ndarray, entropy: float, out: np.ndarray) -> None:
    """Bisect on each row's precision until its probabilities have this entropy."""
    for row in range(len(out)):
        gaps, p = squared[row], out[row]
        low, high, precision = 0.0, math.inf, 1.0
        for _ in range(200):
            total, moment = 0.0, 0.0
            for j in range(len(p)):
                p[j] = exp(-precision * gaps[j])
                total += p[j]
                moment += p[j] * gaps[j]
            excess = math.log(total) + precision * moment / total - entropy
            if abs(excess) < 1e-5 or moment == 0:
                break
            low, high = (precision, high) if excess > 0 else (low, precision)
            precision = 2 * precision if high == math.inf else (low + high) / 2
        for j in range(len(p)):
            p[j] /= total


def conditional_probabilities(distances: np.ndarray, perplexity: float) -> np.ndarray:
    """From each row's distances to its neighbours, nearest first, to probabilities of them."""
    # Neither the units nor a common term change the result, so take both out.
    unit = distances[:, [min(int(perplexity), distances.shape[1] - 1)]]
    unit = np.where(unit > 0, unit, distances[:, -1:])
    squared = np.square(np.minimum(distances / np.where(unit > 0, unit, 1), 1e100))
    squared -= squared[:, :1].copy()
    out, entropy = np.empty_like(squared), math.log(perplexity)
    map_chunks(
        lambda a, b: _fit_gaussians(squared[a:b], entropy, out[a:b]), len(out), 20 * out.shape[1]
    )
    return out


def joint_probabilities(distances: np.ndarray, neighbors: np.ndarray, perplexity: float) -> Any:
    """A symmetric CSR array that sums to one."""
    n_rows, k = neighbors.shape
    values = (conditional_probabilities(distances, perplexity) / (2 * n_rows)).astype(np.float32)
    values[values < 1e-20] = 0  # they would move nothing, and subnormal numbers are slow
    starts = np.arange(0, neighbors.size + 1, k)
    conditional = sp.csr_array((values.ravel(), neighbors.ravel(), starts), (n_rows, n_rows))
    return conditional + conditional.T
