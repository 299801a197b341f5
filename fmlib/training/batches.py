"""From a stream of data to batches of examples: each row gets a source point and a time."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fmlib.couplings import Coupling
from fmlib.distributions.sampling import draw_from
from fmlib.model import recipe
from fmlib.model.conditions import LabelEncoder
from fmlib.model.model import Examples, Model
from fmlib.model.problem import Problem
from fmlib.tensors import move, number_rows, require_count
from fmlib.training.streams import Stream, Table

#: Examples are made about this many numbers at a time, because a small batch costs mostly overhead.
BLOCK = 2**14
#: Labels seldom repeat if at least this share of them is distinct.
MOSTLY_DISTINCT = 0.9


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to train: the arguments of :func:`fmlib.fit` with these names.

    Attributes:
        validation: the user's own held-out rows.
        hide_labels: whether a share of the labels is hidden at random.
        decay_weights: whether the recipe's weight decay applies. It would erase what a trained network knows.
        rotate_gradients: whether the optimiser is :class:`~fmlib.training.soap.Soap`, and not plain Adam.
    """

    steps: int | None
    batch_size: int
    lr: float | None
    times: Any = None
    coupling: Coupling | None = None
    validation: Table | None = field(default=None, repr=False)
    hide_labels: bool = True
    decay_weights: bool = field(default=True, repr=False)
    rotate_gradients: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        require_count("batch_size", self.batch_size)
        if self.steps is not None:
            require_count("steps", self.steps)

    @property
    def paired_rows(self) -> int:
        """The number of rows that the coupling sees at a time."""
        return getattr(self.coupling, "batch_size", None) or self.batch_size


class Pairs(NamedTuple):
    """Source points ``x0``, their data ``x1``, and the ``codes`` of its labels, if any."""

    x0: Tensor
    x1: Tensor
    codes: Tensor | None


def draw_pairs(data: Stream, n: int, problem: Problem, encoder: LabelEncoder | None, settings: Settings) -> Pairs:
    """``n`` pairs, as the coupling chooses them."""
    size = settings.paired_rows
    whole_batches = n + -n % size
    rows = data.draw(n if settings.coupling is None else whole_batches)
    x0 = problem.draw_source(len(rows.x1)) if rows.x0 is None else rows.x0
    x0 = move(x0, rows.x1.device, rows.x1.dtype)
    if settings.coupling is not None:
        partners = []
        for batch in torch.arange(len(x0)).split(size):
            labels = None if encoder is None or rows.codes is None else encoder.for_pairing(rows.codes[batch])
            chosen = settings.coupling(x0[batch], rows.x1[batch], labels, problem.space.pairing_cost())
            partners.append(batch[torch.as_tensor(chosen).cpu()])
        rows = rows.take(torch.cat(partners)[:n])
    return Pairs(x0[:n], rows.x1, rows.codes)


def draw_times(batches: int, settings: Settings) -> Tensor:
    """The times of several batches, end to end."""
    size = settings.batch_size
    if settings.times is None:
        # One time from each of `size` equal intervals is uniform, with less variance than independent draws. The
        # intervals come in a random order, in case the rows do not.
        return ((torch.randperm(size) + torch.rand(batches, size)) / size).flatten()
    t = draw_from(settings.times, batches * size).flatten()
    if len(t) != batches * size or t.min() < 0 or t.max() > 1:
        raise ValueError("times must draw single numbers between 0 and 1, as torch.distributions.Beta does.")
    return t


@dataclass(frozen=True)
class Batches:
    """Makes the ``model``'s examples from the ``data``."""

    model: Model
    data: Stream
    settings: Settings

    def block(self) -> list[Examples]:
        """The next few batches."""
        size = self.settings.batch_size
        count = max(1, BLOCK // (self.model.problem.dim * size), self.settings.paired_rows // size)
        return self.examples(count).split(size)

    def fixed(self) -> list[Examples]:
        """Enough examples to measure a loss on. Large points go a batch at a time, to bound the memory."""
        problem = self.model.problem
        size = self.settings.batch_size
        examples = self.examples(recipe.held_out_examples(problem.dim, size) // size + 1)
        return [examples] if problem.dim + problem.conditions <= 64 else examples.split(size)

    @torch.no_grad()
    def examples(self, batches: int) -> Examples:
        """The examples of several batches, end to end."""
        model = self.model
        with torch.device("cpu"):
            x0, x1, codes = draw_pairs(
                self.data, batches * self.settings.batch_size, model.problem, model.encoder, self.settings
            )
            t = draw_times(batches, self.settings)
        averaged = codes is None or not model.problem.continuous_labels or _often_repeat(codes)
        shown = model.hide_some(codes) if self.settings.hide_labels else codes
        return model.examples(x0, x1, t, shown, averaged=averaged)


def _often_repeat(codes: Tensor) -> bool:
    """Whether averaging is worth its cost. A row is averaged only with those that have the same label."""
    group = codes[: recipe.AVERAGED_ROWS]
    return int(number_rows(group).max()) < MOSTLY_DISTINCT * len(group)
