"""Examples in batches: from an array, loaded as they are needed, or sequences of any length.

A batch is a tuple of tensors on the device: the network's arguments, then the target if there is
one. No batch makes the host wait for the device.
"""

import copy
import warnings
import zlib
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from briskit._runtime.threads import checkpoint
from briskit.deep._devices import fits_on, send

Batch = tuple[Tensor, ...]
NO_CLASS = -100  # the target of a padded step, which PyTorch's cross-entropy ignores
_CPU_BLOCK_BYTES = 2**19  # rows are gathered many batches at a time, and still are in the cache
_GPU_BLOCK_BYTES = 2**26
_PREDICTED_VALUES = 2**17
_BATCHES_SORTED_TOGETHER = 32
_LENGTH_STEP = 16  # few distinct shapes mean few kernels to plan and graphs to capture


def as_tensor(array: np.ndarray) -> Tensor:
    """A tensor that shares a contiguous array's memory. It is only ever read."""
    array = np.ascontiguousarray(array)
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings(action="ignore"):
        return torch.from_numpy(array)


def cut(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Batches of rows. A lone last row joins the others, as batch normalisation needs two."""
    return np.split(rows, range(size, len(rows) - (size > 1), size))


class Examples:
    """Inputs that `load` fetches by row number, and their targets."""

    def __init__(self, n_rows: int, load: Callable[[np.ndarray], Tensor], name: str = "") -> None:
        self.rows, self._load, self._name = np.arange(n_rows), load, name
        self.targets: Tensor | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, rows: np.ndarray) -> Self:
        part = copy.copy(self)
        part.rows = self.rows[rows]
        return part

    def checksum(self) -> int:
        """Tells one data set from another, as far as that is cheap."""
        return zlib.crc32(f"{len(self)} {self._name}".encode(errors="replace"))

    def keep_on(self, device: torch.device) -> None:
        """Move the data to the device once, if it can be."""

    def inputs(self, rows: np.ndarray) -> Batch:
        return (self._load(rows),)

    def true_values(self) -> Tensor:
        """The targets in the order of `outputs`."""
        assert self.targets is not None
        return self.targets.cpu()[self.rows]

    def shuffled(
        self, size: int, random: np.random.Generator, device: torch.device
    ) -> Iterator[Batch]:
        """One epoch."""
        assert self.targets is not None
        for rows in cut(random.permutation(self.rows), size):
            yield tuple(send(part, device) for part in (*self.inputs(rows), self.targets[rows]))

    def outputs(self, network: nn.Module, size: int, device: torch.device) -> Tensor:
        """What the network gives for each row, on the CPU."""
        parts = [self._forward(network, rows, device) for rows in cut(self.rows, size)]
        return torch.cat(parts).cpu()

    def _forward(self, network: nn.Module, rows: np.ndarray, device: torch.device) -> Tensor:
        checkpoint()
        outputs = network(*(send(part, device) for part in self.inputs(rows)))
        if not isinstance(outputs, Tensor):
            raise ValueError(f"The module must return a tensor, not a {type(outputs).__name__}.")
        return outputs.unsqueeze(0) if len(rows) == 1 and outputs.shape[:1] != (1,) else outputs


class ArrayExamples(Examples):
    """Rows of one array, which stays on the device where it fits."""

    def __init__(self, values: np.ndarray) -> None:
        self.rows, self.values, self.targets = np.arange(len(values)), as_tensor(values), None

    def checksum(self) -> int:
        return zlib.crc32(self.values.cpu().numpy().data)

    def keep_on(self, device: torch.device) -> None:
        if self.targets is not None and fits_on(device, self.values.nbytes + self.targets.nbytes):
            self.values, self.targets = self.values.to(device), self.targets.to(device)

    def inputs(self, rows: np.ndarray) -> Batch:
        return (self.values.index_select(0, send(torch.from_numpy(rows), self.values.device)),)

    def shuffled(
        self, size: int, random: np.random.Generator, device: torch.device
    ) -> Iterator[Batch]:
        assert self.targets is not None
        block_bytes = _CPU_BLOCK_BYTES if device.type == "cpu" else _GPU_BLOCK_BYTES
        block_size = size * max(1, block_bytes // (size * self.values[0].nbytes))
        for rows in cut(random.permutation(self.rows), block_size):
            index = send(torch.from_numpy(rows), self.values.device)
            edges = list(range(size, len(rows) - (size > 1), size))
            block = (send(x.index_select(0, index), device) for x in (self.values, self.targets))
            yield from zip(*(part.tensor_split(edges) for part in block), strict=True)

    def outputs(self, network: nn.Module, size: int, device: torch.device) -> Tensor:
        larger = min(16 * size, _PREDICTED_VALUES // self.values[0].numel())
        return super().outputs(network, max(size, larger), device)


class SequenceExamples(Examples):
    """Sequences end to end in one array. A batch is padded, and comes with its lengths.

    With `stepwise`, there is a target and an output for each step, likewise end to end.
    """

    def __init__(self, values: np.ndarray, lengths: np.ndarray, stepwise: bool) -> None:
        self.rows, self.targets = np.arange(len(lengths)), None
        self.values, self.lengths, self.stepwise = values, lengths, stepwise
        self._starts, self._longest = np.cumsum(lengths) - lengths, int(lengths.max())

    def checksum(self) -> int:
        return zlib.crc32(self.values.tobytes(), zlib.crc32(self.lengths.tobytes()))

    def _steps(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each step of a padded batch is in `values`, and whether it is real."""
        lengths = self.lengths[rows, None]
        steps = np.arange(min(-(-lengths.max() // _LENGTH_STEP) * _LENGTH_STEP, self._longest))
        return self._starts[rows, None] + np.minimum(steps, lengths - 1), steps < lengths

    def _positions(self) -> np.ndarray:
        """Where the targets of these rows are among all targets."""
        if not self.stepwise:
            return self.rows
        lengths = self.lengths[self.rows]
        shifts = self._starts[self.rows] - (np.cumsum(lengths) - lengths)
        return np.repeat(shifts, lengths) + np.arange(lengths.sum())

    def inputs(self, rows: np.ndarray) -> Batch:
        if len(self.values) == len(self.lengths) * self._longest:  # none needs padding
            steps = self.values.reshape(-1, self._longest, *self.values.shape[1:]).take(rows, 0)
        else:
            steps = self.values.take(self._steps(rows)[0], 0)
        return as_tensor(steps), as_tensor(self.lengths[rows])

    def true_values(self) -> Tensor:
        assert self.targets is not None
        return self.targets[self._positions()]

    def _by_length(self, rows: np.ndarray) -> np.ndarray:
        return rows[np.argsort(self.lengths[rows], kind="stable")]

    def shuffled(
        self, size: int, random: np.random.Generator, device: torch.device
    ) -> Iterator[Batch]:
        """Batches hold sequences of like length, so that little work goes into padding."""
        assert self.targets is not None
        pools = cut(random.permutation(self.rows), size * _BATCHES_SORTED_TOGETHER)
        batches = cut(np.concatenate([self._by_length(pool) for pool in pools]), size)
        for number in random.permutation(len(batches)):
            rows = batches[number]
            if self.stepwise:
                steps, real = map(torch.from_numpy, self._steps(rows))
                targets = self.targets[steps]
                targets[~real] = torch.nan if targets.is_floating_point() else NO_CLASS
            else:
                targets = self.targets[rows]
            yield tuple(send(part, device) for part in (*self.inputs(rows), targets))

    def outputs(self, network: nn.Module, size: int, device: torch.device) -> Tensor:
        parts, places = [], []
        for rows in cut(self._by_length(self.rows), 2 * size):
            outputs = self._forward(network, rows, device).cpu()
            steps, real = self._steps(rows)
            parts.append(outputs[torch.from_numpy(real)] if self.stepwise else outputs)
            places.append(steps[real] if self.stepwise else rows)
        found = np.concatenate(places)
        order = np.argsort(found)
        return torch.cat(parts)[order[np.searchsorted(found[order], self._positions())]]
