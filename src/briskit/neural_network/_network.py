"""A network's matrices, packed into flat arrays so that one compiled kernel serves any depth.

Layer 0 is the input. Every layer has an extra unit that always holds 1, so the biases are simply
the last row of each weight matrix. Rows are padded with zeros to a *pitch*: whole vectors, and an
odd number of them, so that a column spreads over the whole cache.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from briskit._runtime.compile import inlined
from briskit._runtime.tiles import Place, matrix_view

BAND = 16  # values in the longest vector, and rows of weights that are updated at a time
_CACHE_LINE = 64
_SIZE, _PITCH, _WEIGHTS_AT, _TRANSPOSE_AT, _UNITS_AT = range(5)  # the columns of a layout


class Functions(NamedTuple):
    """What the units compute, as codes from `_units`."""

    hidden: int
    output: int
    loss: int
    dropout: float


class Network(NamedTuple):
    """The weights, and room to pass a batch of up to `capacity` rows through them."""

    layout: np.ndarray
    weights: np.ndarray
    transposes: np.ndarray
    activations: np.ndarray
    deltas: np.ndarray
    capacity: int
    functions: Functions


@inlined
def last_layer(net: Network) -> int:
    return len(net.layout) - 1


@inlined
def n_units(net: Network, layer: int) -> int:
    return net.layout[layer, _SIZE]


@matrix_view
def like_weights(layout: np.ndarray, flat: np.ndarray, layer: int) -> Place:
    """A layer's matrix in any array that is laid out as the weights are."""
    return flat, layout[layer, _WEIGHTS_AT], layout[layer, _SIZE] + 1, layout[layer + 1, _PITCH]


@matrix_view
def weights(net: Network, layer: int) -> Place:
    """From a layer's units (rows) to those of the next (columns)."""
    at = net.layout
    return net.weights, at[layer, _WEIGHTS_AT], at[layer, _SIZE] + 1, at[layer + 1, _PITCH]


@matrix_view
def transposed_weights(net: Network, layer: int) -> Place:
    """A hidden layer's `weights`, transposed."""
    at = net.layout
    return net.transposes, at[layer, _TRANSPOSE_AT], at[layer + 1, _SIZE], at[layer, _PITCH]


@matrix_view
def activations(net: Network, layer: int, first: int, last: int) -> Place:
    """The values of a layer's units (columns) for a range of the batch's rows."""
    start, pitch = net.layout[layer, _UNITS_AT] * net.capacity, net.layout[layer, _PITCH]
    return net.activations, start + first * pitch, last - first, pitch


@matrix_view
def deltas(net: Network, layer: int, first: int, last: int) -> Place:
    """The derivatives of the loss by the net inputs of the same units."""
    start, pitch = net.layout[layer, _UNITS_AT] * net.capacity, net.layout[layer, _PITCH]
    return net.deltas, start + first * pitch, last - first, pitch


def aligned_zeros(size: int, dtype: Any) -> np.ndarray:
    n_bytes = size * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    first = -memory.ctypes.data % _CACHE_LINE
    return memory[first : first + n_bytes].view(dtype)


def _whole_bands(count: int) -> int:
    return -(-count // BAND) * BAND


class Packing:
    """Where each matrix of a network with these layer sizes lies."""

    def __init__(self, sizes: Sequence[int], dtype: Any) -> None:
        self.sizes, self.dtype = list(sizes), np.dtype(dtype)
        self.pitches = [_whole_bands(size + 1) | BAND for size in sizes]
        self.n_weights = sum((a + 1) * b for a, b in pairwise(sizes))
        self.length = self._transposed_length = 0
        self.places = []
        for layer, (size, pitch) in enumerate(zip(sizes, self.pitches, strict=True)):
            units_at = sum(self.pitches[layer + 1 :])  # the input comes last, as it may be left out
            self.places.append((size, pitch, self.length, self._transposed_length, units_at))
            if layer + 1 < len(sizes):
                self.length += _whole_bands(size + 1) * self.pitches[layer + 1]
                self._transposed_length += _whole_bands(sizes[layer + 1]) * pitch * (layer > 0)
        self.layout = np.array(self.places, np.int64)

    def zeros(self) -> np.ndarray:
        """A flat array that is laid out as the weights are."""
        return aligned_zeros(self.length, self.dtype)

    def matrices(self, flat: np.ndarray) -> list[np.ndarray]:
        """Views of such an array without its padding, each of shape (n_inputs + 1, n_outputs)."""
        return [
            flat[start : start + (n_in + 1) * pitch].reshape(-1, pitch)[:, :n_out]
            for (n_in, _, start, *_), (n_out, pitch, *_) in pairwise(self.places)
        ]

    def transpose(self, coefs: Sequence[np.ndarray], transposes: np.ndarray) -> None:
        """Fill in the `transposed_weights` of a network."""
        for coef, (n_in, pitch, _, start, _) in zip(coefs[1:], self.places[1:], strict=False):
            rows = transposes[start : start + coef.shape[1] * pitch].reshape(-1, pitch)
            rows[:, :n_in] = coef.T

    def network(
        self, flat: np.ndarray, functions: Functions, capacity: int, sparse: bool, learns: bool
    ) -> Network:
        """A network around the weights `flat`. Sparse rows are read in place, and need no room."""
        inner = capacity * sum(self.pitches[1:])
        return Network(
            self.layout,
            flat,
            aligned_zeros(self._transposed_length, self.dtype) if learns else flat[:0],
            aligned_zeros(inner + capacity * self.pitches[0] * (not sparse), self.dtype),
            aligned_zeros(inner, self.dtype) if learns else flat[:0],
            capacity,
            functions,
        )


class PackedWeights:
    """Weights as kernels read them. `coefs` and `intercepts` are views, so edits reach them."""

    def __init__(self, packing: Packing) -> None:
        self.packing, self.flat = packing, packing.zeros()
        matrices = packing.matrices(self.flat)
        self.coefs, self.intercepts = [m[:-1] for m in matrices], [m[-1] for m in matrices]

    @classmethod
    def copy_of(cls, coefs: Sequence[Any], intercepts: Sequence[Any]) -> "PackedWeights":
        packed = cls(Packing(layer_sizes(coefs, intercepts), weight_dtype(coefs)))
        for view, values in zip(
            packed.coefs + packed.intercepts, [*coefs, *intercepts], strict=True
        ):
            view[...] = values
        return packed

    def holds(self, coefs: Sequence[Any], intercepts: Sequence[Any]) -> bool:
        """Whether these are still the very views, and not arrays that a user put in their place."""
        return list(map(id, [*coefs, *intercepts])) == list(map(id, self.coefs + self.intercepts))


def weight_dtype(coefs: Sequence[Any]) -> type:
    return np.float32 if np.asarray(coefs[0]).dtype == np.float32 else np.float64


def layer_sizes(coefs: Sequence[Any], intercepts: Sequence[Any]) -> list[int]:
    """The number of units in each layer, from the input to the output."""
    sizes = [len(coefs[0]), *map(np.size, intercepts)]
    if list(map(np.shape, coefs)) != list(pairwise(sizes)) or 0 in sizes:
        raise ValueError("The shapes of coefs_ and intercepts_ do not fit together.")
    return sizes
