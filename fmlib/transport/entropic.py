"""Entropic transport: Sinkhorn's plan, its potentials, and the debiased divergence."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fmlib.tensors import ArrayLike
from fmlib.transport.arrays import MAX_POINTS, Floats
from fmlib.transport.clouds import (
    WeightedClouds,
    as_array,
    gradient_only,
    require_finite_cost,
    to_numpy,
    weighted_clouds,
)

#: The most points in one cloud.
MAX_ENTROPIC_POINTS = 2**21
#: Above three dimensions every pass visits all pairs, and ``n m (d + 32)`` may be at most this.
MAX_WORK = 2 * 10**12

_NO_MASS = 1e-30


class Potentials(NamedTuple):
    """The potentials ``f``, of shape ``(n,)``, and ``g``, of shape ``(m,)``, and the entropic ``cost``."""

    f: Tensor
    g: Tensor
    cost: Tensor


def sinkhorn(
    x0: ArrayLike,
    x1: ArrayLike,
    reg: float,
    *,
    weights0: ArrayLike | None = None,
    weights1: ArrayLike | None = None,
    tol: float | None = None,
) -> Tensor:
    r"""The entropic transport plan between the masses :math:`a` at ``x0`` and :math:`b` at ``x1``.

    .. math::
        \mathrm{OT}_\varepsilon(a, b) = \min_P \sum_{ij} P_{ij} \|x_0^i - x_1^j\|^2
        + \varepsilon \, \mathrm{KL}(P \,\|\, a b^\top),

    over plans whose rows sum to :math:`a` and whose columns sum to :math:`b`. For more than 16,384 points a side, use
    :func:`sinkhorn_potentials`.

    Args:
        x0: Points of shape ``(n, *event)``, or ``(n,)`` for numbers on a line.
        x1: Points of shape ``(m, *event)``. The columns of two DataFrames are matched by name.
        reg: :math:`\varepsilon > 0`, in units of squared distance. Smaller is closer to exact transport, and slower.
        weights0: The masses :math:`a`, shape ``(n,)``; equal by default. They are scaled to sum to 1. A Series
            is matched to a table's rows by its index.
        weights1: The masses :math:`b`, shape ``(m,)``, likewise.
        tol: The most mass that may be misplaced: the errors of all the row and column sums, added up. By default it
            is :math:`10^{-8}`, or :math:`10^{-3}` for a problem of more than 16,384 by 16,384 points.

    Returns:
        The plan :math:`P`, of shape ``(n, m)`` and total mass 1, without a gradient.

    Raises:
        RuntimeError: If the iteration does not converge.

    Example:
        >>> sinkhorn([0, 1], [0, 1], reg=2)
        tensor([[0.3112, 0.1888],
                [0.1888, 0.3112]])
    """
    from fmlib.transport.annealing import solve
    from fmlib.transport.problems import Problem

    clouds = weighted_clouds(x0, x1, weights0, weights1)
    n, m = len(clouds.x0), len(clouds.x1)
    if n * m > MAX_POINTS**2:
        raise ValueError(
            f"{n:,} by {m:,} points is past the limit of {MAX_POINTS:,} by {MAX_POINTS:,} for a plan. "
            "Use sinkhorn_potentials or sinkhorn_divergence, which never hold it, or solve random subsets."
        )
    require_reg(reg)
    tol = _tolerance(tol, n * m)
    x, y = _centred(clouds.x0)[0], _centred(clouds.x1)[0]
    a, b = clouds.marginals
    rows, columns = a > _NO_MASS, b > _NO_MASS
    problem = Problem(_only(x, rows), _only(y, columns), a[rows], b[columns], for_plan=True)
    plan = solve(problem, float(reg), tol).into_plan()
    if plan.shape != (n, m):
        with_mass, plan = plan, np.zeros((n, m), plan.dtype)
        plan[np.ix_(rows, columns)] = with_mass
    # NumPy fills a large new array faster than torch does.
    return clouds.result(plan.astype(np.float32 if clouds.result_dtype == torch.float32 else np.float64, copy=False))


def sinkhorn_potentials(
    x0: ArrayLike,
    x1: ArrayLike,
    reg: float,
    *,
    weights0: ArrayLike | None = None,
    weights1: ArrayLike | None = None,
    tol: float | None = None,
) -> Potentials:
    r"""The solution of :func:`sinkhorn` as one number for each point, for clouds whose plan is too large to hold.

    .. math::
        P_{ij} = a_i b_j \exp\big((f_i + g_j - \|x_0^i - x_1^j\|^2) / \varepsilon\big),
        \qquad \mathrm{OT}_\varepsilon(a, b) = a \cdot f + b \cdot g

    The arguments are those of :func:`sinkhorn`.

    Returns:
        ``f`` and ``g``, shifted so that :math:`a \cdot f = b \cdot g`, without a gradient. They are in float64 on the
        CPU, because the plan needs all their digits. And the ``cost`` :math:`\mathrm{OT}_\varepsilon(a, b)`, which is
        differentiable in the points and the weights.

    Example:
        >>> f, g, cost = sinkhorn_potentials([0], [1, 3], reg=2)
        >>> g, cost
        (tensor([-1.5000,  6.5000], dtype=torch.float64), tensor(5.))
    """
    clouds = weighted_clouds(x0, x1, weights0, weights1)
    _require_work(clouds, len(clouds.x0) * len(clouds.x1), reg)
    tol = _tolerance(tol, len(clouds.x0) * len(clouds.x1))
    f, g, cost = _potentials(clouds.x0, clouds.x1, clouds.masses0, clouds.masses1, reg, tol)
    return Potentials(f, g, clouds.result(cost))


def sinkhorn_divergence(
    x0: ArrayLike,
    x1: ArrayLike,
    reg: float,
    *,
    weights0: ArrayLike | None = None,
    weights1: ArrayLike | None = None,
    tol: float | None = None,
) -> Tensor:
    r"""The entropic cost with its bias removed, so that a cloud is at 0 from itself.

    .. math::
        S_\varepsilon(a, b) = \mathrm{OT}_\varepsilon(a, b)
        - \tfrac12 \mathrm{OT}_\varepsilon(a, a) - \tfrac12 \mathrm{OT}_\varepsilon(b, b)

    It tends to :math:`W_2^2` as ``reg`` goes to 0. :func:`sinkhorn` defines :math:`\mathrm{OT}_\varepsilon` and the
    arguments. Like :func:`sinkhorn_potentials`, it takes clouds whose plan is too large to hold.

    Returns:
        A tensor of shape ``()``, in units of squared distance. It is differentiable in the points and the weights.

    Example:
        >>> sinkhorn_divergence([0, 1], [3, 4], reg=0.5)
        tensor(9.)
    """
    clouds = weighted_clouds(x0, x1, weights0, weights1)
    x, y, a, b, _ = clouds
    pairs = max(len(x), len(y)) ** 2
    _require_work(clouds, pairs, reg)
    tol = _tolerance(tol, pairs)
    cost = _potentials(x, y, a, b, reg, tol).cost
    bias = (_potentials(x, x, a, a, reg, tol).cost + _potentials(y, y, b, b, reg, tol).cost) / 2
    return clouds.result((cost - bias).clamp(min=0))


def require_reg(reg: float) -> None:
    """Refuse a regularisation that is not a positive number."""
    if not 0 < reg < math.inf:
        raise ValueError(f"reg must be a positive number, not {reg!r}. For no regularisation, use exact transport.")


def entropic_plan(cost: Floats, a: Floats, b: Floats, reg: float, tol: float) -> Floats:
    """The entropic plan for any cost matrix and positive masses, with at most ``tol`` of its mass misplaced."""
    from fmlib.transport.annealing import solve
    from fmlib.transport.problems import MatrixProblem

    problem = MatrixProblem(cost, a, b, require_finite_cost(cost))
    return solve(problem, float(reg), tol).into_plan().astype(np.float64, copy=False)


def _tolerance(tol: float | None, pairs: int) -> float:
    if tol is None:
        return 1e-8 if pairs <= MAX_POINTS**2 else 1e-3
    if not 1e-10 <= tol <= 0.1:
        raise ValueError(
            f"tol must be between 1e-10 and 0.1, not {tol!r}. It is the share of mass that may be misplaced."
        )
    return float(tol)


def _require_work(clouds: WeightedClouds, pairs: int, reg: float) -> None:
    """Refuse a problem past ``MAX_POINTS`` that would take too long."""
    require_reg(reg)
    if pairs <= MAX_POINTS**2:
        return
    n, d = max(len(clouds.x0), len(clouds.x1)), clouds.x0.shape[1]
    if n > MAX_ENTROPIC_POINTS:
        raise ValueError(f"{n:,} points is past the limit of {MAX_ENTROPIC_POINTS:,}. Average over random subsets.")
    if d > 3 and pairs * (d + 32) > MAX_WORK:
        most = max(MAX_POINTS, math.isqrt(MAX_WORK // (d + 32)))
        raise ValueError(
            f"In {d:,} dimensions, {n:,} points is past the limit of {most:,} by {most:,}. "
            "Average over random subsets, or use fewer dimensions."
        )
    # The number of passes grows as reg falls below the typical size of x0 · x1.
    least = _spread(clouds.x0) * _spread(clouds.x1) / math.sqrt(d) / (16 if d > 3 else 2000)
    if reg < least:
        raise ValueError(
            f"For {n:,} points of this spread, reg={reg:.3g} is past the limit of {1.01 * least:.3g}. "
            f"Use a larger reg, exact transport, or random subsets of at most {MAX_POINTS:,} points."
        )


def _spread(points: Tensor) -> float:
    """The median distance from the centre."""
    x, _ = _centred(points[:: 1 + len(points) // 4096].detach().cpu().double())
    return float(np.median(np.linalg.norm(x, axis=1)))


def _centred(points: Tensor) -> tuple[Floats, Floats]:
    """The points less a centre that outliers do not move, and that centre. A shift does not change the plan."""
    x = np.ascontiguousarray(as_array(points))
    is_wide = x.shape[1] > 16
    sample = x[:: 1 + len(x) // (16 if is_wide else 256)].astype(np.float64)
    # A copy of many coordinates is slow, and gains little for a cloud that is about the origin already.
    if is_wide and x.dtype == np.float32 and _is_about_the_origin(sample):
        return x, np.zeros(x.shape[1])
    sample.sort(0)
    middle = sample[len(sample) // 8 : len(sample) - len(sample) // 8]
    centre = middle.sum(0) / len(middle)
    return x - centre, centre


def _is_about_the_origin(x: Floats) -> bool:
    """Whether the mean is hardly further from the origin than the cloud is wide, and float32 can square the points."""
    mean = x.sum(0) / len(x)
    offset = mean @ mean
    variance = np.einsum("ij,ij", x, x) / len(x) - offset
    return bool(1e-20 + offset < 2 * variance < 1e20)


def _potentials(
    points0: Tensor, points1: Tensor, masses0: Tensor, masses1: Tensor, reg: float, tol: float
) -> Potentials:
    """The potentials and the cost, in float64 on the CPU."""
    from fmlib.transport.annealing import solve
    from fmlib.transport.problems import Problem

    reg = float(reg)
    (x, centre0), (y, centre1) = _centred(points0), _centred(points1)
    a, b = to_numpy(masses0), to_numpy(masses1)
    rows, columns = _with_mass(a, tol), _with_mass(b, tol)
    support = _only(x, rows), a[rows] / a[rows].sum()
    other = support if points0 is points1 and masses0 is masses1 else (_only(y, columns), b[columns] / b[columns].sum())
    problem = Problem(support[0], other[0], support[1], other[1])
    solution = solve(problem, reg, tol)
    f, g = np.empty(len(x)), np.empty(len(y))
    f[rows], g[columns] = solution.f, solution.g
    # One more Sinkhorn step gives the potential of a point without mass.
    if not rows.all():
        f[~rows] = Problem(x[~rows], problem.y, a[~rows], problem.b).transform(solution.g, reg, tol / 20)
    if not columns.all():
        g[~columns] = Problem(y[~columns], problem.x, b[~columns], problem.a).transform(solution.f, reg, tol / 20)
    # Put back what centring took out of the costs.
    gap = centre0 - centre1
    if gap.any():
        f += 2 * (x @ gap) + gap @ gap
        g -= 2 * (y @ gap)
    excess = (a @ f - b @ g) / 2
    potential0, potential1 = torch.from_numpy(f - excess), torch.from_numpy(g + excess)
    # The gradient in a mass is that point's potential. In the points, it is that of the cost of a fixed plan.
    cost = masses0 @ potential0 + masses1 @ potential1
    K, u, v = solution.kernel, solution.u, solution.v
    if points0.requires_grad and torch.is_grad_enabled():
        cost = cost + _pull(points0, rows, problem.x + gap, u[:, None] * K.times(_with_ones(problem.y, v)))
    if points1.requires_grad and torch.is_grad_enabled():
        sums = v[:, None] * K.transposed_times(_with_ones(problem.x, u))
        cost = cost + _pull(points1, columns, problem.y - gap, sums)
    return Potentials(potential0, potential1, cost)


def _with_mass(masses: Floats, tol: float) -> np.ndarray:
    """All but the points whose masses together are far below ``tol``."""
    return masses > 1e-3 * tol / len(masses)


def _only(x: Floats, chosen: np.ndarray) -> Floats:
    return x if chosen.all() else x[chosen]


def _with_ones(x: Floats, scales: Floats) -> Floats:
    return np.column_stack([x * scales[:, None], scales])


def _pull(points: Tensor, chosen: np.ndarray, x: Floats, sums: Floats) -> Tensor:
    """Zero, with the gradient ``2 Σ_j P_ij (x_i - y_j)`` in the ``chosen`` points. ``sums`` is ``P [y, 1]``."""
    gradient = np.zeros(points.shape)
    gradient[chosen] = 2 * (sums[:, -1:] * x - sums[:, :-1])
    return (torch.from_numpy(gradient) * gradient_only(points.cpu().double())).sum()
