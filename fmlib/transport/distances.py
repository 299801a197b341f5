"""The squared distances between two clouds, in float64."""

import numpy as np

from fmlib.transport.arrays import Floats
from fmlib.transport.compiler import compiled, inner_sum, lesser
from fmlib.transport.products import multiply

#: Up to this many multiplications, NumPy's product stays on one thread, and is quicker to call than torch's.
_SMALL_PRODUCT = 2**18


def distances(x0: Floats, x1: Floats) -> Floats:
    """Squared distances between rows, each correct to about 12 digits."""
    cost = np.empty((len(x0), len(x1)))
    if x0.shape[1] <= 8:
        _sum_squares(x0, x1, cost)
        return cost
    if x0.size * len(x1) <= _SMALL_PRODUCT:
        np.matmul(x0, x1.T, out=cost)
    else:
        multiply(x0, x1, 1.0, cost)
    _expand_products(x0, x1, cost)
    return cost


@compiled
def _sum_squares(x0: Floats, x1: Floats, cost: Floats) -> None:
    coordinates1 = np.empty((x1.shape[1], len(x1)))
    for j in range(len(x1)):
        for k in range(x1.shape[1]):
            coordinates1[k, j] = x1[j, k]
    for i in range(len(x0)):
        for k in range(len(coordinates1)):
            coordinate = x0[i, k]
            for j in range(cost.shape[1]):
                difference = coordinate - coordinates1[k, j]
                cost[i, j] = (cost[i, j] if k else 0.0) + difference * difference


@compiled
def _expand_products(x0: Floats, x1: Floats, cost: Floats) -> None:
    """Turn ``x·y`` into ``|x|² - 2 x·y + |y|²``, except where that cancels because points are close for their size."""
    squares1 = np.empty(len(x1))
    for j in range(len(x1)):
        squares1[j] = dot(x1[j], x1[j])
    for i in range(len(x0)):
        square0 = dot(x0[i], x0[i])
        least = np.inf
        for j in range(len(x1)):
            cost[i, j] = square0 - 2 * cost[i, j] + squares1[j]
            least = lesser(least, cost[i, j])
        if least < 1e-3 * square0:
            for j in range(len(x1)):
                if cost[i, j] < 1e-3 * square0:
                    cost[i, j] = squared_distance(x0[i], x1[j])


@inner_sum
def dot(a: Floats, b: Floats) -> float:
    """``a · b``."""
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@inner_sum
def squared_distance(a: Floats, b: Floats) -> float:
    """``|a - b|²``."""
    total = 0.0
    for k in range(len(a)):
        total += (a[k] - b[k]) * (a[k] - b[k])
    return total
