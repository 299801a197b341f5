"""Sinkhorn without the plan, each in a fresh process, at the default `tol` of 1e-3. Memory is the whole process's.

The misplaced mass is estimated from 50 random rows and 50 random columns, each summed over all its pairs.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import torch
from torch import Tensor

import fmlib as fm
from benchmarks.timing import Row, duration, timed
from benchmarks.waits import peak_memory

MEMORY_LIMIT = 2e9
#: The Gaussian target has this mean and standard deviation on every axis. The source is standard normal.
MEAN, STD = 1.0, 0.7


class Case(NamedTuple):
    """``n`` points a side in ``d`` dimensions."""

    n: int
    d: int
    reg: float
    target: str = "Gaussian"
    divergence: bool = False


CASES = [
    Case(100_000, 2, 0.1, divergence=True),
    Case(100_000, 2, 0.01, "ring"),
    Case(1_000_000, 2, 0.1, divergence=True),
    Case(100_000, 3, 0.2),
    Case(100_000, 16, 2),
]


def rows() -> Iterator[Row]:
    """A row for each case."""
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        yield from pool.map(measure, CASES)


def measure(case: Case) -> Row:
    """The time, the memory and the error."""
    torch.manual_seed(0)
    n, d, reg, target, divergence = case
    x = torch.randn(n, d)
    y = fm.datasets.ring().sample(n) if target == "ring" else MEAN + STD * torch.randn(n, d)
    fm.sinkhorn_divergence(x[:3000], y[:3000], reg, tol=1e-3)  # Loads the compiled loops.
    if divergence:
        seconds, value = timed(lambda: fm.sinkhorn_divergence(x, y, reg))
        memory = peak_memory()
        spreads = zip(x.std(0).tolist(), y.std(0).tolist(), strict=True)
        exact = (x.mean(0) - y.mean(0)).square().sum() + sum(_gaussian_divergence(*pair, reg) for pair in spreads)
        quality = f"{value:.4f}; Gaussians with these moments give {exact:.4f}"
    else:
        seconds, (f, g, _) = timed(lambda: fm.sinkhorn_potentials(x, y, reg))
        memory = peak_memory()
        quality = f"misplaced mass {_row_error(x, y, f, g, reg) + _row_error(y, x, g, f, reg):.0e}"
    return {
        "Case": f"{'divergence' if divergence else 'potentials'}, {target}, n = {n:,}, d = {d}, reg = {reg}",
        "Time": duration(seconds),
        "Memory": f"{memory / 1e9:.2f} GB: {'met' if memory < MEMORY_LIMIT else 'MISSED'}",
        "Quality": quality,
    }


def _gaussian_divergence(s0: float, s1: float, reg: float) -> float:
    return _gaussian_cost(s0, s1, reg) - (_gaussian_cost(s0, s0, reg) + _gaussian_cost(s1, s1, reg)) / 2


def _gaussian_cost(s0: float, s1: float, reg: float) -> float:
    covariance = math.hypot(s0 * s1, reg / 4) - reg / 4
    return s0**2 + s1**2 - 2 * covariance - reg / 2 * math.log(1 - (covariance / (s0 * s1)) ** 2)


def _row_error(x: Tensor, y: Tensor, f: Tensor, g: Tensor, reg: float) -> float:
    x, y = x.double(), y.double()
    sums = [((f[i] + g - (x[i] - y).square().sum(1)) / reg).exp().mean() for i in range(50)]
    return float((torch.stack(sums) - 1).abs().mean())
