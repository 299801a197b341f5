"""The optimal one-to-one pairing."""

from functools import cache
from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor

from fmlib.tensors import ArrayLike, keep_memory
from fmlib.transport.clouds import (
    as_array,
    as_clouds,
    as_numbers,
    match_columns,
    require_finite_cost,
    require_size,
    to_numpy,
)
from fmlib.transport.routes import Route, choose_route


def assign(x0: ArrayLike, x1: ArrayLike) -> Tensor:
    r"""Pair two equally large clouds so that the total squared distance is least.

    .. math:: j = \arg\min_{\text{permutations}} \sum_i \|x_0^i - x_1^{j_i}\|^2

    The answer is the exact optimum, up to float64 rounding. Numbers on a line are sorted, so there may be any
    number of them. Clouds in 2 or 3 dimensions may have up to 262,144 points, and others up to 16,384.

    Args:
        x0: Points of shape ``(n, *event)``, or ``(n,)`` for numbers on a line.
        x1: Points of the same shape. The columns of two DataFrames are matched by name.

    Returns:
        The permutation ``j``, a long tensor of shape ``(n,)``: ``x0[i]`` goes with ``x1[j[i]]``.

    Example:
        >>> assign([[0, 0], [5, 0], [0, 5]], [[6, 1], [1, 6], [1, 1]])
        tensor([2, 0, 1])
    """
    x0, x1 = as_numbers(x0), as_numbers(match_columns(x0, x1))
    shape = x0.shape
    n = shape[0] if shape else 0
    d = x0.numel() // n if n and shape == x1.shape else 0
    # The full checks take longer than a small problem does, so only points on a line and bad input go through them.
    if d and (route := choose_route(n, n, d, 2, one_to_one=True)) is not Route.SORTING:
        j = _solvers().pair_points(as_array(x0).reshape(n, d), as_array(x1).reshape(n, d), route)
        if j is not None:
            return torch.from_numpy(j) if x0.is_cpu else torch.from_numpy(j).to(x0.device)
    x0, x1 = as_clouds(x0, x1)
    if len(x0) != len(x1):
        raise ValueError(
            f"x0 has {len(x0)} points and x1 has {len(x1)}, so they cannot be paired one to one. "
            "Use optimal_plan, which can split a point's mass."
        )
    ranks = x0[:, 0].argsort(stable=True).argsort()
    return x1[:, 0].argsort(stable=True).to(x0.device)[ranks]


def solve_assignment(cost: ArrayLike) -> Tensor:
    r"""The permutation :math:`j` that minimises :math:`\sum_i C_{i j_i}`, for any square cost matrix.

    Args:
        cost: Finite costs :math:`C` of shape ``(n, n)``. To forbid a pair, give it a large cost.

    Returns:
        A long tensor of shape ``(n,)``: row ``i`` takes column ``j[i]``.

    Example:
        >>> solve_assignment([[1, 2], [1, 9]])
        tensor([1, 0])
    """
    cost = as_numbers(cost)
    if cost.ndim != 2 or not 0 < cost.shape[0] == cost.shape[1]:
        raise ValueError(f"cost has shape {tuple(cost.shape)}. Pass a square matrix with at least one row.")
    require_size(len(cost), len(cost))
    matrix = to_numpy(cost, copy=True)
    require_finite_cost(matrix)
    return torch.from_numpy(_solvers().pair_costs(matrix)).to(cost.device)


@cache
def _solvers() -> ModuleType:
    """The module that needs numba, loaded on first use. An import statement would slow every small call."""
    keep_memory()
    return import_module("fmlib.transport.pairing")
