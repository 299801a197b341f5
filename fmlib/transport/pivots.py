"""The network simplex on a short list of pairs, which starts from any plan and goes on when the list grows.

The pairs that carry mass, and some that carry none, form a tree on the rows and the columns. The potentials make
``f[i] + g[j]`` equal to the cost of each pair in the tree. Any other pair closes a cycle, and its *slack*,
``cost - f[i] - g[j]``, is the price of sending a unit of mass round that cycle. A pivot sends as much as it can round a
cycle of negative price, which empties one pair, and that pair leaves the tree.

A pivot changes the potentials of a whole subtree, which is far larger than the cycle. So they are left out of date, and
only suggest pairs: the sum of the costs round the cycle decides.

Masses are whole numbers, so that ties are exact. A potential is the sum of two floats, a high and a low part, so that
the potential of an outlier does not round away the others.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fmlib.transport.arrays import Floats, Indices
from fmlib.transport.compiler import compiled, inner

# Unsigned numbers spare the compiled loops a test for negative indices.
Node: TypeAlias = np.uint32
Nodes: TypeAlias = NDArray[Node]

#: A pair must save this share of its own cost to count, so that rounding does not set off pivots.
TOLERANCE = 5e-14


class Plan(NamedTuple):
    """A list of moves, which form no cycle: ``mass[k] > 0`` goes from ``rows[k]`` to ``columns[k]``."""

    rows: Indices
    columns: Indices
    mass: Indices


class Pairs(NamedTuple):
    """The pairs that may enter a plan, and their costs."""

    rows: Nodes
    columns: Nodes
    costs: Floats

    def joined(self, more: "Pairs") -> "Pairs":
        """These pairs, and then ``more``."""
        return Pairs(
            np.append(self.rows, more.rows), np.append(self.columns, more.columns), np.append(self.costs, more.costs)
        )


class Basis(NamedTuple):
    """The tree. Its nodes are the ``n`` rows, then the columns, and last a root, from which its separate parts hang.

    A pair without mass always has its row as the child, and so does a link to the root. The choice of the pair that
    leaves keeps this so, which is Cunningham's rule against pivoting in circles.
    """

    n: int
    parent: Nodes
    size: Nodes  # How many nodes the subtree has.
    mass: Indices  # What moves between a node and its parent.
    rise: Floats  # A node's height less its parent's.
    height: Floats  # (nodes, 2): f for a row, and -g for a column.

    def plan(self) -> Plan:
        """The moves that carry mass."""
        (child,) = self.mass.nonzero()
        parent = self.parent[child]
        return Plan(np.minimum(child, parent), np.maximum(child, parent) - self.n, self.mass[child])

    def potentials(self) -> tuple[Floats, Floats]:
        """``f`` and ``g``, as the last call of :func:`improve` left them, each with a high and a low column."""
        return self.height[: self.n], -self.height[self.n : -1]


@compiled
def basis_of(plan: Plan, cost: Floats, f: Floats, m: int) -> Basis:
    """The tree of a plan with ``m`` columns, whose moves have the given costs. ``f`` is a guess at the potentials.

    It plucks the plan's leaves one by one, and hangs each from its neighbour. The rows left over hang from the root.
    """
    rows, columns, moved = plan
    n = len(f)
    root = n + m
    parent = np.empty(root + 1, np.uint32)
    size = np.empty(root + 1, np.uint32)
    mass = np.empty(root + 1, np.int64)
    rise = np.empty(root + 1)
    height = np.empty((root + 1, 2))
    height[root, 0] = height[root, 1] = 0.0
    degree = np.empty(root + 1, np.int64)
    moves = np.empty(root + 1, np.int64)  # The sum of the numbers of a node's moves, which names the last one left.
    for node in range(root + 1):
        degree[node] = moves[node] = mass[node] = 0
        size[node] = 1
        parent[node] = root
        rise[node] = f[node] if node < n else 0.0
    for move in range(len(rows)):
        for node in (rows[move], n + columns[move]):
            degree[node] += 1
            moves[node] += move
    for start in range(root):
        node = start
        while degree[node] == 1:
            move = moves[node]
            neighbour = rows[move] + n + columns[move] - node
            if node < n and degree[neighbour] == 1:
                node, neighbour = neighbour, node
            parent[node] = neighbour
            mass[node] = moved[move]
            rise[node] = cost[move] if node < n else -cost[move]
            size[neighbour] += size[node]
            degree[node] = 0
            degree[neighbour] -= 1
            moves[neighbour] -= move
            node = neighbour
    size[root] = root + 1
    return Basis(n, parent, size, mass, rise, height)


@inner
def follow_potentials(basis: Basis, f: Floats, g: Floats) -> float:
    """Set ``f`` and ``g`` to the basis's potentials. Returns the most by which any ``f[i] + g[j]`` rose."""
    rise_f = rise_g = -np.inf
    for i in range(len(f)):
        rise_f = max(rise_f, basis.height[i, 0] - f[i])
        f[i] = basis.height[i, 0]
    for j in range(len(g)):
        rise_g = max(rise_g, -basis.height[basis.n + j, 0] - g[j])
        g[j] = -basis.height[basis.n + j, 0]
    return rise_f + rise_g


@inner
def read_permutation(basis: Basis, choice: Indices) -> None:
    """Fill ``choice`` with each row's column, if the plan is one to one."""
    for child in range(len(basis.mass)):
        if basis.mass[child]:
            parent = int(np.int64(basis.parent[child]))
            choice[min(child, parent)] = max(child, parent) - basis.n


