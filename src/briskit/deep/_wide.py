"""A dense layer with many weights, trained by oneDNN's products on x86 processors.

PyTorch gives float32 products to MKL, which leaves the wider vector units of AMD's processors idle.
"""

import platform
from typing import Any

import torch
from torch import Tensor, nn

MIN_WEIGHTS = 2**18
_MIN_ROWS = 16
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")


def _times_transpose(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(rows, weight)
        return _times_transpose(rows, weight, bias)

    @staticmethod
    def backward(context: Any, delta: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        rows, weight = context.saved_tensors
        for_rows = _times_transpose(delta, weight.T) if context.needs_input_grad[0] else None
        return for_rows, _times_transpose(delta.T, rows.T), delta.sum(0)


class WideLinear(nn.Linear):
    def forward(self, rows: Tensor) -> Tensor:
        suits = _HAS_ONEDNN and rows.is_cpu and rows.ndim == 2 and len(rows) >= _MIN_ROWS
        if self.training and suits and not torch.is_autocast_enabled("cpu"):
            return _Affine.apply(rows, self.weight, self.bias)
        return super().forward(rows)
