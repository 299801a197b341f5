"""The peers' tutorial recipes, and the search for the shortest fit that is as good."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any, TypeAlias

import torch
from flow_matching.path import AffineProbPath
from flow_matching.path.scheduler import CondOTScheduler
from torch import Tensor, nn
from torchcfm import ConditionalFlowMatcher, ExactOptimalTransportConditionalFlowMatcher

import fmlib as fm
from benchmarks.timing import timed

#: From a batch of noise and a batch of data, a peer makes the times, the points and their target velocities.
Examples: TypeAlias = Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]

#: The lengths of training that are tried, about a fifth apart.
LADDER = [5 * round(6 * 1.2**rung) for rung in range(30)]


class TutorialNet(nn.Module):
    """The tutorials' network: three hidden layers of 64."""

    def __init__(self, dim: int, activation: type[nn.Module] = nn.ELU) -> None:
        super().__init__()
        hidden = [layer for inputs in (dim + 1, 64, 64) for layer in (nn.Linear(inputs, 64), activation())]
        self.layers = nn.Sequential(*hidden, nn.Linear(64, dim))

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        """The velocity. ``t`` is one time, as the peers' solvers pass it, or one for each row."""
        return self.layers(torch.cat([x, t.reshape(-1, 1).expand(len(x), 1)], 1))


@dataclass(frozen=True)
class Recipe:
    """A tutorial's way to train, with Adam and batches of 256."""

    name: str
    examples: Examples
    activation: type[nn.Module]
    lr: float
    steps: int

    def train(self, source: Any, target: Any) -> nn.Module:
        """A network that has learnt to carry ``source`` to ``target``."""
        net = TutorialNet(source.sample(1).shape[1], self.activation)
        optimiser = torch.optim.Adam(net.parameters(), lr=self.lr)
        for _ in range(self.steps):
            t, x, velocity = self.examples(source.sample(256), target.sample(256))
            optimiser.zero_grad()
            (net(x, t) - velocity).square().mean().backward()
            optimiser.step()
        return net


_META_PATH = AffineProbPath(CondOTScheduler())


def _meta_examples(x0: Tensor, x1: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    sample = _META_PATH.sample(x_0=x0, x_1=x1, t=torch.rand(len(x0)))
    return sample.t, sample.x_t, sample.dx_t


META = Recipe("Meta", _meta_examples, nn.ELU, 1e-2, 10_000)
TORCHCFM, TORCHCFM_OT = (
    Recipe("TorchCFM", matcher(sigma=0.0).sample_location_and_conditional_flow, nn.SELU, 1e-3, 20_000)
    for matcher in (ConditionalFlowMatcher, ExactOptimalTransportConditionalFlowMatcher)
)


def shortest_fit(
    fit: Callable[[int], fm.Flow], error: Callable[[fm.Flow], float], wanted: float
) -> tuple[int, list[float], float]:
    """The fewest steps on the ladder at which three fits have a median error of at most ``wanted``.

    Returns those steps, the three fits' times and their median error. If no rung will do, the times are infinite.
    """
    for steps in LADDER:
        if (reached := error(fit(steps))) <= wanted:  # One fit screens the rung, and three fresh ones decide.
            runs = [timed(partial(fit, steps)) for _ in range(3)]
            if (reached := median(error(flow) for _, flow in runs)) <= wanted:
                return steps, [seconds for seconds, _ in runs], reached
    return LADDER[-1], [float("inf")] * 3, reached
