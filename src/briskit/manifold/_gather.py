"""Loading the positions of scattered points into vectors, which is most of attraction's cost."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from briskit._runtime.vector import Vector


@intrinsic
def gather_pairs(typing: Any, pairs: Any, indices: Any, at: Any) -> Any:
    """The two columns of ``pairs[indices[at : at + lanes]]``, as two vectors.

    `pairs` is contiguous float32 of shape (n, 2), so one 64-bit load fetches both of a row.
    """
    vector, index = Vector(types.float32), ir.IntType(32)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = context.make_array(pairs)(context, builder, arguments[0]).data
        rows = builder.bitcast(rows, ir.DoubleType().as_pointer())
        chosen = context.make_array(indices)(context, builder, arguments[1]).data
        loaded = ir.VectorType(ir.DoubleType(), vector.lanes)(ir.Undefined)
        for lane in range(vector.lanes):
            row = builder.load(
                builder.gep(chosen, [builder.add(arguments[2], ir.IntType(64)(lane))])
            )
            pair = builder.load(builder.gep(rows, [builder.zext(row, ir.IntType(64))]), align=4)
            loaded = builder.insert_element(loaded, pair, index(lane))
        mixed = builder.bitcast(loaded, ir.VectorType(ir.FloatType(), 2 * vector.lanes))
        orders = (list(range(column, 2 * vector.lanes, 2)) for column in (0, 1))
        columns = [
            builder.shuffle_vector(mixed, mixed, ir.VectorType(index, vector.lanes)(order))
            for order in orders
        ]
        return context.make_tuple(builder, signature.return_type, columns)

    fits = pairs == types.float32[:, ::1] and indices == types.uint32[::1]
    return (types.UniTuple(vector, 2)(pairs, indices, types.int64), emit) if fits else None
