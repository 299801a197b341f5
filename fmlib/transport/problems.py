"""An entropic problem: its points or its costs, and which kernel suits it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from fmlib.transport.arrays import MAX_POINTS, Floats
from fmlib.transport.kernels import BlockKernel, Kernel, near_kernel
from fmlib.transport.midpoints import Grid, MidpointKernel, midpoint_grid
from fmlib.transport.tile_costs import Costs, Distances, whole_rows
from fmlib.transport.tiles import all_tiles

#: The bytes of a kernel that are kept, if the problem is past ``MAX_POINTS``.
_MEMORY = 2**29
#: For each dimension: how many partners a point must have for a grid to be quicker, and the grid's most nodes a point.
_GRID_PARTNERS = {1: 300, 2: 1200, 3: 4800}
_GRID_NODES = {1: 2, 2: 2, 3: 16}
_MOST_NODES = 2**22
#: From so many pairs on, finding the near ones pays if the costs span so many times ``eps``.
_NEAR_SPANS = ((2**18, 4000), (2**24, 400))


@dataclass(frozen=True)
class Problem:
    """Positive masses ``a`` at the points ``x`` and ``b`` at ``y``. The plan can be had only if ``for_plan``."""

    x: Floats
    y: Floats
    a: Floats
    b: Floats
    for_plan: bool = False

    @property
    def pairs(self) -> int:
        """The size of the cost matrix."""
        return len(self.a) * len(self.b)

    @property
    def symmetric(self) -> bool:
        """Whether a cloud is transported to itself."""
        return self.x is self.y and self.a is self.b

    @cached_property
    def _distances(self) -> Distances:
        return Distances(self.x, self.y)

    @cached_property
    def _memory(self) -> Floats:
        """Each kernel overwrites the one before, since touching new memory takes longer than filling it."""
        return np.empty(self.pairs if self.pairs <= MAX_POINTS**2 else _MEMORY // 8)

    @property
    def span(self) -> float:
        """A bound on the range of the costs."""
        return self._distances.bound

    def kernel(self, g: Floats, eps: float, error: float, keep: bool = True) -> Kernel:
        """The cheapest kernel that adds at most four times ``error`` to a row, as a share of its sum."""
        n, d = self.x.shape
        memory = self._memory if keep else np.empty(0)
        grid = self._grid(eps, error)
        if grid is not None:
            return MidpointKernel(grid, self.x, self.y, self.b, g, eps, error, memory)
        if d <= 3 and any(self.pairs > pairs and self.span > span * eps for pairs, span in _NEAR_SPANS):
            return near_kernel(self.x, self.y, self.b, g, eps, error, memory)
        costs = self._distances.within(eps * error)
        return BlockKernel(costs, all_tiles(n, len(self.y), d), self.b, g, eps, error, memory)

    def _grid(self, eps: float, error: float) -> Grid | None:
        """The grid for two half steps, if they would be quicker than one. They cannot give the plan."""
        d = self.x.shape[1]
        points = len(self.x) + len(self.y)
        if d > 3 or self.for_plan or self.pairs <= _GRID_PARTNERS[d] * points:
            return None
        return midpoint_grid(self.x, self.y, eps, error, most=min(_MOST_NODES, _GRID_NODES[d] * points))

    def guess(self, eps: float) -> Floats:
        """The potential ``g`` if both clouds were round Gaussians about the origin."""
        squares_x, squares_y = self._distances.squares
        d = self.x.shape[1]
        variance_x = float(self.a @ squares_x) / d
        variance_y = float(self.b @ squares_y) / d
        # The mean of x, given y, is slope × y.
        slope = variance_x / (eps / 4 + math.hypot(eps / 4, math.sqrt(variance_x) * math.sqrt(variance_y)))
        return (1 - slope) * squares_y

    def transform(self, g: Floats, eps: float, error: float) -> Floats:
        """The potential ``f`` that makes every row right."""
        K = self.kernel(g, eps, error, keep=False)
        sums = K.times(self.b)
        return K.f - eps * np.log(sums)


@dataclass(frozen=True)
class MatrixProblem:
    """Positive masses with any ``cost`` matrix, whose entries have the range ``span``."""

    cost: Floats
    a: Floats
    b: Floats
    span: float
    symmetric = False

    def guess(self, eps: float) -> Floats:  # noqa: ARG002
        """A potential ``g`` to start from."""
        return np.zeros(len(self.b))

    def kernel(self, g: Floats, eps: float, error: float) -> Kernel:
        """The whole matrix."""
        n, m = self.cost.shape
        costs = Costs(whole_rows(self.cost), np.zeros(n), np.zeros(m))
        return BlockKernel(costs, all_tiles(n, m), self.b, g, eps, error, np.empty(self.cost.size))


AnyProblem: TypeAlias = Problem | MatrixProblem
