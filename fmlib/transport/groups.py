"""Merging the points of a cloud into groups, and sharing a plan between groups out among their points."""

from typing import NamedTuple

import numpy as np

from fmlib.transport.arrays import Floats, Indices
from fmlib.transport.boxes import boxes_of
from fmlib.transport.pivots import Plan

#: Merging must leave at most this share of the points, or the levels would be too many.
_MOST_LEFT = 2 / 3


class Cloud(NamedTuple):
    """Points of shape ``(n, 3)``, and their masses, which are positive whole numbers."""

    points: Floats
    mass: Indices

    def take(self, index: Indices) -> "Cloud":
        """The chosen points, in that order."""
        return Cloud(self.points[index], self.mass[index])


class Groups(NamedTuple):
    """A cloud's points in an ``order`` that keeps each group together, the group of each, and the ``merged`` cloud."""

    order: Indices
    group: Indices
    merged: Cloud


def group_copies(cloud: Cloud) -> Groups:
    """One group for each distinct point."""
    order = np.lexsort(cloud.points.T)
    points = cloud.points[order]
    is_new = (points[1:] != points[:-1]).any(1)
    starts = np.flatnonzero(np.concatenate([[True], is_new]))
    return _grouped(cloud, order, starts)


def group_neighbours(cloud: Cloud, most: int) -> Groups:
    """Groups of up to ``most`` close points, or of more if the cloud is so uneven that few would be merged."""
    boxes, order = boxes_of(cloud.points, most)
    starts = np.sort(boxes.start[boxes.half == 0])
    if most > 1 and len(starts) > _MOST_LEFT * len(order):
        return group_neighbours(cloud, 2 * most)
    return _grouped(cloud, order, starts)


def _grouped(cloud: Cloud, order: Indices, starts: Indices) -> Groups:
    points, mass = cloud.take(order)
    group = np.arange(len(starts)).repeat(np.diff(starts, append=len(order)))
    total = np.add.reduceat(mass, starts)
    # Measured from a group's first point, the centre of its copies is that point exactly.
    offsets = (points - points[starts][group]) * (mass / total[group])[:, None]
    centres = points[starts] + np.add.reduceat(offsets, starts)
    return Groups(order, group[inverse(order)], Cloud(centres, total))


def share_out(plan: Plan, a: Indices, groups0: Groups, b: Indices, groups1: Groups) -> Plan:
    """Turn a plan between groups into one between their points, whose masses are ``a`` and ``b``."""
    by_row = plan.rows.argsort(kind="stable")
    points, moves, mass = _overlaps(a[groups0.order], plan.mass[by_row])
    rows = groups0.order[points]
    by_column = plan.columns[by_row[moves]].argsort(kind="stable")
    points, moves, mass = _overlaps(b[groups1.order], mass[by_column])
    return Plan(rows[by_column[moves]], groups1.order[points], mass)


def _overlaps(a: Indices, b: Indices) -> Plan:
    """Lay each list of masses end to end, and pair what overlaps: the north-west corner rule."""
    ends0, ends1 = a.cumsum(), b.cumsum()
    ends = np.sort(np.concatenate([ends0, ends1]), kind="stable")
    mass = np.diff(ends, prepend=0)
    ends = ends[mass > 0]
    return Plan(ends0.searchsorted(ends), ends1.searchsorted(ends), mass[mass > 0])


def inverse(order: Indices) -> Indices:
    """Where each point stands in ``order``."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places
