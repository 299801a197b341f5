"""Exact transport between large clouds in up to three dimensions, without a cost matrix.

Neighbouring points are merged, and that smaller problem is solved first, in the same way. Its plan gives a first plan,
and its potentials tell which few pairs each point is likely to use. The simplex solves the problem on those pairs. Then
a k-d tree searches *all* pairs for a negative slack, and those that it finds join the list. When it finds none, the
potentials are feasible for the dual problem, which proves that the plan is optimal.
"""

from typing import NamedTuple

import numpy as np

from fmlib.transport.arrays import Floats, Indices
from fmlib.transport.axes import are_perpendicular, balancing_axes
from fmlib.transport.boxes import Boxes, boxes_of
from fmlib.transport.groups import Cloud, Groups, group_copies, group_neighbours, inverse, share_out
from fmlib.transport.pivots import Pairs, Plan, basis_of, improve
from fmlib.transport.slack_search import fill_costs, least_slack

#: The most points that are merged into one, and the most in a box of the search.
GROUP = 4
LEAF = 12
#: How many pairs a row starts with, and the most that it gains from one search.
FIRST_PAIRS = 12
MORE_PAIRS = 4
#: How many points of each cloud show their shape.
SAMPLE = 1000
#: New axes are tried if they stretch one direction this many times as much as another.
_UNEVEN_STRETCH = 4
#: They are dropped if the sample then takes this many more pivots for each point. Smaller differences are chance.
_EXTRA_PIVOTS = 4
#: A level that only starts another ends when a search finds a better pair for at most this share of the rows.
_UNSETTLED = 1 / 20
#: The simplex stops for a new search once a sweep makes fewer pivots than this share of the last search's pairs.
_LAST_PIVOTS = 1 / 100


class Solution(NamedTuple):
    """A plan, its potentials, which have a high and a low column, and how many pivots the last level took."""

    plan: Plan
    f: Floats
    g: Floats
    pivots: int = 0

    def transposed(self) -> "Solution":
        """The same with the two clouds swapped."""
        return Solution(Plan(self.plan.columns, self.plan.rows, self.plan.mass), self.g, self.f, self.pivots)


def solve(x: Floats, a: Indices, y: Floats, b: Indices, p: float) -> Solution:
    """The optimal plan for the cost ``|x - y|^p``, between positive whole masses of equal sum."""
    source, target = Cloud(_in_space(x), a), Cloud(_in_space(y), b)
    groups0, groups1 = group_copies(source), group_copies(target)
    plan, f, g, _ = _solve_distinct(groups0.merged, groups1.merged, float(p))
    return Solution(share_out(plan, a, groups0, b, groups1), f[groups0.group], g[groups1.group])


def row_potentials(solution: Solution, x: Floats, kept: Indices, y: Floats, p: float) -> Floats:
    """``f`` on all of ``x``, when only ``x[kept]`` had mass. The first mass of another point takes the cheapest way."""
    f = np.empty(len(x))
    f[kept] = solution.f.sum(1)
    empty = np.setdiff1d(np.arange(len(x)), kept, assume_unique=True)
    if len(empty) == 0:
        return f
    x, y = _in_space(x), _in_space(y)
    sources = np.empty_like(y)
    sources[solution.plan.columns] = x[kept[solution.plan.rows]]
    empty = empty[boxes_of(x[empty], GROUP)[1]]
    boxes, order = boxes_of(y, LEAF)
    no_potential = np.zeros((len(empty), 2))
    near = np.zeros(len(empty), np.int64)
    found = least_slack(x[empty], no_potential, boxes, solution.g[order], float(p), 1, np.inf, sources[order], near)
    best = order[found[:, 0]]
    f[empty] = _costs(x, empty, y, best, float(p)) - solution.g[best].sum(1)
    return f


