"""Estimators around a module of the user's own."""

import copy
import inspect
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.utils import Tags, check_array
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

from briskit._runtime import parameters as p
from briskit._runtime.inputs import check_features
from briskit._runtime.state import Derived, expect
from briskit._runtime.threads import checkpoint
from briskit.deep._devices import limited_threads
from briskit.deep._examples import ArrayExamples, Examples
from briskit.deep._loop import fill, infer
from briskit.deep._supervised import SupervisedNetwork
from briskit.deep._targets import Amounts, Classes

_DOC = """

    Parameters
    ----------
    module : nn.Module, or a function or class that returns one
        An instance is copied, and trained from the weights that it has. A function is called
        under `random_state`, and given ``n_inputs`` and ``n_outputs`` if it names them.
    {training parameters}

    Attributes
    ----------
    {training attributes}
    """


def _plain(values: Any) -> Any:
    if not isinstance(values, Tensor):
        return values
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


def _input_of(item: Any) -> Tensor:
    values = item[0] if isinstance(item, tuple | list) else item
    return values if isinstance(values, Tensor) else torch.tensor(np.asarray(values))


def _targets_of(dataset: Any) -> np.ndarray:
    targets = []
    for row in range(len(dataset)):
        checkpoint()
        if not isinstance(item := dataset[row], tuple | list) or len(item) != 2:
            raise ValueError("Without y, each item of the Dataset must be a pair (input, target).")
        targets.append(_plain(item[1]))
    return np.array(targets)


@dataclass(eq=False, repr=False)
class OwnNetwork(SupervisedNetwork):
    module: Any = None

    _rules = {**SupervisedNetwork._rules, "module": p.CALLABLE | p.NONE}
    _left_out_of_files: ClassVar[tuple[str, ...]] = ("checkpoint", "module")

    def _read(self, X: Any, y: Any, reset: bool) -> tuple[Any, Any]:
        if isinstance(X, DataLoader | IterableDataset):
            raise ValueError(
                f"Pass arrays, or a Dataset with a length and an index, not a {type(X).__name__}."
            )
        if type(X) is TensorDataset and len(X.tensors) <= 2:
            X, y = X.tensors[0], X.tensors[1] if y is None and len(X.tensors) == 2 else y
        X, y = _plain(X), _plain(y)
        if isinstance(X, Dataset):
            if not len(X):
                raise ValueError("The Dataset is empty.")
            return X, y
        if isinstance(X, list | tuple):
            X = np.asarray(X)
        if getattr(X, "ndim", 2) <= 2:
            X = check_features(self, X, reset=reset, dtypes=(np.float32, np.int64))
        else:
            X = check_array(
                X, dtype=[np.float32, np.uint8, np.int64], allow_nd=True, input_name="X"
            )
        return X, y

    def _true_values(self, X: Any, y: Any) -> Any:
        return _targets_of(X) if y is None and isinstance(X, Dataset) else y

    def _learn_inputs(self, X: Any, rows: np.ndarray) -> dict[str, Any]:
        first = _input_of(X[0]) if isinstance(X, Dataset) else X[0]
        design = {"n_inputs": int(np.prod(first.shape)), "n_outputs": self._target.width}
        self._design = design
        # Whole numbers are indices to an embedding, and amounts to any other layer.
        embeds = any(isinstance(x, nn.Embedding | nn.EmbeddingBag) for x in self._build().modules())
        return design | {"embeds": embeds}

    def _examples(self, X: Any) -> Examples:
        embeds = self._design["embeds"]
        if not isinstance(X, Dataset):
            return ArrayExamples(
                X.astype(np.int64 if embeds and X.dtype.kind != "f" else np.float32, copy=False)
            )

        def load(rows: np.ndarray) -> Tensor:
            inputs = torch.stack([_input_of(X[row]) for row in rows.tolist()])
            return inputs.long() if embeds and not inputs.is_floating_point() else inputs.float()

        return Examples(len(X), load, type(X).__name__)

    def _build(self) -> nn.Module:
        if self.module is None:
            raise ValueError(f"{type(self).__name__} needs a module to train.")
        if isinstance(self.module, nn.Module):
            return copy.deepcopy(self.module).float()
        named = inspect.signature(self.module).parameters.keys() & {"n_inputs", "n_outputs"}
        network = self.module(**{name: self._design[name] for name in named})
        if not isinstance(network, nn.Module):
            raise ValueError(f"module returned a {type(network).__name__}, not an nn.Module.")
        return network.float()

    def _check_network(self, network: nn.Module, examples: Examples, device: torch.device) -> None:
        sample = examples.subset(np.arange(min(4, len(examples))))
        try:
            with limited_threads(1):
                outputs = infer(network, sample, 4, device)  # lazy layers get their sizes too
        except RuntimeError as error:
            shape = tuple(sample.inputs(sample.rows)[0].shape[1:])
            raise ValueError(f"The module fails on rows of shape {shape}: {error}") from error
        self._target.check(outputs)
        ends_in_sigmoid = isinstance(network, nn.Sequential) and type(network[-1]) is nn.Sigmoid
        if ends_in_sigmoid:
            wanted = "logits" if self._classifies() else "standardised amounts"
            raise ValueError(f"The module must give {wanted}: take the sigmoid off its end.")

    def _take_module(self, module: Any) -> None:
        """Called by `briskit.load`, since a file holds no code. An instance is filled in place."""
        if not callable(module):
            raise ValueError(
                f"This {type(self).__name__} was trained on a module of your own, and a model file "
                "holds no code. Pass one of the same shape: briskit.load(path, module=...)."
            )
        self.module = copy.deepcopy(module)  # a later fit starts from the untrained weights
        if not hasattr(self, "_weights"):
            return
        try:
            network = self._rebuild()
        except (RuntimeError, AttributeError, TypeError) as error:
            raise ValueError(f"The saved weights do not fit this module. {error}") from error
        if isinstance(module, nn.Module):
            fill(network := module.float().eval(), self._weights)
        self._network = Derived(network)

    def _check_state(self) -> None:
        expect(isinstance(self._target, Classes | Amounts), "the target is missing")
        expect(self._design.keys() == {"n_inputs", "n_outputs", "embeds"}, "the design is damaged")
        expect(all(type(x) is np.ndarray for x in self._weights.values()), "a weight is damaged")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


class NetClassifier(OwnNetwork):
    __doc__ = (
        """Trains any module that gives logits, by cross-entropy, from arrays or a Dataset.

    The module gives one logit for each of `classes_`, or a single one for two classes."""
        + _DOC
    )
    task = "classification"


class NetRegressor(OwnNetwork):
    __doc__ = (
        """Trains any module by squared error, from arrays or a Dataset.

    The module learns the standardised target, and `predict` restores its units."""
        + _DOC
    )
    task = "regression"
