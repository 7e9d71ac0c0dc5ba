"""The one gradient-descent loop behind the perceptron, Adaline and the SGD models.

It fits several two-class problems side by side, so each row is fetched once for all of them. A
step costs only as much as the row has stored values (Bottou, 2012):

- The weights are ``scale * raw``, so L2 shrinkage changes one number.
- Their sum over the steps, for averaging, is ``sums + sum_of_scales * raw``.
- An L1 penalty is owed by every weight, and collected when its column next appears
  (Tsuruoka, Tsujii and Ananiadou, 2009).
"""

import math
from typing import NamedTuple

import numpy as np

from briskit._engines.blocks import Source, add_row, row_dot, squared_length, stored_range
from briskit._engines.losses import SQUARED_ERROR, loss_terms
from briskit._runtime.compile import inlined, kernel
from briskit._runtime.random import shuffle
from briskit._runtime.vector import prefetch

SCHEDULES = ("constant", "adaptive", "optimal", "invscaling", "pa1", "pa2")
CONSTANT, ADAPTIVE, OPTIMAL, INVERSE_SCALING, PA1, PA2 = range(6)

# The columns of a table with a row for each problem. The first ones last from call to call.
SCALE, INTERCEPT, SUM_OF_SCALES, SUM_OF_INTERCEPTS, N_AVERAGED, L1_OWED = range(6)
N_LASTING = 6
LABEL, POSITIVE_WEIGHT, NEGATIVE_WEIGHT, STEP, RATE = range(6, 11)
LOSS, WEIGHT, ERRORS = range(11, 14)  # sums over this epoch
BEST, N_STALLS, DONE = range(14, 17)
N_COLUMNS = 17


class Settings(NamedTuple):
    loss: int
    epsilon: float
    largest_slope: float
    l1: float
    l2: float
    schedule: int
    alpha: float  # of the "optimal" schedule, with its...
    first_step: float
    power_t: float
    intercept_rate: float
    average_from: float
    batch_size: int
    shuffles: bool
    tol: float  # NaN never stops
    n_iter_no_change: int


class Examples(NamedTuple):
    source: Source
    targets: np.ndarray  # numbers, or class codes if a problem has a LABEL that is not negative
    weights: np.ndarray
    order: np.ndarray  # the training rows
    held_out: np.ndarray  # the rows that decide early stopping


@inlined
def _target(examples: Examples, state: np.ndarray, i: int) -> float:
    if state[LABEL] < 0:
        return examples.targets[i]
    return 1.0 if examples.targets[i] == state[LABEL] else -1.0


@inlined
def _rate(settings: Settings, state: np.ndarray) -> float:
    if settings.schedule == OPTIMAL:
        return 1 / (settings.alpha * (settings.first_step + state[STEP] - 1))
    if settings.schedule == INVERSE_SCALING:
        return state[RATE] / state[STEP] ** settings.power_t
    return state[RATE]


@inlined
def _passive_aggressive(source: Source, i: int, schedule: int, loss: float, limit: float) -> float:
    """The step that just removes a row's loss, softened by `limit` (Crammer and others, 2006)."""
    length = squared_length(source, i)
    if schedule == PA2:
        return loss / (length + 0.5 / limit)
    return min(limit, loss / length) if length > 0 else 0.0


@inlined
def _collect_l1(
    source: Source, i: int, state: np.ndarray, raw: np.ndarray, sums: np.ndarray, paid: np.ndarray
) -> None:
    """Pull the weights of a row's columns towards zero by what they owe, but not across it."""
    start, stop = stored_range(source, i)
    scale, inverse, owed = state[SCALE], 1 / state[SCALE], state[L1_OWED]
    for at in range(start, stop):
        j = source.columns[at] if len(source.starts) else at - start
        before = scale * raw[j]
        lowered, raised = max(0.0, before - (owed + paid[j])), min(0.0, before + (owed - paid[j]))
        after = lowered if before > 0 else raised if before < 0 else 0.0
        if source.values[at] != 0:
            paid[j] += after - before
            raw[j] = after * inverse
            if len(sums):
                sums[j] -= state[SUM_OF_SCALES] * (after - before) * inverse


@inlined
def _fold_scale(state: np.ndarray, raw: np.ndarray, sums: np.ndarray) -> None:
    for j in range(len(sums)):
        sums[j] += state[SUM_OF_SCALES] * raw[j]
    for j in range(len(raw)):
        raw[j] *= state[SCALE]
    state[SCALE], state[SUM_OF_SCALES] = 1.0, 0.0


