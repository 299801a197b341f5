"""The matrix product between two clouds, which every transport solver with a cost matrix has to take."""

from collections.abc import Callable
from functools import partial
from statistics import median

import torch
from torch import Tensor

from benchmarks.timing import Row, duration, ratios


def product(x: Tensor, y: Tensor) -> Callable[[], Tensor]:
    """A call that takes it, into memory that is already there."""
    return partial(torch.mm, x, y.T, out=x.new_empty(len(x), len(y)))


def product_bound(times: list[float], theirs: list[float]) -> Row:
    """Its time, and the ratio to the peer of a solver that did nothing else."""
    return {
        "The product alone": duration(median(times)),
        "Ratio if all else were free": f"{median(ratios(times, theirs)):.2f}×",
    }
