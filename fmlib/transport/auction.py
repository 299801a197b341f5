"""The solver for large assignment problems: an auction finds prices, and shortest paths finish exactly.

The auction only brings the prices close to the state in which each row holds a column that is cheapest for it. The
finish, ``augmenting.seat``, reaches that state from any prices, and quickly from good ones.

While prices move fast, each bid scans a whole row of a float32 copy of the costs. Then they only creep, and they never
fall. So a row can remember a shortlist of its cheapest columns and a bound below which no other column can fall, and
needs the full matrix again only when the whole shortlist has become dearer than the bound.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fmlib.transport.arrays import Block, Floats, Indices, Rough
from fmlib.transport.augmenting import one_seat_each, reduce_costs, seat
from fmlib.transport.compiler import compiled, inner, lesser

SHORTLIST = 24
#: An auction has at most this many phases.
PHASES = 48
#: A long row is scanned once in blocks of this many columns, and only its best block again.
BLOCK = 256


class Schedule(NamedTuple):
    """How an auction starts and stops. The defaults suit few dimensions, where prices have the furthest to go."""

    first_eps: float = 0.5  # As a share of the scale.
    rough_phases: int = 4  # The first phases, in which a shortlist would be out of date by a row's next bid.
    left_over: float = 0.0  # The share of the rows that a phase before the last may leave without a column.
    stop_eps: float = 0.0  # Stop early, below this share of the scale. Then only the prices are of use.


class Market(NamedTuple):
    """The costs, the prices, and each row's shortlist."""

    cost: Block  # (n, n)
    price: Floats  # (n,)
    columns: NDArray[np.uint32]  # (n, SHORTLIST), of which row i uses the first size[i]
    listed_cost: Floats  # The costs of those columns, side by side so that they stay in cache.
    size: Indices
    bound: Floats  # cost[i, j] + price[j] >= bound[i] for every j that row i does not list


def solve(cost: Floats) -> tuple[Indices, Floats]:
    """The optimal permutation for a finite square matrix, which is overwritten, and the columns' dual potentials."""
    least = np.empty(len(cost))
    reduce_costs(cost, least)
    choice, price = trade(cost)
    return choice, least - price


def trade(cost: Floats) -> tuple[Indices, Floats]:
    """The optimal permutation and its prices, for costs that :func:`reduce_costs` has been through."""
    n = len(cost)
    stride = 1 + n // 16
    scale = _lower_quartile(cost[::stride, ::stride]) or float(cost.mean())
    rough_cost = np.empty((n, n), np.float32)  # Made here, because NumPy asks for huge pages and numba does not.
    while True:
        scale = max(scale, 1e-300)
        _round_costs(cost, 1 / scale, rough_cost)
        price = np.zeros(n)
        choice = bid(cost, rough_cost, 1 / scale, price, scale, Schedule())
        paid = cost[np.arange(n), choice]
        if paid.sum() > 1e-3 * scale or not paid.any():
            break
        # Prices of this scale would round away the costs that decide the answer, as between far-apart clusters.
        scale = float(paid.mean())
    # So would prices that outliers drove up. Without prices the finish is slower, but keeps the small costs' digits.
    price = price if _lower_quartile(price) < 1e9 * _lower_quartile(paid) else np.zeros(n)
    if paid.any():
        seat(cost, one_seat_each(n), price, choice, np.inf)
    return choice, price


