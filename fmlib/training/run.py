"""One run of the training loop, which can be stopped and taken up again."""

import copy
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import islice
from statistics import median
from typing import Any

import torch
from torch import Tensor, nn

from fmlib.model import recipe
from fmlib.training import parallel
from fmlib.training.adam import Adam
from fmlib.training.loop import train
from fmlib.training.stopping import EarlyStopping


class Run:
    """Trains ``model``, whose ``forward`` is the loss of a batch, for at most ``steps``.

    Args:
        model: it is changed in place.
        draw_block: gives the next few batches. It may sample from the model.
        steps: the learning rate falls to zero over this many.
        lr: the peak learning rate.
        stopping: if given, it may end the run early, and it keeps the best weights.
        weight_decay: as in AdamW.
        optimiser: its class.
    """

    def __init__(
        self,
        model: nn.Module,
        draw_block: Callable[[], Sequence[Any]],
        steps: int,
        lr: float,
        stopping: EarlyStopping | None = None,
        weight_decay: float = 0.0,
        optimiser: type[Adam] = Adam,
    ) -> None:
        self.model = model
        self.draw_block = draw_block
        self.steps = steps
        self.lr = lr
        self.stopping = stopping
        self.optimiser = optimiser(model.parameters(), lr, weight_decay)
        self.losses: list[float] = []
        self._shared = parallel.share(model)
        large = recipe.count_weights(model) >= recipe.MIXED_PRECISION_WEIGHTS
        self._mixed_precision = large and next(model.parameters()).is_cuda and torch.cuda.is_bf16_supported(False)

    @property
    def step(self) -> int:
        """The number of steps taken."""
        return len(self.losses)

    @property
    def finished(self) -> bool:
        """Whether there are no more steps to take."""
        return self.step >= self.steps or (self.stopping is not None and self.stopping.should_stop(self.step))

    def best(self) -> tuple[dict[str, Tensor], int]:
        """The best weights so far, and the step that they are from."""
        if self.stopping is None:
            return self.model.state_dict(), self.step
        return self.stopping.best, self.stopping.best_step

    def train_block(self) -> None:
        """Train on one block of batches. Between blocks no examples are waiting, so the run can be saved."""
        block = self.draw_block()
        steps = train(
            self._shared, self._loss, block, steps=self.steps, lr=self.lr, optimiser=self.optimiser, start=self.step
        )
        for step, loss in islice(steps, len(block)):
            self.losses.append(loss)
            if self.stopping is not None:
                self.stopping.update(step)
            if self.finished:
                break
        if self.step >= recipe.DIVERGED_STEPS or self.finished:
            self._require_stable()

    def extended(self, draw_block: Callable[[], Sequence[Any]], steps: int) -> "Run":
        """A run that takes so many more ``steps`` from the best weights, at the low rates that end a run that long."""
        self.model.load_state_dict(self.best()[0])
        run = copy.copy(self)
        run.draw_block = draw_block
        run.steps = self.step + steps
        run.stopping = None
        run.losses = list(self.losses)
        return run

    def state_dict(self) -> dict[str, Any]:
        """All that changes during the run."""
        return {
            "model": self.model.state_dict(),
            "optimiser": self.optimiser.state,
            "stopping": None if self.stopping is None else self.stopping.state_dict(),
            "losses": torch.tensor(self.losses, device="cpu"),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take up where :meth:`state_dict` was called."""
        self.model.load_state_dict(state["model"])
        self.optimiser.load_state(state["optimiser"])
        self.losses = state["losses"].tolist()
        if self.stopping is not None:
            self.stopping.load_state_dict(state["stopping"])

    def _loss(self, model: nn.Module, batch: Any) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16) if self._mixed_precision else nullcontext():
            return model(batch)

    def _require_stable(self) -> None:
        first = self.losses[0]
        recent = median(self.losses[-recipe.DIVERGED_STEPS :])
        diverged = recent > recipe.DIVERGED * (abs(first) + 1)  # Some losses start near zero, or below it.
        if diverged or (self.finished and not all(weight.isfinite().all() for weight in self.model.parameters())):
            raise FloatingPointError(
                f"Training diverged: the loss went from {first:.3g} to {self.losses[-1]:.3g} in {self.step} steps. "
                f"Try a smaller lr than {self.lr:g}."
            )
