"""One step of training, and on CUDA its replay as a graph."""

import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from briskit.deep._dense import DenseGradient
from briskit.deep._examples import Batch
from briskit.deep._optimizer import Optimizer
from briskit.deep._targets import Amounts, Classes

_WARM_UP_STEPS = 3
_MAX_GRAPHS = 8


class Step:
    """Forward, backward and update. The loss adds up on the device, so nothing waits for it."""

    def __init__(
        self,
        network: nn.Module,
        target: Classes | Amounts,
        optimizer: Optimizer,
        sample: Tensor,
        max_norm: float | None,
        bfloat16: bool,
    ) -> None:
        self._network, self._target, self._optimizer = network, target, optimizer
        self._max_norm, self._bfloat16 = max_norm, bfloat16
        self.loss_sum = torch.zeros_like(optimizer.rate)
        self.dense = None if bfloat16 else DenseGradient.of(network, target, sample)

    def __call__(self, batch: Batch) -> None:
        loss, gradients = (self.dense or self._by_autograd)(*batch)
        if self._max_norm is not None:
            used = [gradient for gradient in gradients if gradient is not None]
            norm = nn.utils.get_total_norm(used, foreach=True)
            torch._foreach_mul_(used, (self._max_norm / norm).clamp_(max=1))
        self._optimizer.step(gradients)
        self.loss_sum.add_(loss, alpha=batch[-1].shape[0])

    def _by_autograd(self, *batch: Tensor) -> tuple[Tensor, list[Tensor | None]]:
        if self._bfloat16:
            with torch.autocast(batch[0].device.type, torch.bfloat16, cache_enabled=False):
                outputs = self._network(*batch[:-1]).float()
        else:
            outputs = self._network(*batch[:-1])
        loss = self._target.loss(outputs, batch[-1])
        for parameter in self._optimizer.parameters:
            parameter.grad = None
        loss.backward()
        gradients = [parameter.grad for parameter in self._optimizer.parameters]
        return loss.detach(), [
            g if g is None or not g.is_sparse else g.to_dense() for g in gradients
        ]


class GraphedStep:
    """Replays a step as one CUDA graph for each shape of batch, or else runs it eagerly."""

    def __init__(self, step: Callable[[Batch], None]) -> None:
        self._step, self._can_capture = step, True
        self._graphs: dict[Any, tuple[Any, Batch]] = {}
        self._seen = Counter[Any]()
        self._stream = torch.cuda.Stream()

    def __call__(self, batch: Batch) -> None:
        shapes = tuple(part.shape for part in batch)
        if shapes not in self._graphs and self._can_capture and len(self._graphs) < _MAX_GRAPHS:
            self._seen[shapes] += 1
            if self._seen[shapes] <= _WARM_UP_STEPS:
                return self._warm_up(batch, watch=self._seen[shapes] > 1)
            self._capture(shapes, batch)
        if shapes not in self._graphs:
            return self._step(batch)
        graph, slots = self._graphs[shapes]
        for slot, part in zip(slots, batch, strict=True):
            slot.copy_(part)
        graph.replay()

    def _warm_up(self, batch: Batch, watch: bool) -> None:
        """A real step on the capturing stream. One that waits for the device cannot be captured."""
        usual_mode = torch.cuda.get_sync_debug_mode()
        self._stream.wait_stream(torch.cuda.current_stream())
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn" if watch else usual_mode)
            try:
                with torch.cuda.stream(self._stream):
                    self._step(batch)
            finally:
                torch.cuda.set_sync_debug_mode(usual_mode)
        torch.cuda.current_stream().wait_stream(self._stream)
        if any("called a synchronizing" in str(warning.message) for warning in caught or ()):
            self._can_capture = False

    def _capture(self, shapes: Any, batch: Batch) -> None:
        """Record the step without running it."""
        graph, slots = torch.cuda.CUDAGraph(), tuple(part.clone() for part in batch)
        try:
            # The outer block restores the current stream even if the capture cannot end.
            with torch.cuda.stream(self._stream), torch.cuda.graph(graph, stream=self._stream):
                self._step(slots)
        except RuntimeError:
            self._can_capture = False
        else:
            self._graphs[shapes] = graph, slots
