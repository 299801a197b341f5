"""A generative model on tensors."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn

from fmlib.model.conditions import NO_LABEL, Conditioned, LabelEncoder
from fmlib.model.objectives.base import Objective, Sampling
from fmlib.model.objectives.unmasking import reveal
from fmlib.model.problem import Problem
from fmlib.model.recipe import LABEL_DROPOUT
from fmlib.solvers.inpainting import FilterSettings, particle_filter
from fmlib.tensors import Time, keep_memory, move, times_for

#: On a CPU, this many small rows at a time spread the cost of torch's calls, and their activations reuse one memory.
CHUNK_ROWS = 4096
#: Each token becomes as many activations as a small row does, so on a CPU a chunk holds at most this many.
CHUNK_TOKENS = 2**14
#: The same for the steps of time in sequences.
CHUNK_STEPS = 2**16
#: No chunk holds more numbers than this, on any device, which bounds the memory that sampling needs.
CHUNK_NUMBERS = 2**18
#: The same for the rows' conditions, which are wide when there are many classes.
CHUNK_CONDITIONS = 2**22


class Examples(NamedTuple):
    """A batch to train on: the ``codes`` of its labels, if any, and the ``tensors`` that the objective's loss needs."""

    codes: Tensor | None
    tensors: tuple[Tensor, ...]

    def split(self, size: int) -> list["Examples"]:
        """The examples in batches of ``size``."""
        batches = list(zip(*(tensor.split(size) for tensor in self.tensors), strict=True))
        codes = [None] * len(batches) if self.codes is None else self.codes.split(size)
        return [Examples(*batch) for batch in zip(codes, batches, strict=True)]


