"""The layers of a `ConvNet`, built from its design."""

from typing import Any

import torch
from torch import Tensor, nn

from briskit._runtime import parameters as p
from briskit.deep._augmentation import Augmentation, resized
from briskit.deep._dense import dense_layers

POOLING = p.one_of("max", "mean") | p.NONE
_BLOCK_RULES = {
    "filters": p.integer(1),
    "kernel": p.integer(1),
    "stride": p.integer(1),
    "padding": p.integer(0) | p.one_of("same", "valid"),
    "pool": POOLING,
    "pool_size": p.integer(1),
    "dropout": p.number(0, 1),
}


def complete_block(block: Any, kernel: int, pool: str | None) -> dict[str, Any]:
    """A block with every setting, from a number of filters or a dict of some settings."""
    given = block if isinstance(block, dict) else {"filters": block}
    if unknown := given.keys() - _BLOCK_RULES.keys():
        raise ValueError(
            f"A block has no setting {unknown.pop()!r}; it has {', '.join(_BLOCK_RULES)}."
        )
    usual = {"filters": None, "kernel": kernel, "stride": 1, "padding": "same"}
    block = usual | {"pool": pool, "pool_size": 2, "dropout": 0.0} | given
    p.check_parameters("a block", _BLOCK_RULES, block)
    return block


class Pixels(nn.Module):
    """From (n, height, width, channels) of any dtype to augmented, standardised floats."""

    def __init__(self, design: dict[str, Any]) -> None:
        super().__init__()
        self.size, self.augment = tuple(design["size"]), Augmentation(**design["augment"])
        for name in ("centre", "scale"):
            self.register_buffer(name, torch.tensor(design[name]).float().reshape(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        # The channels stay last in memory, where convolutions are fastest.
        images = resized(images.permute(0, 3, 1, 2).float(), self.size)
        images = (self.augment(images, self.training) - self.centre) / self.scale
        return images.contiguous(memory_format=torch.channels_last)


class GlobalPool(nn.Module):
    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind

    def forward(self, maps: Tensor) -> Tensor:
        return maps.amax((2, 3)) if self.kind == "max" else maps.mean((2, 3))


class FlattenPixels(nn.Module):
    """Flattens pixel by pixel, which is the order in memory."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1).flatten(1)


def _block_layers(
    block: dict[str, Any], channels: int, size: list[int], batch_norm: bool
) -> tuple[list[nn.Module], list[int]]:
    """A block's layers, and the size of the maps that they give."""
    kernel, stride, filters = block["kernel"], block["stride"], block["filters"]
    layers: list[nn.Module] = []
    padding = {"same": (kernel - 1) // 2, "valid": 0}.get(block["padding"], block["padding"])
    if block["padding"] == "same" and kernel % 2 == 0:  # an even kernel needs one more at the end
        layers, size = [nn.ZeroPad2d((0, 1, 0, 1))], [n + 1 for n in size]
    layers.append(nn.Conv2d(channels, filters, kernel, stride, padding, bias=not batch_norm))
    size = [(n + 2 * padding - kernel) // stride + 1 for n in size]
    if batch_norm:
        layers.append(nn.BatchNorm2d(filters))
    if block["pool"] == "max":  # it commutes with ReLU, which then has fewer pixels to visit
        layers.append(nn.MaxPool2d(block["pool_size"]))
    layers.append(nn.ReLU(inplace=True))
    if block["pool"] == "mean":
        layers.append(nn.AvgPool2d(block["pool_size"]))
    if block["dropout"]:
        layers.append(nn.Dropout(block["dropout"]))
    return layers, [n // block["pool_size"] for n in size] if block["pool"] else size


def convolutional_network(design: dict[str, Any], n_classes: int) -> nn.Module:
    layers, channels = [Pixels(design)], len(design["centre"])
    size = first_size = list(design["augment"]["resize"] or design["size"])
    for number, block in enumerate(design["blocks"], 1):
        more, size = _block_layers(block, channels, size, design["batch_norm"])
        layers, channels = layers + more, block["filters"]
        if min(size) < 1:
            raise ValueError(
                f"Images of {first_size[0]} x {first_size[1]} pixels shrink to nothing in block "
                f"{number}. Use fewer blocks, less pooling or a larger image_size."
            )
    pool = design["global_pool"]
    layers.append(GlobalPool(pool) if pool else FlattenPixels())
    sizes = [channels * (1 if pool else size[0] * size[1]), *design["hidden"], n_classes]
    if design["dropout"] and not design["hidden"]:
        layers.append(nn.Dropout(design["dropout"]))
    layers += dense_layers(sizes, "relu", design["dropout"])
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)
