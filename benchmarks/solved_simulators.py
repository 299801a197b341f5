"""Two simulators of two parameters whose likelihood is known, so that a fine grid gives their posteriors."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.distributions import Distribution, Independent, MultivariateNormal, Poisson, Uniform

from benchmarks.simulators import Task

#: The grid has this many cells along each parameter, and a reference this many points.
CELLS = 400
POINTS = 10_000
SERIES_LENGTH = 30


@dataclass(frozen=True, kw_only=True)
class SolvedTask(Task):
    """A task whose parameters lie between -1 and 1. Their ``law`` is the distribution of an observation."""

    law: Callable[[Tensor], Distribution]

    @classmethod
    def of(cls, law: Callable[[Tensor], Distribution], shape: tuple[int, ...]) -> "SolvedTask":
        """The task that is named after its ``law``."""
        prior = Independent(Uniform(-torch.ones(2), 1), 1)
        simulate = lambda theta: law(theta).sample().reshape(len(theta), *shape)
        return cls(law.__name__, prior, simulate, 1.0, shape, law=law)

    def observation(self, number: int) -> Tensor:
        """A simulation from the prior, with ``number`` as its seed."""
        with torch.random.fork_rng():
            torch.manual_seed(number)
            return self.simulate(self.prior.sample((1,)))[0]

    def reference(self, number: int) -> Tensor:
        """Each point picks a cell by the likelihood at its centre, and then a place in that cell."""
        width = 2 / CELLS
        axis = -1 + width * (torch.arange(CELLS, dtype=torch.float64) + 0.5)
        centres = torch.cartesian_prod(axis, axis)
        x = self.observation(number).flatten().double()
        log_likelihoods = torch.cat([self.law(chunk).log_prob(x) for chunk in centres.split(CELLS)])
        cells = torch.multinomial(log_likelihoods.softmax(0), POINTS, replacement=True)
        return (centres[cells] + width * (torch.rand(POINTS, 2) - 0.5)).float()


def moving_average(theta: Tensor) -> Distribution:
    """A series in which each value is fresh noise, plus the parameters times the noise of the two steps before."""
    first, second = theta.T
    by_lag = torch.stack([1 + first**2 + second**2, first * (1 + second), second, torch.zeros_like(first)], 1)
    times = torch.arange(SERIES_LENGTH)
    lags = (times[:, None] - times).abs().clamp_max(3)
    return MultivariateNormal(theta.new_zeros(SERIES_LENGTH), by_lag[:, lags])


def decay_counts(theta: Tensor) -> Distribution:
    """Ten counts of a source that decays, over a background. The parameters set the logs of its strength and rate."""
    strength = (1.5 + 2 * theta[:, :1]).exp()
    rate = (-1 + 1.5 * theta[:, 1:]).exp()
    return Independent(Poisson(0.5 + strength * torch.exp(-rate * torch.arange(10))), 1)


SOLVED = [SolvedTask.of(moving_average, (SERIES_LENGTH, 1)), SolvedTask.of(decay_counts, (10,))]
