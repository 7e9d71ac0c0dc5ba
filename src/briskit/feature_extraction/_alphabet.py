"""Terms in alphabetical order. UTF-8 sorts by its bytes as Python's strings do by characters."""

import numpy as np

from briskit._runtime.compile import kernel
from briskit._runtime.threads import checkpoint
from briskit.feature_extraction._spans import Spans


@kernel
def _make_keys(
    text: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    depth: int,
    width: int,
    keys: np.ndarray,
) -> None:
    """Append to each key the term's next `width` bytes, and how many of those it really has."""
    for i in range(len(starts)):
        key, start = keys[i], starts[i] + depth
        for at in range(start, start + width):
            key = key << 8 | (np.int64(text[at]) if at < stops[i] else 0)
        keys[i] = key << 3 | min(stops[i] - start, width)


def alphabetical_order(terms: Spans) -> np.ndarray:
    """The permutation that sorts distinct terms: by their first bytes, and ties by the next."""
    order = np.arange(len(terms.starts))
    places, groups, depth = order.copy(), np.zeros(len(order), np.int64), 0
    while len(places):
        checkpoint()
        tied, width = order[places], (60 - int(groups[-1]).bit_length()) // 8
        _make_keys(terms.text, terms.starts[tied], terms.stops[tied], depth, width, groups)
        ranking = groups.argsort()
        order[places], keys = tied[ranking], groups[ranking]
        opens = np.ones(len(keys) + 1, bool)  # whether a key differs from the one before
        opens[1:-1] = keys[1:] != keys[:-1]
        still_tied = ~(opens[:-1] & opens[1:])
        places, groups, depth = places[still_tied], opens[:-1][still_tied].cumsum(), depth + width
    return order
