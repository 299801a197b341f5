"""Sampling with the same network, starting points and 10 midpoint steps, against Meta's `ODESolver`."""

from collections.abc import Iterator

import torch
from flow_matching.solver import ODESolver

import fmlib as fm
from benchmarks.targets import clusters, normal
from benchmarks.timing import Row, compare, network_share, race
from benchmarks.tutorials import TutorialNet

STEPS = 10


def rows() -> Iterator[Row]:
    """The tutorials' network at the three sizes, then fit's own network at other sizes."""
    torch.manual_seed(0)
    flow = fm.fit(fm.datasets.hexagon(), source=normal(2), net=TutorialNet(2), steps=200)
    for n, must, goal in [(200_000, 2, 4), (4096, 1, 2), (64, 1, 2)]:
        yield _race(f"{n:,} points", flow, n, must, goal)
    flow = fm.fit(clusters(6, 8), source=normal(8), steps=200)
    for n, must, goal in [(70_000, 2, 4), (1000, 1, 2), (10, 1, 2)]:
        yield _race(f"held out: default network, d = 8, {n:,} points", flow, n, must, goal)


def _race(case: str, flow: fm.Flow, n: int, must: float, goal: float) -> Row:
    x0, solver = flow.sample_source(n), ODESolver(flow.net)
    runs = {
        "fmlib": lambda: flow.push(x0, steps=STEPS, method="midpoint"),
        "peer": lambda: solver.sample(x0, step_size=1 / STEPS, method="midpoint"),
    }
    ours, theirs = race(runs, 3 if n > 10_000 else 15).values()
    quality = f"samples differ by {(ours.result - theirs.result).abs().max():.0e}"
    row = compare(case, "Meta", ours.times, theirs.times, quality, must, goal)
    return row | {"fmlib's time in the network": network_share(flow.net, runs["fmlib"])}
