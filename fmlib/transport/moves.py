"""An exact plan between weighted clouds as a list of moves, from whichever solver suits them."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from fmlib.transport.arrays import Floats, Indices
from fmlib.transport.assignment import assign, solve_assignment
from fmlib.transport.clouds import WeightedClouds, cost_matrix, require_finite_cost, require_size, to_numpy
from fmlib.transport.routes import Route, choose_route
from fmlib.transport.simplex import network_simplex, without_dust


class Moves(NamedTuple):
    """An optimal plan as a list of moves, with its dual potentials if the masses need a gradient."""

    origin: Indices
    destination: Indices
    mass: Floats
    potentials: tuple[Floats, Floats] | None = None


def optimal_moves(clouds: WeightedClouds, p: float) -> Moves:
    """The optimal plan for the cost ``|x - y|^p``."""
    n, d = clouds.x0.shape
    one_to_one = _is_one_to_one(clouds) and not clouds.masses_need_gradient
    route = choose_route(n, len(clouds.x1), d, p, one_to_one)
    if route is Route.SORTING:
        return _monotone_moves(clouds, p)
    if route is Route.SIMPLEX:
        return _simplex_moves(clouds, p)
    if route is Route.MULTISCALE and not (one_to_one and p == 2):  # There assign is faster: it may move the clouds.
        return _multiscale_moves(clouds, p)
    return _assigned_moves(clouds, p)


def powered_distances(x0: Tensor, x1: Tensor, p: float) -> Floats:
    """The cost matrix ``|x - y|^p``, unless it is too large or overflows."""
    require_size(len(x0), len(x1))
    cost = cost_matrix(to_numpy(x0), to_numpy(x1))
    with np.errstate(over="ignore"):
        cost **= p / 2
    require_finite_cost(cost)
    return cost


def _is_one_to_one(clouds: WeightedClouds) -> bool:
    a, b = clouds.marginals
    return len(a) == len(b) and bool(np.ptp(a) == np.ptp(b) == 0)


def _assigned_moves(clouds: WeightedClouds, p: float) -> Moves:
    x0, x1 = clouds.x0, clouds.x1
    partner = assign(x0, x1) if p == 2 else solve_assignment(powered_distances(x0, x1, p))
    return Moves(np.arange(len(x0)), partner.cpu().numpy(), to_numpy(clouds.masses0))


def _simplex_moves(clouds: WeightedClouds, p: float) -> Moves:
    a, b = clouds.marginals
    cost = powered_distances(clouds.x0, clouds.x1, p)
    plan, f, g = network_simplex(cost, a, b)
    i, j = plan.nonzero()
    if not clouds.masses_need_gradient:
        return Moves(i, j, plan[i, j])
    # The potential of a point without mass may be slack. Its first mass would take the cheapest way.
    tight_f = (cost - g)[:, b > 0].min(1)
    tight_g = (cost - f[:, None])[a > 0].min(0)
    return Moves(i, j, plan[i, j], (tight_f, tight_g))


def _multiscale_moves(clouds: WeightedClouds, p: float) -> Moves:
    from fmlib.transport import multiscale

    x0, x1 = to_numpy(clouds.x0), to_numpy(clouds.x1)
    diameter = np.linalg.norm(np.ptp(np.vstack([x0, x1]), axis=0))
    with np.errstate(over="ignore"):
        require_finite_cost(np.array([diameter]) ** p)
    a, b = clouds.marginals
    whole0, whole1 = _whole_masses(a, b)
    (kept0,), (kept1,) = whole0.nonzero(), whole1.nonzero()
    solution = multiscale.solve(x0[kept0], whole0[kept0], x1[kept1], whole1[kept1], p)
    i, j = kept0[solution.plan.rows], kept1[solution.plan.columns]
    mass = without_dust(solution.plan.mass / whole0.sum(), a[i], b[j])
    moved = mass > 0
    if not clouds.masses_need_gradient:
        return Moves(i[moved], j[moved], mass[moved])
    f = multiscale.row_potentials(solution, x0, kept0, x1[kept1], p)
    g = multiscale.row_potentials(solution.transposed(), x1, kept1, x0[kept0], p)
    return Moves(i[moved], j[moved], mass[moved], (f, g))


def _whole_masses(a: Floats, b: Floats) -> tuple[Indices, Indices]:
    """The masses as whole numbers with equal sums: exactly if each cloud's are equal, and otherwise in 2⁶¹ parts."""
    if np.ptp(a) == np.ptp(b) == 0:
        return np.full(len(a), len(b), np.int64), np.full(len(b), len(a), np.int64)

    def in_parts(masses: Floats) -> Indices:
        parts = np.rint(masses * 2.0**61).astype(np.int64)
        missing = 2**61 - parts.sum()
        running = masses.cumsum()
        shares = np.diff(np.rint(running / running[-1] * missing).astype(np.int64), prepend=0)
        return parts + shares

    return in_parts(a), in_parts(b)


def _monotone_moves(clouds: WeightedClouds, p: float) -> Moves:
    """The optimal plan on a line: each quantile goes to the same quantile."""
    x0, x1 = to_numpy(clouds.x0)[:, 0], to_numpy(clouds.x1)[:, 0]
    a, b = clouds.marginals
    order0, order1 = x0.argsort(), x1.argsort()
    cdf0, cdf1 = a[order0].cumsum(), b[order1].cumsum()
    # Going up through the quantiles, at each of these levels one cloud passes on to its next point.
    levels = np.concatenate([cdf0[:-1] / cdf0[-1], cdf1[:-1] / cdf1[-1]])
    passes = levels.argsort(kind="stable")
    x0_passes = passes < len(x0) - 1
    i = order0[_running_sum(x0_passes)]
    j = order1[_running_sum(~x0_passes)]
    mass = without_dust(np.diff(levels[passes], prepend=0, append=1), a[i], b[j])
    moved = mass > 0
    if not clouds.masses_need_gradient:
        return Moves(i[moved], j[moved], mass[moved])
    # f[i] + g[j] is the cost of every move, so each change of cost belongs to the cloud that passed on.
    changes = np.diff(np.abs(x0[i] - x1[j]) ** p)
    f, g = np.empty(len(x0)), np.empty(len(x1))
    f[order0] = _running_sum(changes[x0_passes])
    g[order1] = _running_sum(changes[~x0_passes])
    return Moves(i[moved], j[moved], mass[moved], (f, g))


def _running_sum(values: np.ndarray) -> np.ndarray:
    """The sums of none, one, two and so on of the first values."""
    return np.concatenate([[0], values.cumsum()])
