"""Quick estimates of all the costs between two clouds, each with a proven bound on its error."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from fmlib.transport import integer_products, products
from fmlib.transport.arrays import Block, Floats, Rough
from fmlib.transport.compiler import compiled, inner_sum
from fmlib.transport.integer_products import Rounded, empty_cloud, round_point
from fmlib.transport.ties import has_many_repeats
from fmlib.transport.vectors import WIDTH, lane_sums

#: Past this many coordinates, the bound on the error rules out too few pairs.
MAX_DIMENSION = 16_384
#: From this many coordinates and points on, the product of integers saves more than rounding them takes.
INTEGER_DIMENSION = 192
INTEGER_POINTS = 128

#: The relative error of one rounding to float32.
_ROUNDING = 2.0**-24
#: So many roundings more than cover the points' conversion, their scaling, and the partial sums of blocks.
_OTHER_ROUNDINGS = 64
#: Far more than underflow can take from a square. It is added to each, which also keeps them from being 0.
_TINY = 1e-30


class Estimate(NamedTuple):
    """The costs ``|stretch x - y|²``, which have the optimum of ``|x - y|²``, between clouds that are of one size.

    A cost is ``product[i, j] + squares[0, i] + squares[1, j]``, give or take ``error`` times those two squares, and
    ``underflow``.
    """

    stretch: float
    product: Rough
    squares: Floats
    error: float
    underflow: float
    largest_error: float  # Of any cost.


class _Measured(NamedTuple):
    """What one pass over a cloud finds."""

    size: float  # The mean squared length.
    largest: float  # The largest squared length.
    has_many_repeats: bool
    rounded: Rounded
    moved: float  # The largest share of its length by which rounding moved a point.


def estimates(x: Block, y: Block) -> Iterator[Estimate]:
    """The quickest first. There is none if the clouds have many repeats, or numbers that float32 cannot square."""
    n, d = x.shape
    if d > MAX_DIMENSION:
        return
    x, y = _in_float32(x), _in_float32(y)
    in_integers = integer_products.IS_FAST and d >= INTEGER_DIMENSION and n >= INTEGER_POINTS
    squares = np.empty((2, n))
    source = _measure(x, squares[0], in_integers)
    target = _measure(y, squares[1], in_integers)
    if source.has_many_repeats or target.has_many_repeats:
        return
    if not (1e-20 < source.size < 1e30 and 1e-20 < target.size < 1e30):
        return
    stretch = math.sqrt(target.size / source.size)
    squares[0] *= stretch**2
    underflow = 2 * _TINY * (stretch**2 + 1)

    def estimate(product: Rough, share: float) -> Estimate:
        """For products ``x·y`` that are out by at most ``share |x| |y|``, since ``2 |x| |y| <= |x|² + |y|²``."""
        error = 1.01 * (share + (d / WIDTH + _OTHER_ROUNDINGS) * _ROUNDING)  # A square has d / WIDTH roundings.
        largest_error = error * (stretch**2 * source.largest + target.largest) + underflow
        return Estimate(stretch, product, squares, error, underflow, largest_error)

    product = np.empty((n, n), np.float32)
    if in_integers:
        integer_products.multiply(source.rounded, target.rounded, -2 * stretch, product)
        yield estimate(product, source.moved + target.moved + source.moved * target.moved)  # By Cauchy and Schwarz.
    if products.float32_is_kept():
        products.multiply(x, y, -2 * stretch, product)
        yield estimate(product, d * _ROUNDING)  # In any order of summation.


def _in_float32(x: Block) -> Rough:
    """Through torch, because NumPy would warn of numbers that overflow."""
    return x if x.dtype == np.float32 else torch.from_numpy(x).float().numpy()


@compiled
def _measure(x: Rough, squares: Floats, in_integers: bool) -> _Measured:
    """Read each point from memory once: for its squared length, to look for its copies, and maybe to round it."""
    n, d = x.shape
    integers, units = rounded = empty_cloud(n if in_integers else 0, d)
    marks = np.empty((n, 1))  # Only a point's copies are likely to share its mark.
    total = largest = moved = 0.0
    for i in range(n):
        square, lane_square, mark = lane_sums(x, i)
        rest, rest_mark = _left_over_sums(x, i, d - d % WIDTH)
        squares[i] = square + rest + _TINY
        marks[i, 0] = squares[i] + mark + rest_mark
        total += squares[i]
        largest = max(largest, squares[i])
        if in_integers:
            distance = round_point(x, i, lane_square + rest + _TINY, integers, units)
            moved = max(moved, distance / math.sqrt(squares[i]))
    return _Measured(total / n, largest, has_many_repeats(marks, np.empty(n, np.int64)), rounded, moved)


@inner_sum
def _left_over_sums(x: Rough, i: int, first: int) -> tuple[float, float]:
    """The sum of the squares of ``x[i, first:]``, and a weighted sum of those numbers."""
    square = mark = 0.0
    for k in range(np.uint64(first), np.uint64(x.shape[1])):
        square += np.float64(x[i, k]) * x[i, k]
        mark += x[i, k] * (k + math.pi) ** 2
    return square, mark
