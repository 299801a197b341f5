"""Kantorovich's problem: exact plans and Wasserstein distances between weighted clouds."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fmlib.tensors import ArrayLike
from fmlib.transport.clouds import gradient_only, weighted_clouds
from fmlib.transport.moves import optimal_moves, powered_distances
from fmlib.transport.simplex import network_simplex


class OptimalPlan(NamedTuple):
    """The solution of a transport problem, and of its dual."""

    #: Shape ``(n, m)``: the mass that moves from ``x0[i]`` to ``x1[j]``. It sums to 1.
    plan: Tensor
    #: The least total cost, :math:`W_p^p`.
    cost: Tensor
    #: ``(f, g)``, of shapes ``(n,)`` and ``(m,)``: ``f[i] + g[j] <= C[i, j]``, with equality wherever mass moves.
    potentials: tuple[Tensor, Tensor]


def optimal_plan(
    x0: ArrayLike, x1: ArrayLike, p: float = 2, *, weights0: ArrayLike | None = None, weights1: ArrayLike | None = None
) -> OptimalPlan:
    r"""The cheapest way to move the masses :math:`a` at ``x0`` to the masses :math:`b` at ``x1``.

    .. math::
        \min_{P \ge 0} \sum_{ij} P_{ij} \|x_0^i - x_1^j\|^p
        \quad \text{subject to} \quad \sum_j P_{ij} = a_i, \quad \sum_i P_{ij} = b_j.

    Args:
        x0: Points of shape ``(n, *event)``, or ``(n,)`` for numbers on a line.
        x1: Points of shape ``(m, *event)``. The columns of two DataFrames are matched by name.
        p: The power of the distance, at least 1.
        weights0: The masses :math:`a`, shape ``(n,)``; equal by default. They are scaled to sum to 1. A Series
            is matched to a table's rows by its index.
        weights1: The masses :math:`b`, shape ``(m,)``, likewise.

    Returns:
        The plan, its cost and the dual potentials. None of them carries a gradient.

    Example:
        >>> solution = optimal_plan([0], [-1, 3], weights1=[3, 1])
        >>> solution.plan, solution.cost
        (tensor([[0.7500, 0.2500]]), tensor(3.))
    """
    clouds = weighted_clouds(x0, x1, weights0, weights1)
    _require_power(p)
    cost = powered_distances(clouds.x0, clouds.x1, p)
    plan, f, g = network_simplex(cost, *clouds.marginals)
    total = np.array(np.vdot(plan, cost))
    return OptimalPlan(clouds.result(plan), clouds.result(total), (clouds.result(f), clouds.result(g)))


def wasserstein(
    x0: ArrayLike, x1: ArrayLike, p: float = 2, *, weights0: ArrayLike | None = None, weights1: ArrayLike | None = None
) -> Tensor:
    r"""The exact Wasserstein distance between two clouds.

    .. math:: W_p = \Big(\min_P \sum_{ij} P_{ij} \|x_0^i - x_1^j\|^p\Big)^{1/p}

    Numbers on a line are sorted, so there may be any number of them. Clouds in 2 or 3 dimensions may have up to
    262,144 points, and others up to 16,384. The arguments are those of :func:`optimal_plan`.

    Returns:
        :math:`W_p` itself, not its power, as a tensor of shape ``()``. It is differentiable in the points and in the
        weights. Where it has a kink, as at equal weights on equally many points, the gradient is a subgradient.

    Example:
        >>> wasserstein([0, 1, 2, 3], [7, 6, 5, 4])
        tensor(4.)
    """
    clouds = weighted_clouds(x0, x1, weights0, weights1)
    _require_power(p)
    moves = optimal_moves(clouds, p)
    lengths = (clouds.x0.cpu().double()[moves.origin] - clouds.x1.cpu().double()[moves.destination]).norm(dim=1)
    # Written as a norm, whose gradient at 0 is 0 where a root's is NaN.
    distance = (torch.from_numpy(moves.mass ** (1 / p)) * lengths).norm(p)
    if moves.potentials is not None:
        # By duality, the p-th power changes with each mass at the rate of that point's potential.
        f, g = map(torch.from_numpy, moves.potentials)
        root_slope = distance.item() ** (1 - p) / p if distance > 0 else 0.0
        distance = distance + root_slope * gradient_only(clouds.masses0 @ f + clouds.masses1 @ g)
    return clouds.result(distance)


def _require_power(p: float) -> None:
    if not 1 <= p < math.inf:
        raise ValueError(f"p must be a finite number of at least 1, not {p!r}.")
