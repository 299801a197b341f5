"""Sinkhorn's kernel ``K = exp((f + g - cost) / eps)``, held in blocks that are kept or computed again as memory allows.

The caller gives ``g``. The kernel chooses the ``f`` that makes each row's largest entry about 1.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch

from fmlib.transport import kernel_loops as loops
from fmlib.transport.arrays import Block, Floats
from fmlib.transport.tile_costs import Costs, Distances
from fmlib.transport.tiles import Tile, near_tiles, select


class Kernel(ABC):
    """What Sinkhorn's iteration needs of the matrix."""

    shape: tuple[int, int]
    #: Whether negligible pairs are left out.
    truncated: bool
    #: The range of ``log(v / b)`` past which a new kernel must be made.
    reach = 20.0

    @property
    @abstractmethod
    def f(self) -> Floats:
        """The rows' potential, which is known once a product has been taken."""

    @abstractmethod
    def sweep(self, v: Floats, weights: Floats, power: int) -> tuple[Floats, Floats]:
        """``sums = K v`` and ``(weights * sums**power) K``, in one pass. ``power`` is -1 or 1."""

    @abstractmethod
    def times(self, v: Floats) -> Floats:
        """``K v``, for a vector or a matrix."""

    @abstractmethod
    def transposed_times(self, u: Floats) -> Floats:
        """``Kᵀ u``, for a vector or a matrix."""

    def squares(self, weights: Floats) -> Floats:
        """``weights (K * K)``, or less: it only serves to precondition Newton's step."""
        return np.zeros(self.shape[1], weights.dtype)


class BlockKernel(Kernel):
    """The entries in ``tiles``, which hold each row once. As many blocks are kept as fit in ``memory``."""

    def __init__(
        self, costs: Costs, tiles: list[Tile], b: Floats, g: Floats, eps: float, error: float, memory: Floats
    ) -> None:
        self.shape = sum(len(tile.rows) for tile in tiles), len(g)
        self._f = np.empty(self.shape[0])
        pairs = sum(tile.size for tile in tiles)
        self.truncated = pairs < math.prod(self.shape)
        self._costs = costs
        self._tiles = tiles
        self._g = g - costs.column_terms
        self._eps = eps
        # The floor keeps every column reachable, and keeps out subnormal numbers, which are slow. That of float32
        # would be felt beside a very small mass.
        single = error >= 2e-6 and b.min() > 1e-9
        self._floor = -55.0 if single else -150.0
        if not (single or self.truncated):
            self.reach = 50.0
        self._store = memory.view(np.float32 if single else np.float64)[:pairs]
        self._kept: list[Block] = []

    @property
    def f(self) -> Floats:
        """The rows' potential."""
        return self._f

    def _blocks(self) -> Iterator[tuple[Tile, Block]]:
        yield from zip(self._tiles, self._kept, strict=False)
        if len(self._kept) == len(self._tiles):
            return
        start = sum(block.size for block in self._kept)
        scratch = self._store[:0]
        for tile in self._tiles[len(self._kept) :]:
            keep = start + tile.size <= len(self._store)
            if not keep and len(scratch) < tile.size:
                scratch = np.empty(tile.size, scratch.dtype)
            block = self._fill(tile, self._store[start:] if keep else scratch)
            if keep:
                self._kept.append(block)
            start += tile.size
            yield tile, block

    def _fill(self, tile: Tile, space: Block) -> Block:
        cost = self._costs.inside(tile)
        block = space[: tile.size].reshape(cost.shape)
        f = np.empty(len(cost))
        loops.exponents(cost, select(self._g, tile.columns).astype(cost.dtype), self._eps, self._floor, f, block)
        self._f[tile.rows] = f + select(self._costs.row_terms, tile.rows)
        loops.raise_two(block)
        return block

    def sweep(self, v: Floats, weights: Floats, power: int) -> tuple[Floats, Floats]:
        """See :class:`Kernel`. Here ``power`` may be 0 too."""
        sums = np.empty(self.shape[0])
        totals = np.zeros(self.shape[1])
        for (rows, columns), block in self._blocks():
            loops.sweep(block, rows, columns, v, weights, power, sums, totals)
        return sums, totals

    def times(self, v: Floats) -> Floats:
        """``K v``."""
        if v.ndim == 1:
            return self.sweep(v, np.zeros(self.shape[0]), 1)[0]
        product = np.empty((self.shape[0], v.shape[1]))
        for (rows, columns), block in self._blocks():
            product[rows] = _product(block, select(v, columns))
        return product

    def transposed_times(self, u: Floats) -> Floats:
        """``Kᵀ u``."""
        if u.ndim == 1:
            return self.sweep(np.zeros(self.shape[1]), u, 0)[1]
        product = np.zeros((self.shape[1], u.shape[1]))
        for (rows, columns), block in self._blocks():
            product[columns] += _product(block.T, u[rows])
        return product

    def squares(self, weights: Floats) -> Floats:
        """``weights (K * K)``, over the blocks that are kept."""
        totals = np.zeros(self.shape[1])
        for (rows, columns), block in zip(self._tiles, self._kept, strict=False):
            totals[columns] += np.einsum("i,ij,ij->j", weights[rows], block, block)
        return totals

    def into_plan(self, u: Floats, v: Floats) -> Block:
        """The matrix ``u K v``. It may take over the kernel's memory, so the kernel must not be used again."""
        in_place = not self.truncated and len(self._kept) == len(self._tiles) and _in_order(self._tiles)
        plan = self._store.reshape(self.shape) if in_place else np.zeros(self.shape, self._store.dtype)
        for (rows, columns), block in self._blocks():
            loops.scale(block, u[rows], select(v, columns))
            if not in_place:
                plan[np.ix_(rows, columns)] = block
        return plan


def near_kernel(x: Floats, y: Floats, b: Floats, g: Floats, eps: float, error: float, memory: Floats) -> BlockKernel:
    """The kernel between two clouds in few dimensions, without the pairs that are too far apart to matter."""
    tiles = near_tiles(x, y, b, g, eps, error)
    return BlockKernel(Distances(x, y).within(eps * error), tiles, b, g, eps, error, memory)


def _in_order(tiles: list[Tile]) -> bool:
    """Each tile's own rows are in order, so only the joins are in question."""
    return all(before.rows[-1] < after.rows[0] for before, after in pairwise(tiles))


def _product(left: Block, right: Floats) -> Floats:
    return (torch.from_numpy(left).double() @ torch.from_numpy(right)).numpy()
