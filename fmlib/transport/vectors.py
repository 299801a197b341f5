"""Two loops whose vectors are spelled out in LLVM's language, because numba would not find their form.

A row is read ``WIDTH`` numbers at a time, and what is left over is not read. Each two neighbours in such a vector share
a *lane*, which keeps its own running sum. Python's loops here run while compiling. Only ``for_range`` is compiled.
"""

import math
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WIDTH = 32
LANES = WIDTH // 2
#: A tile has this many rows and columns, so that its sums stay in registers and end up as one vector.
SIDE = 4

_INT32 = ir.IntType(32)
_INT_LANES = ir.VectorType(_INT32, LANES)


@intrinsic
def lane_sums(_context: Any, matrix: Any, _i: Any) -> Any:
    """Three sums over the whole vectors of ``matrix[i]``, which is contiguous and in float32.

    They are the sum of the squares, the largest lane's part of that, and the numbers' sum with a weight for each place
    in a vector.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(matrix)(context, builder, arguments[0])
        vector = ir.VectorType(ir.FloatType(), WIDTH)
        squares, totals = (cgutils.alloca_once_value(builder, vector(None)) for _ in range(2))
        with cgutils.for_range(builder, _vectors_in_row(builder, array)) as loop:
            numbers = _load(builder, array, arguments[1], loop.index)
            builder.store(builder.fadd(builder.load(squares), builder.fmul(numbers, numbers)), squares)
            builder.store(builder.fadd(builder.load(totals), numbers), totals)

        def larger(a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", a, b), a, b)

        def over_lanes(numbers: Any, combine: Any) -> Any:
            lanes = builder.fadd(*_evens_and_odds(builder, numbers, numbers))
            for _ in range(LANES.bit_length() - 1):
                lanes = combine(*_evens_and_odds(builder, lanes, lanes))
            return builder.extract_element(lanes, _INT32(0))

        weighted = builder.fmul(builder.load(totals), vector([1 / (k + math.pi) for k in range(WIDTH)]))
        square = over_lanes(builder.load(squares), builder.fadd)
        largest = over_lanes(builder.load(squares), larger)
        return context.make_tuple(builder, signature.return_type, [square, largest, over_lanes(weighted, builder.fadd)])

    return types.UniTuple(types.float32, 3)(matrix, types.intp), emit


@intrinsic
def tile_products(_context: Any, x: Any, y: Any, _i: Any, _j: Any) -> Any:
    """``x[i : i + SIDE] @ y[j : j + SIDE].T`` for contiguous 16-bit integers, as a flat tuple of float32.

    Each lane's sum is exact if it fits in 32 bits. With AVX-512 VNNI, one instruction adds ``WIDTH`` terms.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left = context.make_array(x)(context, builder, arguments[0])
        right = context.make_array(y)(context, builder, arguments[1])

        def widened(array: Any, first: Any, k: Any) -> list[Any]:
            rows = [builder.add(first, first.type(offset)) for offset in range(SIDE)]
            return [builder.sext(_load(builder, array, row, k), ir.VectorType(_INT32, WIDTH)) for row in rows]

        totals = [cgutils.alloca_once_value(builder, _INT_LANES(None)) for _ in range(SIDE * SIDE)]
        with cgutils.for_range(builder, _vectors_in_row(builder, left)) as loop:
            factors = product(widened(left, arguments[2], loop.index), widened(right, arguments[3], loop.index))
            for total, (a, b) in zip(totals, factors, strict=True):
                terms = builder.mul(a, b)
                in_lanes = builder.add(*_evens_and_odds(builder, terms, terms))
                builder.store(builder.add(builder.load(total), in_lanes), total)
        sums = [builder.sitofp(builder.load(total), ir.VectorType(ir.FloatType(), LANES)) for total in totals]
        while len(sums) > 1:  # Each round halves the number of vectors, and the lanes that one total takes up.
            sums = [builder.fadd(*_evens_and_odds(builder, *sums[k : k + 2])) for k in range(0, len(sums), 2)]
        entries = [builder.extract_element(sums[0], _INT32(k)) for k in range(LANES)]
        return context.make_tuple(builder, signature.return_type, entries)

    return types.UniTuple(types.float32, LANES)(x, y, types.intp, types.intp), emit


def _vectors_in_row(builder: Any, array: Any) -> Any:
    length = builder.extract_value(array.shape, 1)
    return builder.udiv(length, length.type(WIDTH))


def _load(builder: Any, array: Any, row: Any, k: Any) -> Any:
    """``array[row, k * WIDTH : (k + 1) * WIDTH]``."""
    start = builder.gep(array.data, [builder.mul(row, builder.extract_value(array.shape, 1))])
    vectors = builder.bitcast(start, ir.VectorType(array.data.type.pointee, WIDTH).as_pointer())
    return builder.load(builder.gep(vectors, [k]), align=1)


def _evens_and_odds(builder: Any, left: Any, right: Any) -> list[Any]:
    """``z[0:WIDTH:2]`` and ``z[1:WIDTH:2]``, where ``z`` is ``left`` and ``right`` joined."""
    return [builder.shuffle_vector(left, right, _INT_LANES(list(range(first, WIDTH, 2)))) for first in (0, 1)]
