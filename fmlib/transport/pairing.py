"""An assignment problem whose input has been checked, taken down its route to the optimal permutation."""

import numpy as np

from fmlib.transport import auction, multiscale, screening
from fmlib.transport.alignment import align
from fmlib.transport.arrays import Block, Floats, Indices
from fmlib.transport.augmenting import one_seat_each, reduce_costs, search, seat
from fmlib.transport.distances import distances
from fmlib.transport.routes import Route
from fmlib.transport.ties import has_many_repeats, is_full_of_ties

# Up to this many rows, shortest paths are about as fast as the auction even on a hard problem.
_SMALL = 200
# Up to this many points, looking for repeats takes longer than it can save.
_TOO_FEW_TO_GROUP = 64
# Shortest paths count as short while they scan at most this many rows for each row that they seat.
_SHORT_PATHS = 1.2


def pair_points(x0: Block, x1: Block, route: Route) -> Indices | None:
    """The optimal permutation for two clouds of one shape ``(n, d)``. ``None`` if they hold NaN or huge values."""
    n = len(x0)
    if route is Route.SCREENING:
        choice = screening.pair(x0, x1)
        if choice is not None:
            return choice
    x, y = x0.astype(np.float64, "C"), x1.astype(np.float64, "C")
    if not align(x, y):
        return None
    if route is Route.MULTISCALE:
        ones = np.ones(n, np.int64)
        plan = multiscale.solve(x, ones, y, ones, 2).plan
        return plan.columns[plan.rows.argsort()]
    if n > _TOO_FEW_TO_GROUP:
        group = np.empty(n, np.int64)
        if has_many_repeats(y, group):
            return _pair_repeats(x, y, group)
        if has_many_repeats(x, group):
            return _pair_repeats(y, x, group).argsort()
    return pair_costs(distances(x, y))


def pair_costs(cost: Floats) -> Indices:
    """The optimal permutation for a finite square matrix, which is overwritten."""
    n = len(cost)
    choice = np.empty(n, np.int64)
    if n <= _SMALL:
        search(cost, one_seat_each(n), choice)
        return choice
    reduce_costs(cost, np.empty(n))
    # An auction is slow to break ties, where a search is at its best. Otherwise a search pays only if it stays short.
    patience = np.inf if is_full_of_ties(cost) else _SHORT_PATHS
    finished = seat(cost, one_seat_each(n), np.zeros(n), choice, patience)
    return choice if finished else auction.trade(cost)[0]


def _pair_repeats(x: Floats, y: Floats, group: Indices) -> Indices:
    """Make each distinct point of ``y`` one column, with a seat for each of its copies."""
    order = group.argsort(kind="stable")
    copies = np.bincount(group)
    (distinct,) = copies.nonzero()
    first = np.zeros(len(distinct) + 1, np.int64)
    first[1:] = copies[distinct].cumsum()
    choice = np.empty(len(x), np.int64)
    search(distances(x, y[distinct]), first, choice)
    return order[choice]
