"""Exact transport past the size of a cost matrix, each in a fresh process. Memory is its peak, torch included."""

from collections.abc import Iterator

import torch
from sklearn.datasets import load_sample_image
from torch import Tensor

from benchmarks.timing import Row, duration
from benchmarks.waits import _cell, _measure
from fmlib.transport.arrays import MAX_SPATIAL_POINTS

#: The seconds that 100,000 points must take at most, the goal, and the most bytes.
MUST, GOAL, MEMORY = 60, 10, 2e9

IMPORTS = "import fmlib as fm; from benchmarks.large_transport import colours, pixels"
ASSIGN, DISTANCE = "fm.assign(x, y)", "fm.wasserstein(x, y)"
WEIGHTED = "fm.wasserstein(x, y, weights0=a, weights1=b)"

#: For each case, what makes its clouds of about ``n`` points, and the call.
CASES = {
    "`assign`, normal to a ring of Gaussians": ("x, y = torch.randn(n, 2), fm.datasets.ring().sample(n)", ASSIGN),
    "`assign`, normal to normal, d = 3": ("x, y = torch.randn(2, n, 3)", ASSIGN),
    "`wasserstein`, random weights": ("x, y = torch.randn(2, n, 2); a, b = torch.rand(2, n)", WEIGHTED),
    "held out: `wasserstein`, a square to 0.7 n points of the moons": (
        "x, y = torch.rand(n, 2), fm.datasets.Moons().sample(7 * n // 10)",
        DISTANCE,
    ),
    "held out: `assign`, the colours of two photos, d = 3": (
        "x, y = colours('china', n), colours('flower', n)",
        ASSIGN,
    ),
    "held out: `wasserstein`, two photos' brightness on a grid": (
        "(x, a), (y, b) = pixels('china', n), pixels('flower', n)",
        WEIGHTED,
    ),
}
#: These also run at the largest size that is allowed.
AT_THE_LIMIT = list(CASES)[:2]


def colours(photo: str, n: int) -> Tensor:
    """The colours of ``n`` random pixels of one of scikit-learn's photos."""
    rgb = torch.tensor(load_sample_image(f"{photo}.jpg")).reshape(-1, 3)
    return rgb[torch.randperm(len(rgb))[:n]]


def pixels(photo: str, n: int) -> tuple[Tensor, Tensor]:
    """The places of a square of about ``n`` pixels of a photo, and their brightness."""
    side = round(n**0.5)
    brightness = torch.tensor(load_sample_image(f"{photo}.jpg"))[:side, :side].sum(2)
    return torch.cartesian_prod(torch.arange(side), torch.arange(side)), brightness.flatten()


def rows() -> Iterator[Row]:
    """Each case at 10,000 and at 100,000 points, after a smaller call that loads the solver."""
    for case, (setup, call) in CASES.items():
        sizes = [2500, 10_000, 100_000] + ([MAX_SPATIAL_POINTS] if case in AT_THE_LIMIT else [])
        _, (small, _), (seconds, memory), *limit = _measure(sizes, f"{IMPORTS}; {setup}", call)
        status = "MISSED" if seconds > MUST or memory > MEMORY else "met" if seconds > GOAL else "goal met"
        yield {
            "Case": case,
            "n = 10,000": duration(small),
            "n = 100,000": _cell((seconds, memory)),
            f"n = {MAX_SPATIAL_POINTS:,}": _cell(limit[0]) if limit else "",
            "Must / goal": f"{MUST} s and 2 GB / {GOAL} s: {status}",
        }
