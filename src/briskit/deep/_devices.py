"""Where a network runs, and the state of PyTorch's that a fit borrows and gives back."""

import contextlib
import threading
from collections.abc import Iterator

import numpy as np
import torch

from briskit._runtime.threads import _thread_limit

# Layers draw their weights and dropout from one generator for the whole process, so fits on
# several threads take turns, each with every core.
_GENERATOR_LOCK = threading.RLock()


def choose_device(name: str, *, required: bool) -> torch.device:
    """The named device. One that is absent is an error if `required`, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cpu":
        return device
    if (device.index or 0) < torch.cuda.device_count():
        return torch.device("cuda", torch.cuda.current_device()) if name == "cuda" else device
    if required:
        raise ValueError(f"PyTorch finds no device {name!r} here. Pass device='auto'.")
    return torch.device("cpu")


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def fits_on(device: torch.device, n_bytes: int) -> bool:
    """Whether data can stay on the device, and leave half of its free memory to the network."""
    return device.type == "cpu" or n_bytes < torch.cuda.mem_get_info(device)[0] / 2


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy a tensor to the device without waiting for it."""
    if tensor.device == device:
        return tensor
    return tensor.pin_memory().to(device, non_blocking=True)


def seed_layers(random: np.random.Generator, device: torch.device) -> None:
    seed = int(random.integers(2**63))
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


@contextlib.contextmanager
def private_generator(device: torch.device) -> Iterator[None]:
    """Make the device current, and leave the caller's random stream as it was."""
    on_gpu = device.type == "cuda"
    with (
        _GENERATOR_LOCK,
        torch.cuda.device(device) if on_gpu else contextlib.nullcontext(),
        torch.random.fork_rng([device] if on_gpu else [], device_type="cuda"),
    ):
        yield


@contextlib.contextmanager
def limited_threads(limit: int | None = None) -> Iterator[None]:
    """Hold PyTorch to briskit's number of threads, or to `limit`."""
    usual = torch.get_num_threads()
    if usual <= (limit := limit or _thread_limit()):
        yield
        return
    torch.set_num_threads(limit)
    try:
        yield
    finally:
        torch.set_num_threads(usual)
