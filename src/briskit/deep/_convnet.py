"""The image classifier."""

from dataclasses import KW_ONLY, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.utils import Tags, check_array
from torch import nn

from briskit._runtime import parameters as p
from briskit._runtime.memory import memory_limit
from briskit.deep._augmentation import SIZE, Augmentation
from briskit.deep._convolutions import POOLING, complete_block, convolutional_network
from briskit.deep._estimator import LAYER_SIZES
from briskit.deep._examples import ArrayExamples, Examples
from briskit.deep._image_files import as_size, image_folder, read_images, survey
from briskit.deep._supervised import SupervisedNetwork
from briskit.deep._targets import centre_and_scale

_MEMORY_SHARE = 0.25  # larger sets of files are read again for each batch
_SAMPLED_VALUES = 1_000_000  # for the mean and spread of each channel
_UNIT_WHITE = 1.5  # pixels that stay below this are on the scale of 0 to 1
_MAX_CHANNELS = 16  # more than this, after a first axis of 1 or 3, are a width in the wrong place


def _holds_paths(X: Any) -> bool:
    is_flat = getattr(X, "ndim", 1) == 1 and hasattr(X, "__len__")
    return is_flat and isinstance(next(iter(X), None), str | PathLike)


def _pixel_array(X: Any) -> np.ndarray:
    X = X.numpy(force=True) if isinstance(X, torch.Tensor) else np.asarray(X)
    if X.ndim not in (3, 4) or 0 in X.shape:
        raise ValueError(
            f"Images must have the shape (n, height, width[, channels]), but X has {X.shape}."
        )
    if X.ndim == 4 and X.shape[1] in (1, 3) and X.shape[3] > _MAX_CHANNELS:
        raise ValueError(f"X of shape {X.shape} has its channels first. Pass np.moveaxis(X, 1, 3).")
    if X.dtype.kind in "iu" and X.dtype != np.uint8 and 0 <= X.min() <= X.max() <= 255:
        X = X.astype(np.uint8)
    X = check_array(X, dtype=[np.float32, np.uint8], allow_nd=True, input_name="X")
    return X.reshape(*X.shape[:3], -1)


@dataclass(eq=False, repr=False)
class ConvNet(SupervisedNetwork):
    """Classifies images by blocks of convolution, ReLU and pooling, and then dense layers.

    X is an array of shape (n, height, width[, channels]), uint8 or float; a list of files; or a
    folder with a subfolder for each class, which needs no y.

    Parameters
    ----------
    blocks : list of int or dict, default=(32, 64)
        Each block's number of filters, or a dict of "filters" and any of "kernel", "stride" (1),
        "padding" ("same", "valid" or pixels), "pool", "pool_size" (2) and "dropout" (0).
    kernel_size : int, default=3
        The side of the kernels, unless a block has its own.
    pool : {"max", "mean"} or None, default="max"
        The pooling after each block, likewise.
    global_pool : {"max", "mean"} or None, default=None
        Pool each last map to one number, in place of flattening it.
    hidden_layer_sizes : tuple of int, default=(128,)
        The dense layers.
    dropout : float, default=0.0
        After each dense hidden layer or, if there is none, before the output.
    batch_norm : bool, default=False
        Normalise each convolution's output over the batch.
    image_size : int or (height, width), default=None
        Resize every image to this. By default arrays keep their size, and files are read as
        `read_images` reads them.
    augment : Augmentation, default=None
        Random changes to the training images.
    {training parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    {training attributes}
    """

    blocks: Any = (32, 64)
    _: KW_ONLY
    kernel_size: int = 3
    pool: str | None = "max"
    global_pool: str | None = None
    hidden_layer_sizes: Any = (128,)
    dropout: float = 0.0
    batch_norm: bool = False
    image_size: Any = None
    augment: Augmentation | None = None

    task = "classification"
    _suits_bfloat16: ClassVar[bool] = True  # pixels have 8 bits, as its numbers do
    _rules = {
        **SupervisedNetwork._rules,
        "blocks": p.instance_of(list, tuple),
        "kernel_size": p.integer(1),
        "pool": POOLING,
        "global_pool": POOLING,
        "hidden_layer_sizes": LAYER_SIZES,
        "dropout": p.number(0, 1),
        "batch_norm": p.BOOLEAN,
        "image_size": SIZE,
        "augment": p.instance_of(Augmentation) | p.NONE,
    }

    def _read(self, X: Any, y: Any, reset: bool) -> tuple[Any, Any]:
        """An array of pixels, or a list of files."""
        if isinstance(X, str | PathLike):
            if Path(X).is_file() and not reset:
                return [X], y
            files, labels = image_folder(X)
            if y is None and "" in labels and reset:
                raise ValueError(f"{files[labels.index('')]} is not in the subfolder of a class.")
            return files, labels if y is None and "" not in labels else y
        if _holds_paths(X):
            return list(X), y
        return _pixel_array(X), y

    def _learn_inputs(self, X: Any, rows: np.ndarray) -> dict[str, Any]:
        size, channels = survey(X) if isinstance(X, list) else (X.shape[1:3], X.shape[3])
        size = as_size(size if self.image_size is None else self.image_size)
        count = max(32, _SAMPLED_VALUES // (size[0] * size[1] * channels))
        rows = rows[:: max(1, len(rows) // count)]
        sample = read_images([X[i] for i in rows], size, channels) if type(X) is list else X[rows]
        centre, scale = centre_and_scale(sample.reshape(-1, channels))
        augment = self.augment or Augmentation()
        augment._check_parameters()
        resize = None if augment.resize is None else as_size(augment.resize)
        return {
            "size": size,
            "any_size": self.image_size is not None or isinstance(X, list),
            "is_uint8": sample.dtype == np.uint8,
            "brightest": float(sample.max()),
            "centre": centre,
            "scale": scale,
            "augment": augment.get_params() | {"resize": resize},
            "blocks": [complete_block(x, self.kernel_size, self.pool) for x in self.blocks],
            "batch_norm": self.batch_norm,
            "global_pool": self.global_pool,
            "hidden": list(self.hidden_layer_sizes),
            "dropout": self.dropout,
        }

    def _in_training_units(self, images: np.ndarray) -> np.ndarray:
        """White is 255 in uint8 and 1 in floats, whichever of them the network learned from."""
        is_uint8, was_unit = images.dtype == np.uint8, self._design["brightest"] <= _UNIT_WHITE
        if is_uint8 == self._design["is_uint8"]:
            return images
        is_unit = images.max() <= _UNIT_WHITE
        if is_uint8:
            return images / np.float32(255) if was_unit and not is_unit else images
        return images * np.float32(255) if is_unit and not was_unit else images

    def _examples(self, X: Any) -> Examples:
        shape = *self._design["size"], len(self._design["centre"])
        if isinstance(X, list):

            def load(rows: Any) -> np.ndarray:
                return self._in_training_units(
                    read_images([X[i] for i in rows], shape[:2], shape[2])
                )

            if len(X) * np.prod(shape) < _MEMORY_SHARE * memory_limit():
                return ArrayExamples(load(range(len(X))))
            return Examples(len(X), lambda rows: torch.from_numpy(load(rows)), str(X))
        if X.shape[3] != shape[2] or not (self._design["any_size"] or X.shape[1:] == shape):
            raise ValueError(f"The images have the shape {X.shape[1:]}, but training had {shape}.")
        return ArrayExamples(self._in_training_units(X))

    def _build(self) -> nn.Module:
        return convolutional_network(self._design, self._target.width)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
