"""Adam along the principal axes of each layer's gradients: SOAP (Vyas et al., 2024, arXiv:2409.11321).

Adam gives each weight its own rate, which helps only if the steep and the flat directions of the loss are those of
single weights. In a layer whose inputs are correlated they are not. So each matrix's gradient is rotated to the axes
along which its rows and its columns vary most, Adam takes its step there, and the step is rotated back.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from fmlib.training.adam import Adam

#: A longer side of a matrix is not rotated, since finding its axes would cost more than it saves.
MAX_SIDE = 160
#: The share of a covariance that each step keeps.
MEMORY = 0.97
#: The axes are found again at this interval, and a few times before the first has passed.
REFRESH_EVERY = 40
EARLY_REFRESHES = (3, 10, 20)


class Soap(Adam):
    """Adam, in which each matrix among the ``weights`` is rotated."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        weights = list(weights)
        self.matrices = [_Matrix(weight) for weight in weights if weight.ndim == 2]
        others = [weight for weight in weights if weight.ndim != 2]
        super().__init__([*(matrix.change for matrix in self.matrices), *others], lr, weight_decay)
        self.state = self.moments + [[side.covariance, side.axes] for each in self.matrices for side in each.sides]

    def zero_grad(self) -> None:
        """Forget the gradients."""
        super().zero_grad()
        for matrix in self.matrices:
            matrix.weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        """Move each weight that has a gradient."""
        for matrix, (mean, square, count) in zip(self.matrices, self.moments, strict=False):
            steps = int(count)
            if steps in EARLY_REFRESHES or (steps and steps % REFRESH_EVERY == 0):
                for side in matrix.sides:
                    side.refresh(mean, square)
            matrix.rotate_gradient()
        super().step()
        for matrix in self.matrices:
            matrix.move(kept=1 - self.param_groups[0]["lr"] * self.weight_decay)


class _Matrix:
    """A ``weight`` with two axes. Adam sees only its ``change``, which is in rotated coordinates."""

    def __init__(self, weight: Tensor) -> None:
        self.weight = weight
        self.change = torch.zeros_like(weight)
        self.sides = [_Side(weight, dim) for dim, size in enumerate(weight.shape) if 1 < size <= MAX_SIDE]

    def rotate_gradient(self) -> None:
        gradient = self.weight.grad
        if gradient is None:
            return
        rotated = gradient
        for side in self.sides:
            side.observe(gradient)
            rotated = side.multiply(rotated, side.axes)
        self.change.grad = rotated

    def move(self, kept: float) -> None:
        if self.change.grad is None:
            return
        change = self.change
        for side in self.sides:
            change = side.multiply(change, side.axes.T)
        torch.add(change, self.weight, alpha=kept, out=self.weight)
        self.change.zero_()


class _Side:
    """The ``covariance`` of a gradient's rows (``dim`` 0) or its columns (1), and its principal ``axes``."""

    def __init__(self, weight: Tensor, dim: int) -> None:
        self.dim = dim
        self.axes = torch.eye(weight.shape[dim], dtype=weight.dtype, device=weight.device)
        self.covariance = torch.zeros_like(self.axes)

    def observe(self, gradient: Tensor) -> None:
        vectors = gradient.T if self.dim else gradient
        self.covariance.addmm_(vectors, vectors.T, beta=MEMORY)

    def multiply(self, matrix: Tensor, axes: Tensor) -> Tensor:
        """The components of ``matrix``, on this side, along the columns of ``axes``."""
        return matrix @ axes if self.dim else axes.T @ matrix

    def refresh(self, mean: Tensor, square: Tensor) -> None:
        """Find the axes again, and carry Adam's running ``mean`` and ``square`` of the gradient over to them."""
        covariance = self.covariance.cpu().double().nan_to_num(0, 0, 0)  # The loop reports a run that has diverged.
        axes = torch.linalg.eigh(covariance).eigenvectors.to(self.axes)
        turn = self.axes.T @ axes
        mean.copy_(self.multiply(mean, turn))
        square.copy_(self.multiply(square, turn.square()))
        self.axes.copy_(axes)
