"""The two decorators that turn Python into machine code.

A `kernel` compiles on its first call, is cached on disk, and runs without the GIL. An `inlined`
function is a building block, merged into each kernel that calls it. Both take arrays, scalars
and namedtuples of them; a function or closure as an argument would defeat the cache.
"""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast, overload

from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import register_jitable

from briskit._runtime.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


class CompileLog:
    """What this process has compiled because the cache did not hold it."""

    count = 0
    _pauses: tuple[float, float | None] = (0.0, None)  # seconds so far, and when this one began

    @classmethod
    def clock(cls) -> float:
        """Seconds on a clock that stands still while a kernel compiles. Time limits use it."""
        paused, since = cls._pauses
        return (time.monotonic() if since is None else since) - paused

    @classmethod
    @contextlib.contextmanager
    def pause_clock(cls) -> Iterator[None]:
        paused, since = cls._pauses[0], time.monotonic()
        cls._pauses = paused, since
        try:
            yield
        finally:
            cls._pauses = paused + time.monotonic() - since, None

    @classmethod
    def note_miss(cls) -> None:
        if cls.count == 0 and sys.stderr is not None and sys.stderr.isatty():
            print("briskit: compiling kernels; this happens once.", file=sys.stderr)
        cls.count += 1


def _as_writable(numba_type: Any) -> Any:
    if isinstance(numba_type, types.Array):
        return types.Array(numba_type.dtype, numba_type.ndim, numba_type.layout)
    if isinstance(numba_type, types.BaseTuple):
        members = [_as_writable(member) for member in numba_type]
        return types.BaseTuple.from_types(members, getattr(numba_type, "instance_class", None))
    return numba_type


class Kernel(CPUDispatcher):
    """A dispatcher whose one compiled version serves read-only and writable arrays alike.

    pandas and joblib hand out read-only arrays, which would double the compile time. In return,
    a kernel may write only to arrays that its caller made or has checked to be writable.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options)
        self._cache = KernelCache(function, CompileLog.note_miss)
        self._aliases: set[tuple[Any, ...]] = set()

    def _compile_for_args(self, *arguments: Any) -> Any:
        with global_compiler_lock:
            given = tuple(self.typeof_pyval(argument) for argument in arguments)
            writable = tuple(_as_writable(numba_type) for numba_type in given)
            with CompileLog.pause_clock():
                entry_point = self.compile(writable)
            if given != writable and given not in self._aliases:
                self._aliases.add(given)
                self._insert([numba_type._code for numba_type in given], entry_point, False)
            return entry_point


class _BlockLibrary(JITCodeLibrary):
    """Code that is only ever linked into a kernel, which optimises and assembles it there."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


def _no_entry_point(library: Any, *_: Any) -> Any:
    library._ensure_finalized()
    return [].append  # never called; Numba wants a distinct built-in as a key


class _BlockCompiler(Compiler):
    """Skips the machine code of an `inlined` function, which is a third of all compile time."""

    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx = self.state.targetctx.subtarget()
        context.get_executable = _no_entry_point
        self.state.library = _BlockLibrary(context.codegen(), function.__name__)
        return super().compile_extra(function)


def _options(reassociate: bool, allocates: bool) -> dict[str, Any]:
    return {
        # Explicit, or a callee would inherit its caller's. NaN and infinity keep their meaning.
        "fastmath": {"reassoc", "contract"} if reassociate else False,
        "error_model": "numpy",  # division by zero gives inf or NaN, with no hidden branch
        "_nrt": allocates,
    }


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(
    *, reassociate: bool = False, allocates: bool = False
) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, reassociate: bool = False, allocates: bool = False) -> Any:
    """Compile a function lazily, with a disk cache and without the GIL.

    Parameters
    ----------
    reassociate : bool
        Let the compiler reorder sums and fuse multiply-adds, so that reductions vectorise.
    allocates : bool
        Allow the function to create or return arrays. Without it there is no reference
        counting, whose atomic updates make threads that share an array wait for each other.
    """
    if function is None:
        return functools.partial(kernel, reassociate=reassociate, allocates=allocates)
    options = {"nopython": True, "nogil": True, "no_cfunc_wrapper": True}
    return Kernel(function, options | _options(reassociate, allocates))


@overload
def inlined(function: Function, /) -> Function: ...
@overload
def inlined(*, reassociate: bool = False) -> Callable[[Function], Function]: ...
def inlined(function: Any = None, /, *, reassociate: bool = False) -> Any:
    """Merge a function into the kernels that call it. Called from Python, it stays Python."""
    if function is None:
        return functools.partial(inlined, reassociate=reassociate)
    options = {"forceinline": True, "pipeline_class": _BlockCompiler} | _options(reassociate, False)
    return cast(Any, register_jitable(**options))(function)
