"""What units compute: activation functions, dropout and losses, each beside its derivative.

Each function takes a matrix with a row for each example and a column for each unit. Loops over
all its values, the padding included, are the ones that the compiler vectorises best.
"""

import numpy as np

from briskit._engines.elementary import exp, log
from briskit._runtime.compile import inlined
from briskit._runtime.random import random_bits

IDENTITY, LOGISTIC, TANH, RELU, EXP, SOFTMAX = range(6)
ACTIVATIONS = {
    "identity": IDENTITY,
    "logistic": LOGISTIC,
    "tanh": TANH,
    "relu": RELU,
    "exp": EXP,
    "softmax": SOFTMAX,
}
SQUARED_ERROR, LOG_LOSS, POISSON = range(3)
LOSSES = {"squared_error": SQUARED_ERROR, "log_loss": LOG_LOSS, "poisson": POISSON}


@inlined
def activate(function: int, units: np.ndarray, width: int) -> None:
    """Replace each net input z by its activation f(z)."""
    real, values = units.dtype.type, units.flat
    if function == RELU:
        for at in range(units.size):
            values[at] = real(0) if values[at] < 0 else values[at]
    elif function == LOGISTIC:
        for at in range(units.size):
            values[at] = real(1) / (real(1) + exp(-values[at]))
    elif function == TANH:
        for at in range(units.size):
            z = values[at]
            s = z * z  # near zero the usual form cancels, and the series takes over
            series = z + z * s * (real(-1 / 3) + s * (real(2 / 15) + s * real(-17 / 315)))
            values[at] = series if s < real(2**-12) else real(1) - real(2) / (exp(z + z) + real(1))
    elif function != IDENTITY:
        if function == SOFTMAX:
            _subtract_largest(units, width)  # changes no probability, and prevents overflow
        for at in range(units.size):
            values[at] = exp(values[at])
        if function == SOFTMAX:
            _normalise(units, width)


@inlined
def _subtract_largest(units: np.ndarray, width: int) -> None:
    for i in range(len(units)):
        largest = units[i, 0]
        for j in range(width):
            largest = units[i, j] if units[i, j] > largest else largest
        for j in range(units.shape[1]):
            units[i, j] -= largest


@inlined
def _normalise(units: np.ndarray, width: int) -> None:
    for i in range(len(units)):
        total = 0.0
        for j in range(width):
            total += units[i, j]
        share = units.dtype.type(1 / total)
        for j in range(units.shape[1]):
            units[i, j] *= share


@inlined
def multiply_by_slopes(
    function: int, dropout: float, units: np.ndarray, derivatives: np.ndarray
) -> None:
    """Multiply derivatives by f'(z), which each f gives cheaply in terms of a = f(z)."""
    real, values, results = units.dtype.type, units.flat, derivatives.flat
    kept, scale = real(1 - dropout), real(1 / (1 - dropout))
    for at in range(units.size):
        a, slope = values[at] * kept, real(1)  # a as it was before dropout scaled it
        slope = a * (real(1) - a) if function == LOGISTIC else slope
        slope = real(1) - a * a if function == TANH else slope
        silent = (a == 0) & ((function == RELU) | (dropout > 0))
        results[at] *= real(0) if silent else slope * scale


@inlined
def drop_out(dropout: float, units: np.ndarray, width: int, streams: np.ndarray) -> None:
    """Silence a random share of the units, and scale the rest up so that the mean is unchanged."""
    real, word = units.dtype.type, np.uint32
    threshold, scale = word(dropout * 2.0**32), real(1 / (1 - dropout))
    for i in range(len(units)):
        key = word(random_bits(streams[i]))
        for j in range(width):  # unlike a draw from the stream, a hash of j vectorises
            bits = word(key + word(j) * word(0x9E3779B9))
            bits = word((bits ^ (bits >> word(16))) * word(0x85EBCA6B))
            bits = word((bits ^ (bits >> word(13))) * word(0xC2B2AE35))
            units[i, j] *= real(0) if bits < threshold else scale


@inlined
def row_loss(
    loss: int,
    function: int,
    outputs: np.ndarray,
    targets: np.ndarray,
    weight: float,
    deltas: np.ndarray,
) -> float:
    """One example's weighted loss. Fills in its derivatives by the outputs' net inputs.

    Three pairs of a loss and an output function share the derivative ``output - target``, because
    the slope of the one cancels that of the other: squared error with the identity, cross-entropy
    with the logistic or softmax, and Poisson deviance with exp.

    A single target for several outputs is the number of a class, and stands for its one-hot code.
    """
    real, total = outputs.dtype.type, 0.0
    least = np.finfo(outputs.dtype).eps  # a floor for probabilities, to keep the loss finite
    coded = len(targets) < len(outputs)
    for j in range(len(outputs)):
        deltas[j] = real(weight) * (outputs[j] - (real(0) if coded else targets[j]))
    if coded:
        deltas[int(targets[0])] -= real(weight)
    if function == SOFTMAX:
        return -weight * log(max(outputs[int(targets[0])], least))
    for j in range(len(outputs)):
        a, y = outputs[j], real(j == targets[0]) if coded else targets[j]
        if loss == SQUARED_ERROR:
            total += np.float64(a - y) * (a - y) / 2
            if function == LOGISTIC:  # here nothing cancels, so a saturated unit learns slowly
                deltas[j] *= a * (real(1) - a)
        elif loss == LOG_LOSS:
            total -= log(max(a if y else real(1) - a, least))
        else:
            total += (y * log(y / a) if y > 0 else real(0)) - y + a
    return weight * total