@inlined
def _step(
    examples: Examples,
    batch: np.ndarray,
    settings: Settings,
    state: np.ndarray,
    raw: np.ndarray,
    sums: np.ndarray,
    paid: np.ndarray,
    moves: np.ndarray,
) -> None:
    """Score a batch with the present weights, and then move them against its mean slope."""
    source, rate = examples.source, _rate(settings, state)
    for n in range(len(batch)):
        i = batch[n]
        score = state[SCALE] * row_dot(source, i, raw) + state[INTERCEPT]
        target, weight = _target(examples, state, i), examples.weights[i]
        loss, slope, _ = loss_terms(settings.loss, settings.epsilon, score, target)
        weight *= state[POSITIVE_WEIGHT] if target > 0 else state[NEGATIVE_WEIGHT]
        state[LOSS] += weight * loss
        state[WEIGHT] += weight
        state[ERRORS] += (score > 0) != (target > 0)
        if settings.schedule >= PA1:
            slope *= _passive_aggressive(source, i, settings.schedule, loss, rate) / rate
        elif abs(slope) > settings.largest_slope:
            slope = math.copysign(settings.largest_slope, slope)
        moves[n] = -rate / len(batch) * weight * slope
    state[SCALE] *= max(0.0, 1 - rate * settings.l2)
    if state[SCALE] < 1e-3:
        _fold_scale(state, raw, sums)
    for n in range(len(batch)):
        # A move of 1e-30 of the rate changes nothing, but subnormal products are very slow.
        if not abs(moves[n]) <= (0 if settings.loss >= SQUARED_ERROR else 1e-30 * rate):
            add_row(source, batch[n], moves[n] / state[SCALE], raw)
            state[INTERCEPT] += settings.intercept_rate * moves[n]
            if state[SUM_OF_SCALES] != 0:
                add_row(source, batch[n], -state[SUM_OF_SCALES] * moves[n] / state[SCALE], sums)
    if settings.l1 > 0:
        state[L1_OWED] += rate * settings.l1
        for i in batch:
            _collect_l1(source, i, state, raw, sums, paid)
    if state[STEP] >= settings.average_from:
        state[SUM_OF_SCALES] += state[SCALE]
        state[SUM_OF_INTERCEPTS] += state[INTERCEPT]
        state[N_AVERAGED] += 1
    state[STEP] += 1


@inlined(reassociate=True)
def _criterion(examples: Examples, settings: Settings, state: np.ndarray, raw: np.ndarray) -> float:
    """What should fall: the objective, or else one minus the held-out accuracy or R²."""
    if len(examples.held_out) == 0:
        size, squares = 0.0, 0.0
        for j in range(len(raw) if settings.l1 + settings.l2 > 0 else 0):
            size, squares = size + abs(raw[j]), squares + raw[j] * raw[j]
        penalty = state[SCALE] * (settings.l1 * size + settings.l2 * state[SCALE] * squares / 2)
        return state[LOSS] + (penalty if settings.schedule < PA1 else 0)
    total, mean, spread, missed = 0.0, 0.0, 0.0, 0.0
    for i in examples.held_out:
        score = state[SCALE] * row_dot(examples.source, i, raw) + state[INTERCEPT]
        target, weight = _target(examples, state, i), examples.weights[i]
        missed += weight * (
            (score - target) ** 2 if state[LABEL] < 0 else (score > 0) != (target > 0)
        )
        total += weight
        spread += weight * (1 - weight / total) * (target - mean) ** 2
        mean += weight / total * (target - mean)
    return missed / (spread if state[LABEL] < 0 and spread > 0 else total)


@inlined
def _judge_epoch(settings: Settings, state: np.ndarray, criterion: float) -> None:
    state[N_STALLS] = state[N_STALLS] + 1 if criterion > state[BEST] - settings.tol else 0
    state[BEST] = min(state[BEST], criterion)
    if state[N_STALLS] >= settings.n_iter_no_change:
        if settings.schedule == ADAPTIVE and state[RATE] > 1e-6:
            state[RATE], state[N_STALLS] = state[RATE] / 5, 0
        else:
            state[DONE] = 1


@kernel
def train(
    examples: Examples,
    settings: Settings,
    table: np.ndarray,
    raw: np.ndarray,
    sums: np.ndarray,
    paid: np.ndarray,
    stream: np.ndarray,
    moves: np.ndarray,
    position: int,
    n_rows: int,
    history: np.ndarray,
) -> tuple[int, int]:
    """Go on from `position` in an epoch for about `n_rows` rows, or until `history` is full.

    Each finished epoch writes every problem's mean loss and errors to `history`. Returns the new
    position and the number of finished epochs.
    """
    order, source, n_epochs = examples.order, examples.source, 0
    while n_rows > 0 and n_epochs < len(history):
        if position == 0 and settings.shuffles:
            shuffle(stream, order)
        if position + 8 < len(order):  # shuffled rows defeat the processor's own guesses
            prefetch(examples.targets, order[position + 8])
            prefetch(examples.weights, order[position + 8])
            prefetch(source.starts, order[position + 8])
            start, stop = stored_range(source, order[position + 3])
            for at in range(start, min(stop + 7, start + 1024), 8):
                prefetch(source.values, at)
                prefetch(source.columns, at if len(source.starts) else 0)
        batch = order[position : position + settings.batch_size]
        for k in range(len(table)):
            if not table[k, DONE]:
                _step(examples, batch, settings, table[k], raw[k], sums[k], paid[k], moves)
        position, n_rows = position + len(batch), n_rows - len(batch)
        if position < len(order):
            continue
        n_running = 0
        for k in range(len(table)):
            state = table[k]
            if not state[DONE]:
                state[LOSS] /= state[WEIGHT] if state[WEIGHT] > 0 else 1
                history[n_epochs, k, 0] = state[LOSS]
                history[n_epochs, k, 1] = state[ERRORS]
                if not math.isnan(settings.tol):
                    _judge_epoch(settings, state, _criterion(examples, settings, state, raw[k]))
                if not math.isfinite(state[LOSS]):
                    history[n_epochs, k, 0], state[DONE] = math.inf, 1
                state[LOSS] = state[WEIGHT] = state[ERRORS] = 0.0
                n_running += state[DONE] == 0
        position, n_epochs = 0, n_epochs + 1
        if n_running == 0:
            break
    return position, n_epochs
