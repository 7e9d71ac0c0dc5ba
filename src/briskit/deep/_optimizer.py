"""PyTorch's fused AdamW and SGD kernels, called directly.

The classes of `torch.optim` sort their tensors by device and dtype at every step, which takes
longer than the whole update of a small network. Here all are float32 on one device.
"""

import torch
from torch import Tensor

_MOMENTUM = 0.9


class Optimizer:
    """All its state is in tensors on the device, so a captured step sees it change."""

    def __init__(self, name: str, parameters: list[Tensor], rate: float, decay: float) -> None:
        self.parameters, self._is_adam, self._decay = parameters, name == "adam", float(decay)
        self.rate = torch.tensor(rate, dtype=torch.float32, device=parameters[0].device)
        self._count = torch.zeros_like(self.rate)
        self._weights = [parameter.detach() for parameter in parameters]
        self._means = [torch.zeros_like(weight) for weight in self._weights]
        self._squares = [torch.zeros_like(weight) for weight in self._weights if self._is_adam]

    def state(self) -> list[Tensor]:
        return [self._count, *self._means, *self._squares]

    def step(self, gradients: list[Tensor | None]) -> None:
        """Each gradient has its parameter's memory layout, or is None if that was not used."""
        lists: list[list] = [self._weights, gradients, self._means, self._squares]
        if any(gradient is None for gradient in gradients):
            lists = [
                [x for x, g in zip(xs, gradients, strict=False) if g is not None] for xs in lists
            ]
        if self._is_adam:
            counts = [self._count.add_(1)] * len(lists[0])
            torch._fused_adamw_(
                *lists,
                [],
                counts,
                lr=self.rate,
                beta1=_MOMENTUM,
                beta2=0.999,
                weight_decay=self._decay,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
        else:
            torch._fused_sgd_(
                *lists[:3],
                weight_decay=self._decay,
                momentum=_MOMENTUM,
                lr=self.rate,
                dampening=0.0,
                nesterov=False,
                maximize=False,
                is_first_step=False,
            )
