"""Deciding when to stop: rows that training never sees choose the best weights."""

import copy
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from fmlib.data.streams import Batch
from fmlib.tensors import number_rows

#: This share of the rows is held out, up to ``MAX_HELD_OUT`` of them.
SHARE = 0.15
MAX_HELD_OUT = 2000
#: In a table of up to ``FEW_ROWS``, that share is too few to judge by, so ``FOLDS`` trial networks take turns.
#: That costs several runs, which is affordable for a network of at most ``FEW_WEIGHTS``.
FEW_ROWS = 600
FEW_WEIGHTS = 100_000
FOLDS = 3
#: The held-out loss is measured at this interval, in steps.
EVERY = 50


def splits(rows: Batch, classes: Tensor | None, *, folds: bool) -> list[tuple[Batch, Batch]]:
    """Random training rows and held-out rows: one such split, or ``FOLDS`` that hold every row out once.

    Every class keeps a row for training, and copies of a row stay together. A split with an empty side is left out.
    """
    group = number_rows(rows.x1)  # A copy of a row on each side would reward learning it by heart.
    distinct = int(group.max()) + 1
    place = torch.randperm(distinct)[group]
    size = min(math.ceil(SHARE * distinct), MAX_HELD_OUT)
    masks = [place % FOLDS == fold for fold in range(FOLDS)] if folds else [place < size]
    if classes is not None:
        masks = [held & torch.isin(classes, classes[~held]) for held in masks]
    return [(rows.take(~held), rows.take(held)) for held in masks if held.any() and not held.all()]


class EarlyStopping:
    """Keeps a running average of the weights, and remembers the average with the lowest held-out loss.

    Averaging removes the jitter of a high learning rate, so that a model stopped early is as good as an annealed one.
    """

    def __init__(self, net: nn.Module, held_out_loss: Callable[[nn.Module], float]) -> None:
        self.net, self.held_out_loss = net, held_out_loss
        self.average = copy.deepcopy(net).eval()
        self.best = copy.deepcopy(net.state_dict())
        self.best_loss, self.best_step = held_out_loss(self.average), 0

    def should_stop(self, step: int) -> bool:
        """Take note of a step. Stop once training has run half as long again as the best step, and 200 steps more."""
        if step % 5 == 0:
            weight = max(0.02, 1 / (1 + step / 40))  # The average spans about the last eighth of the steps so far.
            for mean, now in zip(self.average.state_dict().values(), self.net.state_dict().values(), strict=True):
                mean.lerp_(now, weight) if mean.is_floating_point() else mean.copy_(now)
        if step % EVERY == 0 and (loss := self.held_out_loss(self.average)) < self.best_loss:
            self.best, self.best_loss, self.best_step = copy.deepcopy(self.average.state_dict()), loss, step
        return step >= 1.5 * self.best_step + 200

    def state_dict(self) -> dict[str, Any]:
        """All that changes during training."""
        return {"average": self.average.state_dict(), "best": self.best, "loss": self.best_loss, "step": self.best_step}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take up where :meth:`state_dict` was called."""
        self.average.load_state_dict(state["average"])
        self.best, self.best_loss, self.best_step = state["best"], state["loss"], state["step"]
