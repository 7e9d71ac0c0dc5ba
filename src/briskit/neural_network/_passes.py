"""Passes over many rows: to learn from them, and to predict them.

A step of learning has two phases, and threads share each without changing the order of any sum.
First each takes some of the batch's *rows* forward and backward. Then each takes some *bands* of
the weights, computes their gradient over the whole batch, and updates them while it is in cache.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from briskit._engines.blocks import Source
from briskit._runtime import crew
from briskit._runtime.compile import CompileLog, inlined, kernel
from briskit._runtime.random import random_bits, shuffle
from briskit._runtime.threads import checkpoint, map_chunks, thread_count
from briskit._runtime.tiles import Place, flush_denormals, matrix_view, restore_denormals
from briskit._runtime.vector import prefetch
from briskit.neural_network._backpropagation import Examples, backward, compare, forward, gradient
from briskit.neural_network._network import (
    BAND,
    Functions,
    Network,
    PackedWeights,
    activations,
    aligned_zeros,
    last_layer,
    like_weights,
    n_units,
    transposed_weights,
    weights,
)
from briskit.neural_network._optimizers import Rule, step_size, update
from briskit.neural_network._products import add_multiple, clear, transpose_rows

_PIECE = 512  # rows at a time; the gradient of a larger batch is added up piece by piece
_PREDICTED_AT_ONCE = 64
# Amounts of work, in multiply-adds.
_WORK_PER_CALL = 800_000_000
_LEAST_SHARED_STEP = 1_000_000  # for each thread
_SURELY_SHARED_STEP = 50_000_000
_LEAST_SHARED_PASS = 40_000_000
_UPDATE_WORK = 16  # an update costs as much as this many rows

_PROPAGATE, _DESCEND = range(2)
_PHASE, _START, _STOP, _BATCH_LENGTH, _STEP = range(5)  # what the leader tells its crew


class _Work(NamedTuple):
    """What the threads of a pass share."""

    order: np.ndarray  # the numbers of the rows, batch after batch
    batch_size: int  # 0 to add the whole gradient up in `pending`, and never step
    n_tasks: int
    board: np.ndarray
    notice: np.ndarray
    streams: np.ndarray  # one for each place in a piece
    losses: np.ndarray  # likewise
    norms: np.ndarray  # the squared weights of each band
    pending: np.ndarray  # the gradient of a batch's earlier pieces; empty if there is only one
    bands: np.ndarray  # for each task, room for a band's gradient
    cursors: np.ndarray  # for each task, its place in each sparse row


@matrix_view
def _band(room: np.ndarray, n_rows: int, pitch: int) -> Place:
    return room, 0, n_rows, pitch


@inlined
def _propagate(net: Network, examples: Examples, work: _Work, task: int) -> None:
    batch = work.order[work.notice[_START] : work.notice[_STOP]]
    n_tiles = (len(batch) + 3) // 4
    first = 4 * (n_tiles * task // work.n_tasks)
    last = min(4 * (n_tiles * (task + 1) // work.n_tasks), len(batch))
    for i in range(first, last):
        prefetch(examples.targets, batch[i] * examples.targets.shape[1])
    forward(net, examples.X, batch, first, last, work.streams)
    compare(net, examples, batch, first, last, work.losses)
    backward(net, first, last)


@inlined
def _descend(net: Network, X: Source, rule: Rule, work: _Work, task: int) -> None:
    batch = work.order[work.notice[_START] : work.notice[_STOP]]
    batch_length, cursors = work.notice[_BATCH_LENGTH], work.cursors[task]
    size, earlier_bands = step_size(rule, work.notice[_STEP]), 0
    for i in range(len(batch) if len(X.starts) else 0):
        cursors[i] = X.starts[batch[i]]
    for layer in range(last_layer(net)):
        matrix, width = weights(net, layer), n_units(net, layer + 1)
        n_bands = (len(matrix) + BAND - 1) // BAND
        for band in range(n_bands * task // work.n_tasks, n_bands * (task + 1) // work.n_tasks):
            first, last = band * BAND, min((band + 1) * BAND, len(matrix))
            slopes = _band(work.bands[task], last - first, matrix.shape[1])
            gradient(net, X, batch, layer, first, cursors, slopes)
            if len(work.pending):
                pending = like_weights(net.layout, work.pending, layer)[first:last]
                source, total = (pending, slopes) if batch_length else (slopes, pending)
                for i in range(last - first):
                    add_multiple(matrix.dtype.type(1), source, i, width, total, i)
                clear(source)
            if batch_length:
                velocities = like_weights(net.layout, rule.velocities, layer)
                matrices = matrix, velocities, like_weights(net.layout, rule.squares, layer)
                norm = update(rule, size, batch_length, slopes, first, width, matrices)
                work.norms[earlier_bands + band] = norm
                if layer > 0:
                    transpose_rows(matrix, first, last, transposed_weights(net, layer))
        earlier_bands += n_bands


@inlined
def _announce_next_piece(work: _Work, capacity: int) -> None:
    notice, start = work.notice, work.notice[_STOP]
    batch_size = work.batch_size or len(work.order)
    batch_start = start - start % batch_size
    batch_stop = min(batch_start + batch_size, len(work.order))
    stop = min(start + capacity, batch_stop)
    steps = stop == batch_stop and work.batch_size > 0
    notice[_START], notice[_STOP] = start, stop
    notice[_BATCH_LENGTH] = batch_stop - batch_start if steps else 0
    notice[_STEP] += steps


@inlined
def _loss_of_piece(work: _Work, alpha: float) -> float:
    total = 0.0
    for i in range(work.notice[_STOP] - work.notice[_START]):
        total += work.losses[i]
    for band in range(len(work.norms) if work.notice[_BATCH_LENGTH] else 0):
        total += alpha / 2 * work.norms[band]
    return total


@kernel
def _serve(
    net: Network, examples: Examples, rule: Rule, work: _Work, n_pieces: int, member: int
) -> float:
    """As member 0, learn from the next pieces and return their total loss. Otherwise, help."""
    mode = flush_denormals()  # unused weights and their moments decay towards zero
    board, notice, total, n_phases = work.board, work.notice, 0.0, 0
    while True:
        task = crew.await_task(board, member) if member else crew.take_or_wait(board, work.n_tasks)
        if task < 0:
            if member:
                break
            if n_phases % 2 == _PROPAGATE:
                total += _loss_of_piece(work, rule.alpha) if n_phases else 0.0
                if n_phases == 2 * n_pieces or notice[_STOP] == len(work.order):
                    break
                _announce_next_piece(work, net.capacity)
            notice[_PHASE], n_phases, task = n_phases % 2, n_phases + 1, 0
            crew.post(board, work.n_tasks)
        if notice[_PHASE] == _PROPAGATE:
            _propagate(net, examples, work, task)
        else:
            _descend(net, examples.X, rule, work, task)
        crew.finish(board, task)
    restore_denormals(mode)
    return total


@kernel
def _draw(stream: np.ndarray, shuffled: np.ndarray, streams: np.ndarray) -> None:
    shuffle(stream, shuffled)
    for i in range(len(streams)):
        streams[i, 0] = random_bits(stream)


class _Staffing:
    """Chooses between one thread and a crew by trying both, which cannot change the result.

    A crew moves the weights between cores at every step. Whether that costs more than it saves
    depends on the processor, and on what else it is doing.
    """

    def __init__(self, n_threads: int, crew_first: bool) -> None:
        self.paces = dict.fromkeys((n_threads, 1) if crew_first else (1, n_threads), math.inf)
        self.n_calls = 0

    def choose(self) -> int:
        ranked = sorted(self.paces, key=self.paces.__getitem__)
        self.n_calls += 1
        return ranked[-1 if self.n_calls % 64 == 4 else 0]

    def record(self, n_threads: int, seconds_per_row: float) -> None:
        """Believe a faster pace at once, and a slower one, which may be chance, by degrees."""
        self.paces[n_threads] = min(seconds_per_row, 1.05 * self.paces[n_threads])


class Learner:
    """Passes over the same rows, which change the weights in place or only find their gradient."""

    def __init__(
        self,
        packed: PackedWeights,
        functions: Functions,
        examples: Examples,
        rows: np.ndarray,
        batch_size: int,
    ) -> None:
        packing, sparse = packed.packing, len(examples.X.starts) > 0
        capacity = min(batch_size or len(rows), _PIECE)
        self.packed, self.examples, self.rows = packed, examples, rows
        self.net = packing.network(packed.flat, functions, capacity, sparse, learns=True)
        piece_work = 3 * packing.n_weights * (capacity + _UPDATE_WORK)
        self.pieces_per_call = max(1, min(_WORK_PER_CALL // piece_work, 1_000_000 // capacity))
        n_tasks = 1
        if piece_work * len(rows) // capacity >= _LEAST_SHARED_PASS:
            n_tasks = max(1, min(thread_count(), piece_work // _LEAST_SHARED_STEP))
        self.staffing = _Staffing(n_tasks, crew_first=piece_work > _SURELY_SHARED_STEP)
        band_length = BAND * max(packing.pitches[1:])
        self.work = _Work(
            rows.copy(),
            batch_size,
            n_tasks,
            crew.new_board(n_tasks),
            np.zeros(5, np.int64),
            np.empty((capacity if functions.dropout else 0, 1), np.uint64),
            np.empty(capacity),
            np.empty(sum(size // BAND + 1 for size in packing.sizes[:-1])),
            packed.flat[:0] if batch_size == capacity else packing.zeros(),
            aligned_zeros(n_tasks * band_length, packing.dtype).reshape(n_tasks, -1),
            np.empty((n_tasks, capacity), np.int64),
        )
        self._transpose()

    def _transpose(self) -> None:
        self.packed.packing.transpose(self.packed.coefs, self.net.transposes)

    def draw(self, seed: int, shuffles: bool) -> int:
        """Draw the order and the dropout of the next pass. Returns the seed for the one after."""
        stream, order = np.array([seed], np.uint64), self.work.order
        order[:] = self.rows
        _draw(stream, order if shuffles else order[:0], self.work.streams)
        return int(stream[0])

    def epoch(self, rule: Rule, n_steps: int) -> tuple[float, int]:
        """Step once for each batch. Returns the mean penalised loss, and the new `n_steps`."""
        self.work.notice[_STEP] = n_steps
        return self._run(rule) / len(self.rows), int(self.work.notice[_STEP])

    def loss_and_gradient(self) -> tuple[float, np.ndarray]:
        """With a batch size of 0: their sums over the rows, without the penalty."""
        self._transpose()
        pending = self.work.pending
        pending.fill(0)
        return self._run(Rule(0, 0.0, 0.0, 0.0, 0.0, 0.0, pending, pending)), pending

    def _run(self, rule: Rule) -> float:
        notice, total = self.work.notice, 0.0
        notice[_STOP] = 0
        while (start := notice[_STOP]) < len(self.rows):
            checkpoint()
            n_tasks, began = self.staffing.choose(), CompileLog.clock()
            total += self._call(rule, self.work._replace(n_tasks=n_tasks))
            self.staffing.record(n_tasks, (CompileLog.clock() - began) / (notice[_STOP] - start))
        return total

    def _call(self, rule: Rule, work: _Work) -> float:
        serve = functools.partial(_serve, self.net, self.examples, rule, work, self.pieces_per_call)
        return serve(0) if work.n_tasks == 1 else crew.run_crew(work.board, lambda: serve(0), serve)


@kernel
def _predict(
    net: Network,
    examples: Examples,
    rows: np.ndarray,
    no_streams: np.ndarray,
    out: np.ndarray,
    losses: np.ndarray,
) -> None:
    mode = flush_denormals()
    for start in range(0, len(rows), net.capacity):
        batch = rows[start : start + net.capacity]
        forward(net, examples.X, batch, 0, len(batch), no_streams)
        if len(losses):
            compare(net, examples, batch, 0, len(batch), losses[start:])
        outputs = activations(net, last_layer(net), 0, len(batch))
        for i in range(len(batch)):
            for j in range(out.shape[1]):
                out[start + i, j] = outputs[i, j]
    restore_denormals(mode)


def predict(
    packed: PackedWeights, functions: Functions, examples: Examples, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The outputs for some rows, without dropout, and their weighted losses given targets."""
    packing, functions = packed.packing, functions._replace(dropout=0.0)
    sparse, compares = len(examples.X.starts) > 0, len(examples.targets) > 0
    outputs = np.empty((len(rows), packing.sizes[-1]), packing.dtype)
    losses, no_streams = np.empty(len(rows) * compares), np.empty((0, 1), np.uint64)

    def fill(start: int, stop: int) -> None:
        capacity, part = min(stop - start, _PREDICTED_AT_ONCE), slice(start, stop)
        net = packing.network(packed.flat, functions, capacity, sparse, learns=compares)
        _predict(net, examples, rows[part], no_streams, outputs[part], losses[part])

    n_inputs = len(examples.X.values) / examples.X.n_rows
    work = packing.n_weights - (packing.sizes[0] - n_inputs) * packing.sizes[1]
    map_chunks(fill, len(rows), 20 + work / 60, multiple_of=_PREDICTED_AT_ONCE)
    return outputs, losses
