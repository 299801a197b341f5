"""A k-d tree: a cloud cut into ever smaller boxes."""

from typing import NamedTuple

import numpy as np

from fmlib.transport.arrays import Floats, Indices
from fmlib.transport.compiler import compiled, lesser


class Boxes(NamedTuple):
    """Box ``b`` holds ``points[start[b]:stop[b]]``. Its halves are ``half[b]`` and the next, or 0 if it has none."""

    points: Floats  # (n, 3)
    start: Indices
    stop: Indices
    half: Indices
    centre: Floats  # (boxes, 3)
    radius: Floats  # (boxes, 3)


def boxes_of(points: Floats, most: int) -> tuple[Boxes, Indices]:
    """Halve the cloud until no box has over ``most`` points. Also returns the order that the points are then in."""
    room = 2 * len(points)
    boxes = Boxes(points.copy(), *np.empty((3, room), np.int64), *np.empty((2, room, 3)))
    order = np.arange(len(points), dtype=np.int64)
    count = _split(boxes, order, most)
    return boxes._replace(start=boxes.start[:count], stop=boxes.stop[:count], half=boxes.half[:count]), order


@compiled
def _split(boxes: Boxes, order: Indices, most: int) -> int:
    points, start, stop, half, centre, radius = boxes
    start[0] = 0
    stop[0] = len(points)
    count = 1
    box = 0
    while box < count:
        first = start[box]
        last = stop[box]
        below = halve(points[first:last], order[first:last], most, centre[box], radius[box])
        half[box] = count if below else 0
        if below:
            start[count] = first
            stop[count] = start[count + 1] = first + below
            stop[count + 1] = last
            count += 2
        box += 1
    return count


@compiled
def halve(points: Floats, order: Indices, most: int, centre: Floats, radius: Floats) -> int:
    """Fill the ``centre`` and ``radius`` of the box around the points, and cut it if they are more than ``most``.

    The cut is at the middle of the longest side. Unlike the median, that parts clusters, and outliers from the rest.
    The lower part of ``points`` and of ``order`` moves to the front. Returns its size, or 0 if there was no cut.
    """
    n, d = points.shape
    axis = 0
    cut = 0.0
    for k in range(d):
        low = np.inf
        high = -np.inf
        for j in range(n):
            low = lesser(low, points[j, k])
            high = max(high, points[j, k])
        centre[k] = (low + high) / 2
        radius[k] = max(high - centre[k], centre[k] - low)
        if k == 0 or radius[k] > radius[axis]:
            axis = k
            cut = centre[k] if centre[k] < high else low
    if n <= most:
        return 0
    below = 0
    for j in range(n):
        is_below = points[j, axis] <= cut
        order[j], order[below] = order[below], order[j]
        for k in range(d):
            points[j, k], points[below, k] = points[below, k], points[j, k]
        below += is_below
    return below if below < n else n // 2  # Copies of one point may be cut anywhere.
