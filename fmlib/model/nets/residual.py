"""The networks that correct a :class:`RegressionSkip`: one for rows of numbers, and one for sequences."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pad, silu

from fmlib.model.nets.regression_skip import VIEWS
from fmlib.tensors import require_count

#: The level of noise is shown as itself, and as the sines and cosines of these multiples of it.
FREQUENCIES = (0.5, 1.0, 2.0, 3.0)
#: Each block of a sequence's network looks this many times farther than the one before.
DILATION = 3


class ResidualMLP(nn.Module):
    """Gated residual blocks, for a point that is a row of numbers. Its output starts at zero.

    Args:
        dim: the number of coordinates of one point.
        hidden: the number of features.
        depth: the number of blocks.
        conditions: the number of columns of ``condition``.
        shared: the number of features of a small head that all coordinates share, or 0 for none.
    """

    def __init__(self, dim: int, *, hidden: int = 64, depth: int = 3, conditions: int = 0, shared: int = 0) -> None:
        super().__init__()
        require_count("depth", depth)
        self.dim = dim
        self.hidden = hidden
        self.depth = depth
        self.conditions = conditions
        self.shared = shared
        self.context = _Context(conditions, hidden)
        self.first = nn.Linear(VIEWS * dim, hidden)
        self.blocks = nn.Sequential(*(_Block(hidden) for _ in range(depth)))
        self.last = _zeroed(nn.Linear(hidden, 2 * dim))
        self.head = _SharedHead(dim, hidden, shared) if shared else None

    def forward(self, views: Tensor, level: Tensor, condition: Tensor) -> Tensor:
        """A shift and a gate for each coordinate."""
        h = _normalised(self.blocks(self.first(views.flatten(1)) + self.context(level, condition)))
        output = self.last(h).unflatten(1, (self.dim, 2))
        if self.head is not None:
            output = output + self.head(views.flatten(1, -2), h)
        return output.reshape(*views.shape[:-1], 2)


class SequenceNet(nn.Module):
    """Dilated convolutions along time, for a point of shape ``(time, channels)``. Its output starts at zero.

    All moments share the weights, so a pattern that is learnt at one serves at the others. There are as many blocks as
    it takes for each moment to see the whole sequence.

    Args:
        shape: the shape of one sequence.
        hidden: the number of features at each place.
        patch: this many steps of time become one place, which divides the cost by that number.
        conditions: the number of columns of ``condition``.
    """

    def __init__(self, shape: tuple[int, ...], *, hidden: int = 64, patch: int = 1, conditions: int = 0) -> None:
        super().__init__()
        require_count("patch", patch)
        self.shape = tuple(shape)
        self.hidden = hidden
        self.patch = patch
        self.conditions = conditions
        length, channels = shape
        places = math.ceil(length / patch)
        depth = max(3, math.ceil(math.log(2 * places - 1, DILATION)))
        self.context = _Context(conditions, hidden)
        self.first = nn.Linear(VIEWS * patch * channels, hidden)
        self.places = nn.Parameter(torch.zeros(places, hidden))
        self.blocks = nn.ModuleList(_DilatedBlock(hidden, DILATION**level) for level in range(depth))
        self.last = _zeroed(nn.Linear(hidden, 2 * patch * channels))

    def forward(self, views: Tensor, level: Tensor, condition: Tensor) -> Tensor:
        """A shift and a gate for each channel at each moment."""
        length, channels = self.shape
        patches = pad(views.flatten(2), (0, 0, 0, -length % self.patch)).unflatten(1, (-1, self.patch)).flatten(2)
        context = self.context(level, condition)[:, None]
        h = self.first(patches) + self.places + context
        for block in self.blocks:
            h = block(h, context)
        return self.last(_normalised(h)).unflatten(2, (self.patch, channels, 2)).flatten(1, 2)[:, :length]


class _Context(nn.Module):
    """Features of the level of noise and of the condition."""

    frequencies: Tensor

    def __init__(self, conditions: int, width: int) -> None:
        super().__init__()
        self.register_buffer("frequencies", torch.tensor(FREQUENCIES), persistent=False)
        self.of_level = nn.Linear(1 + 2 * len(FREQUENCIES), width)
        self.of_condition = nn.Sequential(nn.Linear(conditions, width), _Block(width)) if conditions else None

    def forward(self, level: Tensor, condition: Tensor) -> Tensor:
        angles = level * self.frequencies
        h = self.of_level(torch.cat([level / 3, angles.sin(), angles.cos()], 1))
        return h if self.of_condition is None else h + self.of_condition(condition)


class _SharedHead(nn.Module):
    """Treats each coordinate by itself, with the same weights. So what one shows of a bound is learnt for all."""

    def __init__(self, dim: int, hidden: int, width: int) -> None:
        super().__init__()
        self.of_views = nn.Linear(VIEWS, 2 * width)
        self.of_row = nn.Linear(hidden, 2 * width)
        self.offsets = nn.Parameter(torch.zeros(dim * 2 * width))  # Flat, so that the optimiser does not rotate them.
        self.middle = nn.Linear(width, 2 * width)
        self.last = _zeroed(nn.Linear(width, 2))

    def forward(self, views: Tensor, row: Tensor) -> Tensor:
        offsets = self.offsets.view(views.shape[1], -1)
        h = gated(self.of_views(views) + self.of_row(row)[:, None] + offsets)
        h = h + gated(self.middle(_normalised(h)))
        return self.last(_normalised(h))


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.before = nn.Linear(width, 2 * width)
        self.after = nn.Linear(width, width)

    def forward(self, h: Tensor) -> Tensor:
        return h + self.after(gated(self.before(_normalised(h))))


class _DilatedBlock(nn.Module):
    """Shows each place the two that lie ``reach`` places away, the mean of all, and the context."""

    def __init__(self, width: int, reach: int) -> None:
        super().__init__()
        self.reach = reach
        self.near = nn.Linear(3 * width, 2 * width)
        self.whole = nn.Linear(2 * width, 2 * width)
        self.after = nn.Linear(width, width)

    def forward(self, h: Tensor, context: Tensor) -> Tensor:
        z = _normalised(h)
        padded = pad(z, (0, 0, self.reach, self.reach))
        near = self.near(torch.cat([padded[:, : z.shape[1]], z, padded[:, 2 * self.reach :]], 2))
        whole = self.whole(torch.cat([z.mean(1, keepdim=True), context], 2))
        return h + self.after(gated(near + whole))


def gated(h: Tensor, dim: int = -1) -> Tensor:
    """Half of the features, times the SiLU of the other half. Products are what sums learn most slowly."""
    switch, value = h.chunk(2, dim)
    return silu(switch) * value


def _normalised(h: Tensor) -> Tensor:
    return layer_norm(h, h.shape[-1:])


def _zeroed(layer: nn.Linear) -> nn.Linear:
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
