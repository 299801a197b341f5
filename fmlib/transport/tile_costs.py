"""The costs of the pairs in a tile, by the quickest way that is accurate enough."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fmlib.transport.arrays import MAX_POINTS, Block, Floats
from fmlib.transport.clouds import cost_matrix
from fmlib.transport.compiler import compiled, inner_sum
from fmlib.transport.products import float32_is_kept, multiply
from fmlib.transport.tiles import Tile, select, whole_tile

#: Past this many coordinates, reading a cost from memory is quicker than computing it again.
_SLOW_DIMENSION = 100


class Costs(NamedTuple):
    """The cost of a pair is its entry of ``inside(tile)``, plus a term for its row and one for its column."""

    inside: Callable[[Tile], Block]
    row_terms: Floats
    column_terms: Floats


class Distances:
    """The squared distances between the points ``x`` and ``y``."""

    def __init__(self, x: Block, y: Block) -> None:
        self._x = x
        self._y = y
        #: Each point's squared distance from the origin.
        self.squares = np.empty(len(x)), np.empty(len(y))
        #: No squared distance is larger.
        self.bound = (_fill_squares(x, self.squares[0]) + _fill_squares(y, self.squares[1])) ** 2

    def within(self, error: float) -> Costs:
        """The quickest way to them that rounds by less than ``error``."""
        if self.bound * 2**-23 <= error and 1e-20 < error < 1e20 and float32_is_kept():
            return self._single
        return self._double if self.bound * 2**-52 <= error else self._differences

    @cached_property
    def _single(self) -> Costs:
        return self._expanded(np.asarray(self._x, np.float32), np.asarray(self._y, np.float32), *self.squares)

    @cached_property
    def _double(self) -> Costs:
        x, y = np.asarray(self._x, np.float64), np.asarray(self._y, np.float64)
        return self._expanded(x, y, squared_norms(x), squared_norms(y))

    @cached_property
    def _differences(self) -> Costs:
        x, y = np.asarray(self._x, np.float64), np.asarray(self._y, np.float64)
        inside = self._kept_if_slow(lambda tile: cost_matrix(x[tile.rows], select(y, tile.columns)))
        return Costs(inside, np.zeros(len(x)), np.zeros(len(y)))

    def _expanded(self, x: Block, y: Block, squares_x: Floats, squares_y: Floats) -> Costs:
        """``|x|² - 2 x·y + |y|²``. Each tile overwrites the one before."""
        space = np.empty(0, x.dtype)

        def products(tile: Tile) -> Block:
            nonlocal space
            if len(space) < tile.size:
                space = np.empty(tile.size, x.dtype)
            block = space[: tile.size].reshape(len(tile.rows), -1)
            return multiply(select(x, tile.rows), select(y, tile.columns), -2.0, block)

        return Costs(self._kept_if_slow(products), squares_x, squares_y)

    def _kept_if_slow(self, inside: Callable[[Tile], Block]) -> Callable[[Tile], Block]:
        """In many dimensions it pays to compute the matrix once. Tiles there have every column."""
        n, d = self._x.shape
        m = len(self._y)
        if d <= _SLOW_DIMENSION or n * m > MAX_POINTS**2:
            return inside
        return whole_rows(inside(whole_tile(n, m)))


def squared_norms(x: Block) -> Floats:
    """``|x|²`` for each row."""
    squares = np.empty(len(x))
    _fill_squares(x, squares)
    return squares


@compiled
def _fill_squares(x: Block, squares: Floats) -> float:
    """Returns the length of the longest row."""
    largest = 0.0
    for i in range(len(x)):
        squares[i] = _square(x, i)
        largest = max(largest, squares[i])
    return math.sqrt(largest)


@inner_sum
def _square(x: Block, i: int) -> float:
    total = 0.0
    for k in range(x.shape[1]):
        total += np.float64(x[i, k]) * x[i, k]
    return total


def whole_rows(matrix: Block) -> Callable[[Tile], Block]:
    """Reads the tiles of ``all_tiles`` from a matrix."""
    return lambda tile: matrix[tile.rows[0] : tile.rows[-1] + 1]
