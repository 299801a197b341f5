"""Flow matching proper: regress the velocity, or a quantity that converts to it."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from fmlib.guidance import Conditioned
from fmlib.losses import squared_error
from fmlib.nets import GaussianSkip
from fmlib.nets.defaults import velocity_mlp
from fmlib.nets.manifold import ManifoldMLP, finest_frequency
from fmlib.nets.unet import UNet, is_image, refuse_channels_last
from fmlib.objectives.averaging import average_targets
from fmlib.objectives.base import Objective, Problem, Sampling
from fmlib.paths import BridgePath, Quantity
from fmlib.solvers import sde_trajectory
from fmlib.spaces import Euclidean
from fmlib.tensors import Field, rows

NEEDS_GAUSSIAN = "needs a standard normal source and independent pairs. Leave out source= and coupling="
#: A network that predicts the noise or the score is not read where alpha is below this, nor one that predicts the data
#: where sigma is, because its error is divided by them. Holding its prediction from there on costs about ``MARGIN**2``.
MARGIN = 0.05


def flat_network(problem: Problem, x0: Tensor, x1: Tensor, harmonics: int) -> GaussianSkip:
    """The default network for a velocity in flat space. An MLP gets this many ``harmonics`` of time."""
    refuse_channels_last(problem.shape)
    if is_image(problem.shape):
        return GaussianSkip(UNet(problem.shape, conditions=problem.conditions), problem.path, x0, x1)
    return GaussianSkip(velocity_mlp(rows(x1), problem.conditions, harmonics), problem.path, x0, x1)


@dataclass(frozen=True)
class Regression(Objective):
    r"""Least squares on the velocity, the score, the noise or the data.

    Your own network predicts ``quantity`` itself. The default network always predicts the velocity, which is finite at
    both ends of the path, and its prediction is converted inside the loss: the four objectives then differ in how they
    weight the times, and in nothing else. The score's error is weighted by :math:`\sigma^2`, to keep its mean finite.
    """

    quantity: Quantity = "velocity"

    def validate(self, problem: Problem) -> None:
        """Conversions need flat space, and scores need a Gaussian source and independent pairs."""
        if self.quantity == "velocity":
            return
        if not isinstance(problem.space, Euclidean):
            raise ValueError(f"objective={self.quantity!r} needs flat space. Use objective='velocity'.")
        if not problem.gaussian and (self.quantity == "score" or isinstance(problem.path, BridgePath)):
            raise ValueError(f"objective={self.quantity!r} {NEEDS_GAUSSIAN}, or use objective='velocity'.")

    def network(self, problem: Problem, x0: Tensor, x1: Tensor) -> nn.Module:
        """An MLP, or for images a U-Net, which in flat space corrects the fitted Gaussian's field."""
        if not isinstance(problem.space, Euclidean):
            finest = finest_frequency(problem.space, x1)
            return ManifoldMLP(problem.space, problem.shape, finest=finest, conditions=problem.conditions)
        return flat_network(problem, x0, x1, harmonics=4)

    def examples(self, problem: Problem, x0: Tensor, x1: Tensor, t: Tensor) -> tuple[Tensor, ...]:
        """The point on the path, its time, the target, and the noise that averaging has removed from it: none yet."""
        x, velocity = problem.space.interpolate(problem.path, x0, x1, t)
        return x, t, problem.path.convert(velocity, x, t, given="velocity", want=self._compared), torch.zeros_like(t)

    def averaged(
        self, problem: Problem, examples: tuple[Tensor, ...], x1: Tensor, condition: Tensor | None
    ) -> tuple[Tensor, ...]:
        """Each target, averaged over the rows that its point may have come from."""
        return average_targets(problem, examples, x1, condition, self._compared)

    def loss(self, problem: Problem, model: Conditioned, *examples: Tensor) -> Tensor:
        """The mean squared error. In expectation, it is that against each pair's own target."""
        x, t, target, removed = examples
        return squared_error(self._predict(problem, model, x, t, self._compared), target) + removed.mean()

    def velocity(self, problem: Problem, model: Conditioned) -> Field:
        """The network's prediction, as a velocity."""
        given = self._output(model)
        if given == "velocity":
            return lambda x, t: self._predict(problem, model, x, t, "velocity")
        path, grid = problem.path.from_noise(), torch.linspace(0, 1, 1001)
        alpha, sigma = path.schedule(grid)
        first, last = grid[(sigma if given == "data" else alpha) >= MARGIN][[0, -1]].tolist()

        def field(x: Tensor, t: Tensor) -> Tensor:
            safe = t.clamp(first, last)
            output = model(x, safe)
            data = path.convert(output, x, safe, given=given, want="data")
            noise = path.convert(output, x, safe, given=given, want="noise")
            _, _, d_alpha, d_sigma = path.coefficients_for(x, t)
            return (d_alpha * data + d_sigma * noise).to(x.dtype)

        return field

    def log_prob(self, problem: Problem, model: Conditioned, x1: Tensor, source: Any, probes: int | None) -> Tensor:
        """The change of variables along the velocity, unless the network itself predicts the data."""
        if self._output(model) == "data":
            raise ValueError(
                "A network that predicts the data has no reliable likelihood: near t = 1 its error is divided by "
                "sigma. Train with objective='velocity', or leave out net=."
            )
        return super().log_prob(problem, model, x1, source, probes)

    def trajectory(
        self, problem: Problem, model: Conditioned, x0: Tensor, times: list[float], sampling: Sampling
    ) -> Tensor:
        """The ODE, or with ``noise`` above 0 an SDE that has the same marginals."""
        if sampling.noise == 0 or not isinstance(problem.space, Euclidean):
            return super().trajectory(problem, model, x0, times, sampling)
        if not problem.gaussian:
            raise ValueError(f"Sampling with noise > 0 {NEEDS_GAUSSIAN} when you fit, or use noise=0.")
        if sampling.method is not None:
            raise ValueError("method= chooses an ODE solver, and noise > 0 has its own. Leave one of them out.")
        field = self.velocity(problem, model)
        return sde_trajectory(
            field, problem.path, x0, times, noise=sampling.noise, steps=sampling.steps, generator=sampling.generator
        )

    @property
    def _compared(self) -> Quantity:
        return "noise" if self.quantity == "score" else self.quantity

    def _output(self, model: Conditioned) -> Quantity:
        return "velocity" if isinstance(model.net, GaussianSkip) else self.quantity

    def _predict(self, problem: Problem, model: Conditioned, x: Tensor, t: Tensor, want: Quantity) -> Tensor:
        output = problem.path.convert(model(x, t), x, t, given=self._output(model), want=want)
        return problem.space.tangent(x, output)
