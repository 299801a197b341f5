"""A smaller cloud that stands in for a large one."""

import numpy as np

from fmlib.transport.arrays import Floats
from fmlib.transport.tile_costs import squared_norms

#: About so many neighbours become one point.
_GROUP = 8
#: A cloud of at most so many points is left as it is.
_FEW = 256
#: Neighbours are found by at most so many coordinates, since a k-d tree gains nothing from more.
_AXES = 8


def thin(x: Floats, a: Floats) -> tuple[Floats, Floats]:
    """One point for each group of neighbours, with the group's mass. Far from the origin, the groups are smaller."""
    from scipy.spatial import KDTree

    if len(x) <= _FEW:
        return x, a
    order = KDTree(x[:, :_AXES], balanced_tree=False, compact_nodes=False, leafsize=_GROUP).indices
    masses = a[order]
    # The share of a group that each point fills.
    shares = np.minimum(len(x) / _GROUP * masses * _remoteness(x)[order] ** 2, 1)
    ends = np.where(shares < 1, shares, 2).cumsum()  # The gap of 2 leaves a point that fills a group alone in it.
    groups = np.floor(ends - shares)
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    group_masses = np.add.reduceat(masses, starts)
    medians = masses.cumsum().searchsorted(group_masses.cumsum() - group_masses / 2)
    return x[order[medians.clip(max=len(x) - 1)]], group_masses


def _remoteness(x: Floats) -> Floats:
    """1 for the nine tenths of the points that are nearest the origin, and then growing with ``|x|²``, up to 100."""
    squares = squared_norms(x)
    usual = np.quantile(squares, 0.9)
    return np.clip(squares, usual, 100 * usual) / usual if usual > 0 else np.ones(len(x))
