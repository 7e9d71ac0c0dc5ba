"""From a batch's gradient to new weights: gradient descent with momentum, and Adam."""

import math
from typing import Any, NamedTuple

import numpy as np

from briskit._runtime.compile import inlined
from briskit._runtime.state import FLOATS, Derived, Storable, expect, expect_array
from briskit._runtime.vector import (
    broadcast,
    lane_sum,
    lanes,
    load,
    multiply_add,
    square_root,
    store,
)
from briskit.neural_network._network import Packing

MOMENTUM, NESTEROV, ADAM = range(3)


class Rule(NamedTuple):
    """How to take a step. The arrays are laid out as the weights are."""

    kind: int
    rate: float
    alpha: float  # the strength of the L2 penalty
    memory: float  # the momentum, or Adam's beta_1
    square_memory: float  # Adam's beta_2
    epsilon: float
    velocities: np.ndarray  # for Adam, running means of the gradient
    squares: np.ndarray  # Adam's running means of the squared gradient


@inlined
def step_size(rule: Rule, step: int) -> float:
    """The rate of a step, counted from 1. Adam corrects for its means having started at zero."""
    if rule.kind != ADAM:
        return rule.rate
    count = float(step)
    return rule.rate * math.sqrt(1 - rule.square_memory**count) / (1 - rule.memory**count)


@inlined
def update(
    rule: Rule,
    size: float,
    n_examples: int,
    gradient: np.ndarray,
    first: int,
    width: int,
    matrices: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> float:
    """Step the rows from `first` on of a layer's weights, velocities and squares.

    `gradient` is summed over `n_examples`, and lacks the penalty. Returns the sum of the squared
    weights before the step. All arithmetic is on vectors of neighbouring weights.
    """
    weights, velocities, squares = matrices
    zero, one, rate = broadcast(0, weights), broadcast(1, weights), broadcast(size, weights)
    share, epsilon = broadcast(1 / n_examples, zero), broadcast(rule.epsilon, zero)
    memory, fresh = broadcast(rule.memory, zero), broadcast(1 - rule.memory, zero)
    square_memory = broadcast(rule.square_memory, zero)
    square_fresh = broadcast(1 - rule.square_memory, zero)
    pitch, norm = weights.shape[1], zero
    for i in range(len(gradient)):
        penalised = zero if first + i == len(weights) - 1 else one  # biases are not
        alpha, row_norm = penalised * broadcast(rule.alpha, zero), zero
        for j in range(0, width, lanes(weights)):
            at = (first + i) * pitch + j
            w, v = load(weights, at), load(velocities, at)
            g = multiply_add(alpha, w, load(gradient, i * pitch + j)) * share
            if rule.kind == ADAM:
                v = multiply_add(memory, v, fresh * g)
                s = multiply_add(square_memory, load(squares, at), square_fresh * g * g)
                store(squares, at, s)
                store(weights, at, w - rate * v / (square_root(s) + epsilon))
            else:
                v = memory * v - rate * g
                # Nesterov's method stands where the momentum is about to carry the weight.
                store(weights, at, w + (memory * v - rate * g if rule.kind == NESTEROV else v))
            store(velocities, at, v)
            row_norm = multiply_add(w, w, row_norm)
        norm = multiply_add(penalised, row_norm, norm)
    return lane_sum(norm)


class Optimizer(Storable):
    """What stochastic descent carries from one epoch, or one call of `partial_fit`, to the next."""

    def __init__(self, solver: str, learning_rate: float, seed: int) -> None:
        self.solver, self.learning_rate = solver, float(learning_rate)
        self.seed = seed  # of the next epoch's shuffle and dropout
        self.rows_seen, self.weight_seen = 0, 0.0
        self.forget_moments()

    def forget_moments(self) -> None:
        """Start again from rest. This makes a finished model a third of the size."""
        self.n_steps = 0
        self.moments: list[list[np.ndarray]] = []  # velocities and Adam's squares, by layer
        self._packed = Derived()

    def rule(self, settings: Any, packing: Packing, alpha: float) -> Rule:
        """The rule for an estimator's settings, which will update `moments` in place."""
        packed = self._packed.get(lambda: self._pack(packing))
        if self.solver == "adam":
            kind, memory = ADAM, settings.beta_1
        else:
            kind, memory = NESTEROV if settings.nesterovs_momentum else MOMENTUM, settings.momentum
        numbers = self.learning_rate, alpha, memory, settings.beta_2, settings.epsilon
        return Rule._make([kind, *map(float, numbers), packed[0], packed[-1]])

    def _pack(self, packing: Packing) -> list[np.ndarray]:
        packed = [packing.zeros() for _ in range(2 if self.solver == "adam" else 1)]
        views = [packing.matrices(flat) for flat in packed]
        for new, stored in zip(views, self.moments, strict=False):
            for view, values in zip(new, stored, strict=True):
                view[...] = values
        self.moments = views
        return packed

    def suits(self, solver: str, packing: Packing) -> bool:
        """Whether it can go on with a network whose settings or weights may have been replaced."""
        if solver != self.solver or not self.moments:
            return solver == self.solver
        matrices = self.moments[0]
        sizes = [len(matrices[0]) - 1, *(matrix.shape[1] for matrix in matrices)]
        return sizes == packing.sizes and matrices[0].dtype == packing.dtype

    def _check_state(self) -> None:
        expect(self.solver in ("adam", "sgd"), "the solver is unknown")
        counts = self.seed, self.n_steps, self.rows_seen
        expect(all(type(n) is int and 0 <= n < 2**64 for n in counts), "a count is malformed")
        expect(self.learning_rate >= 0 and self.weight_seen >= 0, "a rate or weight is negative")
        for matrices in self.moments:
            for matrix in matrices:
                expect_array("a moment", matrix, FLOATS, (None, None))
