"""The pairs of least slack between clouds in three dimensions, found by a k-d tree without looking at every pair.

The slack of a pair is ``|x - y|^p - f(x) - g(y)``. Within a small box, ``g`` lies just below a known surface, and the
cost lies above its tangent plane. Together they bound the slack of ``x`` with every point of the box, and most boxes
are ruled out whole. The bound allows for its own rounding, so no pair is missed that saves 1e-13 of its cost.
"""

import numpy as np

from fmlib.transport.arrays import Floats, Indices
from fmlib.transport.boxes import Boxes
from fmlib.transport.compiler import compiled, inner
from fmlib.transport.pivots import TOLERANCE

#: This many neighbouring points go down the tree together, so that the compiler can vectorise over them.
PACKET = 32
#: A bound is lowered by this share of its terms.
ROUNDING = 2e-15


def least_slack(
    x: Floats, f: Floats, boxes: Boxes, g: Floats, p: float, count: int, limit: float, sources: Floats, near: Indices
) -> Indices:
    """For each point of ``x``, the ``count`` points of ``boxes`` of least slack below ``limit``, padded with -1.

    The potentials have a high and a low column. Only the speed depends on the rest: neighbours in ``x`` should be
    close, point ``j`` gets its mass from about ``sources[j]``, and ``x[i]`` goes close to point ``near[i]``.
    """
    surfaces = np.empty((len(boxes.start), 5))
    _fit_surfaces(boxes, g, sources, p, surfaces)
    found = np.empty((len(x), count), np.int64)
    _search(x, f, boxes, g, p, limit, surfaces, near, found)
    return found


@compiled
def _fit_surfaces(boxes: Boxes, g: Floats, sources: Floats, p: float, surfaces: Floats) -> None:
    """For each box, a slope and a level in two parts such that ``g <= level + slope·δ``, at ``δ`` from the centre.

    If ``p`` is 2, the surface also has the cost's own term ``|δ|²``, which then cancels in the slack.
    """
    points, start, stop, _, centre, radius = boxes
    for box in range(len(start)):
        slope0 = slope1 = slope2 = 0.0
        for j in range(start[box], stop[box]):
            slope0 += centre[box, 0] - sources[j, 0]
            slope1 += centre[box, 1] - sources[j, 1]
            slope2 += centre[box, 2] - sources[j, 2]
        count = stop[box] - start[box]
        square = (slope0**2 + slope1**2 + slope2**2) / count**2
        steepness = _steepness(square, _power(square, p), p) / count
        slope0 *= steepness
        slope1 *= steepness
        slope2 *= steepness
        high = g[start[box], 0]
        low = -np.inf
        for j in range(start[box], stop[box]):
            d0, d1, d2 = points[j, 0] - centre[box, 0], points[j, 1] - centre[box, 1], points[j, 2] - centre[box, 2]
            bend = d0**2 + d1**2 + d2**2 if p == 2 else 0.0
            gain = (g[j, 0] - high) + g[j, 1]
            low = max(low, gain - bend - (slope0 * d0 + slope1 * d1 + slope2 * d2) + ROUNDING * (bend + abs(gain)))
        low += ROUNDING * (abs(slope0) * radius[box, 0] + abs(slope1) * radius[box, 1] + abs(slope2) * radius[box, 2])
        for k, value in enumerate((slope0, slope1, slope2, high, low)):
            surfaces[box, k] = value


