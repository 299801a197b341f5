"""The parts of a cost matrix that Sinkhorn's kernel needs."""

import math
from typing import NamedTuple

import numpy as np

from fmlib.transport.arrays import Block, Columns, Floats, Indices
from fmlib.transport.boxes import halve
from fmlib.transport.compiler import compiled

#: Tiles that leave out pairs keep their accuracy while ``log(v / b)`` spans less than this.
DRIFT = 3.0

MAX_NEAR_PAIRS = 2**34

#: So many entries stay in cache from one operation to the next.
_CACHE = 2**17
#: A box of rows is not cut if its tile is smaller than this, or its half-width is below ``_WIDTH √eps``.
_LEAST_TILE = 2**15
_WIDTH = 1.0


class Tile(NamedTuple):
    """Some rows and some columns, each in increasing order."""

    rows: Indices
    columns: Columns

    @property
    def size(self) -> int:
        """The number of pairs."""
        return len(self.rows) * len(self.columns)


def select(values: Block, indices: Indices | Columns) -> Block:
    """``values[indices]``, without a copy if that is all of them."""
    return values if len(indices) == len(values) else values.take(indices, 0)


def whole_tile(n: int, m: int) -> Tile:
    """All of an ``n`` by ``m`` matrix."""
    return Tile(np.arange(n), np.arange(m, dtype=np.int32))


def all_tiles(n: int, m: int, d: int = 1) -> list[Tile]:
    """Every pair, for points in ``d`` dimensions."""
    return _cut(whole_tile(n, m), d)


def _cut(tile: Tile, d: int) -> list[Tile]:
    """Few enough rows at a time to stay in cache, but enough for a matrix product to run at full speed."""
    width = len(tile.columns)
    height = 1 + max(_CACHE // width, min(4 * d + 24, 256, 2**24 // width))
    return [Tile(tile.rows[start : start + height], tile.columns) for start in range(0, len(tile.rows), height)]


def near_tiles(x: Floats, y: Floats, b: Floats, g: Floats, eps: float, error: float) -> list[Tile]:
    """Tiles that hold all but a share ``error`` of each row of ``K v``, for ``v`` within ``DRIFT`` of ``b``.

    The rows are cut into ever smaller boxes, and each box keeps those of its parent's columns that it can reach.
    """
    weighted_g = g + eps * np.log(b / b.sum())
    margin = eps * (DRIFT - math.log(error))
    centre, radii = np.empty((2, x.shape[1]))
    tiles = []
    pairs = 0
    boxes = [(np.array(x, np.float64, order="C"), *whole_tile(len(x), len(y)))]
    while boxes:
        points, rows, columns = boxes.pop()
        lower = halve(points, rows, 1, centre, radii)
        columns = _within_reach(y, g, weighted_g, columns, centre, radii, margin)
        if lower == 0 or len(rows) * len(columns) <= _LEAST_TILE or radii.max() <= _WIDTH * math.sqrt(eps):
            tiles += _cut(Tile(np.sort(rows), columns.copy()), x.shape[1])
            pairs += len(rows) * len(columns)
            if pairs > MAX_NEAR_PAIRS:
                raise ValueError(
                    f"These clouds are past the limit of {MAX_NEAR_PAIRS:.1e} pairs within reach of each other. "
                    "Drop the farthest outliers, or average over random subsets."
                )
        else:
            boxes += [(points[lower:], rows[lower:], columns), (points[:lower], rows[:lower], columns)]
    return tiles


@compiled
def _within_reach(
    y: Floats, g: Floats, weighted_g: Floats, columns: Columns, centre: Floats, radii: Floats, margin: float
) -> Columns:
    """Those of ``columns`` whose ``g - cost`` may come within ``margin`` of the best ``weighted_g - cost`` in a box.

    Each is compared with the column that is best at the centre. The difference of two squared distances is linear in
    the point, so it is largest at a corner.
    """
    costs = np.empty(len(columns))
    best = -np.inf
    leader = 0
    for position, j in enumerate(columns):
        cost = 0.0
        for k in range(len(centre)):
            cost += (centre[k] - y[j, k]) * (centre[k] - y[j, k])
        costs[position] = cost
        if weighted_g[j] - cost > best:
            best = weighted_g[j] - cost
            leader = j
    kept = np.empty(len(columns), np.int32)
    count = 0
    for position, j in enumerate(columns):
        bound = g[j] - costs[position]
        for k in range(len(centre)):
            bound += 2 * radii[k] * abs(y[j, k] - y[leader, k])
        kept[count] = j
        count += (bound >= best - margin) | (j == leader)
    return kept[:count]
