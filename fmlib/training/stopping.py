"""Deciding when to stop: rows that training never sees choose the best weights."""

import copy
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from torch import nn

from fmlib.model import recipe
from fmlib.training import parallel


@torch.no_grad()
def mean_loss(model: nn.Module, batches: Sequence[Any]) -> float:
    """The loss of fixed batches. A loss that draws random numbers gets the same ones each time."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return float(torch.stack([model(batch) for batch in batches]).mean())


class EarlyStopping:
    """Keeps a running average of a model's weights, and remembers the average with the lowest loss on ``held_out``.

    Averaging removes the jitter of a high learning rate, so that a model stopped early is as good as an annealed one.
    """

    def __init__(self, model: nn.Module, held_out: Sequence[Any]) -> None:
        self.model = model
        self.held_out = held_out
        self.average = copy.deepcopy(model).eval()
        self.best = copy.deepcopy(model.state_dict())
        self.losses = [self._held_out_loss()]
        self.best_step = 0
        self.min_steps = recipe.min_steps(model)

    def update(self, step: int) -> None:
        """Take note of the model after ``step``."""
        if step % recipe.AVERAGE_EVERY == 0:
            for mean, now in zip(self.average.state_dict().values(), self.model.state_dict().values(), strict=True):
                if mean.is_floating_point() or mean.is_complex():
                    mean.lerp_(now, recipe.average_weight(step))
                else:
                    mean.copy_(now)
        if step % recipe.MEASURE_EVERY == 0:
            loss = self._held_out_loss()
            if loss < min(self.losses):
                self.best = copy.deepcopy(self.average.state_dict())
                self.best_step = step
            self.losses.append(loss)

    def should_stop(self, step: int) -> bool:
        """Whether the best step lies so far back that a better one is unlikely."""
        return step >= max(self.min_steps, recipe.last_step(self.best_step))

    def state_dict(self) -> dict[str, Any]:
        """All that changes during training."""
        return {"average": self.average.state_dict(), "best": self.best, "losses": self.losses, "step": self.best_step}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take up where :meth:`state_dict` was called."""
        self.average.load_state_dict(state["average"])
        self.best = state["best"]
        self.losses = state["losses"]
        self.best_step = state["step"]

    def _held_out_loss(self) -> float:
        return fmean(parallel.gather(mean_loss(self.average, self.held_out)))
