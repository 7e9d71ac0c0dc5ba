"""The disk cache of compiled kernels.

Numba's own cache notices edits to the kernel's file only, fails when no folder is writable,
and keeps an index that concurrent writers corrupt. Here an entry is one file, named after
everything that shaped its machine code and renamed into place, so it needs no index or lock.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from briskit._runtime.files import replacing

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (briskit[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def cache_folder() -> Path:
    """Where compiled kernels are kept. It is always safe to delete."""
    return Path(os.environ.get("BRISKIT_CACHE_DIR") or platformdirs.user_cache_dir("briskit"))


@functools.cache
def _scan(source: Path) -> tuple[bytes, list[Path]]:
    """A source file's digest, and the briskit sources that it imports."""
    text = source.read_bytes()
    imported = []
    for module, names in _IMPORT.findall(text):
        stem = _SOURCE_ROOT.joinpath(*module.decode().split("."))
        if stem.is_dir():
            submodules = (stem / f"{name}.py" for name in re.findall(r"\w+", names.decode()))
            imported += [stem / "__init__.py", *filter(Path.exists, submodules)]
        else:
            imported.append(stem.with_suffix(".py"))
    return hashlib.sha256(text).digest(), imported


@functools.cache
def _fingerprint(source: Path) -> str:
    """A digest of a source file and of all that it imports from briskit, however indirectly."""
    digests: dict[Path, bytes] = {}
    pending = [source]
    while pending:
        if (path := pending.pop()) not in digests:
            digests[path], imported = _scan(path)
            pending += imported
    return hashlib.sha256(b"".join(sorted(digests.values()))).hexdigest()[:16]


class KernelCache(NullCache):
    """The compiled versions of one kernel, behind the interface that Numba's dispatcher calls."""

    def __init__(self, function: Callable[..., Any], on_miss: Callable[[], None]) -> None:
        source = Path(sys.modules[function.__module__].__file__ or "")
        self._subfolder = f"{function.__module__}-{_fingerprint(source)}"
        self._name = function.__name__
        self._on_miss = on_miss

    def _path(self, argument_types: tuple[Any, ...], codegen: Any) -> Path:
        toolchain = sys.version, numba.__version__, np.__version__, numba.config.BOUNDSCHECK
        key = repr((argument_types, codegen.magic_tuple(), toolchain))
        digest = hashlib.sha256(key.encode()).hexdigest()[:16]
        return cache_folder() / self._subfolder / f"{self._name}-{digest}"

    def load_overload(self, argument_types: tuple[Any, ...], context: Any) -> Any:
        try:
            stored = self._path(argument_types, context.codegen()).read_bytes()
        except OSError:
            stored = b""
        checksum, payload = stored[:32], stored[32:]
        if hashlib.sha256(payload).digest() != checksum:
            self._on_miss()
            return None
        # Machine code needs the allocator only; the compiler's registries stay unloaded.
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, argument_types: tuple[Any, ...], result: Any) -> None:
        if result.library.has_dynamic_globals:
            raise TypeError(f"Kernel {self._name} holds an address and cannot be cached.")
        path = self._path(argument_types, result.codegen)
        payload = serialize.dumps(result._reduce())
        with contextlib.suppress(OSError):  # with nowhere to write, each process compiles
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path, durable=False) as file:
                file.write(hashlib.sha256(payload).digest() + payload)
