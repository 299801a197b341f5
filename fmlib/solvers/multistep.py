r"""Adams's method, which calls the field once in each step because it remembers the earlier calls.

A step integrates the polynomial through the last few velocities, and calls the field at the point that this predicts.
Then it integrates again, with the new velocity too. The difference between the two estimates the error.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fmlib.tensors import Field, to_like

#: One time for each row, shape ``(n,)``, or one for all, shape ``(1,)``.
Times: TypeAlias = NDArray[np.float64]
#: A function of time. A step takes the velocity to be a polynomial in it.
Clock: TypeAlias = Callable[[Times], Times]

#: A step is this many times longer than the last at most, and this many at least.
MOST_GROWTH = 2.0
LEAST_GROWTH = 0.3
#: A step is taken again if its error is this many times the one that it aimed at.
SLACK = 3.0

# Three-point Gauss quadrature on (0, 1), which is exact for the polynomials through up to six velocities.
_NODES = 0.5 + 0.15**0.5 * np.array([-1.0, 0.0, 1.0])
_WEIGHTS = np.array([5.0, 8.0, 5.0])[:, None, None] / 18


class Adams(NamedTuple):
    """Rows on their way: their states ``x``, shape ``(n, d)``, and their last ``times`` and ``velocities``."""

    x: Tensor
    times: Times
    velocities: Tensor

    @classmethod
    def start(cls, field: Field, x: Tensor, times: Times, order: int) -> "Adams":
        """Rows that will remember ``order`` velocities. The ``times`` lie between 0 and 1.

        The memory is filled with times so long ago that they have no weight. So the first step is Euler's, and each
        step gains one order.
        """
        ago = np.append(1e4 * np.arange(order - 1, 0, -1), 0.0)
        velocity = field(x, _for_rows(times, x))
        return cls(x, times - ago[:, None], velocity.expand(order, *x.shape))

    @property
    def now(self) -> Times:
        """The time that the rows have reached."""
        return self.times[-1]

    def step(self, field: Field, end: Times, clock: Clock | None = None) -> tuple["Adams", Tensor]:
        """The rows at the time ``end``, and the estimated error of each coordinate."""
        order = len(self.times)
        weights = to_like(torch.from_numpy(_weights(self.times, end, clock)[:, :, None]), self.x)
        predicted = self.x + (weights[:order] * self.velocities).sum(0)
        velocities = torch.cat([self.velocities, field(predicted, _for_rows(end, predicted))[None]])
        correction = (weights[order:] * velocities).sum(0)
        times = np.concatenate([self.times[1:], end[None]])
        return Adams(predicted + correction, times, velocities[1:]), correction.detach()

    def growth(self, excess: Times) -> Times:
        """The factor for the length of a step, after one whose error was ``excess`` times the aim."""
        order = len(self.times) + 1
        return np.clip(excess, MOST_GROWTH**-order, LEAST_GROWTH**-order) ** (-1 / order)

    def where(self, chosen: NDArray[np.bool_], other: "Adams") -> "Adams":
        """These rows where ``chosen``, and elsewhere those of ``other``."""
        mask = torch.from_numpy(chosen[:, None]).to(self.x.device)
        times = np.where(chosen, self.times, other.times)
        return Adams(self.x.where(mask, other.x), times, self.velocities.where(mask, other.velocities))

    def take(self, index: NDArray[np.intp]) -> "Adams":
        """The rows at ``index``."""
        rows = torch.from_numpy(index).to(self.x.device)
        return Adams(self.x[rows], self.times[:, index], self.velocities[:, rows])


def _weights(times: Times, end: Times, clock: Clock | None) -> Times:
    """The weights of the old velocities in the prediction, and then those of all the velocities in the correction.

    The prediction integrates Lagrange's polynomials. The correction is Newton's next term: the amount by which the
    polynomial misses the new velocity, spread over the step by the product that is zero at all the old times.
    """
    length = end - times[-1]
    points = np.concatenate([times[-1] + length * _NODES[:, None], end[None]])
    if clock is not None:
        points = clock(points)
        times = np.where(times < 0, times, clock(times))  # The times that fill a new memory must stay far away.
    gaps = points[:, None] - times
    products = gaps.prod(1, keepdims=True)
    lagrange = products / gaps / (times[:, None] - times + np.eye(len(times))[:, :, None]).prod(1)
    integrals = length * (_WEIGHTS * lagrange[:-1]).sum(0)
    newest = length * (_WEIGHTS * products[:-1]).sum(0) / products[-1]
    return np.concatenate([integrals, -newest * lagrange[-1], newest])


def _for_rows(times: Times, x: Tensor) -> Tensor:
    return to_like(torch.from_numpy(times), x).expand(len(x))
