"""Compiled loops over one block of Sinkhorn's kernel."""

import math

import numpy as np
import torch

from fmlib.transport.arrays import Block, Columns, Floats, Indices, Rough
from fmlib.transport.compiler import compiled, inner_sum, lesser

#: Factors are lifted by this, to keep their products from being subnormal in float32, which is 40 times slower.
_LIFT = 2.0**40
#: Weights below this count as 0 in float32, where even their lifted products would be subnormal.
_LEAST_WEIGHT = 1e-26
#: The bits in a nat. Powers of 2 are quicker to take than powers of e.
_BITS = 1 / math.log(2)
#: Taylor's series of ``2**r``, highest power first. For ``|r| <= 1/2`` it is out by under 3e-7, rounding included.
_SERIES = tuple(np.float32(math.log(2) ** k / math.factorial(k)) for k in range(6, -1, -1))


@compiled
def exponents(cost: Block, g: Block, eps: float, floor: float, f: Floats, out: Block) -> None:
    """Write ``max((f + g - cost) / eps, floor)`` to ``out``, in bits. Sets the ``f`` that makes each row's most 0."""
    scale = cost.dtype.type(_BITS / eps)
    lowest = cost.dtype.type(_BITS * floor)
    for i in range(len(cost)):
        least = cost[i, 0] - g[0]
        for j in range(len(g)):
            least = lesser(least, cost[i, j] - g[j])
        f[i] = least
        for j in range(len(g)):
            out[i, j] = -lesser((cost[i, j] - g[j] - least) * scale, -lowest)


def raise_two(block: Block) -> None:
    """Replace each entry ``z``, which is at most 0 and too large to underflow, by ``2**z``."""
    if block.dtype == np.float32:
        _raise_two_in_float32(block.reshape(-1))
    else:
        torch.from_numpy(block).exp2_()


@compiled
def _raise_two_in_float32(entries: Rough) -> None:
    """Twice as fast as torch, which must allow for any number."""
    for j in range(len(entries)):
        whole = np.rint(entries[j])
        rest = entries[j] - whole
        whole_power = np.int32((np.int32(whole) + 127) << 23).view(np.float32)  # The layout of a float32.
        entries[j] = whole_power * _small_power(rest)


@inner_sum
def _small_power(r: np.float32) -> np.float32:
    power = np.float32(0)
    for coefficient in _SERIES:
        power = power * r + coefficient
    return power


@compiled
def sweep(
    block: Block, rows: Indices, columns: Columns, v: Floats, weights: Floats, power: int, sums: Floats, totals: Floats
) -> None:
    """Set ``sums = K v``, and add ``(weights * sums**power) K`` to ``totals``, reading each row from memory once."""
    own_v = np.empty(len(columns), block.dtype)
    own_totals = np.empty(len(columns), block.dtype)
    for j in range(len(columns)):
        own_v[j] = _LIFT * v[columns[j]]
        own_totals[j] = 0
    weight = 0.0
    least = _LEAST_WEIGHT if block.itemsize == 4 else 0.0
    for i in range(len(rows)):
        lifted = block.dtype.type(_LIFT * weight if abs(weight) > least else 0.0)
        total = _dot_and_add(block[i], own_v, lifted, block[max(i - 1, 0)], own_totals) / _LIFT
        sums[rows[i]] = total
        weight = weights[rows[i]] * (total if power > 0 else 1 / total if power < 0 else 1.0)
    for j in range(len(columns)):
        totals[columns[j]] += own_totals[j] / _LIFT + weight * block[-1, j]


@inner_sum
def _dot_and_add(row: Block, v: Block, weight: float, previous: Block, totals: Block) -> float:
    """``row · v``. While the row arrives from memory, there is time to add the ``previous`` one to ``totals``."""
    total = v.dtype.type(0)
    for j in range(len(v)):
        total += row[j] * v[j]
        totals[j] += weight * previous[j]
    return total


@compiled
def scale(block: Block, u: Floats, v: Floats) -> None:
    """Multiply the rows by ``u`` and the columns by ``v``, and set to 0 what would be subnormal in float32."""
    for i in range(len(u)):
        for j in range(len(v)):
            entry = u[i] * block[i, j] * v[j]
            block[i, j] = entry if entry > 1e-37 or block.itemsize == 8 else 0.0
