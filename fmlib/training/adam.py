"""Adam, without the overhead of torch's optimiser classes."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from fmlib.model.recipe import BETAS


class Adam:
    """Takes the steps of ``torch.optim.AdamW``, by the same function.

    Torch's class imports its compiler at first use, which takes longer than a short ``fit``. docs/performance.md has
    the measurement.
    """

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        self.weights = list(weights)
        self.weight_decay = weight_decay
        if not 0 < lr < math.inf:
            raise ValueError(f"lr must be a positive number, such as 1e-3, not {lr!r}.")
        if not self.weights:
            raise ValueError("net has no parameters to train. Pass an nn.Module that has some.")
        self.param_groups = [{"lr": lr}]
        # The fused kernel reads each weight as one block of real numbers.
        self.fused = all(weight.is_contiguous() and weight.is_floating_point() for weight in self.weights)
        #: For each weight: the running means of its gradient and of its square, and the number of its steps.
        self.moments = [
            [torch.zeros_like(weight), torch.zeros_like(weight), self._count(weight)] for weight in self.weights
        ]
        #: All that a checkpoint must hold.
        self.state = self.moments

    def zero_grad(self) -> None:
        """Forget the gradients."""
        for weight in self.weights:
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        """Move each weight that has a gradient."""
        used = [(w, w.grad, *state) for w, state in zip(self.weights, self.moments, strict=True) if w.grad is not None]
        weights, gradients, means, squares, counts = map(list, zip(*used, strict=True))
        settings: dict[str, Any] = {"lr": self.param_groups[0]["lr"], "beta1": BETAS[0], "beta2": BETAS[1], "eps": 1e-8}
        settings |= {"weight_decay": 0.0, "amsgrad": False, "maximize": False, "fused": self.fused, "foreach": False}
        if self.weight_decay:  # Torch's function cannot do this in every version that fmlib supports.
            torch._foreach_mul_(weights, 1 - settings["lr"] * self.weight_decay)
        adam(weights, gradients, means, squares, [], counts, **settings)

    def load_state(self, saved: list[list[Tensor]]) -> None:
        """Take up a ``state`` that was saved."""
        for state, values in zip(self.state, saved, strict=True):
            for tensor, value in zip(state, values, strict=True):
                tensor.copy_(value)

    def _count(self, weight: Tensor) -> Tensor:
        return torch.zeros((), dtype=torch.float32, device=weight.device if self.fused else "cpu")
