"""What a network learns to give: classes or amounts, each with its coding, loss and score."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.metrics import r2_score
from torch import Tensor
from torch.nn import functional

from briskit._engines.factors import lengths
from briskit._engines.moments import column_moments
from briskit._engines.rows import Rows
from briskit._runtime.inputs import check_labels, check_targets, encode_labels
from briskit._runtime.state import Storable, expect_array

_FEW_VALUES = 20


def guess_task(y: Any) -> str:
    """Numbers are amounts, unless they are whole and either few or the codes 0, 1, 2, ..."""
    values = np.asarray(y)
    if values.dtype.kind not in "fiu" or getattr(y, "dtype", None) == "category":
        return "classification"
    distinct = np.unique(values)
    if values.shape[1:] not in ((), (1,)) or (distinct != np.round(distinct)).any():
        return "regression"
    are_codes = np.array_equal(distinct, np.arange(len(distinct)))
    return "classification" if len(distinct) <= _FEW_VALUES or are_codes else "regression"


def centre_and_scale(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of each column; a constant one is left at its scale."""
    dtype = np.float32 if values.dtype in (np.float32, np.uint8) else np.float64
    moments = column_moments(Rows(np.ascontiguousarray(values, dtype)))
    return moments.mean, lengths(moments.squares / len(values))


@dataclass(eq=False)
class Classes(Storable):
    """The network gives a logit for each class or, of two classes, for the second alone."""

    classes: np.ndarray

    @classmethod
    def of(cls, estimator: Any, y: Any, n_rows: int) -> tuple["Classes", Tensor]:
        classes, codes = encode_labels(check_labels(estimator, y, n_rows))
        if len(classes) < 2:
            raise ValueError("A classifier needs two classes or more, but y has only one class.")
        return cls(classes), torch.from_numpy(codes.astype(np.int64))

    @property
    def width(self) -> int:
        return len(self.classes)

    def encode(self, estimator: Any, y: Any, n_rows: int) -> Tensor:
        present, codes = encode_labels(check_labels(estimator, y, n_rows))
        position = {label: code for code, label in enumerate(self.classes.tolist())}
        if unknown := [label for label in present.tolist() if label not in position]:
            raise ValueError(f"The class {unknown[0]!r} is not among the training labels.")
        return torch.tensor([position[label] for label in present.tolist()])[codes.astype(np.int64)]

    def check(self, outputs: Tensor) -> None:
        """Refuse a module whose outputs are not logits of these classes."""
        shape = tuple(outputs.shape[1:])
        if shape != (self.width,) and not (self.width == 2 and shape in ((), (1,))):
            raise ValueError(
                f"y has {self.width} classes, so the module must give {self.width} logits for "
                f"each row, but it gives the shape {shape}."
            )
        if (
            shape == (self.width,)
            and outputs.min() >= 0
            and (outputs.sum(1) - 1).abs().max() < 1e-6
        ):
            raise ValueError("The module must give logits: take the softmax off its end.")

    @staticmethod
    def logits(outputs: Tensor) -> Tensor:
        if outputs.ndim == 1 or outputs.shape[-1] == 1:
            return functional.pad(outputs.reshape(-1, 1), (1, 0))
        return outputs.flatten(0, 1) if outputs.ndim == 3 else outputs

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(self.logits(outputs), targets.flatten())

    def score(self, outputs: Tensor, targets: Tensor) -> float:
        return float((self.logits(outputs).argmax(1) == targets).double().mean())

    def probabilities(self, outputs: Tensor) -> np.ndarray:
        return self.logits(outputs).double().softmax(1).numpy()

    def decode(self, outputs: Tensor) -> np.ndarray:
        return self.classes[self.logits(outputs).numpy().argmax(axis=1)]

    def _check_state(self) -> None:
        expect_array("classes", self.classes, None, (None,))


@dataclass(eq=False)
class Amounts(Storable):
    """The network gives standardised amounts, so that one learning rate suits any units."""

    centre: np.ndarray
    scale: np.ndarray
    is_column: bool  # whether y had one dimension

    @classmethod
    def of(cls, estimator: Any, y: Any, n_rows: int) -> tuple["Amounts", Tensor]:
        y = check_targets(estimator, y, n_rows, multi_output=True)
        amounts = cls(*centre_and_scale(y.reshape(n_rows, -1)), y.ndim == 1)
        return amounts, amounts.encode(estimator, y, n_rows)

    @property
    def width(self) -> int:
        return len(self.centre)

    def encode(self, estimator: Any, y: Any, n_rows: int) -> Tensor:
        y = check_targets(estimator, y, n_rows, multi_output=True).reshape(n_rows, -1)
        if y.shape[1] != self.width:
            raise ValueError(f"y has {y.shape[1]} columns, but the training y has {self.width}.")
        return torch.from_numpy(((y - self.centre) / self.scale).astype(np.float32))

    def rescale(self, targets: Tensor, known: Tensor) -> Tensor:
        """Standardise encoded targets by the `known` ones alone, which leave out the validation."""
        centre, scale = centre_and_scale(known.numpy())
        self.centre, self.scale = self.centre + centre * self.scale, self.scale * scale
        return torch.from_numpy(((targets.numpy() - centre) / scale).astype(np.float32))

    def check(self, outputs: Tensor) -> None:
        if outputs[0].numel() != self.width:
            raise ValueError(
                f"y has {self.width} value(s) in each row, but the module gives the shape "
                f"{tuple(outputs.shape[1:])}."
            )

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        outputs = outputs.reshape(targets.shape)
        if targets.ndim == 2:
            return functional.mse_loss(outputs, targets)
        real = ~targets.isnan()  # padded steps have no target
        return torch.where(real, outputs - targets, 0).square().sum() / real.sum()

    def score(self, outputs: Tensor, targets: Tensor) -> float:
        if len(targets) < 2 or not outputs.isfinite().all():
            return np.nan
        return float(r2_score(targets.numpy(), outputs.reshape(targets.shape).numpy()))

    def decode(self, outputs: Tensor) -> np.ndarray:
        amounts = outputs.numpy().reshape(-1, self.width) * self.scale + self.centre
        return amounts[:, 0] if self.is_column else amounts

    def _check_state(self) -> None:
        expect_array("centre", self.centre, np.float64, (None,))
        expect_array("scale", self.scale, np.float64, self.centre.shape)
