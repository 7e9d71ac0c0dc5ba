"""The file from which a killed fit resumes. It has the format of a model file."""

import contextlib
import time
from os import PathLike
from pathlib import Path
from typing import Any

from briskit import storage

_KIND = "briskit.deep checkpoint"
_WRITING_SHARE = 0.1


class Checkpoint:
    """Reads a path once, and replaces it only with a later state of the same fit."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self._path, self._next_write = Path(path), 0.0
        self._identity: dict[str, Any] = {}
        self._stored: dict[str, Any] = {}
        if self._path.exists():
            with contextlib.suppress(ValueError):
                self._stored = storage.load(path)
            if not isinstance(self._stored, dict) or self._stored.get("kind") != _KIND:
                raise ValueError(f"{path} is not a checkpoint, and will not be replaced by one.")
        elif not self._path.parent.is_dir():
            raise ValueError(f"The folder of the checkpoint {path} does not exist.")

    def seed(self, fresh: int) -> int:
        """The seed of the interrupted fit, if there was one: it must split the rows alike."""
        self._seed = self._stored.get("seed", fresh)
        return self._seed

    def resume(self, identity: dict[str, Any]) -> dict[str, Any] | None:
        """The loop's stored state. `identity` says what the fit was given."""
        self._identity, stored, self._stored = identity, self._stored, {}
        if not stored:
            return None
        if changed := [name for name in identity if stored["identity"].get(name) != identity[name]]:
            raise ValueError(
                f"The checkpoint {self._path} is of a fit with different {' and '.join(changed)}. "
                "Delete it, or name another, to start afresh."
            )
        return stored["state"]

    def is_due(self) -> bool:
        """Epochs may be far quicker than the disk, so writing keeps to a share of the time."""
        return time.monotonic() >= self._next_write

    def write(self, state: dict[str, Any]) -> None:
        start = time.monotonic()
        content = {"kind": _KIND, "seed": self._seed, "identity": self._identity, "state": state}
        storage.save(content, self._path)
        self._next_write = start + (time.monotonic() - start) / _WRITING_SHARE
