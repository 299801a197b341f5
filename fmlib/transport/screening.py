"""Exact assignment in many dimensions, with an estimate for every pair and float64 only for those that could matter.

The estimated costs give a nearly optimal pairing and its potentials. Their error has a known bound, so each cost has a
lower bound, and nearly every pair has positive slack even at that. The simplex finishes on the other pairs, at their
float64 costs.
"""

import math

import numpy as np

from fmlib.transport import auction
from fmlib.transport.arrays import Block, Floats, Indices, Rough
from fmlib.transport.auction import columns_within, room_for_columns
from fmlib.transport.augmenting import even_prices, one_seat_each, seat
from fmlib.transport.compiler import compiled, inner, inner_sum, lesser
from fmlib.transport.estimates import Estimate, estimate_costs
from fmlib.transport.pivots import Basis, Pairs, Plan, basis_of, follow_potentials, improve, read_permutation
from fmlib.transport.ties import is_full_of_ties

#: A pair's exact cost takes about as long as this many estimates, so at most one pair in so many may be in doubt.
PRICE_OF_A_PAIR = 16
#: But a row gets room for at least, and at most, this many such pairs on average.
LEAST_ROOM, MOST_ROOM = 16, 64
#: Too many are to be expected once the bound on the error is this share of a typical slack.
LOOSE_BOUND = 1 / 16
#: In many dimensions the first prices are good, so the auction can be brief.
SCHEDULE = auction.Schedule(first_eps=0.03, rough_phases=3, left_over=0.04)
#: Up to this many points, a row is so quick to scan that shortest paths beat the auction's later phases.
SHORT_ROWS = 1024
#: The phases that come before them, all on whole rows.
OPENING = auction.Schedule(first_eps=0.05, rough_phases=auction.PHASES, left_over=0.02, stop_eps=0.003)


def pair(x: Block, y: Block) -> Indices | None:
    """The optimal permutation for two clouds of one shape, or ``None`` if float32 is of no use on them."""
    dtype = np.float32 if x.dtype == y.dtype == np.float32 else np.float64
    x, y = np.ascontiguousarray(x, dtype), np.ascontiguousarray(y, dtype)
    n, d = x.shape
    estimate = estimate_costs(x, y)
    if estimate is None or is_full_of_ties(estimate.product):
        return None
    price = np.empty(n)
    even_prices(estimate.product, price)
    scale = _typical_slack(estimate.product, price)
    if not estimate.largest_error < LOOSE_BOUND * scale:
        return None
    choice, margin = _pair_roughly(estimate.product, price, scale)
    # The d errors in a product mostly cancel, but along a chain of pairs the products' errors add up.
    margin += 16 * estimate.largest_error / math.sqrt(d)
    return choice if _finish(x, y, estimate, choice, price, margin) else None


@compiled
def _typical_slack(cost: Rough, price: Floats) -> float:
    """By how much a column is dearer than a row's cheapest: the geometric mean over some rows and columns."""
    n = len(cost)
    stride = 1 + n // 12
    total = 0.0
    count = 0
    for i in range(0, n, stride):
        least = np.inf
        for j in range(n):
            least = lesser(least, cost[i, j] + price[j])
        for j in range(0, n, stride):
            slack = cost[i, j] + price[j] - least
            if slack > 0:
                total += math.log(slack)
                count += 1
    return math.exp(total / count) if count else 0.0


def _pair_roughly(product: Rough, price: Floats, scale: float) -> tuple[Indices, float]:
    """A nearly optimal permutation. Raises ``price`` to suit it, and says how far that may be from the optimum's."""
    n = len(product)
    if n > SHORT_ROWS:
        return auction.bid(product, product, 1.0, price, scale, SCHEDULE), 2 * scale / n
    choice = auction.bid(product, product, 1.0, price, scale, OPENING)
    rough_price = price.astype(np.float32)
    seat(product, one_seat_each(n), rough_price, choice, np.inf)
    price[:] = rough_price
    return choice, scale / (16 * n)


@compiled
def _finish(x: Block, y: Block, estimate: Estimate, choice: Indices, price: Floats, margin: float) -> bool:
    """Make a nearly optimal ``choice`` the optimum, or return ``False`` if too many pairs are in doubt."""
    n = len(x)
    f = np.empty(n)
    g = np.empty(n)
    for i in range(n):
        f[i] = estimate.squares[0, i] + estimate.product[i, choice[i]] + price[choice[i]]
        g[i] = estimate.squares[1, i] - price[i]
    room = n * min(max(n // PRICE_OF_A_PAIR, LEAST_ROOM), MOST_ROOM)
    pairs = Pairs(np.empty(room, np.uint32), np.empty(room, np.uint32), np.empty(room))
    zero = int(np.int64(0))  # For a literal 0, numba would compile the loops that take it once more.
    count = _list_doubtful(x, y, estimate, f, g, margin, pairs, zero)
    if count < 0:
        return False
    basis = _first_basis(choice, pairs, count, f)
    while count >= 0:
        improve(basis, pairs.rows[:count], pairs.columns[:count], pairs.costs[:count], zero)
        # Every pair that is not listed had a slack of at least the margin, so it still has some.
        if follow_potentials(basis, f, g) <= margin:
            read_permutation(basis, choice)
            return True
        count = _list_doubtful(x, y, estimate, f, g, margin, pairs, count)
    return False


@inner
def _first_basis(choice: Indices, pairs: Pairs, count: int, f: Floats) -> Basis:
    """The basis of ``choice``. Its pairs have no estimated slack, so they are all among the first ``count``."""
    n = len(choice)
    plan = Plan(np.empty(n, np.int64), choice, np.empty(n, np.int64))
    paid = np.empty(n)
    for i in range(n):
        plan.rows[i] = i
        plan.mass[i] = 1
    for k in range(count):
        if choice[pairs.rows[k]] == pairs.columns[k]:
            paid[pairs.rows[k]] = pairs.costs[k]
    return basis_of(plan, paid, f, n)


@inner
def _list_doubtful(
    x: Block, y: Block, estimate: Estimate, f: Floats, g: Floats, margin: float, pairs: Pairs, listed: int
) -> int:
    """Append the pairs whose slack may be below ``margin``. Returns how many there are then, or -1 if room ran out."""
    stretch, product, squares, error, underflow, _ = estimate
    rows, columns, costs = pairs
    n = len(product)
    # The least that a slack can be is its product, plus a term of its row and one of its column.
    column_term = np.empty(n)
    for j in range(n):
        column_term[j] = (1 - error) * squares[1, j] - g[j]
    flags, found = room_for_columns(n)
    count = listed
    for i in range(n):
        row_term = (1 - error) * squares[0, i] - underflow - f[i]
        size = columns_within(product, i, column_term, margin - row_term, flags, found)
        if count + size > len(rows):
            return -1
        for k in range(size):
            rows[count] = i
            columns[count] = found[k]
            product[i, found[k]] = np.inf  # So that it is not listed again.
            count += 1
    for k in range(listed, count):
        costs[k] = _cost(x[rows[k]], y[columns[k]], stretch)
    return count


@inner_sum
def _cost(a: Block, b: Block, stretch: float) -> float:
    total = 0.0
    for k in range(len(a)):
        total += (stretch * a[k] - b[k]) ** 2
    return total
