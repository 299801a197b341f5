"""What an objective must say: what the network learns, and how its output moves a sample."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from torch import Generator, Tensor, nn

from fmlib.guidance import Conditioned
from fmlib.paths import AffinePath
from fmlib.solvers import log_likelihood, trajectory
from fmlib.spaces import Space
from fmlib.tensors import Field


@dataclass(frozen=True)
class Problem:
    """The probability path that is to be learnt.

    Attributes:
        space: where the points live.
        path: the schedule.
        shape: the shape of one point.
        conditions: the number of columns that the labels take up, or 0.
        independent: whether the pairs are independent.
        gaussian: whether, besides, the source is standard normal. Scores exist only then.
        default_source: whether the source is the space's own.
    """

    space: Space
    path: AffinePath
    shape: tuple[int, ...]
    conditions: int
    independent: bool
    gaussian: bool
    default_source: bool = True


@dataclass(frozen=True)
class Sampling:
    """The options of :meth:`fmlib.Flow.sample` that say how to move."""

    steps: int | None = None
    method: str | None = None
    noise: float = 0.0
    generator: Generator | None = None


#: The adaptive solver's tolerance for a learned field, whose own error is far larger.
TOLERANCE = 1e-4


class Objective(ABC):
    """A way to learn a generator. ``fit`` and ``Flow`` reach every method through this interface."""

    @abstractmethod
    def validate(self, problem: Problem) -> None:
        """Raise ``ValueError`` if this objective cannot be right for ``problem``."""

    @abstractmethod
    def network(self, problem: Problem, x0: Tensor, x1: Tensor) -> nn.Module:
        """The default network. ``x0`` and ``x1`` are a few thousand training pairs."""

    @abstractmethod
    def examples(self, problem: Problem, x0: Tensor, x1: Tensor, t: Tensor) -> tuple[Tensor, ...]:
        """All that the loss needs and that does not depend on the network, one row for each pair.

        It is called for many batches at once, and makes every random draw, so that the loss itself is repeatable.
        """

    def averaged(
        self,
        problem: Problem,  # noqa: ARG002 (most objectives have nothing to average)
        examples: tuple[Tensor, ...],
        x1: Tensor,  # noqa: ARG002
        condition: Tensor | None,  # noqa: ARG002
    ) -> tuple[Tensor, ...]:
        """Examples with the same expected loss and less noise, given the data and the conditions of them all."""
        return examples

    @abstractmethod
    def loss(self, problem: Problem, model: Conditioned, *examples: Tensor) -> Tensor:
        """The mean loss of a batch of examples."""

    def velocity(self, problem: Problem, model: Conditioned) -> Field:
        """The velocity field, for an objective that has one."""
        raise ValueError(
            f"A {type(model.net).__name__} trained with {type(self).__name__} in {type(problem.space).__name__} "
            "has no velocity field, so it has no inverse and no exact likelihood. Use sample, push or trajectory."
        )

    def trajectory(
        self, problem: Problem, model: Conditioned, x0: Tensor, times: list[float], sampling: Sampling
    ) -> Tensor:
        """The states at ``times``, shape ``(len(times), *x0.shape)``. By default, the flow of the velocity."""
        if sampling.noise != 0:
            raise ValueError(f"noise > 0 is not available with {self!r} in {problem.space!r}. Use noise=0.")
        field = self.velocity(problem, model)
        return trajectory(
            field, x0, times, steps=sampling.steps, method=sampling.method, space=problem.space, tol=TOLERANCE
        )

    def log_prob(self, problem: Problem, model: Conditioned, x1: Tensor, source: Any, probes: int | None) -> Tensor:
        """The log-density of each row of ``x1``. By default, by the change of variables along the velocity."""
        field = self.velocity(problem, model)
        return log_likelihood(field, x1, source, probes=probes, space=problem.space, tol=TOLERANCE / 10)