@compiled
def improve(basis: Basis, rows: Nodes, columns: Nodes, cost: Floats, few: int) -> int:
    """Sweep over the listed pairs until a sweep makes at most ``few`` pivots. Returns how many were made in all.

    Of the pairs of one row that stand together in the list, a sweep tries the one of least slack.
    """
    n, parent, size, _, rise, height = basis
    above_row = np.empty(len(parent), np.uint32)
    above_column = np.empty(len(parent), np.uint32)
    pivots = 0
    earlier = -few - 1
    while True:
        _update_heights(parent, rise, height, above_row)
        if pivots - earlier <= few:
            return pivots
        earlier = pivots
        wasted = 0
        stop = 0
        while stop < len(rows):
            row = rows[stop]
            best, stop = _least_slack(n, height, rows, columns, cost, stop)
            if best < 0:
                continue
            column = np.uint32(n + columns[best])
            saves, steps0, steps1 = _walk(parent, size, rise, row, column, cost[best], above_row, above_column)
            if saves:
                _pivot(basis, row, column, cost[best], above_row[:steps0], above_column[:steps1])
                pivots += 1
                continue
            wasted += steps0 + steps1
            if wasted > 4 * len(parent):
                _update_heights(parent, rise, height, above_row)
                wasted = 0


@inner
def _least_slack(n: int, height: Floats, rows: Nodes, columns: Nodes, cost: Floats, start: int) -> tuple[int, int]:
    """Among one row's pairs from ``start`` on, the one of most negative slack, or -1. Also where those pairs stop."""
    row = rows[start]
    least = 0.0
    best = np.int64(-1)
    pair = np.uint64(start)
    while pair < len(rows) and rows[pair] == row:
        column = np.uint32(n + columns[pair])
        paid = (height[row, 0] - height[column, 0]) + (height[row, 1] - height[column, 1])
        slack = cost[pair] * (1 + TOLERANCE) - paid
        best = np.int64(pair) if slack < least else best
        least = min(least, slack)
        pair += np.uint64(1)
    return int(best), int(np.int64(pair))


@inner
def _walk(
    parent: Nodes,
    size: Nodes,
    rise: Floats,
    row: Node,
    column: Node,
    cost: float,
    above_row: Nodes,
    above_column: Nodes,
) -> tuple[bool, int, int]:
    """List the nodes from a row and a column up to where they meet. Returns whether the cycle saves, and the counts."""
    steps0 = steps1 = 0
    high = cost
    low = rounding = 0.0
    while row != column:
        if size[row] < size[column]:
            high, low = _add(high, low, -rise[row])
            above_row[np.uint64(steps0)] = row
            steps0 += 1
            row = parent[row]
        else:
            high, low = _add(high, low, rise[column])
            above_column[np.uint64(steps1)] = column
            steps1 += 1
            column = parent[column]
        rounding += abs(low)
    return high + low < -TOLERANCE * cost - 2e-16 * rounding, steps0, steps1


@inner
def _pivot(basis: Basis, row: Node, column: Node, cost: float, above_row: Nodes, above_column: Nodes) -> None:
    """Send mass from the row to the column and back through the tree, and swap their pair for one that runs empty."""
    n, parent, size, mass, rise, _ = basis
    sent = 2**63 - 1
    leaving = 0
    on_rows_side = True
    for k in range(len(above_row)):
        if above_row[k] < n and mass[above_row[k]] < sent:
            sent = mass[above_row[k]]
            leaving = k
            if sent == 0:
                break
    if sent:
        for k in range(len(above_column)):
            if above_column[k] >= n and mass[above_column[k]] <= sent:
                sent = mass[above_column[k]]
                leaving = k
                on_rows_side = False
        for node in above_row:
            mass[node] += -sent if node < n else sent
        for node in above_column:
            mass[node] += sent if node < n else -sent
    # The subtree below the pair that leaves is turned over, and hung from the other side by the new pair.
    side, other_side = (above_row, above_column) if on_rows_side else (above_column, above_row)
    moved = size[side[leaving]]
    for node in other_side:
        size[node] += moved
    for node in side[leaving + 1 :]:
        size[node] -= moved
    for k in range(leaving, 0, -1):
        node = side[k]
        child = side[k - 1]
        parent[node] = child
        size[node] = moved - size[child]
        mass[node] = mass[child]
        rise[node] = -rise[child]
    top = side[0]
    parent[top] = column if on_rows_side else row
    size[top] = moved
    mass[top] = sent
    rise[top] = cost if on_rows_side else -cost


@inner
def _update_heights(parent: Nodes, rise: Floats, height: Floats, path: Nodes) -> None:
    """Add up the rises from the root down. ``path`` is room to work in."""
    root = len(parent) - 1
    known = np.empty(root + 1, np.bool_)
    for node in range(root + 1):
        known[node] = node == root
    for start in range(root):
        above = np.uint32(start)
        steps = 0
        while not known[above]:
            path[steps] = above
            steps += 1
            above = parent[above]
        high, low = height[above, 0], height[above, 1]
        for k in range(steps - 1, -1, -1):
            high, low = _add(high, low, rise[path[k]])
            height[path[k], 0], height[path[k], 1] = _add(high, 0.0, low)
            known[path[k]] = True


@inner
def _add(high: float, low: float, term: float) -> tuple[float, float]:
    """Add ``term`` to ``high + low``. What rounding takes from the high part goes to the low one (Knuth's two-sum)."""
    total = high + term
    added = total - high
    return total, low + ((high - (total - added)) + (term - added))
