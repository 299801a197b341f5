"""Weighted point clouds: what every transport solver checks and computes before it starts."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fmlib.tensors import ArrayLike, as_tensor, axis_names, has_float64, in_order, move, rows, working_dtype
from fmlib.transport.arrays import HUGE, MAX_POINTS, Floats


def as_numbers(values: ArrayLike) -> Tensor:
    """A floating tensor that keeps the digits of integers and lists, which ``as_float`` rounds to float32."""
    if isinstance(values, Tensor) and values.is_floating_point():
        return values
    plain = isinstance(values, list | tuple) and not any(isinstance(value, Tensor) for value in values)
    numbers = as_tensor(np.array(values) if plain else values)
    if numbers.is_complex():
        raise TypeError("Transport needs real numbers. Split complex ones with torch.view_as_real.")
    if numbers.is_floating_point():
        return numbers
    return numbers.double() if has_float64(numbers.device) else numbers.float()


def as_cloud(name: str, points: ArrayLike) -> Tensor:
    """``points`` as a finite tensor of shape ``(n, *event)`` with at least one number in it."""
    x = as_numbers(points)
    if x.ndim == 0 or x.numel() == 0:
        raise ValueError(f"{name} has shape {tuple(x.shape)}. Pass at least one point, as (n, *event) or (n,).")
    if not _is_moderate(x.detach()):
        raise ValueError(f"{name} holds NaN, infinite or huge values (past 1e100). Drop or fill those rows first.")
    return x


def _is_moderate(x: Tensor) -> bool:
    """Whether every number is below ``HUGE``. On the CPU, the sum of the squares is the quickest way to show that."""
    if x.is_cpu and x.itemsize >= 4 and x.is_contiguous():
        numbers = x.view(-1)
        if numbers.dot(numbers).item() < HUGE**2:
            return True
    return all(abs(float(extreme)) < HUGE for extreme in x.aminmax())


def match_columns(x0: ArrayLike, x1: ArrayLike) -> ArrayLike:
    """``x1``, with its columns in the order of those of ``x0`` if both have names."""
    return x1 if isinstance(x1, Tensor) else in_order("x0 and x1", x1, 1, axis_names(x0, 1))


def as_clouds(x0: ArrayLike, x1: ArrayLike) -> tuple[Tensor, Tensor]:
    """Two clouds in the same space, flattened to ``(n, d)`` and ``(m, d)``."""
    x0, x1 = as_cloud("x0", x0), as_cloud("x1", match_columns(x0, x1))
    if (x0.shape[1:] or (1,)) != (x1.shape[1:] or (1,)):
        raise ValueError(
            f"x0 has shape {tuple(x0.shape)} and x1 has shape {tuple(x1.shape)}. "
            "Their points must have the same shape: only the first axis, which counts them, may differ."
        )
    return rows(x0), rows(x1)


class WeightedClouds(NamedTuple):
    """Two clouds with their masses, which are in float64 on the CPU and sum to 1. All four keep their gradients."""

    x0: Tensor
    x1: Tensor
    masses0: Tensor
    masses1: Tensor
    result_dtype: torch.dtype

    @property
    def marginals(self) -> tuple[Floats, Floats]:
        """The masses as the solvers take them."""
        return to_numpy(self.masses0), to_numpy(self.masses1)

    @property
    def masses_need_gradient(self) -> bool:
        """Whether the masses depend on something that is being differentiated."""
        return self.masses0.requires_grad or self.masses1.requires_grad

    def result(self, values: Tensor | Floats) -> Tensor:
        """``values`` on the input's device, and in its dtype."""
        return move(torch.as_tensor(values, device="cpu"), self.x0.device, self.result_dtype)


