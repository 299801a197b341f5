"""Which exact solver suits a problem of a given shape. The route only affects the time, and never the answer."""

from enum import Enum, auto

from fmlib.transport.arrays import MAX_POINTS, MAX_SPATIAL_POINTS

# Past this many points in the plane, and twice as many in space, pairing them is faster without a cost matrix.
_MANY = 1100
# The same for a power other than 2, and then for the number of pairs when mass must be split.
_MANY_AT_OTHER_POWERS = 1500
_MANY_PAIRS = 300**2
# Up to this many points and multiplications, estimating the costs saves less than it takes to check the answer.
_FEW = 200
_SMALL_PRODUCT = 2**23


class Route(Enum):
    """A solver."""

    SORTING = auto()
    MULTISCALE = auto()
    SCREENING = auto()  # It hands the clouds that it cannot take to the next.
    MATRIX_ASSIGNMENT = auto()
    SIMPLEX = auto()


def choose_route(n: int, m: int, d: int, p: float, one_to_one: bool) -> Route:
    """The route for ``n`` by ``m`` points in ``d`` dimensions and the cost ``|x - y|^p``. Refuses what is too large."""
    if d == 1:
        return Route.SORTING
    if d <= 3 and max(n, m) <= MAX_SPATIAL_POINTS:
        most_to_pair = (d - 1) * _MANY if p == 2 else _MANY_AT_OTHER_POWERS
        is_large = n > most_to_pair if one_to_one else n * m > _MANY_PAIRS
        if is_large:
            return Route.MULTISCALE
    if n * m > MAX_POINTS**2:
        raise ValueError(
            f"{n:,} by {m:,} points in {d:,} dimensions is past the limit for exact transport: {MAX_SPATIAL_POINTS:,} "
            f"a side in 2 or 3 dimensions, and {MAX_POINTS:,} in more. To measure a distance, average over random "
            "subsets. To pair points for training, use OTCoupling, which works on smaller batches."
        )
    if not one_to_one:
        return Route.SIMPLEX
    if p == 2 and d > 3 and (n > _FEW or n * n * d > _SMALL_PRODUCT):
        return Route.SCREENING
    return Route.MATRIX_ASSIGNMENT
