"""The assignment problem by shortest augmenting paths over whole rows: best when it is small or full of ties.

Adding a price to a column of the cost adds the same amount to every permutation, so the optimum stays where it is.
If each row holds a column that is cheapest for it, counting prices, the permutation is optimal.
"""

import numpy as np

from fmlib.transport.arrays import MAX_POINTS, Block, Floats, Indices
from fmlib.transport.compiler import compiled, inner, lesser

_NUMBERS = np.arange(MAX_POINTS + 1, dtype=np.int64)


def one_seat_each(n: int) -> Indices:
    """The ``first`` of :func:`seat` for a square matrix."""
    return _NUMBERS[: n + 1]


@compiled
def reduce_costs(cost: Floats, least: Floats) -> None:
    """Subtract each row's least cost, and then each column's, which is left in ``least``.

    This keeps the optimum, and takes the bulk out of a row or column that is far dearer than the rest.
    """
    n, m = cost.shape
    for j in range(m):
        least[j] = np.inf
    for i in range(n):
        lowest = np.inf
        for j in range(m):
            lowest = lesser(lowest, cost[i, j])
        for j in range(m):
            cost[i, j] -= lowest
            least[j] = lesser(least[j], cost[i, j])
    for i in range(n):
        for j in range(m):
            cost[i, j] -= least[j]


@compiled
def even_prices(cost: Block, price: Floats) -> None:
    """Fill ``price`` so that no column is far dearer than the rest. In many dimensions that is a good start."""
    n = len(cost)
    mean = np.empty(n, cost.dtype)
    excess = np.empty(n, cost.dtype)
    for j in range(n):
        mean[j] = 0.0
        excess[j] = np.inf
    share = cost.dtype.type(1 / n)
    for i in range(n):
        for j in range(n):
            mean[j] += share * cost[i, j]
    for i in range(n):
        lowest = cost.dtype.type(np.inf)
        for j in range(n):
            lowest = lesser(lowest, cost[i, j] - mean[j])
        for j in range(n):
            excess[j] = lesser(excess[j], cost[i, j] - lowest)
    for j in range(n):
        price[j] = -excess[j]


@inner
def _are_of_one_size(cost: Floats) -> bool:
    """Whether the costs are positive and within a factor of 8, so that prices of their size round none of them away."""
    least = most_negated = np.inf
    for i in range(len(cost)):
        for j in range(cost.shape[1]):
            least = lesser(least, cost[i, j])
            most_negated = lesser(most_negated, -cost[i, j])
        if -most_negated >= 8 * least:
            return False
    return True


@compiled
def search(cost: Floats, first: Indices, choice: Indices) -> None:
    """:func:`seat` from the best prices that are safe. ``cost`` may be overwritten."""
    n, m = cost.shape
    price = np.empty(m)
    if n == m and _are_of_one_size(cost):
        even_prices(cost, price)
    else:
        reduce_costs(cost, price)
        for j in range(m):
            price[j] = 0.0
    seat(cost, first, price, choice, np.inf)


@compiled
def seat(cost: Block, first: Indices, price: Block, choice: Indices, patience: float) -> bool:
    """Seat the rows one by one, each along the cheapest chain of swaps that ends at a free seat (Dijkstra's search).

    Column ``j`` has the seats from ``first[j]`` up to ``first[j + 1]``, and there are as many seats as rows. Fills
    ``choice`` with each row's seat in the optimum, or gives up and returns ``False``. It starts from any
    ``price``, which it raises, and gives up once it has scanned over ``patience`` rows for each row seated.
    ``cost`` and ``price`` have one dtype, and the answer is optimal up to its rounding.
    """
    n, m = cost.shape
    far = cost.dtype.type(np.inf)
    open_price = np.empty(m, cost.dtype)
    distance = np.empty(m, cost.dtype)
    owner = np.empty(n, np.int64)
    next_seat = np.empty(m, np.int64)
    # Of the nearest columns, a search takes the one of highest rank, and those with a free seat rank highest.
    rank = np.empty(m, np.int32)
    # Step s of a search scans the row rows[s], which it found in columns[s] at the distance lengths[s].
    rows = np.empty(n, np.int64)
    columns = np.empty(n, np.int64)
    lengths = np.empty(n, cost.dtype)
    offsets = np.empty(n, cost.dtype)
    for j in range(m):
        open_price[j] = price[j]
        rank[j] = MAX_POINTS + j
        next_seat[j] = first[j]
    work = 0
    for new_row in range(n):
        for j in range(m):
            distance[j] = far
        rows[0] = new_row
        offsets[0] = 0.0
        scanned = 0
        steps = 1
        nearest = far
        while True:
            for s in range(scanned, steps):
                row = cost[rows[s]]
                offset = offsets[s]
                nearest = far
                for j in range(m):
                    distance[j] = lesser(distance[j], offset + (row[j] + open_price[j]))
                    nearest = lesser(nearest, distance[j])
            highest = np.int32(0)
            for j in range(m):
                candidate = rank[j]
                highest = max(highest, candidate if distance[j] == nearest else np.int32(0))
            end = highest % MAX_POINTS
            scanned = steps
            length = nearest
            if highest >= MAX_POINTS:
                break
            distance[end] = far
            open_price[end] = far
            for place in range(first[end], first[end + 1]):
                rows[steps] = owner[place]
                columns[steps] = end
                lengths[steps] = length
                offsets[steps] = length - (cost[owner[place], end] + price[end])
                steps += 1
        work += steps
        if work > patience * (new_row + 16):
            return False
        place = next_seat[end]
        step = steps
        next_seat[end] += 1
        if next_seat[end] == first[end + 1]:
            rank[end] = end
        # Finding again which step reached each column of the chain is cheaper than noting it for every column.
        while step:
            earlier = step
            nearest = far
            for s in range(earlier):
                through = offsets[s] + (cost[rows[s], end] + price[end])
                if through < nearest:
                    step = s
                    nearest = through
            i = rows[step]
            end = columns[step]
            owner[place] = i
            choice[i], place = place, choice[i]
        # After this rise, each row of the chain likes its new column as well as any.
        for s in range(1, steps):
            j = columns[s]
            if open_price[j] == far:
                price[j] += length - lesser(lengths[s], length)
                open_price[j] = price[j]
    return True