def _solve_distinct(source: Cloud, target: Cloud, p: float) -> Solution:
    """If ``p`` is 2 and the clouds differ much in shape, solve the same problem in axes that make them alike."""
    moved = _reshaped(source, target) if p == 2 and min(len(source.mass), len(target.mass)) > SAMPLE else None
    if moved is None:
        return _solve_without_ties(source, target, p)
    # The new axes change each cost by a term of its row plus a term of its column.
    rows, columns = np.arange(len(source.mass)), np.arange(len(target.mass))

    def change(i: Indices, j: Indices) -> Floats:
        return _costs(source.points, i, target.points, j, p) - _costs(moved[0].points, i, moved[1].points, j, p)

    change0 = change(rows, np.zeros_like(rows))
    change1 = change(np.zeros_like(columns), columns) - change0[0]
    if not source.mass @ change0 + target.mass @ change1 >= 0:  # Larger costs would have fewer digits to decide with.
        return _solve_without_ties(source, target, p)
    solution = _solve_without_ties(*moved, p)
    solution.f[:, 1] += change0
    solution.g[:, 1] += change1
    return solution


def _reshaped(source: Cloud, target: Cloud) -> tuple[Cloud, Cloud] | None:
    """The clouds in axes that give them the same covariance, unless that makes a sample of them harder to pair.

    Close points can be merged only if they go to close points, which fails if the optimal map stretches one
    direction far more than another. But far-apart clusters have a long covariance too, and are best left alone.
    """
    sample0, sample1 = (np.arange(SAMPLE) * len(cloud.mass) // SAMPLE for cloud in (source, target))
    x, y = source.points[sample0], target.points[sample1]
    axes, stretch = balancing_axes(x - x.mean(0), y - y.mean(0))
    if stretch.max() < _UNEVEN_STRETCH * stretch.min():
        return None
    centred0, centred1 = source.points - x.mean(0), target.points - y.mean(0)
    if are_perpendicular(centred0, centred1):  # Every plan costs the same, but no box could show it.
        return Cloud(centred0, source.mass), Cloud(0 * centred1, target.mass)
    moved0 = centred0 @ axes * stretch
    moved1 = centred1 @ axes / stretch
    ones = np.ones(SAMPLE, np.int64)
    before = _solve_without_ties(Cloud(x, ones), Cloud(y, ones), 2.0)
    after = _solve_without_ties(Cloud(moved0[sample0], ones), Cloud(moved1[sample1], ones), 2.0)
    if after.pivots > before.pivots + _EXTRA_PIVOTS * SAMPLE:
        return None
    return Cloud(moved0, source.mass), Cloud(moved1, target.mass)


def _solve_without_ties(source: Cloud, target: Cloud, p: float) -> Solution:
    """Give each row a grain of extra mass, all of it bound for one column, and take it out of the answer again.

    Then no part of the rows weighs as much as a part of the columns, so every plan is one connected tree. Joining up
    separate pairs would take quadratic time on a long, thin cloud. Uneven weights leave no room for it, and need none.
    """
    n = len(source.mass)
    grains = 2 * n + 2
    if int(source.mass.sum()) * grains > 2**61:  # The masses would overflow.
        return _solve(source, target, p, prove=True)
    a = grains * source.mass + 1
    b = grains * target.mass
    b[len(b) // 2] += n
    solution = _solve(Cloud(source.points, a), Cloud(target.points, b), p, prove=True)
    rows, columns, mass = solution.plan
    mass = (mass + grains // 2) // grains
    return solution._replace(plan=Plan(rows[mass > 0], columns[mass > 0], mass[mass > 0]))


def _solve(source: Cloud, target: Cloud, p: float, prove: bool) -> Solution:
    """Without ``prove``, the plan need only be good enough to start a finer problem."""
    n, m = len(source.mass), len(target.mass)
    if n < m:  # Only rows search for pairs, so they should be the many.
        return _solve(target, source, p, prove).transposed()
    if m == 1:
        plan = Plan(np.arange(n), np.zeros(n, np.int64), source.mass)
        f = _costs(source.points, plan.rows, target.points, plan.columns, p)
        return Solution(plan, np.column_stack([f, np.zeros(n)]), np.zeros((1, 2)))
    _, order0 = boxes_of(source.points, GROUP)
    boxes, order1 = boxes_of(target.points, LEAF)
    source, target = source.take(order0), target.take(order1)
    plan, f, g, pivots = _optimise(source, target, boxes, _guess(source, target, p), p, prove)
    plan = Plan(order0[plan.rows], order1[plan.columns], plan.mass)
    return Solution(plan, f[inverse(order0)], g[inverse(order1)], pivots)


def _guess(source: Cloud, target: Cloud, p: float) -> Solution:
    """A plan and potentials from the solution of a smaller problem."""
    groups0 = group_neighbours(source, GROUP)
    # A cloud with far fewer points is left as it is, until the other has come down to its size.
    groups1 = group_neighbours(target, GROUP if 2 * len(target.mass) > len(source.mass) else 1)
    coarse = _solve(groups0.merged, groups1.merged, p, prove=False)
    plan = share_out(coarse.plan, source.mass, groups0, target.mass, groups1)
    f = _spread(coarse.transposed(), groups1.merged, source, groups0, p)
    g = _spread(coarse, groups0.merged, target, groups1, p)
    return Solution(plan, f, g)


def _optimise(source: Cloud, target: Cloud, boxes: Boxes, guess: Solution, p: float, prove: bool) -> Solution:
    """Alternate between the simplex on a list of pairs and a search for more."""
    x, y = source.points, target.points
    basis = basis_of(guess.plan, _costs(x, guess.plan.rows, y, guess.plan.columns, p), guess.f.sum(1), len(y))
    may_be_unsettled = 0 if prove else int(_UNSETTLED * len(x))
    new = _search(x, target, boxes, guess, p, FIRST_PAIRS, np.inf)
    listed = new
    few = int(_UNSETTLED * len(x))
    total = guess.pivots
    while True:
        few = min(few // 2, int(_LAST_PIVOTS * len(new.rows)))  # It falls to 0, where the list is solved in full.
        pivots = improve(basis, *listed, few)
        total += pivots
        f, g = basis.potentials()
        solution = Solution(basis.plan(), f, g, total)
        if pivots == 0 and listed is not new:  # What the last search found was rounding.
            break
        new = _search(x, target, boxes, solution, p, MORE_PAIRS, 0.0)
        if len(new.rows) <= may_be_unsettled:
            break
        listed = listed.joined(new)
    # The potentials may share a large constant, which would round them away when their two parts are added.
    middle = np.array([np.median(solution.g[:, 0]), 0.0])
    return solution._replace(f=solution.f + middle, g=solution.g - middle)


def _search(x: Floats, target: Cloud, boxes: Boxes, solution: Solution, p: float, count: int, limit: float) -> Pairs:
    """For each row, up to ``count`` pairs of least slack below ``limit``."""
    plan = solution.plan
    near = np.empty(len(x), np.int64)
    near[plan.rows] = plan.columns
    found = least_slack(x, solution.f, boxes, solution.g, p, count, limit, _sources(plan, x, target), near)
    rows, places = (found >= 0).nonzero()
    columns = found[rows, places]
    return Pairs(rows.astype(np.uint32), columns.astype(np.uint32), _costs(x, rows, target.points, columns, p))


def _spread(coarse: Solution, source: Cloud, target: Cloud, groups: Groups, p: float) -> Floats:
    """Each column's potential from its group's, at the slope of the cost from where the group's mass comes."""
    sources = _sources(coarse.plan, source.points, groups.merged)
    own = _costs(sources, groups.group, target.points, np.arange(len(target.mass)), p)
    g = coarse.g[groups.group]
    g[:, 1] += own - _costs(sources, groups.group, groups.merged.points, groups.group, p)
    return g


def _sources(plan: Plan, x: Floats, target: Cloud) -> Floats:
    """The mean place that each column's mass comes from."""
    share = plan.mass / target.mass[plan.columns]
    return np.column_stack([np.bincount(plan.columns, share * coordinate[plan.rows]) for coordinate in x.T])


def _costs(x: Floats, rows: Indices, y: Floats, columns: Indices, p: float) -> Floats:
    costs = np.empty(len(rows))
    fill_costs(x, np.ascontiguousarray(rows), y, columns, p, costs)
    return costs


def _in_space(points: Floats) -> Floats:
    """The points with three coordinates."""
    padded = np.zeros((len(points), 3))
    padded[:, : points.shape[1]] = points
    return padded