def weighted_clouds(x0: ArrayLike, x1: ArrayLike, weights0: ArrayLike, weights1: ArrayLike) -> WeightedClouds:
    """Read and check the arguments of a transport problem. Weights of ``None`` mean equal masses."""
    points0, points1 = as_clouds(x0, x1)
    masses0 = _as_masses("weights0", in_order("x0 and weights0", weights0, 0, axis_names(x0, 0)), len(points0))
    masses1 = _as_masses("weights1", in_order("x1 and weights1", weights1, 0, axis_names(x1, 0)), len(points1))
    return WeightedClouds(points0, points1, masses0, masses1, result_dtype(x0, x1))


def _as_masses(name: str, weights: ArrayLike, n: int) -> Tensor:
    if weights is None:
        return torch.full((n,), 1 / n, dtype=torch.float64, device="cpu")
    masses = as_numbers(weights).cpu().double()
    if masses.shape != (n,):
        raise ValueError(f"{name} has shape {tuple(masses.shape)}. Pass one weight for each of the {n} points.")
    if not (masses.isfinite().all() and masses.min() >= 0 and masses.max() > 0):
        raise ValueError(f"{name} must be finite, not negative, and not all zero.")
    return masses / masses.sum()


def gradient_only(term: Tensor) -> Tensor:
    """Zero, with the gradient of ``term``. Added to a solver's value, it supplies the derivative that theory gives."""
    return term - term.detach()


def require_size(n: int, m: int) -> None:
    """Refuse a problem whose cost matrix would be too large, before anything is allocated."""
    if n * m > MAX_POINTS**2:
        raise ValueError(
            f"{n:,} by {m:,} points is past the limit of {MAX_POINTS:,} by {MAX_POINTS:,} for a cost matrix. "
            "To measure a distance, average over random subsets. To pair points for training, use OTCoupling, "
            "which works on smaller batches."
        )


def require_finite_cost(cost: Floats) -> float:
    """Refuse costs that the solvers could not add up. Returns their range."""
    least, most = cost.min(), cost.max()
    if not -1e250 < least <= most < 1e250:
        raise ValueError("The cost holds NaN, infinite or huge values (past 1e250). Use finite costs, in larger units.")
    return float(most - least)


def to_numpy(x: Tensor, copy: bool = False) -> Floats:
    """The values in float64 on the CPU, where the solvers run. Without ``copy`` they may share memory with ``x``."""
    return as_array(x).astype(np.float64, order="C", copy=copy)


def as_array(x: Tensor) -> NDArray[Any]:
    """The values on the CPU, sharing memory with ``x`` where that is possible."""
    try:
        return x.numpy()
    except (RuntimeError, TypeError):  # It has a gradient, is on another device, or has a dtype that NumPy lacks.
        return x.detach().cpu().double().numpy(force=True)


def result_dtype(*inputs: ArrayLike) -> torch.dtype:
    """The dtype of a result: the widest of the inputs', and at least float32."""
    return working_dtype(*(as_tensor(values) for values in inputs))


def squared_distances(x0: ArrayLike, x1: ArrayLike) -> Tensor:
    r"""The cost matrix :math:`C_{ij} = \|x_0^i - x_1^j\|^2`, accurate however far the points are from the origin.

    Args:
        x0: Points of shape ``(n, *event)``, or ``(n,)`` for numbers on a line.
        x1: Points of shape ``(m, *event)``.

    Returns:
        A tensor of shape ``(n, m)``, without a gradient.

    Example:
        >>> squared_distances([0, 1], [1, 3])
        tensor([[1., 9.],
                [0., 4.]])
    """
    a, b = as_clouds(x0, x1)
    require_size(len(a), len(b))
    cost = cost_matrix(to_numpy(a), to_numpy(b))
    return torch.from_numpy(cost).to(a.device, result_dtype(x0, x1))


def cost_matrix(x0: Floats, x1: Floats) -> Floats:
    """Squared distances between rows, each correct to about 12 digits."""
    from fmlib.transport.distances import distances

    return distances(np.ascontiguousarray(x0, np.float64), np.ascontiguousarray(x1, np.float64))
