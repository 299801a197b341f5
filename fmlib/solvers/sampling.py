"""Following a learned field from noise to data, as closely as the distribution of the samples needs."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from fmlib.solvers.adaptive import STUCK
from fmlib.solvers.multistep import SLACK, Adams, Clock
from fmlib.solvers.ode import in_dtype
from fmlib.spaces import Space
from fmlib.tensors import Field, rows, working_dtype

#: A step aims at an error of ``AIM * noise**POWER``, where ``noise`` is the share of it that is left. Tests of 10,000
#: samples do not see that. The power is below 1 because the early steps decide which mode a point goes to.
AIM = 0.0105
POWER = 2 / 3
#: It never aims at more than this share of the noise, so that it finds the very narrowest modes too.
MOST_AIM = 0.08
#: The rows' errors are averaged in this power. No later step would find a rare narrow mode that the last one has
#: jumped over, so that one looks harder at the worst rows.
NORM = 2
LAST_NORM = 8
ORDER = 3
FIRST_STEP = 0.15
#: A step covers at most this share of the time left. A narrow mode shows in the error only when it is nearly reached,
#: and longer steps towards it would leave it a few per cent too wide.
LONGEST_SHARE = 0.38
#: In ``d`` coordinates of unit scale, one direction may have a spread of up to ``sqrt(d)``, as an image's brightness
#: has. It takes its shape from the time ``1 / sqrt(d)`` on, and its error is spread too thinly over the coordinates
#: to show in any. So a step is at most this share of that time plus the time gone.
EARLY_SHARE = 0.25
#: A step whose error would let it cover this share is stretched to the end.
LAST_SHARE = 0.7
#: The share is expected to go on changing as it just did, by at most this factor. Otherwise it lags behind the field.
MOST_TREND = 1.3
#: The clock of a step would stop this many of its lengths after time 1.
CLOCK_MARGIN = 3.0
#: No step is shorter than this, so that a field which is singular at the end is still solved.
SHORTEST_STEP = 1e-5


def carry_noise(field: Field, x0: Tensor, space: Space) -> Tensor:
    """The states at time 1 of the points ``x0``, which are noise of unit scale.

    Later steps squeeze an error together with the noise, of which about ``1 - t`` is left. So the error that is allowed
    shrinks with that, and so do the steps, until the data's finest detail is resolved. The error is that of the worst
    coordinate, averaged over the rows: it bounds the change in a distribution, and not in each row.
    """
    if not x0.numel():
        return x0
    extended = space.extend(in_dtype(field, x0.dtype))

    def of_rows(x: Tensor, t: Tensor) -> Tensor:
        return rows(extended(x.reshape(x0.shape), t))

    state = Adams.start(of_rows, rows(x0).to(working_dtype(x0)), np.zeros(1), ORDER)
    pace = _Pace(earliest_detail=state.x.shape[1] ** -0.5)
    while left := 1 - state.now.item():
        length = pace.length(left)
        trial, errors = state.step(of_rows, 1 - np.array([left - length]), _clock(length))
        error = _size(errors, NORM if length < left else LAST_NORM)
        if not math.isfinite(error):
            raise FloatingPointError(STUCK)
        excess = error / _aim(left - length / 2)
        allowed = length * state.growth(np.array(excess)).item()
        if excess < SLACK or length < 2 * SHORTEST_STEP:
            state = trial
            pace.accept(allowed, left)
        else:
            pace.refuse(allowed, left, last=length == left)
    return space.project(state.x.reshape(x0.shape)).to(x0.dtype)


@dataclass
class _Pace:
    """Chooses the length of each step, as a ``share`` of the time left."""

    earliest_detail: float
    share: float = FIRST_STEP
    #: The share that the error of the step before would have allowed.
    allowed_before: float | None = None
    #: The longest last step that is worth trying.
    longest_last: float = 1.0

    def length(self, left: float) -> float:
        longest = EARLY_SHARE * (self.earliest_detail + 1 - left)
        if (self.share >= LAST_SHARE and left <= min(self.longest_last, longest)) or left < 2 * SHORTEST_STEP:
            return left
        length = min(self.share * left, LONGEST_SHARE * left, longest)
        return max(length, SHORTEST_STEP)

    def accept(self, allowed: float, left: float) -> None:
        """A step from ``left`` was kept, and its error would have ``allowed`` this length."""
        share = allowed / left
        trend = share / (self.allowed_before or share)
        self.share = share * min(max(trend, 1 / MOST_TREND), MOST_TREND)
        self.allowed_before = share if left < 1 else None  # Euler's first step says little about the later ones.

    def refuse(self, allowed: float, left: float, *, last: bool) -> None:
        """The same for a step that must be taken again."""
        self.share = allowed / left
        if last:
            self.longest_last = allowed


def _size(errors: Tensor, norm: int) -> float:
    """The worst coordinate's mean error over the rows. In float32 a high power would underflow."""
    return errors.cpu().double().pow(norm).mean(0).max().item() ** (1 / norm)


def _aim(noise: float) -> float:
    return min(AIM * noise**POWER, MOST_AIM * noise)


def _clock(length: float) -> Clock:
    """Each halving of the noise brings new detail, so a velocity is smoother in its logarithm than in time."""
    return lambda t: np.log(1 - t + CLOCK_MARGIN * length)
