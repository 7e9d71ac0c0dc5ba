"""The few integer and short-vector instructions that histograms and rank codes need."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from briskit._runtime.compile import inlined


def _pointer(context: Any, builder: Any, signature: Any, values: Any, at: int, width: int) -> Any:
    """A pointer to `width` elements of the array that is argument `at`, from the next argument."""
    array_type, index_type = signature.args[at : at + 2]
    array = context.make_array(array_type)(context, builder, values[at])
    index = context.cast(builder, values[at + 1], index_type, types.intp)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(width - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    vector = ir.VectorType(context.get_data_type(array_type.dtype), width)
    return builder.bitcast(builder.gep(array.data, [index], inbounds=True), vector.as_pointer())


def _adder(width: int) -> Any:
    @intrinsic
    def add(typing: Any, cells: Any, at: Any, source: Any, start: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            cell, addend = (_pointer(context, builder, signature, values, i, width) for i in (0, 2))
            total = builder.fadd(builder.load(cell, align=1), builder.load(addend, align=1))
            builder.store(total, cell, align=1)

        return types.void(cells, at, source, start), emit

    return add


# add_two(cells, at, source, start) is cells.flat[at : at + 2] += source.flat[start : start + 2].
add_two, add_four = _adder(2), _adder(4)


@intrinsic
def lanes_below(typing: Any, keys: Any, start: Any, key: Any) -> Any:
    """A uint64 whose bit i < 32 is set where ``keys[start + i] < key``, for uint32 keys."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        others = builder.load(_pointer(context, builder, signature, values, 0, 32), align=1)
        repeated = _repeated(builder, values[2], 32)
        below = builder.bitcast(builder.icmp_unsigned("<", others, repeated), ir.IntType(32))
        return builder.zext(below, ir.IntType(64))

    return types.uint64(keys, start, types.uint32), emit


def _repeated(builder: Any, value: Any, width: int) -> Any:
    vector = ir.VectorType(value.type, width)
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width)([0] * width))


@intrinsic
def key_range(typing: Any, keys: Any, start: Any, n: Any) -> Any:
    """The lowest and highest of ``keys[start:n]``, for uint32 keys with 15 more to spare."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(32)
        vector = ir.VectorType(word, 16)
        first = builder.load(_pointer(context, builder, signature, values, 0, 16), align=1)
        first = _repeated(builder, builder.extract_element(first, word(0)), 16)
        ends = {name: cgutils.alloca_once_value(builder, first) for name in ("umin", "umax")}
        with cgutils.for_range_slice(builder, values[1], values[2], values[1].type(16)) as (at, _):
            own = builder.load(
                _pointer(context, builder, signature, (values[0], at), 0, 16), align=1
            )
            n_left = _repeated(builder, builder.trunc(builder.sub(values[2], at), word), 16)
            own = builder.select(
                builder.icmp_signed("<", vector(list(range(16))), n_left), own, first
            )
            for end, relation in zip(ends.values(), "<>", strict=True):
                old = builder.load(end)
                builder.store(
                    builder.select(builder.icmp_unsigned(relation, own, old), own, old), end
                )
        results = []
        for name, end in ends.items():
            kind, name = ir.FunctionType(word, [vector]), f"llvm.vector.reduce.{name}.v16i32"
            reduce = cgutils.get_or_insert_function(builder.module, kind, name)
            results.append(builder.zext(builder.call(reduce, [builder.load(end)]), ir.IntType(64)))
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(types.int64, 2)(keys, types.int64, types.int64), emit


@intrinsic
def bit_count(typing: Any, mask: Any) -> Any:
    """How many bits of a uint64 are set."""
    return types.int64(types.uint64), lambda context, builder, _, values: builder.ctpop(values[0])


@intrinsic
def float_bits(typing: Any, value: Any) -> Any:
    """The bits of a float64 as an int64. Floats that are not negative keep their order."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.IntType(64))

    return types.int64(types.float64), emit


@intrinsic
def bits_float(typing: Any, bits: Any) -> Any:
    """The inverse of `float_bits`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.DoubleType())

    return types.float64(types.int64), emit


@inlined
def order_key(value: float) -> int:
    """An int64 that orders as the float does."""
    bits = float_bits(value + 0.0)  # the sum makes -0.0 into 0.0
    return bits ^ ((bits >> 63) & 0x7FFF_FFFF_FFFF_FFFF)
