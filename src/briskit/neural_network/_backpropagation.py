"""Backpropagation: the chain rule, arranged so that nothing is computed twice.

Each row of a matrix is an example. A[0] is the input, and W[l] holds the weights from layer l to
layer l + 1. Every A[l] has a last column of ones, so the last row of W[l] is the biases.

The **forward pass** computes each layer's net inputs Z and activations A from the layer before:

    Z[l + 1] = A[l] @ W[l]                A[l + 1] = f(Z[l + 1])

To learn, we need the derivative of the loss by every weight. A weight acts on the loss only
through the net input that it feeds, so first we find D[l], the derivative of the loss by Z[l].
At the output the loss gives it directly, usually as ``A - Y``. A hidden unit acts through all the
units of the next layer, so the **backward pass** adds up their derivatives, along the same
weights in reverse, and multiplies by the slope of the unit's own function:

    D[l] = (D[l + 1] @ W[l].T) * f'(Z[l])

Raising W[l][i, j] raises Z[l + 1][:, j] in proportion to A[l][:, i]. Summed over the examples,
the **gradient** is therefore:

    G[l] = A[l].T @ D[l + 1]

So all derivatives together cost three matrix products a layer, where a prediction costs one.
"""

from typing import NamedTuple

import numpy as np

from briskit._engines.blocks import Source
from briskit._runtime.compile import inlined
from briskit._runtime.vector import prefetch
from briskit.neural_network._network import (
    Network,
    activations,
    deltas,
    last_layer,
    n_units,
    transposed_weights,
    weights,
)
from briskit.neural_network._products import (
    product,
    sparse_product,
    sparse_transposed_product,
    transposed_product,
)
from briskit.neural_network._units import activate, drop_out, multiply_by_slopes, row_loss


class Examples(NamedTuple):
    """Rows to learn from. The functions below take the numbers of those that are in a batch."""

    X: Source
    targets: np.ndarray  # a column for each output, or one column of class numbers
    weights: np.ndarray  # empty if all are 1


@inlined
def forward(
    net: Network, X: Source, batch: np.ndarray, first: int, last: int, streams: np.ndarray
) -> None:
    """Fill in rows `first` to `last` of every A. `streams` are the randomness of dropout."""
    rows, sparse = batch[first:last], len(X.starts) > 0
    if not sparse:
        _copy_inputs(X, rows, activations(net, 0, first, last))
    for layer in range(1, last_layer(net) + 1):
        units, width = activations(net, layer, first, last), n_units(net, layer)
        if layer == 1 and sparse:
            sparse_product(X, rows, weights(net, 0), width, units)
        else:
            product(activations(net, layer - 1, first, last), weights(net, layer - 1), width, units)
        hidden = layer < last_layer(net)
        activate(net.functions.hidden if hidden else net.functions.output, units, width)
        if hidden and net.functions.dropout > 0:
            drop_out(net.functions.dropout, units, width, streams[first:last])
        for i in range(len(units)):
            units[i, width] = 1  # the unit that carries the next layer's biases


@inlined
def compare(
    net: Network, examples: Examples, batch: np.ndarray, first: int, last: int, losses: np.ndarray
) -> None:
    """After `forward`: find each row's loss, and the last layer's D."""
    layer, functions = last_layer(net), net.functions
    outputs, errors = activations(net, layer, first, last), deltas(net, layer, first, last)
    for i in range(last - first):
        row, output = batch[first + i], outputs[i, : n_units(net, layer)]
        weight = examples.weights[row] if len(examples.weights) else 1.0
        losses[first + i] = row_loss(
            functions.loss, functions.output, output, examples.targets[row], weight, errors[i]
        )


@inlined
def backward(net: Network, first: int, last: int) -> None:
    """After `compare`: fill in the same rows of every hidden layer's D."""
    for layer in range(last_layer(net) - 1, 0, -1):
        errors, width = deltas(net, layer, first, last), n_units(net, layer)
        product(deltas(net, layer + 1, first, last), transposed_weights(net, layer), width, errors)
        units = activations(net, layer, first, last)
        multiply_by_slopes(net.functions.hidden, net.functions.dropout, units, errors)
        for i in range(len(errors)):
            errors[i, width] = 0  # nothing feeds the constant unit


@inlined
def gradient(
    net: Network,
    X: Source,
    batch: np.ndarray,
    layer: int,
    first: int,
    cursors: np.ndarray,
    out: np.ndarray,
) -> None:
    """After `backward` on the whole batch: write rows of a layer's G, from `first` on, to `out`."""
    errors, width = deltas(net, layer + 1, 0, len(batch)), n_units(net, layer + 1)
    if layer == 0 and len(X.starts):
        sparse_transposed_product(X, batch, cursors, first, errors, width, out)
    else:
        transposed_product(activations(net, layer, 0, len(batch)), first, errors, width, out)


@inlined
def _copy_inputs(X: Source, rows: np.ndarray, inputs: np.ndarray) -> None:
    width = X.n_columns
    for i in range(len(rows)):
        ahead = rows[min(i + 4, len(rows) - 1)] * width  # shuffled rows are seldom in the cache
        for j in range(0, width, 64 // inputs.itemsize):
            prefetch(X.values, ahead + j)
        row = X.values[rows[i] * width :]
        for j in range(width):
            inputs[i, j] = row[j]
        inputs[i, width] = 1
