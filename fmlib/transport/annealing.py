"""The easier problems whose solutions start Sinkhorn's iteration: those with a larger ``eps``, or with fewer points."""

import math
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from fmlib.transport.arrays import Floats
from fmlib.transport.balancing import NotConverged, Solution, balance
from fmlib.transport.problems import AnyProblem, MatrixProblem, Problem
from fmlib.transport.thinning import thin

#: Each stage divides ``eps`` by this.
_COOLING = 4
#: While ``eps`` is this share of the costs' range, the iteration is quick from a rough guess.
_EASY_EPS = 1 / 128
#: The misplaced mass of a solution that only starts another.
_ROUGH = 1e-3
#: A stage gives up when so many steps fail to halve its error. The first attempt gives up soon, because starting again
#: with care is quicker than mending a poor start. After the last there is only an error message, so it waits longer.
_FIRST_PATIENCE = 40
_LAST_PATIENCE = 200
#: Past so many pairs a subsample pays, and past the smaller number if it can also take over the stages of annealing.
_SUBSAMPLE_PAIRS = 2**26
_ANNEALED_SUBSAMPLE_PAIRS = 2**22
#: With fewer partners than this for each point, a subsample's potential tells more of its points than of the clouds.
_SUBSAMPLE_PARTNERS = 4


class _Schedule(NamedTuple):
    """Where annealing ends, and how much care it takes."""

    reg: float
    tolerance: float
    stage_tolerance: float  # For each stage before the last.
    patience: int
    least_partners: float = 0  # It ends early once the points have fewer.


def solve(problem: AnyProblem, reg: float, tolerance: float) -> Solution:
    """The solution, with at most ``tolerance`` of its mass misplaced."""
    # Mass can cross a wide gap only while eps is large, so no stage may misplace a whole point's worth.
    part_of_a_point = 0.2 / max(len(problem.a), len(problem.b))
    quick = _Schedule(reg, tolerance, max(tolerance, min(_ROUGH, part_of_a_point)), _FIRST_PATIENCE)
    with suppress(NotConverged):
        return _anneal(problem, *_start(problem, reg, tolerance), quick)
    # A smaller sliver was left on the wrong side, or the guess was poor. Start higher, and solve every stage in full.
    careful = _Schedule(reg, tolerance, tolerance / 2, _LAST_PATIENCE)
    return _anneal(problem, np.zeros(len(problem.b)), 2 * _EASY_EPS * problem.span, careful)


def _anneal(problem: AnyProblem, g: Floats, eps: float, schedule: _Schedule) -> Solution:
    """A large ``eps`` is easy, and its potential is a good start for a smaller one."""
    while _needs_a_stage(eps, schedule.reg):
        solution = _balance(problem, g, eps, schedule.stage_tolerance, schedule.patience)
        if schedule.least_partners and _partners(problem, solution) < schedule.least_partners:
            return solution
        g = solution.g
        del solution  # So that only one kernel is alive at a time.
        eps /= _COOLING
    return _balance(problem, g, schedule.reg, schedule.tolerance, schedule.patience)


def _needs_a_stage(eps: float, reg: float) -> bool:
    """Whether ``eps`` is over half a stage above ``reg``."""
    return eps > math.sqrt(_COOLING) * reg


def _balance(problem: AnyProblem, g: Floats, eps: float, tolerance: float, patience: int) -> Solution:
    # The kernel's errors count in both marginals, so together they take 2 × 4 / 20 of the tolerance.
    kernel = partial(problem.kernel, eps=eps, error=tolerance / 20)
    return balance(kernel, problem.a, problem.b, g, eps, 0.6 * tolerance, patience, problem.symmetric)


def _partners(problem: AnyProblem, solution: Solution) -> float:
    """About how many columns share the mass of a typical row."""
    a, b = problem.a, problem.b
    return len(b) * math.exp(a @ np.log(a / solution.u) - b @ np.log(solution.v / b))


def _start(problem: AnyProblem, reg: float, tolerance: float) -> tuple[Floats, float]:
    """A potential ``g``, and the ``eps`` from which to anneal it."""
    # From a cloud to itself no mass has far to go, so there is nothing to anneal.
    eps = reg if problem.symmetric else max(reg, _EASY_EPS * problem.span)
    if not isinstance(problem, MatrixProblem) and _subsample_pays(problem, eps, reg, tolerance):
        return _start_from_subsample(problem, reg)
    return np.zeros(len(problem.b)) if problem.symmetric else problem.guess(eps), eps


def _subsample_pays(problem: Problem, eps: float, reg: float, tolerance: float) -> bool:
    # A subsample cannot place single points, such as outliers. They matter unless a few fit within the tolerance.
    points_are_light = tolerance * min(len(problem.a), len(problem.b)) > 4
    can_anneal = _needs_a_stage(eps, reg) and points_are_light
    return problem.pairs > (_ANNEALED_SUBSAMPLE_PAIRS if can_anneal else _SUBSAMPLE_PAIRS)


def _start_from_subsample(problem: Problem, reg: float) -> tuple[Floats, float]:
    x, a = thin(problem.x, problem.a)
    y, b = (x, a) if problem.symmetric else thin(problem.y, problem.b)
    small = Problem(x, y, a, b)
    schedule = _Schedule(reg, _ROUGH / 2, _ROUGH / 2, _FIRST_PATIENCE, _SUBSAMPLE_PARTNERS)
    solution = _anneal(small, *_start(small, reg, schedule.tolerance), schedule)
    f = solution.f
    eps = solution.eps
    del small, solution  # And with them their memory.
    g = Problem(problem.y, x, problem.b, a).transform(f, eps, _ROUGH)
    if problem.symmetric:  # No point can send itself more than its own mass.
        g = np.minimum(g, -eps / 2 * np.log(problem.b))
    return g, eps
