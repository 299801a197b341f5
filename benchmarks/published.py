"""Cheng and Schwing (2025), arXiv:2503.10636, Figure 1: eight Gaussians to two moons, squared W₂ on 10,000 points."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

import fmlib as fm
from benchmarks.targets import eight_gaussians
from benchmarks.timing import Row, duration, timed

POINTS = 10_000
#: The paper takes 20,000 steps, with the same batches of 256 and OT batches of 1,024.
STEPS = 1500
#: The floor and the figures to beat are near the sampling error, so each is the mean of this many draws.
DRAWS = 10


class Setting(NamedTuple):
    """A row of the paper's table. The rows that are not ``to_beat`` show what goes wrong without the right pairs."""

    name: str
    conditional: bool
    coupling: str | fm.OTCoupling
    one_step: float
    adaptive: float
    to_beat: bool


SETTINGS = [
    Setting("unconditional, independent", False, "independent", 6.232, 0.120, False),
    Setting("unconditional, OT", False, fm.OTCoupling(1024), 0.072, 0.050, True),
    Setting("conditional, independent", True, "independent", 2.573, 0.059, False),
    Setting("conditional, OT ignoring labels", True, fm.OTCoupling(1024, respect_labels=False), 0.483, 0.462, False),
    Setting("conditional, OT respecting labels", True, fm.OTCoupling(1024), 0.048, 0.018, True),
]


def rows() -> Iterator[Row]:
    """Train each setting, and measure it on fresh points. The run fails if a figure to beat is not even matched."""
    torch.manual_seed(0)
    source, moons = eight_gaussians(), fm.datasets.Moons()
    data, classes = moons.sample_labelled(256 * STEPS)
    floor = torch.tensor([_distance(moons.sample(POINTS)) for _ in range(DRAWS)])
    missed = []
    for setting in SETTINGS:
        labels = classes if setting.conditional else None
        fit = partial(fm.fit, data, labels=labels, source=source, coupling=setting.coupling, steps=STEPS)
        seconds, flow = timed(fit)
        draws = torch.tensor([_measure(flow) for _ in range(DRAWS if setting.to_beat else 1)])
        verdict = _verdict(draws, torch.tensor([setting.one_step, setting.adaptive])) if setting.to_beat else "–"
        missed += [setting.name] if verdict == "MISSED" else []
        yield {
            "Setting and pairs": setting.name,
            "One Euler step (paper)": f"{_summary(draws[:, 0])} ({setting.one_step:.3f})",
            "Adaptive (paper)": f"{_summary(draws[:, 1])} ({setting.adaptive:.3f})",
            "Floor": _summary(floor),
            f"{STEPS:,} steps": duration(seconds),
            "The paper is": verdict,
        }
    if missed:
        raise SystemExit(f"Worse than the paper: {'; '.join(missed)}.")


def _standard_error(draws: Tensor) -> Tensor:
    return draws.std(0) / len(draws) ** 0.5


def _summary(draws: Tensor) -> str:
    return f"{draws.mean():.3f}" + (f" ± {_standard_error(draws):.3f}" if len(draws) > 1 else "")


def _verdict(draws: Tensor, paper: Tensor) -> str:
    """Figures within two standard errors of the paper's are a match."""
    worst = ((draws.mean(0) - paper) / _standard_error(draws)).max()
    return "beaten" if worst < -2 else "matched" if worst <= 2 else "MISSED"


def _distance(x: Tensor) -> float:
    """The squared distance from ``x`` to a fresh sample of the moons."""
    return float(fm.wasserstein(x, fm.datasets.Moons().sample(len(x)))) ** 2


def _measure(flow: fm.Flow) -> list[float]:
    """The squared distances after one Euler step and after an adaptive solve, with the labels drawn at random."""
    sample = partial(flow.sample, POINTS, labels=None if flow.labels is None else torch.randint(2, (POINTS,)))
    return [_distance(sample(steps=1, method="euler")), _distance(sample())]