class Model(nn.Module):
    """A network, with all that says what its output means. It is ``flow.model``.

    It works on tensors in its own coordinates, which ``flow.schema`` converts to and from, and labels reach it as the
    schema's ``codes``. It is differentiable in its weights, so you can train it in a loop of your own.

    Args:
        net: the network.
        problem: the space, the path and the source.
        objective: what the network predicts, and how that moves a sample.
        encoder: turns codes into the network's condition. A model without labels has none.

    Example:
        >>> from fmlib import fit
        >>> data = torch.randn(500, 2)
        >>> flow = fit(data, steps=1)
        >>> x1 = flow.schema.encode(data).x
        >>> optimiser = torch.optim.SGD(flow.model.parameters(), lr=0.01)
        >>> for batch in x1.split(100):
        ...     optimiser.zero_grad()
        ...     flow.model.loss(batch).backward()
        ...     optimiser.step()
    """

    def __init__(
        self, net: nn.Module, problem: Problem, objective: Objective, encoder: LabelEncoder | None = None
    ) -> None:
        super().__init__()
        objective.validate(problem)
        self.net = net
        self.problem = problem
        self.objective = objective
        self.encoder = encoder
        self.training = net.training

    def loss(
        self, x1: Tensor, codes: Tensor | None = None, *, x0: Tensor | None = None, t: Tensor | None = None
    ) -> Tensor:
        """The training loss of a batch.

        Args:
            x1: the data, shape ``(n, *event)``.
            codes: their labels. A tenth are hidden, so that the model also learns to do without them.
            x0: the source point of each row. By default they are drawn independently.
            t: the time of each row. By default they are drawn uniformly.
        """
        if x0 is None and not self.problem.independent:
            raise ValueError("This model learns from chosen pairs, such as optimal ones. Pass each row's x0= too.")
        if (codes is None) != (self.encoder is None):
            raise ValueError("Pass codes (from schema.encode) if the model has labels, and not otherwise.")
        t = torch.rand(len(x1)) if t is None else t
        if x0 is not None:  # Averaging assumes independent pairs, and these may not be.
            return self(self.examples(x0, x1, t, self.hide_some(codes), averaged=False))
        return self(self.examples(self.problem.draw_source(len(x1)), x1, t, self.hide_some(codes)))

    def forward(self, examples: Examples) -> Tensor:
        """The loss of a batch of :meth:`examples`."""
        return self.objective.loss(self.problem, self.conditioned(examples.codes), *examples.tensors)

    def examples(
        self, x0: Tensor, x1: Tensor, t: Tensor, codes: Tensor | None = None, *, averaged: bool = True
    ) -> Examples:
        """All of the loss that does not depend on the network. It is quicker to make this for many batches at once."""
        x0, x1 = self.points(x0), self.points(x1)
        t = self.place(t)
        tensors = self.objective.examples(self.problem, x0, x1, t)
        return Examples(codes, self.objective.averaged(self.problem, tensors, x1, codes) if averaged else tensors)

    def hide_some(self, codes: Tensor | None) -> Tensor | None:
        """The ``codes``, with a random share of the rows shown without their labels."""
        if codes is None or self.encoder is None or not self.encoder.optional:
            return codes
        hidden = torch.rand(len(codes), 1, device=codes.device) < LABEL_DROPOUT
        return codes.masked_fill(hidden, NO_LABEL)

    def sample_source(self, n: int, generator: Generator | None = None) -> Tensor:
        """``n`` points of the source."""
        return self.place(self.problem.draw_source(n, generator))

    def sample(
        self, n: int, codes: Tensor | None = None, guidance: float = 1.0, sampling: Sampling | None = None
    ) -> Tensor:
        """``n`` new points."""
        sampling = replace(sampling or Sampling(), fresh=True)
        return self.trajectory(self.sample_source(n, sampling.generator), [0.0, 1.0], codes, guidance, sampling)[-1]

    def trajectory(
        self,
        x0: Tensor,
        times: list[float],
        codes: Tensor | None = None,
        guidance: float = 1.0,
        sampling: Sampling | None = None,
    ) -> Tensor:
        """The states at ``times``, shape ``(len(times), *x0.shape)``, where ``x0`` is the state at ``times[0]``."""
        x0 = self.points(x0)

        def follow(model: Conditioned, chunk: slice) -> Tensor:
            return self.objective.trajectory(self.problem, model, x0[chunk], times, sampling or Sampling())

        return torch.cat(self._in_chunks(follow, x0, codes, guidance), 1)

    def velocity(self, x: Tensor, t: Time, codes: Tensor | None = None, guidance: float = 1.0) -> Tensor:
        """The velocity field at the points ``x``, whatever the network itself predicts."""
        x = self.points(x)
        times = times_for(x, t).to(x.dtype)

        def velocity(model: Conditioned, chunk: slice) -> Tensor:
            return self.objective.velocity(self.problem, model)(x[chunk], times[chunk])

        return torch.cat(self._in_chunks(velocity, x, codes, guidance))

    def log_prob(
        self, x1: Tensor, codes: Tensor | None = None, probes: int | None = None, tol: float | None = None
    ) -> Tensor:
        """The log-density of each row of ``x1``, in the model's coordinates."""
        if tol is not None and not self.problem.space.continuous:
            raise ValueError(
                "tol= is for an adaptive ODE solver, and tokens or a table's cells use none. Leave it out."
            )
        x1 = self.points(x1)

        def log_prob(model: Conditioned, chunk: slice) -> Tensor:
            if tol is not None:
                return self.objective.careful_log_prob(self.problem, model, x1[chunk], probes, tol)
            return self.objective.log_prob(self.problem, model, x1[chunk], self.problem.source, probes)

        return torch.cat(self._in_chunks(log_prob, x1, codes))

    def inpaint(self, x1: Tensor, observed: Tensor, codes: Tensor | None, settings: FilterSettings) -> Tensor:
        """A draw of each row, given its ``observed`` cells. See :func:`fmlib.inpaint_field`."""
        self.problem.require_gaussian("Inpainting")
        x1 = self.points(x1)

        def fill(model: Conditioned, chunk: slice) -> Tensor:
            velocity = lambda index: self.objective.velocity(self.problem, model.take(index))
            return particle_filter(velocity, self.problem.path, x1[chunk], observed[chunk], settings)

        return torch.cat(self._in_chunks(fill, x1, codes))

    def reveal(self, x: Tensor, codes: Tensor | None, generator: Generator | None) -> Tensor:
        """A table's tokens ``x``, with a value drawn for each mask."""
        x = self.points(x)

        def fill(model: Conditioned, chunk: slice) -> Tensor:
            return reveal(self.problem, model, x[chunk], generator, gaps=False)

        return torch.cat(self._in_chunks(fill, x, codes))

    def conditioned(self, codes: Tensor | None, guidance: float = 1.0) -> Conditioned:
        """The network, with the condition of these ``codes`` attached."""
        if self.encoder is None or codes is None:
            return Conditioned(self.net)
        return Conditioned(self.net, self.encoder(self.place(codes)), guidance)

    def points(self, x: Tensor) -> Tensor:
        """``x`` as points of the space, ready for the network."""
        return self.place(self.problem.space.points(x))

    def place(self, x: Tensor) -> Tensor:
        """``x`` on the network's device and, if it holds floats, in the network's precision."""
        weight = next(self.net.parameters())
        return move(x, weight.device, weight.dtype.to_real() if x.is_floating_point() else x.dtype)

    def _in_chunks(
        self, job: Callable[[Conditioned, slice], Tensor], x: Tensor, codes: Tensor | None, guidance: float = 1.0
    ) -> list[Tensor]:
        """Run ``job`` on a few rows of ``x`` at a time."""
        if codes is None and guidance != 1:
            raise ValueError("guidance pushes samples towards a label. Pass labels= too, or leave guidance out.")
        if self.encoder is not None and (codes is None or guidance != 1):
            hidden = self.encoder.hidden(len(x))  # Refused by a model that cannot do without its labels.
            codes = hidden if codes is None else codes
        keep_memory()
        size = self._chunk_size(x)
        chunks = [slice(start, start + size) for start in range(0, max(len(x), 1), size)]
        return [job(self.conditioned(None if codes is None else codes[chunk], guidance), chunk) for chunk in chunks]

    def _chunk_size(self, x: Tensor) -> int:
        limits = [CHUNK_NUMBERS // self.problem.dim, CHUNK_CONDITIONS // max(self.problem.conditions, 1)]
        if x.is_cpu:
            limits.append(CHUNK_ROWS)
        if x.is_cpu and x.ndim == 3:
            limits.append(CHUNK_STEPS // x.shape[1])
        if x.is_cpu and self.problem.space.token_by_token:
            limits.append(CHUNK_TOKENS // self.problem.dim)
        return max(1, min(limits))
