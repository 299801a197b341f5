"""The matrix product of two clouds whose points are rounded to 16-bit integers, each in a unit of its own.

A processor with AVX-512 VNNI multiplies these twice as fast as float32. Neither NumPy nor torch offers such a product.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from llvmlite import binding
from numpy.typing import NDArray

from fmlib.transport.arrays import Rough
from fmlib.transport.compiler import compiled, inner, inner_sum
from fmlib.transport.vectors import SIDE, WIDTH, tile_products

Integers: TypeAlias = NDArray[np.int16]

#: Whether this processor has the instruction. The code is right on any other, but slower than float32.
IS_FAST = "+avx512vnni" in binding.get_host_cpu_features().flatten()

#: The length of a point's longest lane. So a coordinate fits in 16 bits, and by Cauchy and Schwarz a lane's sum in 32.
_LANE_LENGTH = 32_700
#: So many coordinates stay in the second-level cache while the other cloud passes by.
_CACHE = 2**18
#: So many multiplications repay the start of a thread.
_THREAD_WORK = 2**26


class Rounded(NamedTuple):
    """Point ``i`` is close to ``units[i] * integers[i]``. Zeros fill each row up to a whole number of vectors."""

    integers: Integers
    units: Rough


@inner
def empty_cloud(n: int, d: int) -> Rounded:
    """Room for rounded points. It starts at a multiple of 64 bytes, from where vectors load twice as fast."""
    width = d + -d % WIDTH
    room = np.empty(n * width + WIDTH, np.int16)
    start = (64 - np.int64(room.ctypes.data) % 64) // 2
    return Rounded(room[start : start + n * width].reshape(n, width), np.empty(n, np.float32))


@inner_sum
def round_point(x: Rough, i: int, lane_square: float, integers: Integers, units: Rough) -> float:
    """Round ``x[i]``, whose lanes' squared lengths are at most ``lane_square``. Returns how far that moved it."""
    unit = np.float32(math.sqrt(lane_square) / _LANE_LENGTH)
    scale = np.float32(1) / unit
    moved = np.float32(0)
    for k in range(x.shape[1]):
        scaled = scale * x[i, k]
        nearest = np.rint(scaled)
        integers[i, k] = np.int32(nearest)
        moved += (scaled - nearest) * (scaled - nearest)
    for k in range(x.shape[1], integers.shape[1]):
        integers[i, np.uint64(k)] = 0
    units[i] = unit
    return unit * math.sqrt(moved)


def multiply(x: Rounded, y: Rounded, factor: float, out: Rough) -> None:
    """Write ``factor * x @ y.T`` to ``out``, for at least ``SIDE`` points a side, on up to torch's thread count."""
    n, m = out.shape

    def fill(start: int, stop: int) -> None:
        _multiply(x.integers[start:stop], x.units[start:stop], *y, factor, out[start:stop])

    threads = min(torch.get_num_threads(), x.integers.size * m // _THREAD_WORK, n // SIDE)
    if threads < 2:
        _multiply(*x, *y, factor, out)
        return
    first, *others = pairwise(n * k // threads for k in range(threads + 1))
    with ThreadPoolExecutor(len(others)) as pool:
        jobs = [pool.submit(fill, *rows) for rows in others]
        fill(*first)
    for job in jobs:
        job.result()


@compiled
def _multiply(x: Integers, units_x: Rough, y: Integers, units_y: Rough, factor: float, out: Rough) -> None:
    band = SIDE * (1 + _CACHE // (SIDE * y.shape[1]))
    for start in range(0, len(y), band):
        for next_i in range(0, len(x), SIDE):
            i = min(next_i, len(x) - SIDE)  # The last tile may overlap the one before.
            for next_j in range(start, min(start + band, len(y)), SIDE):
                j = min(next_j, len(y) - SIDE)
                sums = tile_products(x, y, i, j)
                for down in range(SIDE):
                    for across in range(SIDE):
                        out[np.uint64(i + down), np.uint64(j + across)] = sums[SIDE * down + across]
    for i in range(len(x)):
        unit = np.float32(factor * units_x[i])
        for j in range(len(y)):
            out[i, j] = out[i, j] * unit * units_y[j]
