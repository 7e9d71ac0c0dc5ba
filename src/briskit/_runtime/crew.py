"""Threads that share work inside a kernel, when its steps are too short to wake a thread for.

Every member of the crew runs the same kernel. Member 0, the leader, posts a step as tasks 0 to
n - 1 on a board and does task 0; helper m watches for task m. The leader then takes any task
that is still unclaimed, so it never waits for a helper that is absent or asleep.
"""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from briskit._runtime.compile import inlined
from briskit._runtime.threads import checkpoint, parallel_map

Result = TypeVar("Result")

_DONE, _OPEN, _TAKEN, _DISMISSED = range(4)
_SPACING = 16  # each task's flag has cache lines to itself
_PATIENCE = 10_000  # looks at the board, some tenths of a millisecond, before a helper naps


def new_board(n_members: int) -> np.ndarray:
    return np.zeros(_SPACING * (n_members + 1), np.int64)


def _flag(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    board = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(board.data, [builder.mul(values[1], values[1].type(_SPACING))])


@intrinsic
def _read(typing: Any, board: Any, task: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flag = _flag(context, builder, signature, values)
        return builder.load_atomic(flag, "acquire", 8, typ=ir.IntType(64))

    return types.int64(board, types.int64), emit


@intrinsic
def _write(typing: Any, board: Any, task: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store_atomic(values[2], _flag(context, builder, signature, values), "release", 8)

    return types.void(board, types.int64, types.int64), emit


@intrinsic
def _claim(typing: Any, board: Any, task: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flag, word = _flag(context, builder, signature, values), ir.IntType(64)
        outcome = builder.cmpxchg(flag, word(_OPEN), word(_TAKEN), "acquire", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(board, types.int64), emit


@intrinsic
def _relax(typing: Any) -> Any:
    """Tell the processor that this thread is only waiting."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if builder.module.triple.startswith("x86"):
            kind = ir.FunctionType(ir.VoidType(), [])
            pause = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause")
            builder.call(pause, [])

    return types.void(), emit


@inlined
def post(board: np.ndarray, n_tasks: int) -> None:
    """Leader: open a step. What it wrote before is visible to whoever claims a task."""
    for task in range(1, n_tasks):
        _write(board, task, _OPEN)


@inlined
def take_or_wait(board: np.ndarray, n_tasks: int) -> int:
    """Leader: claim a task that no helper has, or else wait for the step's end and return -1."""
    for task in range(1, n_tasks):
        if _read(board, task) == _OPEN and _claim(board, task):
            return task
    for task in range(1, n_tasks):
        while _read(board, task) != _DONE:
            _relax()
    return -1


@inlined
def await_task(board: np.ndarray, member: int) -> int:
    """Helper: claim its own task. On -1 the kernel should return; it may be called again."""
    for _ in range(_PATIENCE):
        flag = _read(board, member)
        if flag == _OPEN and _claim(board, member):
            return member
        if flag == _DISMISSED:
            break
        _relax()
    return -1


@inlined
def finish(board: np.ndarray, task: int) -> None:
    _write(board, task, _DONE)


def run_crew(board: np.ndarray, lead: Callable[[], Result], assist: Callable[[int], Any]) -> Result:
    """Call `lead`, while other threads of the pool call ``assist(member)`` until it returns."""
    n_members = len(board) // _SPACING - 1
    board[:] = _DONE

    def serve(member: int) -> Any:
        if member == 0:
            try:
                return lead()
            finally:
                board[:] = _DISMISSED
        while board[_SPACING * member] != _DISMISSED:
            assist(member)
            checkpoint()
            time.sleep(0)
        return None

    return parallel_map(serve, range(n_members))[0]
