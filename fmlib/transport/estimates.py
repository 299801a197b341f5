"""All the costs between two clouds in float32, with a proven bound on their error."""

import math
from typing import NamedTuple

import numpy as np
import torch

from fmlib.transport import products
from fmlib.transport.arrays import Block, Floats, Rough
from fmlib.transport.compiler import compiled, inner_sum
from fmlib.transport.ties import has_many_repeats

#: Past this many coordinates, the bound on the error rules out too few pairs.
MAX_DIMENSION = 16_384

#: The relative error of one rounding to float32.
_ROUNDING = 2.0**-24
#: So many roundings more than cover the points' conversion, their scaling, and the partial sums of blocks.
_OTHER_ROUNDINGS = 64
#: Far more than underflow can take from a square. It is added to each, which also keeps them from being 0.
_TINY = 1e-30
#: Between these mean squared lengths, products neither overflow in float32 nor drown in ``_TINY``.
_LEAST_SIZE, _MOST_SIZE = 1e-20, 1e30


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


def estimate_costs(x: Block, y: Block) -> Estimate | None:
    """``None`` if the clouds have many repeats, or numbers that float32 cannot square."""
    n, d = x.shape
    if d > MAX_DIMENSION or not products.float32_is_kept():
        return None
    x, y = _in_float32(x), _in_float32(y)
    squares = np.empty((2, n))
    size0, largest0, repeats0 = _measure(x, squares[0])
    size1, largest1, repeats1 = _measure(y, squares[1])
    if repeats0 or repeats1 or not (_LEAST_SIZE < size0 < _MOST_SIZE and _LEAST_SIZE < size1 < _MOST_SIZE):
        return None
    stretch = math.sqrt(size1 / size0)
    squares[0] *= stretch**2
    product = products.multiply(x, y, -2 * stretch, np.empty((n, n), np.float32))
    # In any order of summation, x·y is out by at most d roundings of |x| |y|, and 2 |x| |y| <= |x|² + |y|².
    error = 1.01 * (d + _OTHER_ROUNDINGS) * _ROUNDING
    underflow = 2 * _TINY * (stretch**2 + 1)
    largest_error = error * (stretch**2 * largest0 + largest1) + underflow
    return Estimate(stretch, product, squares, error, underflow, largest_error)


def _in_float32(x: Block) -> Rough:
    """Through torch, because NumPy would warn of numbers that overflow."""
    return x if x.dtype == np.float32 else torch.from_numpy(x).float().numpy()


@compiled
def _measure(x: Rough, squares: Floats) -> tuple[float, float, bool]:
    """Fill in the points' squared lengths. Returns their mean, the largest, and whether there are many repeats."""
    n, d = x.shape
    direction = np.empty(d, np.float32)
    for k in range(d):
        direction[k] = 1 / (k + math.pi)
    marks = np.empty((n, 1))  # Only a point's copies are likely to share its mark.
    total = largest = 0.0
    for i in range(n):
        square, along = _square_and_dot(x, i, direction)
        squares[i] = square + _TINY
        marks[i, 0] = square + along
        total += squares[i]
        largest = max(largest, squares[i])
    return total / n, largest, has_many_repeats(marks, np.empty(n, np.int64))


@inner_sum
def _square_and_dot(x: Rough, i: int, direction: Rough) -> tuple[float, np.float32]:
    square = 0.0
    along = np.float32(0)
    for k in range(len(direction)):
        square += np.float64(x[i, k]) * x[i, k]
        along += x[i, k] * direction[k]
    return square, along
