"""The record of how a model's training went."""

from dataclasses import dataclass

from torch import Tensor

from fmlib.model import recipe

#: Why training may have stopped.
REASONS = {
    "steps": "it had taken the steps that were asked for",
    "held out": "the loss on held-out rows had stopped falling",
    "trials": "in trial runs, the loss on held-out rows was least after that many",
    "cap": "it had reached its cap, and the loss on held-out rows had levelled off",
    "improving": "it had reached its cap, while the loss on held-out rows was still falling",
    "unjudged": "it had reached its cap, with no rows held out",
    "callback": "the callback asked it to",
    "unfinished": "it was saved before its end",
}


@dataclass(frozen=True)
class History:
    """How training went. It is ``flow.history``.

    Attributes:
        steps: how many were taken. The weights that were kept may be from an earlier one.
        stopped: why, as a key of ``REASONS``.
        held_out: the loss on held-out rows, before training and after every 50 steps. It is empty if there were none.
    """

    steps: int
    stopped: str
    held_out: Tensor

    @property
    def held_out_steps(self) -> range:
        """The steps at which ``held_out`` was measured."""
        return range(0, recipe.MEASURE_EVERY * len(self.held_out), recipe.MEASURE_EVERY)

    def __str__(self) -> str:
        return f"Training stopped after {self.steps:,} steps, because {REASONS[self.stopped]}."


def still_improving(held_out: list[float]) -> bool:
    """Whether the last third of a run brought so much of its gain that a longer one would bring more."""
    gain = held_out[0] - min(held_out)
    late_gain = min(held_out[: 2 * len(held_out) // 3 + 1]) - min(held_out)
    return late_gain > max(recipe.LATE_GAIN * gain, recipe.LATE_SHARE * abs(min(held_out)))
