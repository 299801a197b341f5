"""Solvers whose times and weights are fitted to one model. They show how few calls that model could need.

Each point is a weighted sum of the noise and of all the velocities so far. That family holds every explicit
Runge-Kutta method, every multistep method, and their exponential forms.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize
from scipy.special import softmax
from torch import Tensor

import fmlib as fm
from fmlib.tensors import Field

#: The weights are fitted to the exact paths of this many points, which are known at these times.
PILOT_ROWS = 512
KNOTS = 1 - np.linspace(1, 0, 65) ** 2
#: In the first guesses at the times, the last step is about this share of the first.
TAPERS = (0.1, 0.4, 1.0)
#: The best of those guesses is improved in this many trials for each of its times.
TRIALS = 12
#: Least squares are weighted again this many times, to discount rows that end in another mode.
REWEIGHTINGS = (0, 2)


class Pilot:
    """The exact paths of ``field`` from the noise ``x0``."""

    def __init__(self, field: Field, x0: Tensor) -> None:
        self.field = field
        self.x0 = x0
        self.exact = CubicSpline(KNOTS, fm.trajectory(field, x0, KNOTS, tol=1e-4).numpy())

    def solvers(self, calls: int) -> Iterator[Callable[[Tensor], Tensor]]:
        """Several solvers of so many ``calls``. Each takes noise to samples."""
        for reweightings in REWEIGHTINGS:
            error = partial(self._error, reweightings=reweightings)
            guesses = [np.linspace(0, np.log(taper), calls) for taper in TAPERS]
            first = min(guesses, key=error)
            options = {"maxfev": TRIALS * calls, "initial_simplex": first + 0.3 * np.eye(calls + 1, calls)}
            best = minimize(error, first, method="Nelder-Mead", options=options).x
            for times in map(_times, [*guesses, best]):
                yield partial(_solve, self.field, times, self._fit(times, reweightings)[0])

    def _error(self, log_lengths: NDArray[np.float64], reweightings: int) -> float:
        return self._fit(_times(log_lengths), reweightings)[1]

    def _fit(self, times: NDArray[np.float64], reweightings: int) -> tuple[list[Tensor], float]:
        """The weights of each step in turn, and the mean error at the end."""
        x = self.x0
        terms = x[..., None]
        weights = []
        for now, exact in zip(times[:-1], torch.from_numpy(self.exact(times[1:])), strict=True):
            terms = _with_velocity(terms, self.field, x, now)
            weights.append(_regress(terms.double(), exact, reweightings).float())
            x = terms @ weights[-1]
        return weights, float((x - exact).norm(dim=1).mean())


def _times(log_lengths: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.append(0.0, softmax(log_lengths).cumsum())


def _regress(terms: Tensor, exact: Tensor, reweightings: int) -> Tensor:
    trust = torch.ones_like(exact[:, :1])
    for _ in range(1 + reweightings):
        weights = torch.linalg.lstsq((trust[..., None] * terms).flatten(0, 1), (trust * exact).flatten()).solution
        squares = (terms @ weights - exact).square().mean(1, keepdim=True)
        trust = (squares + squares.median()) ** -0.25
    return weights


def _solve(field: Field, times: NDArray[np.float64], weights: list[Tensor], x: Tensor) -> Tensor:
    terms = x[..., None]
    for now, of_step in zip(times[:-1], weights, strict=True):
        terms = _with_velocity(terms, field, x, now)
        x = terms @ of_step
    return x


def _with_velocity(terms: Tensor, field: Field, x: Tensor, now: float) -> Tensor:
    return torch.cat([terms, field(x, x.new_full((len(x),), now))[..., None]], -1)
