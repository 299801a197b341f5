"""The adaptive solver: Dormand-Prince 5(4), from torchdiffeq."""

import torch
from torch import Tensor

from fmlib.tensors import Field, rows

#: A field that needs more steps than this between two requested times is refused rather than waited for.
MAX_STEPS = 10_000


class _Stages:
    """The field as torchdiffeq calls it. The first call of each step is for the stage that has no weight."""

    def __init__(self, field: Field, scout: Field) -> None:
        self.field, self.scout, self.next = field, scout, field

    def callback_step(self, *_: Tensor) -> None:
        self.next = self.scout

    def __call__(self, t: Tensor, x: Tensor) -> Tensor:
        field, self.next = self.next, self.field
        return field(x, t.detach().expand(len(x)))


def adaptive_trajectory(field: Field, scout: Field, x0: Tensor, times: list[float], tol: float) -> Tensor:
    """The states at ``times``. Each step's estimated error is at most ``tol * (1 + |x|)`` in every row."""
    from torchdiffeq import odeint

    if not 0 < tol < 1:
        raise ValueError(f"tol must lie between 0 and 1, such as 1e-6, not {tol!r}.")
    distinct = {t: i for i, t in enumerate(dict.fromkeys(times))}
    if len(distinct) == 1 or not x0.numel():
        return torch.stack([x0] * len(times))
    clock = torch.float32 if x0.device.type == "mps" else torch.float64
    grid = torch.tensor(list(distinct), dtype=clock, device=x0.device)
    options = {
        # Without these two, torchdiffeq calls the field beyond the last time.
        "step_t": grid[-1:],
        "first_step": abs(times[-1] - times[0]) / 20,
        # The worst row decides, so that a row's accuracy does not depend on the rest of the batch.
        "norm": lambda error: rows(error.detach()).square().mean(1).max().sqrt(),
        # Below the usual 0.9. Fewer steps are thrown away, and on learned fields the same work gives a smaller error.
        "safety": 0.7,
        "max_num_steps": MAX_STEPS,
        "dtype": clock,
    }
    try:
        states: Tensor = odeint(_Stages(field, scout), x0, grid, rtol=tol, atol=tol, options=options)
    except AssertionError as error:
        if not str(error).startswith(("underflow in dt", "non-finite values", "max_num_steps")):
            raise
        raise FloatingPointError(
            "The adaptive solver cannot go on: the field is NaN, infinite or too abrupt somewhere on the way. "
            "Check the field and the starting points, or pass steps= to take fixed steps."
        ) from None
    return states[[distinct[t] for t in times]]
