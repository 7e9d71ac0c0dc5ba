"""The gradient of a plain stack of dense layers, without autograd.

For a small network, recording and walking the graph takes longer than the arithmetic. A stack
of ``Linear`` layers and activations always has the same graph, so its backward pass is a loop.
It runs on NumPy's views of the tensors, whose operations start sooner than PyTorch's.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from briskit.deep._targets import Amounts, Classes
from briskit.deep._wide import MIN_WEIGHTS, WideLinear

ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh}
_MAX_WORK = 1e7  # multiplications in a forward pass; past this, PyTorch's threads gain more
# An activation in place, and its slope in terms of its value.
_RULES: dict[type, tuple[Callable[..., np.ndarray], Callable[..., np.ndarray]]] = {
    nn.ReLU: (lambda z: np.maximum(z, 0, out=z), lambda a: a > 0),
    nn.Sigmoid: (lambda z: expit(z, out=z), lambda a: a * (1 - a)),
    nn.Tanh: (lambda z: np.tanh(z, out=z), lambda a: 1 - a * a),
}


def dense_layers(sizes: Sequence[int], activation: str, dropout: float) -> list[nn.Module]:
    """Layers from ``sizes[0]`` inputs to ``sizes[-1]`` outputs, with no activation at the end."""
    layers: list[nn.Module] = []
    for n_inputs, n_outputs in pairwise(sizes):
        if layers:
            layers += [ACTIVATIONS[activation](), *[nn.Dropout(dropout)] * (dropout > 0)]
        linear = WideLinear if n_inputs * n_outputs >= MIN_WEIGHTS else nn.Linear
        layers.append(linear(n_inputs, n_outputs))
    return layers


def _has_hooks(network: nn.Module) -> bool:
    return any(
        hooks
        for part in (*network.modules(), *network.parameters())
        for name in ("forward", "forward_pre", "backward", "backward_pre")
        if (hooks := getattr(part, f"_{name}_hooks", None))
    )


def _cross_entropy(logits: np.ndarray, classes: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean loss, and its gradient: the probabilities, less one at the true class."""
    n_rows = len(classes)
    true = classes * n_rows + np.arange(n_rows)
    logits -= np.maximum.reduce(logits)
    delta = np.exp(logits)
    totals = np.add.reduce(delta)
    loss = np.add.reduce(np.log(totals) - logits.take(true))
    delta /= totals
    delta.ravel()[true] -= 1
    delta /= n_rows
    return float(loss) / n_rows, delta


def _squared_error(outputs: np.ndarray, amounts: np.ndarray) -> tuple[float, np.ndarray]:
    errors = outputs - amounts.T
    return float(np.vdot(errors, errors)) / errors.size, errors * (2 / errors.size)


class DenseGradient:
    def __init__(self, layers: list[nn.Module], target: Classes | Amounts) -> None:
        linear = layers[::2]
        self._weights = [layer.weight.detach().numpy() for layer in linear]
        self._biases = [layer.bias.detach().numpy() for layer in linear]
        self._gradients = [
            torch.empty_like(x) for layer in linear for x in (layer.weight, layer.bias)
        ]
        self._slots = [gradient.numpy() for gradient in self._gradients]
        self._rules = [_RULES[type(layer)] for layer in layers[1::2]]
        self._loss = _cross_entropy if isinstance(target, Classes) else _squared_error

    @classmethod
    def of(
        cls, network: nn.Module, target: Classes | Amounts, inputs: Tensor
    ) -> "DenseGradient | None":
        """None unless the network is exactly such a stack, and a batch like `inputs` is small."""
        if type(network) is not nn.Sequential or _has_hooks(network):
            return None
        layers = list(network)
        if type(layers[0]) is nn.Flatten and (layers[0].start_dim, layers[0].end_dim) == (1, -1):
            del layers[0]
        elif inputs.ndim != 2:
            return None
        trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
        is_stack = (
            len(trained) == len(layers) + 1
            and all(parameter.is_cpu and parameter.is_contiguous() for parameter in trained)
            and len(inputs) * sum(parameter.numel() for parameter in trained) < _MAX_WORK
            and all(type(layer) is nn.Linear for layer in layers[::2])
            and all(type(layer) in _RULES for layer in layers[1::2])
            and layers[-1].out_features == target.width
        )
        return cls(layers, target) if is_stack else None

    @np.errstate(all="ignore")  # the loop reports divergence
    def __call__(self, inputs: Tensor, targets: Tensor) -> tuple[float, list[Tensor | None]]:
        """The loss, and its gradient for each weight and bias in turn."""
        rows = inputs.numpy()
        values = [
            rows.reshape(len(rows), -1).T
        ]  # a column for each row: sums then run along memory
        for layer, weight in enumerate(self._weights):
            sums = weight @ values[-1]
            sums += self._biases[layer][:, None]
            values.append(self._rules[layer][0](sums) if layer < len(self._rules) else sums)
        loss, delta = self._loss(values.pop(), targets.numpy())

        for layer in reversed(range(len(values))):
            np.matmul(delta, values[layer].T, out=self._slots[2 * layer])
            np.add.reduce(delta, axis=1, out=self._slots[2 * layer + 1])
            if layer:
                delta = self._weights[layer].T @ delta
                delta *= self._rules[layer - 1][1](values[layer])
        return loss, self._gradients
