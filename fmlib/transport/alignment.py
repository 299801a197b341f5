"""Moving two clouds onto each other, which keeps their optimal pairing."""

import math

import numpy as np

from fmlib.transport.arrays import HUGE, Floats
from fmlib.transport.compiler import compiled, inner, lesser
from fmlib.transport.distances import dot, squared_distance


@compiled
def align(x: Floats, y: Floats) -> bool:
    """Move two clouds of one shape onto each other, in place. Returns ``False`` if they hold NaN or huge values.

    Shifts and scalings keep the optimal pairing, make it easier to find, and save the costs' digits.
    """
    n, d = x.shape
    usable = 0
    for i in range(n):
        for k in range(d):
            usable += (abs(x[i, k]) < HUGE) & (abs(y[i, k]) < HUGE)
    if usable < n * d:
        return False
    # Aligning so many coordinates takes longer than it saves, unless the clouds differ in place or size.
    if 2 * d > n:
        size0, size1 = squared_distance(x[0], x[-1]), squared_distance(y[0], y[-1])
        if size0 + size1 + squared_distance(x[0], y[0]) + dot(x[0], x[0]) < 500 * lesser(size0, size1):
            return True
    centre0, variance0, no_outliers0 = _bulk(x)
    centre1, variance1, no_outliers1 = _bulk(y)
    scale = 1.0
    if no_outliers0 and no_outliers1 and variance0 > 0 and variance1 > 0:
        scale = math.sqrt(variance1) / math.sqrt(variance0)
    # Costs that tie make the pairing easy, and would be parted by a move that only mends sampling noise.
    if 0.75 < scale < 1.33 and n * squared_distance(centre0, centre1) < 4 * (variance0 + variance1):
        centre0 = centre1
        scale = 1.0
    # With few digits in the scale and the centres, whole numbers keep exact costs, so rounding parts no ties either.
    scale = _rounded(scale, scale / 16)
    for k in range(d):
        centre0[k] = _rounded(centre0[k], math.sqrt(variance0 / d) / 16)
        centre1[k] = _rounded(centre1[k], math.sqrt(variance1 / d) / 16)
    for i in range(n):
        for k in range(d):
            x[i, k] = (x[i, k] - centre0[k]) * scale
            y[i, k] = y[i, k] - centre1[k]
    return True


@inner
def _rounded(value: float, step: float) -> float:
    """``value`` as a multiple of a power of two near ``step``, which is all that survives adding a large number."""
    large = 2.0**52 * step
    return (value + large) - large


@inner
def _bulk(x: Floats) -> tuple[Floats, float, bool]:
    """The mean and the variance of a cloud without its outliers, and whether it has none.

    An outlier drags the mean so far from the other points that their costs would lose their digits. So the points
    beyond one standard deviation are dropped, for as long as most points lie far closer than that to the new mean.
    """
    n, d = x.shape
    centre = np.empty(d)
    mean = np.empty(d)
    squares = np.empty(n)
    variance = np.inf
    rounds = 0
    while True:
        count = 0
        close = 0
        total = 0.0
        limit = 1.01 * variance
        for k in range(d):
            mean[k] = 0.0
        for i in range(n):
            if rounds == 0 or squares[i] <= limit:
                count += 1
                for k in range(d):
                    mean[k] += x[i, k]
        for k in range(d):
            mean[k] /= count
        for i in range(n):
            kept = rounds == 0 or squares[i] <= limit
            squares[i] = squared_distance(x[i], mean) if kept else np.inf
            total += squares[i] if kept else 0.0
            close += squares[i] < variance / 10
        if 2 * close <= n:
            return centre, variance, rounds == 1
        centre, mean = mean, centre  # The old centre's memory is reused for the next mean.
        variance = total / count
        rounds += 1
