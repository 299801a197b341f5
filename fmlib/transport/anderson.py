"""Anderson's acceleration: combine the last few steps of an iteration so that they would leave the least to do."""

import numpy as np
from scipy.linalg.lapack import dposv

from fmlib.transport.arrays import Floats
from fmlib.transport.compiler import compiled, inner_sum

#: The most steps that are remembered, and about the most numbers in them.
_STEPS = 24
_NUMBERS = 2**23
#: The Gram matrix's diagonal is raised by this share, so that nearly parallel changes do no harm.
_RIDGE = 1e-8
#: A correction is in the logarithm of a column's scale. Past this size, a linear model of the steps means nothing.
_LARGEST_CORRECTION = 5.0


class Anderson:
    """The memory of one run of steps. Lengths are measured with the weights ``masses``."""

    def __init__(self, masses: Floats) -> None:
        self._masses = masses
        length = min(_STEPS, _NUMBERS // len(masses) + 2)
        self._changes = np.empty((length, len(masses)))  # From each step to the next.
        self._moves = np.empty((length, len(masses)))  # From where each step ends to where the next does.
        self._gram = np.empty((length, length))
        self._overlaps = np.empty(length)  # Of each change with the latest step.
        self._count = 0
        self._last: tuple[Floats, Floats] | None = None

    def correction(self, step: Floats) -> Floats | None:
        """What to add to the iteration's own ``step``. There is nothing to add to the first."""
        correction = np.zeros(len(step))
        last = self._last
        self._last = step, correction
        if last is None:
            return None
        slot = self._count % len(self._gram)
        self._count += 1
        size = min(self._count, len(self._gram))
        _remember(self._masses, step, *last, slot, size, self._changes, self._moves, self._gram, self._overlaps)
        _, weights, singular = dposv(self._gram[:size, :size], self._overlaps[:size])
        if not singular:
            _combine(weights, self._moves, correction)
        return correction


@compiled
def _remember(
    masses: Floats,
    step: Floats,
    last_step: Floats,
    last_correction: Floats,
    slot: int,
    size: int,
    changes: Floats,
    moves: Floats,
    gram: Floats,
    overlaps: Floats,
) -> None:
    """Put ``step`` in its slot, and update the normal equations of the first ``size`` slots."""
    for j in range(len(step)):
        changes[slot, j] = step[j] - last_step[j]
        moves[slot, j] = step[j] + last_correction[j]
    for other in range(size):
        gram[slot, other] = gram[other, slot] = _weighted_dot(masses, changes[other], changes[slot])
        overlaps[other] = _weighted_dot(masses, changes[other], step)
    gram[slot, slot] *= 1 + _RIDGE


@inner_sum
def _weighted_dot(weights: Floats, a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(weights)):
        total += weights[j] * a[j] * b[j]
    return total


@compiled
def _combine(weights: Floats, moves: Floats, correction: Floats) -> None:
    for slot in range(len(weights)):
        weight = weights[slot]
        for j in range(len(correction)):
            correction[j] -= weight * moves[slot, j]
    for j in range(len(correction)):
        correction[j] = min(max(correction[j], -_LARGEST_CORRECTION), _LARGEST_CORRECTION)