def _lower_quartile(costs: Floats) -> float:
    """Of the positive costs, or 0 if there are none."""
    positive = np.sort(costs[costs > 0])
    return float(positive[len(positive) // 4]) if len(positive) else 0.0


@compiled
def _round_costs(cost: Floats, unit: float, rough_cost: Rough) -> None:
    for i in range(len(cost)):
        for j in range(len(cost)):
            rough_cost[i, j] = lesser(cost[i, j] * unit, 1e30)


@compiled
def bid(cost: Block, rough_cost: Rough, unit: float, price: Floats, scale: float, schedule: Schedule) -> Indices:
    """Bertsekas's auction: a row takes its cheapest column, and raises the price until another is cheaper by eps.

    Returns a nearly optimal permutation, for which ``price`` is raised. ``rough_cost`` is ``unit * cost``, and
    ``scale`` is a typical excess of a column over a row's cheapest.
    """
    n = len(price)
    columns = np.empty((n, SHORTLIST), np.uint32)
    listed_cost = np.empty((n, SHORTLIST))
    size = np.empty(n, np.int64)
    bound = np.empty(n)
    market = Market(cost, price, columns, listed_cost, size, bound)
    choice = np.empty(n, np.int64)
    eps = scale * schedule.first_eps
    last_eps = scale / (4 * n)
    rough_price = np.empty(n, np.float32)
    values = np.empty(n, np.float32)
    margin = np.empty(n)
    owner = np.empty(n, np.int64)
    bidders = np.empty(n, np.int64)
    for j in range(n):
        rough_price[j] = price[j] * unit
    for phase in range(PHASES):
        if phase == schedule.rough_phases:
            for i in range(n):
                margin[i] = _relist(market, i, cost[i, choice[i]] + price[choice[i]] + 16 * eps)
        for i in range(n):
            owner[i] = -1
            bidders[i] = i
        waiting = n
        bids = 0
        is_last = phase == PHASES - 1 or (phase >= schedule.rough_phases and eps < last_eps)
        # The last few rows need most of the bids. Until the last phase, only the prices matter.
        while waiting > (0 if is_last else n * schedule.left_over):
            outbid = 0
            for i in bidders[:waiting]:
                if phase < schedule.rough_phases:
                    j, gap = _scan(rough_cost, rough_price, values, i)
                    price[j] += lesser(gap / unit, scale) + eps  # An outlier's full bid would drown the prices' digits.
                    rough_price[j] = price[j] * unit
                else:
                    k, best, second = _two_cheapest(listed_cost, columns, price, i, size[i])
                    if best > bound[i] + eps / 2:
                        margin[i] = _relist(market, i, best + max(margin[i], eps))
                        k, best, second = _two_cheapest(listed_cost, columns, price, i, size[i])
                    j = columns[i, k]
                    price[j] += lesser(second, bound[i]) - best + eps
                bidders[outbid] = owner[j]
                outbid += owner[j] >= 0
                owner[j] = i
                choice[i] = j
            bids += waiting
            waiting = outbid
            # A price war means that the prices have far to go, as is likeliest at the start. Let them go faster.
            if bids > (32 if phase else 7) * n:
                eps *= 4
                bids = 0
        if (is_last and eps < last_eps) or eps < scale * schedule.stop_eps:
            break
        eps /= 5
    return choice


@inner
def _scan(cost: Rough, price: Rough, values: Rough, i: int) -> tuple[int, float]:
    """Row ``i``'s cheapest column, and its lead over the runner-up. ``values`` is room to work in."""
    first = 0
    stop = len(price)
    best = second = np.float32(np.inf)
    if len(price) > 4 * BLOCK:
        for start in range(0, len(price), BLOCK):
            costs = cost[i, start : start + BLOCK]
            prices = price[start : start + BLOCK]
            least = np.float32(np.inf)
            for j in range(len(prices)):
                least = lesser(least, costs[j] + prices[j])
            first = start if least < best else first
            second = lesser(second, least if least > best else best)
            best = lesser(best, least)
        stop = first + BLOCK
    costs = cost[i, first:stop]
    prices = price[first:stop]
    place = np.int32(0)
    for j in range(len(prices)):
        values[j] = costs[j] + prices[j]
        best = lesser(best, values[j])
    for j in range(len(prices)):
        place = max(place, np.int32(j) if values[j] == best else np.int32(0))
    values[place] = np.inf
    for j in range(len(prices)):
        second = lesser(second, values[j])
    return first + int(place), np.float64(second - best)


@inner
def _two_cheapest(
    listed_cost: Floats, columns: NDArray[np.uint32], price: Floats, i: int, size: int
) -> tuple[int, float, float]:
    """Where the cheapest column is in row ``i``'s shortlist, its value, and the runner-up's."""
    place = 0
    best = np.inf
    second = np.inf
    for k in range(size):
        value = listed_cost[i, k] + price[columns[i, k]]
        place = k if value < best else place
        second = lesser(second, max(best, value))
        best = lesser(best, value)
    return place, best, second


@inner
def _relist(market: Market, i: int, limit: float) -> float:
    """List row ``i``'s cheapest columns up to ``limit``. Returns the margin over the best that would fill a list."""
    row = market.cost[i]
    price = market.price
    flags, found = room_for_columns(len(row))
    count = columns_within(market.cost, i, price, limit, flags, found)
    best = np.inf
    worst = -np.inf
    for j in found[:count]:
        best = lesser(best, row[j] + price[j])
        worst = max(worst, row[j] + price[j])
    while count > SHORTLIST and worst > best:
        limit = lesser(best + (worst - best) * 0.75 * SHORTLIST / count, np.nextafter(worst, best))
        kept = 0
        worst = best
        for j in found[:count]:
            value = row[j] + price[j]
            found[kept] = j
            kept += value <= limit
            worst = max(worst, value if value <= limit else best)
        count = kept
    first = 0
    if count > SHORTLIST:  # All tied. Rows list different ones, or they would all fight over the same few.
        first = i * (count - SHORTLIST + 1) // len(row)
        count = SHORTLIST
        limit = best
    for k in range(count):
        market.columns[i, k] = found[first + k]
        market.listed_cost[i, k] = row[found[first + k]]
    market.size[i] = count
    market.bound[i] = limit
    return (limit - best) * SHORTLIST / (count + 1)


@inner
def room_for_columns(n: int) -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
    """The ``flags`` and ``found`` that :func:`columns_within` works in."""
    words = np.empty(n // 8 + 1, np.uint64)
    words[-1] = 0
    return words.view(np.uint8), np.empty(8 * len(words) + 1, np.uint32)


@inner
def columns_within(
    cost: Block, i: int, price: Floats, limit: float, flags: NDArray[np.uint8], found: NDArray[np.uint32]
) -> int:
    """Put ``flatnonzero(cost[i] + price <= limit)`` in ``found``, and return its length. Misses go by eights."""
    for j in range(len(price)):
        flags[j] = cost[i, j] + price[j] <= limit
    words = flags.view(np.uint64)
    count = np.uint64(0)
    for word in range(len(words)):
        if words[word]:
            for k in range(8):
                found[count] = 8 * word + k
                count += np.uint64(flags[8 * word + k])
    return int(np.int64(count))
