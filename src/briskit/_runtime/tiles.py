"""More for kernels that multiply matrices: views, vectors of any size, and quick underflow."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from briskit._runtime.compile import inlined
from briskit._runtime.vector import Vector, _load

_WORD = ir.IntType(32)
_FLUSH_TO_ZERO = 0x8040  # the bits of x86's control register for tiny results and operands

Place = tuple[np.ndarray, int, int, int]  # a flat array, a start in it, and rows and columns


def matrix_view(locate: Callable[..., Place]) -> Callable[..., np.ndarray]:
    """Turn a function that returns a `Place` into one, for kernels, that returns the matrix there.

    An `inlined` function cannot return an array, and `reshape` is too slow for an inner loop.
    """
    compiled = inlined(locate)

    @intrinsic
    def view(typing: Any, *arguments: Any) -> Any:
        function = typing.resolve_value_type(compiled)
        call = typing.resolve_function_type(function, tuple(map(types.unliteral, arguments)), {})
        flat = call.return_type[0]
        matrix_type = types.Array(flat.dtype, 2, "C")

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = cgutils.unpack_tuple(builder, values[0])
            place = context.get_function(function, call)(builder, given)
            array, start, *shape = cgutils.unpack_tuple(builder, place)
            source = context.make_array(flat)(context, builder, array)
            if context.enable_boundscheck:
                stop = builder.add(start, builder.mul(*shape))
                limit = builder.add(source.nitems, stop.type(1))
                cgutils.do_boundscheck(context, builder, stop, limit)
            matrix = context.make_array(matrix_type)(context, builder)
            data, size = builder.gep(source.data, [start]), flat.dtype.bitwidth // 8
            strides = [builder.mul(shape[1], start.type(size)), start.type(size)]
            context.populate_array(
                matrix, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
            )
            return matrix._getvalue()

        return matrix_type(types.StarArgTuple.from_types(call.args)), emit

    return view


@intrinsic(prefer_literal=True)
def zero_vector(typing: Any, array: Any, n_bytes: Any) -> Any:
    """Zeros of an array's dtype, in a vector whose size is a constant power of two."""
    vector = Vector(array.dtype, n_bytes.literal_value)
    return vector(array, n_bytes), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def load_like(typing: Any, array: Any, index: Any, like: Any) -> Any:
    """The vector that starts at ``array.flat[index]`` and is as long as the vector `like`."""
    return like(array, index, like), _load(array, index, like)[1]


@intrinsic
def transpose_square(typing: Any, source: Any, corner: Any, out: Any, out_corner: Any) -> Any:
    """Transpose a square, one vector wide, between flat positions of two C-contiguous matrices.

    The square may overhang a view's last row, if the memory behind the view has room for it.
    """
    vector = Vector(source.dtype)
    half = vector.lanes // 2
    zips = [
        [lane + side * vector.lanes for lane in range(first, first + half) for side in (0, 1)]
        for first in (0, half)
    ]
    orders = [ir.Constant(ir.VectorType(_WORD, vector.lanes), order) for order in zips]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def addresses(matrix: Any, first: Any) -> list[Any]:
            array = context.make_array(source)(context, builder, matrix)
            pitch, start = builder.extract_value(array.shape, 1), builder.gep(array.data, [first])
            rows = (
                builder.gep(start, [builder.mul(pitch, pitch.type(i))]) for i in range(2 * half)
            )
            return [
                builder.bitcast(row, context.get_value_type(vector).as_pointer()) for row in rows
            ]

        rows = [builder.load(address, align=1) for address in addresses(*values[:2])]
        for _ in range(half.bit_length()):  # each round zips the upper rows with the lower ones
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(a, b, order) for a, b in pairs for order in orders]
        for row, address in zip(rows, addresses(*values[2:]), strict=True):
            builder.store(row, address, align=1)

    return (types.void(source, types.intp, out, types.intp), emit) if source == out else None


def _control_register(builder: Any, instruction: str, slot: Any) -> None:
    if builder.module.triple.startswith("x86"):
        kind = ir.FunctionType(ir.VoidType(), [slot.type])
        name = f"llvm.x86.sse.{instruction}"
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [slot])


@intrinsic
def flush_denormals(typing: Any) -> Any:
    """Treat denormal numbers as zero on this thread; returns the mode for `restore_denormals`.

    x86 processors take up to a hundred times longer over them. Others are left as they are.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        slot = cgutils.alloca_once_value(builder, _WORD(0))
        _control_register(builder, "stmxcsr", slot)
        mode = builder.load(slot)
        builder.store(builder.or_(mode, _WORD(_FLUSH_TO_ZERO)), slot)
        _control_register(builder, "ldmxcsr", slot)
        return mode

    return types.int32(), emit


@intrinsic
def restore_denormals(typing: Any, mode: Any) -> Any:
    """Undo `flush_denormals`. A kernel must do so before it returns."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _control_register(builder, "ldmxcsr", cgutils.alloca_once_value(builder, values[0]))

    return types.void(types.int32), emit
