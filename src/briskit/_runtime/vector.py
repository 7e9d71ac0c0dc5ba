"""A vector of floats that fills one register, for the loops that a compiler cannot vectorise.

It lowers to LLVM's generic vectors, so the same kernel runs on AVX-512, AVX2 and NEON. Inside a
kernel, vectors of one dtype support ``+ - * /`` and ``abs``, and the functions below. A strip is
a longer vector that spans several registers, so that four of them make a tile on any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model


def _host_registers() -> tuple[int, int]:
    features = numba.config.CPU_FEATURES
    if features is None:
        features = llvm.get_host_cpu_features().flatten()
    enabled = features.split(",")
    if "+avx512f" in enabled:
        return 64, 32
    if "+avx" in enabled:
        return 32, 16
    return 16, 32 if "+neon" in enabled else 16


# The size of a vector, and how many the processor holds at once: size a tile from both.
VECTOR_BYTES, REGISTER_COUNT = _host_registers()
STRIP_BYTES = VECTOR_BYTES * REGISTER_COUNT // 8  # four strips fill half of the registers


class Vector(types.Type):
    def __init__(self, dtype: Any, n_bytes: int = VECTOR_BYTES) -> None:
        self.dtype = dtype
        self.lanes = 8 * n_bytes // dtype.bitwidth
        super().__init__(f"Vector({self.lanes} x {dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Vector) -> Any:
    """A pointer to the vector that starts at ``array.flat[index]``."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], index_type, types.intp)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(vector.lanes - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    first = builder.gep(array.data, [index], inbounds=True)
    return builder.bitcast(first, context.get_value_type(vector).as_pointer())


def _call_llvm(builder: Any, name: str, arguments: Any) -> Any:
    vector = arguments[0].type
    suffix = f"v{vector.count}{vector.element.intrinsic_name}"
    function_type = ir.FunctionType(vector, [vector] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, function_type, f"{name}.{suffix}")
    return builder.call(function, arguments)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    indices = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(vector, vector, indices)


@intrinsic
def lanes(typing: Any, array: Any) -> Any:
    """How many of an array's elements a vector holds; a constant to the compiler."""
    count = Vector(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


def _load(array: Any, index: Any, vector: Vector) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, vector), align=1)

    return (vector(array, index), emit) if array.layout == "C" else None


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The vector that starts at ``array.flat[index]`` of a C-contiguous array."""
    return _load(array, index, Vector(array.dtype))


@intrinsic
def load_strip(typing: Any, array: Any, index: Any) -> Any:
    """The strip of `STRIP_BYTES` that starts at ``array.flat[index]`` of a C-contiguous array."""
    return _load(array, index, Vector(array.dtype, STRIP_BYTES))


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector at ``array.flat[index]`` of a C-contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, vector)
        builder.store(arguments[2], address, align=1)

    fits = array.layout == "C" and isinstance(vector, Vector) and vector.dtype == array.dtype
    return (types.void(array, index, vector), emit) if fits else None


@intrinsic
def broadcast(typing: Any, value: Any, like: Any) -> Any:
    """A vector with `value` in every lane, of the same kind as the array or vector `like`."""
    vector = like if isinstance(like, Vector) else Vector(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scalar = context.cast(builder, arguments[0], value, vector.dtype)
        empty = context.get_value_type(vector)(ir.Undefined)
        first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
        return _shuffle(builder, first, [0] * vector.lanes)

    return vector(value, like), emit


def _lanewise(emit: Callable[..., Any], *vectors: Any) -> Any:
    """The typing and code of an operation from equal vectors to one more of their kind."""
    if isinstance(vectors[0], Vector) and len(set(vectors)) == 1:
        return vectors[0](*vectors), lambda context, builder, _, values: emit(builder, *values)
    return None


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, as one instruction where the processor has it."""
    return _lanewise(lambda builder, *abc: _call_llvm(builder, "llvm.fmuladd", abc), a, b, c)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """Lane by lane, `a` where it is smaller and otherwise `b`."""
    return _lanewise(lambda ops, x, y: ops.select(ops.fcmp_ordered("<", x, y), x, y), a, b)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """Lane by lane, `a` where it is larger and otherwise `b`."""
    return _lanewise(lambda ops, x, y: ops.select(ops.fcmp_ordered(">", x, y), x, y), a, b)


@intrinsic
def square_root(typing: Any, a: Any) -> Any:
    """The square root of each lane."""
    return _lanewise(lambda builder, x: _call_llvm(builder, "llvm.sqrt", [x]), a)


@intrinsic
def _absolute(typing: Any, a: Any) -> Any:
    return _lanewise(lambda builder, x: _call_llvm(builder, "llvm.fabs", [x]), a)


def _fold(vector: Vector, combine: Callable[..., Any]) -> Any:
    """The typing and code of a reduction that combines the halves of a vector down to one lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, half = arguments[0], vector.lanes // 2
        while half:
            low, high = list(range(half)), list(range(half, 2 * half))
            total = combine(builder, _shuffle(builder, total, low), _shuffle(builder, total, high))
            half //= 2
        return builder.extract_element(total, ir.IntType(32)(0))

    return vector.dtype(vector), emit


@intrinsic
def lane_sum(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, added in halves."""
    return _fold(vector, lambda builder, x, y: builder.fadd(x, y))


@intrinsic
def lane_min(typing: Any, vector: Any) -> Any:
    """The smallest of the lanes, none of which may be NaN."""
    return _fold(vector, lambda ops, x, y: ops.select(ops.fcmp_ordered("<", x, y), x, y))


@intrinsic
def where_at_most(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, ``then if a <= b else otherwise``."""

    def emit(builder: Any, x: Any, y: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<=", x, y), *choices)

    return _lanewise(emit, a, b, then, otherwise)


@intrinsic
def at_most(typing: Any, a: Any, b: Any) -> Any:
    """An int64 whose bit i is set where lane i has ``a <= b``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", *arguments), ir.IntType(a.lanes))
        return builder.zext(bits, ir.IntType(64))  # a strip has at most 64 lanes

    return (types.int64(a, b), emit) if a == b else None


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """The position of the lowest set bit of a non-zero 64-bit mask."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return (types.int64(mask), emit) if mask.bitwidth == 64 else None


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring ``array.flat[index]`` into the cache. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], index, types.intp)
        address = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # to read, to keep, as data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *flags])

    return types.void(array, index), emit


def _define_operator(instruction: str, *operators: Any) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        return _lanewise(lambda builder, x, y: getattr(builder, instruction)(x, y), a, b)

    for python_operator in operators:
        overload(python_operator, strict=False, jit_options={"forceinline": True})(
            lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Vector) else None
        )


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)
overload(abs, jit_options={"forceinline": True})(
    lambda a: (lambda a: _absolute(a)) if isinstance(a, Vector) else None
)
