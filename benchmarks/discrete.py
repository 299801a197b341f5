"""Sampling tokens with the same network and steps, against Meta's `MixtureDiscreteEulerSolver`."""

from collections.abc import Iterator

import torch
from flow_matching.path import MixtureDiscreteProbPath
from flow_matching.path.scheduler import PolynomialConvexScheduler
from flow_matching.solver import MixtureDiscreteEulerSolver
from torch import Tensor
from torch.nn.functional import pad

import fmlib as fm
from benchmarks.timing import Row, compare, network_share, race


def rows() -> Iterator[Row]:
    """Both sources on short rows, then held-out shapes, of which the last has more tokens than steps."""
    torch.manual_seed(0)
    yield _race("", fm.Tokens(27), n=500, length=12, steps=64)
    yield _race("", fm.Tokens(27, masked=False), n=500, length=12, steps=64)
    yield _race("held out: ", fm.Tokens(128, masked=False), n=2000, length=2, steps=100)
    yield _race("held out: ", fm.Tokens(10), n=300, length=40, steps=20)


def _race(prefix: str, space: fm.Tokens, n: int, length: int, steps: int) -> Row:
    # The data counts upwards from a random token, so the share of neighbours that do so measures a sample's quality.
    data = (torch.randint(space.vocab_size, (2000, 1)) + torch.arange(length)) % space.vocab_size
    flow = fm.fit(data, space=space, steps=max(100, 1000 // length), batch_size=32)
    x0 = flow.sample_source(n)

    def posterior(x: Tensor, t: Tensor) -> Tensor:
        probabilities = (flow.net(x, t) + space.evidence(flow.problem.path, x, t)).softmax(-1)
        return pad(probabilities, (0, 1)) if space.masked else probabilities  # Meta counts the mask as a token.

    solver = MixtureDiscreteEulerSolver(posterior, MixtureDiscreteProbPath(PolynomialConvexScheduler(1)), space.symbols)
    grid = torch.linspace(0, 1, steps + 1)
    runs = {"fmlib": lambda: flow.push(x0, steps=steps), "peer": lambda: solver.sample(x0, None, time_grid=grid)}
    ours, theirs = race(runs, 3).values()
    shares = [f"{(lap.result.diff() % space.vocab_size == 1).float().mean():.1%}" for lap in (ours, theirs)]
    source = "masked" if space.masked else "uniform"
    case = f"{prefix}{source}, {n:,} rows of {length}, {space.vocab_size} tokens, {steps} steps"
    row = compare(case, "Meta", ours.times, theirs.times, f"right neighbours {', '.join(shares)}", 2, 4)
    return row | {"fmlib's time in the network": network_share(flow.net, runs["fmlib"])}
