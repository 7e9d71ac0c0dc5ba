"""Random changes to a whole batch of images at once, on its device."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from briskit._runtime import parameters as p
from briskit._runtime.estimator import Estimator
from briskit._runtime.random import check_random_state
from briskit.deep._devices import private_generator
from briskit.deep._image_files import Size, as_size

SIZE = p.Rule(
    "a positive int, a pair (height, width) of them, or None",
    lambda value: (
        value is None
        or (np.shape(value) in ((), (2,)) and all(map(p.integer(1).accepts, np.ravel(value))))
    ),
)


def resized(images: Tensor, size: Size) -> Tensor:
    if images.shape[2:] == size:
        return images
    return functional.interpolate(images, size, mode="bilinear", antialias=True)


def _uniform(images: Tensor, low: float, high: float) -> Tensor:
    """A random number for each image, of shape (n, 1, 1, 1)."""
    return images.new_empty(len(images), 1, 1, 1).uniform_(low, high)


@dataclass(eq=False, repr=False, kw_only=True)
class Augmentation(Estimator):
    """Changes each training image anew in every epoch. `ConvNet` predicts on unchanged images.

    Parameters
    ----------
    crop : float, default=1.0
        Keep a random window whose sides are at least this share of the image's, and enlarge it.
    flip : bool, default=False
        Mirror half of the images from left to right.
    brightness : float, default=0.0
        Multiply the pixels by a factor that is within this of 1.
    contrast : float, default=0.0
        Multiply their differences from the image's mean likewise.
    resize : int or (height, width), default=None
        The size of the result. It applies to prediction too.
    """

    crop: float = 1.0
    flip: bool = False
    brightness: float = 0.0
    contrast: float = 0.0
    resize: Any = None

    _rules = {
        "crop": p.number(0, 1, "(]"),
        "flip": p.BOOLEAN,
        "brightness": p.number(0, 1, "[]"),
        "contrast": p.number(0, 1, "[]"),
        "resize": SIZE,
    }

    def __call__(self, images: Tensor, training: bool = True) -> Tensor:
        """Change a float tensor of shape (n, channels, height, width)."""
        if training and self.crop < 1:
            images = self._cropped(images)
        if self.resize is not None:
            images = resized(images, as_size(self.resize))
        if training and self.flip:
            images = torch.where(_uniform(images, 0, 1) < 0.5, images.flip(3), images)
        if training and self.contrast:
            mean = images.mean((1, 2, 3), keepdim=True)
            images = mean.lerp(images, _uniform(images, 1 - self.contrast, 1 + self.contrast))
        if training and self.brightness:
            images = images * _uniform(images, 1 - self.brightness, 1 + self.brightness)
        return images

    def _cropped(self, images: Tensor) -> Tensor:
        side = _uniform(images, self.crop, 1)
        # Sample each window at the centres of a full grid of pixels; the image spans -1 to 1.
        y, x = (
            side * torch.linspace(1 / n - 1, 1 - 1 / n, n, device=images.device)
            + (1 - side) * _uniform(images, -1, 1)
            for n in images.shape[2:]
        )
        grid = torch.stack(torch.broadcast_tensors(x[:, 0], y[:, 0].mT), dim=3)
        return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)

    def preview(self, images: Any, random_state: Any = None) -> np.ndarray:
        """Change an array of shape (n, height, width[, channels]), to look at the result."""
        self._check_parameters()
        images = np.asarray(images)
        if images.ndim not in (3, 4):
            raise ValueError(
                f"Images have the shape (n, height, width[, channels]), not {images.shape}."
            )
        batch = torch.from_numpy(images.astype(np.float32)).reshape(*images.shape[:3], -1)
        with private_generator(batch.device):
            torch.default_generator.manual_seed(
                int(check_random_state(random_state).randint(2**31))
            )
            changed = self(batch.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).numpy()
        if images.dtype == np.uint8:
            changed = changed.round().clip(0, 255).astype(np.uint8)
        return changed if images.ndim == 4 else changed[..., 0]
