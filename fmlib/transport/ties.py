"""Whether a problem has repeated points or tied costs. They start price wars in an auction, but speed up a search."""

import math

import numpy as np

from fmlib.transport.arrays import Block, Floats, Indices
from fmlib.transport.compiler import compiled
from fmlib.transport.distances import dot, squared_distance

# Up to this many distinct points, shortest paths beat an auction however often the points are repeated.
_FEW = 600


@compiled
def has_many_repeats(x: Floats, group: Indices) -> bool:
    """Name in ``group`` the first copy of each point. Returns whether few points differ, or one has many copies."""
    n, d = x.shape
    direction = np.empty(d)
    copies = np.empty(n, np.int64)
    table = np.empty(4 * n, np.int64)
    for k in range(d):
        direction[k] = 1 / (k + math.pi)  # Any direction on which different points are unlikely to coincide.
    for slot in range(len(table)):
        table[slot] = -1
    distinct = 0
    most = 0
    for i in range(n):
        slot = np.float64(dot(x[i], direction)).view(np.int64) % 1_000_000_007 % (3 * n)
        while table[slot] >= 0 and squared_distance(x[i], x[table[slot]]) > 0:
            slot += 1
        if table[slot] < 0:
            table[slot] = i
            copies[i] = 0
            distinct += 1
        group[i] = table[slot]
        copies[group[i]] += 1
        most = max(most, copies[group[i]])
    return distinct <= min(n // 3, _FEW) or most > 8 + n // 16


@compiled
def is_full_of_ties(cost: Block) -> bool:
    """Whether the savings from swapping two rows' columns take few values, once rounded to about four digits.

    It tries at most 16 rows and 16 columns, and counts the slots of a hash table that their savings fill.
    """
    slots = 4093
    filled = np.empty(slots, np.bool_)
    for slot in range(slots):
        filled[slot] = False
    stride = 1 + len(cost) // 16
    tried = distinct = 0
    for i in range(stride, len(cost), stride):
        for j in range(stride, len(cost), stride):
            kept = np.float64(cost[i, j]) + cost[i - stride, j - stride]
            saving = np.float64(abs(kept - cost[i, j - stride] - cost[i - stride, j]))
            slot = int((saving.view(np.int64) + 2**38) >> 39) % slots
            tried += 1
            distinct += not filled[slot]
            filled[slot] = True
    return 3 * distinct < tried