@compiled
def _search(
    x: Floats,
    f: Floats,
    boxes: Boxes,
    g: Floats,
    p: float,
    limit: float,
    surfaces: Floats,
    near: Indices,
    found: Indices,
) -> None:
    points, start, stop, half, centre, radius = boxes
    waiting = np.empty(len(start) + 1, np.int64)
    packet = np.empty((6, min(PACKET, len(x))))  # Three coordinates, f's two parts, and the slack to beat.
    size = packet.shape[1]
    costs = np.empty(size)
    listed = np.empty((size, found.shape[1]))
    for next_first in range(0, len(x), size):
        first = min(next_first, len(x) - size)
        for q in range(size):
            i = first + q
            for k, value in enumerate((x[i, 0], x[i, 1], x[i, 2], f[i, 0], f[i, 1], limit)):
                packet[k, q] = value
            for k in range(found.shape[1]):
                listed[q, k] = limit
                found[i, k] = -1
        waiting[0] = 0
        depth = 1
        while depth:
            depth -= 1
            box = waiting[depth]
            _costs_to(packet, centre, box, p, costs)
            if not _may_hold(packet, costs, centre, radius, surfaces, box, p):
                continue
            if half[box]:
                second_is_near = near[first + size // 2] >= stop[half[box]]
                waiting[depth] = half[box] + 1 - second_is_near
                waiting[depth + 1] = half[box] + second_is_near
                depth += 2
                continue
            for j in range(start[box], stop[box]):
                _costs_to(packet, points, j, p, costs)
                _offer(packet, costs, j, g[j, 0], g[j, 1], listed, found, first)


@inner
def _costs_to(packet: Floats, points: Floats, j: int, p: float, costs: Floats) -> None:
    y0, y1, y2 = points[j, 0], points[j, 1], points[j, 2]
    for q in range(len(costs)):
        costs[q] = (y0 - packet[0, q]) ** 2 + (y1 - packet[1, q]) ** 2 + (y2 - packet[2, q]) ** 2
    if p == 1:
        for q in range(len(costs)):
            costs[q] = np.sqrt(costs[q])
    elif p != 2:
        for q in range(len(costs)):
            costs[q] = _power(costs[q], p)


@inner
def _may_hold(
    packet: Floats, costs: Floats, centre: Floats, radius: Floats, surfaces: Floats, box: int, p: float
) -> bool:
    """Whether the box may hold a slack that some point of the packet wants. ``costs`` are those to its centre."""
    y0, y1, y2 = centre[box, 0], centre[box, 1], centre[box, 2]
    r0, r1, r2 = radius[box, 0], radius[box, 1], radius[box, 2]
    slope0, slope1, slope2 = surfaces[box, 0], surfaces[box, 1], surfaces[box, 2]
    high, low = surfaces[box, 3], surfaces[box, 4]
    wanted = 0
    for q in range(len(costs)):
        d0, d1, d2 = y0 - packet[0, q], y1 - packet[1, q], y2 - packet[2, q]
        steepness = _steepness(d0**2 + d1**2 + d2**2, costs[q], p)
        tilt = abs(steepness * d0 - slope0) * r0 + abs(steepness * d1 - slope1) * r1 + abs(steepness * d2 - slope2) * r2
        reach = steepness * (abs(d0) * r0 + abs(d1) * r1 + abs(d2) * r2)
        paid = (packet[3, q] + high) + packet[4, q]
        margin = 2 * TOLERANCE * max(costs[q] - reach, 0.0) - ROUNDING * (costs[q] + reach + abs(paid))
        wanted += costs[q] - paid - low - tilt + margin < packet[5, q]
    return wanted > 0


@inner
def _offer(
    packet: Floats, slack: Floats, j: int, high: float, low: float, listed: Floats, found: Indices, first: int
) -> None:
    """Insert point ``j`` in each sorted list that it belongs in. ``slack`` comes in as the costs."""
    wanted = 0
    for q in range(len(slack)):
        slack[q] = slack[q] * (1 + TOLERANCE) - ((packet[3, q] + high) + (packet[4, q] + low))
        wanted += slack[q] < packet[5, q]
    q = 0
    last = listed.shape[1] - 1
    while wanted:
        if slack[q] < packet[5, q]:
            k = last
            while k and listed[q, k - 1] > slack[q]:
                listed[q, k] = listed[q, k - 1]
                found[first + q, k] = found[first + q, k - 1]
                k -= 1
            listed[q, k] = slack[q]
            found[first + q, k] = j
            packet[5, q] = listed[q, last]
            wanted -= 1
        q += 1


@compiled
def fill_costs(x: Floats, rows: Indices, y: Floats, columns: Indices, p: float, costs: Floats) -> None:
    """The cost of each listed pair."""
    for pair in range(len(costs)):
        i, j = rows[pair], columns[pair]
        costs[pair] = _power((y[j, 0] - x[i, 0]) ** 2 + (y[j, 1] - x[i, 1]) ** 2 + (y[j, 2] - x[i, 2]) ** 2, p)


@inner
def _power(square: float, p: float) -> float:
    """The cost of a move, from its squared length."""
    return square if p == 2 else np.sqrt(square) if p == 1 else square ** (p / 2)


@inner
def _steepness(square: float, cost: float, p: float) -> float:
    """What a move is multiplied by to give its cost's gradient."""
    return 2.0 if p == 2 else p * cost / square if square > 0 else 0.0
