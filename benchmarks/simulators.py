"""Six tasks of the simulation-based inference benchmark (Lueckmann et al., 2021, arXiv:2101.04653).

The observations, reference posteriors and GLM's stimulus are files of the ``sbibm`` wheel. Its code is not run.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution, Independent, MultivariateNormal, Uniform


@dataclass(frozen=True)
class Task:
    """A ``prior`` and a simulator. A uniform prior lies within plus and minus ``limit``.

    An observation has the given ``shape``, which by default is a row of numbers.
    """

    name: str
    prior: Distribution
    simulate: Callable[[Tensor], Tensor]
    limit: float | None = None
    shape: tuple[int, ...] = (-1,)

    @property
    def bounds(self) -> dict[int, tuple[float, float]] | None:
        """The prior's support, as ``fit`` takes it."""
        if self.limit is None:
            return None
        return dict.fromkeys(range(self.prior.event_shape[0]), (-self.limit, self.limit))

    def observation(self, number: int) -> Tensor:
        """One of the benchmark's ten observations, which are numbered from 1."""
        return self._table(number, "observation.csv").reshape(self.shape)

    def reference(self, number: int) -> Tensor:
        """10,000 draws from that observation's exact posterior."""
        return self._table(number, "reference_posterior_samples.csv.bz2")

    def _table(self, number: int, name: str) -> Tensor:
        file = _files(self.name) / f"num_observation_{number}" / name
        return torch.from_numpy(np.loadtxt(file, delimiter=",", skiprows=1, ndmin=2, dtype=np.float32))


def two_moons(theta: Tensor) -> Tensor:
    """A point of a thin half circle, moved by the parameters. The absolute value gives the posterior two of them."""
    angle = math.pi * (torch.rand(len(theta)) - 0.5)
    radius = 0.1 + 0.01 * torch.randn(len(theta))
    first, second = theta.T / math.sqrt(2)
    across = radius * angle.cos() + 0.25 - (first + second).abs()
    up = radius * angle.sin() + second - first
    return torch.stack([across, up], 1)


def gaussian_mixture(theta: Tensor) -> Tensor:
    """The parameters plus noise, whose standard deviation is 1 or 0.1 by the toss of a coin."""
    std = torch.where(torch.rand(len(theta), 1) < 0.5, 1.0, 0.1)
    return theta + std * torch.randn_like(theta)


def gaussian_linear(theta: Tensor) -> Tensor:
    """The parameters plus noise of variance 0.1."""
    return theta + math.sqrt(0.1) * torch.randn_like(theta)


def slcp(theta: Tensor) -> Tensor:
    """Four points of a Gaussian in the plane. The parameters set its mean, its two spreads and its correlation."""
    mean, std, correlation = theta[:, None, :2], theta[:, None, 2:4].square(), theta[:, 4:].tanh()
    first, other, jitter = torch.randn(len(theta), 4), torch.randn(len(theta), 4), torch.randn(len(theta), 4, 2)
    second = correlation * first + (1 - correlation.square()).sqrt() * other
    return mean + std * torch.stack([first, second], 2) + 1e-3 * jitter


def bernoulli_glm(theta: Tensor) -> Tensor:
    """A neuron's 100 responses to a filtered stimulus, reduced to their sufficient statistics."""
    design = torch.load(_files("bernoulli_glm") / "design_matrix.pt", weights_only=True)
    spikes = torch.bernoulli((theta @ design.T).sigmoid())
    return spikes @ design


def _smooth_filters() -> Distribution:
    """The GLM's prior: an offset of variance 2, and a filter of nine weights whose second differences are small."""
    differences = torch.eye(9) - torch.ones(8).diag(-1)
    roughness = differences @ differences + (torch.arange(9) / 9).sqrt().diag()
    precision = torch.block_diag(torch.tensor([[0.5]]), roughness.T @ roughness)
    return MultivariateNormal(torch.zeros(10), precision_matrix=precision)


def _in_a_box(name: str, simulate: Callable[[Tensor], Tensor], dim: int, limit: float) -> Task:
    return Task(name, Independent(Uniform(torch.full((dim,), -limit), limit), 1), simulate, limit)


def _files(task: str) -> Path:
    package = find_spec("sbibm")
    if package is None or package.origin is None:
        raise SystemExit("The reference posteriors are in the sbibm wheel: pip install --no-deps sbibm==1.1.0")
    return Path(package.origin).parent / "tasks" / task / "files"


SBIBM = [
    _in_a_box("two_moons", two_moons, 2, 1.0),
    _in_a_box("gaussian_mixture", gaussian_mixture, 2, 10.0),
    Task("gaussian_linear", MultivariateNormal(torch.zeros(10), 0.1 * torch.eye(10)), gaussian_linear),
    replace(_in_a_box("slcp", slcp, 5, 3.0), shape=(4, 2)),
    Task("bernoulli_glm", _smooth_filters(), bernoulli_glm),
    _in_a_box("gaussian_linear_uniform", gaussian_linear, 10, 1.0),
]
