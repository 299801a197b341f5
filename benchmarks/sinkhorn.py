"""Sinkhorn's plan and divergence, from the points, to the same misplaced mass, against POT, OTT-JAX and GeomLoss.

Each peer tries its settings from the cheapest up, and races with the fastest that reaches `tol`. GeomLoss does not
measure its marginals, so its divergence needs only a relative error of `tol`. "Over" means that it had not got there
in that time. If no peer gets there, the ratio is a lower bound.
"""

import math
import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any, NamedTuple

os.environ.setdefault("PJRT_NPROC", os.environ.get("OMP_NUM_THREADS", "1"))  # The number of JAX's threads.

import jax
import numpy as np
import ot
import torch
from geomloss import SamplesLoss
from ott.geometry.pointcloud import PointCloud
from ott.solvers import linear
from ott.solvers.linear.acceleration import Momentum
from ott.tools.sinkhorn_divergence import sinkhorn_divergence
from torch import Tensor

import fmlib as fm
from benchmarks.product import product, product_bound
from benchmarks.targets import clusters, eight_gaussians
from benchmarks.timing import Row, compare, duration, race, timed

#: A peer stops after this many pairs, which takes a second or two, or a tenth as many if each needs an exponential.
PAIRS = 1e9

Run = Callable[[], Any]


class Case(NamedTuple):
    """Two clouds in float32, and what to solve."""

    name: str
    x: Tensor
    y: Tensor
    reg: float
    tol: float = 1e-3
    divergence: bool = False

    @property
    def dtypes(self) -> list[torch.dtype]:
        """Those that could reach the tolerance."""
        return [torch.float32, torch.float64] if self.tol > 1e-6 else [torch.float64]

    def iterations(self, logarithms: bool) -> int:
        """The most that a peer may take."""
        return 10 * math.ceil(PAIRS / (len(self.x) * len(self.y)) / (100 if logarithms else 10))


def rows() -> Iterator[Row]:
    """The inputs that fmlib was tuned on, and then others."""
    torch.manual_seed(0)
    ring = {n: (f"ring, n = {n:,}", torch.randn(n, 2), fm.datasets.ring().sample(n)) for n in (256, 1000, 3000)}
    wide = "clusters, n = 1,000, d = 64", torch.randn(1000, 64), clusters(8, 64).sample(1000)
    moons = "held out: moons, n = 1,000", eight_gaussians().sample(1000), fm.datasets.Moons().sample(1000)
    cube = "held out: cube to ball, 2,000 to 700, d = 3", torch.rand(2000, 3), 0.3 * torch.randn(700, 3).tanh()
    skewed = "held out: log-normal, n = 500, d = 10", torch.randn(500, 10), (0.5 * torch.randn(500, 10)).exp()
    images = "bits, n = 512, d = 784", torch.randn(512, 784), torch.rand(512, 784).round()
    features = "rectified, n = 1,500, d = 256", torch.randn(1500, 256).relu(), torch.rand(1500, 256)
    cases = [
        Case(*ring[256], 1),
        Case(*ring[256], 0.05),
        Case(*ring[1000], 1),
        Case(*ring[1000], 0.1),
        Case(*ring[1000], 0.01),
        Case(*ring[3000], 0.5),
        Case(*wide, 10),
        Case(*wide, 1),
        Case(*images, 20),
        Case(*ring[1000], 1, 1e-8),
        Case(*wide, 10, 1e-8),
        Case(*ring[1000], 1, divergence=True),
        Case(*ring[1000], 0.1, divergence=True),
        Case(*wide, 10, divergence=True),
        Case(*moons, 0.2),
        Case(*cube, 0.005),
        Case(*skewed, 0.3),
        Case(*skewed, 0.3, divergence=True),
        Case(*features, 3),
    ]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):  # Settings that fail are expected.
        yield from map(_race, cases)


def _race(case: Case) -> Row:
    ours = partial(fm.sinkhorn_divergence if case.divergence else fm.sinkhorn, case.x, case.y, case.reg, tol=case.tol)
    error: Callable[[Any], float] = _misplaced
    if case.divergence:
        exact = float(fm.sinkhorn_divergence(case.x.double(), case.y.double(), case.reg))
        error = lambda value: abs(float(value) / exact - 1)
    elif case.tol < 1e-6:
        ours = partial(fm.sinkhorn, case.x.double(), case.y.double(), case.reg, tol=case.tol)
    runs: dict[str, Run] = {"fmlib": ours}
    peers = {
        "POT": _pot(case, Tensor.numpy),
        "POT on torch": _pot(case, Tensor.detach),
        "OTT": _ott(case, 0),
        "OTT with momentum": _ott(case, 20),
    }
    if case.tol > 1e-6:
        peers["GeomLoss"] = _geomloss(case)
    spent = {name: _first_to_reach(name, settings, error, case.tol, runs) for name, settings in peers.items()}
    reached = {name: seconds for name, seconds in spent.items() if name in runs} or spent
    contenders = [name for name in reached if name in runs and reached[name] < 2 * min(reached.values())]
    ours()  # Loads the compiled loops, as the peers' first calls have loaded theirs.
    runs["product"] = product(case.x.to(case.dtypes[0]), case.y.to(case.dtypes[0]))
    laps = race(
        {name: runs[name] for name in ["fmlib", "product", *contenders]}, 5 if min(reached.values()) < 0.2 else 2
    )
    spent |= {name: median(laps[name].times) for name in contenders}
    best = min(reached, key=spent.__getitem__)
    theirs = laps[best].times if contenders else [spent[best]] * len(laps["fmlib"].times)
    quality = f"{error(laps['fmlib'].result):.0e}, " + (
        f"{error(laps[best].result):.0e}" if contenders else "not reached"
    )
    title = f"{case.name}, reg = {case.reg}, tol = {case.tol:.0e}" + (", divergence" if case.divergence else "")
    others = (f"{name} {_outcome(spent[name], name in runs)}" for name in spent if name != best)
    row = compare(title, best, laps["fmlib"].times, theirs, quality, 2, 5)
    return row | product_bound(laps["product"].times, theirs) | {"Other peers": "; ".join(others)}


def _first_to_reach(
    name: str, settings: Iterator[Run], error: Callable[[Any], float], tol: float, runs: dict[str, Run]
) -> float:
    """Enter the first setting that reaches ``tol`` in ``runs``, and return its time.

    If none does, return the longest time spent on the way there, or infinity if every setting broke down.
    """
    attempts = []
    for run in settings:
        seconds, result = timed(run)
        if error(result) <= tol:
            runs[name] = run
            return seconds if seconds > 0.3 else timed(run)[0]  # The first call of a library is slow.
        if error(result) < 0.5:
            attempts.append(seconds)
            if seconds > 0.7:
                break
    return max(attempts, default=math.inf)


def _outcome(seconds: float, reached: bool) -> str:
    return duration(seconds) if reached else f"over {duration(seconds)}" if seconds < math.inf else "breaks down"


def _misplaced(result: Any) -> float:
    plan = np.asarray(result, np.float64)
    return sum(np.abs(sums - 1 / len(sums)).sum() for sums in (plan.sum(0), plan.sum(1)))


def _pot(case: Case, backend: Callable[[Tensor], Any]) -> Iterator[Run]:
    """Plain scaling if it does not overflow, and otherwise the stabilised kind. POT measures a Euclidean norm."""

    def solve(x: Tensor, y: Tensor, method: str, slack: float) -> tuple[Any, Any]:
        a, b = (backend(torch.full((len(z),), 1 / len(z), dtype=z.dtype)) for z in (x, y))
        options = {"numItermax": case.iterations(False), "stopThr": slack * case.tol / math.sqrt(len(y))}
        return ot.sinkhorn(a, b, ot.dist(backend(x), backend(y)), case.reg, method=method, log=True, **options)

    def cost(x: Tensor, y: Tensor, method: str, slack: float) -> float:
        log = solve(x, y, method, slack)[1]
        logs = [np.log(np.asarray(log[name])) if method == "sinkhorn" else log[f"log{name}"] for name in "uv"]
        return case.reg * sum(float(z.mean()) + math.log(len(z)) for z in logs)

    def run(dtype: torch.dtype, method: str, slack: float) -> Any:
        x, y = case.x.to(dtype), case.y.to(dtype)
        if case.divergence:
            return cost(x, y, method, slack) - (cost(x, x, method, slack) + cost(y, y, method, slack)) / 2
        return solve(x, y, method, slack)[0]

    for dtype in case.dtypes:
        for slack in (1.25, 1):  # The first suits errors that are normally distributed, and the second is safe.
            yield partial(run, dtype, "sinkhorn", slack)
    yield partial(run, torch.float64, "sinkhorn_stabilized", 1)


@partial(jax.jit, static_argnames=("tol", "divergence", "logarithms", "momentum_from", "iterations"))
def _compiled(
    x: Any, y: Any, reg: Any, tol: float, divergence: bool, logarithms: bool, momentum_from: int, iterations: int
) -> Any:
    a, b = (jax.numpy.full(len(z), 1 / len(z), z.dtype) for z in (x, y))
    momentum = Momentum(start=momentum_from)
    options = {"threshold": tol, "lse_mode": logarithms, "momentum": momentum, "max_iterations": iterations}
    if divergence:
        return sinkhorn_divergence(PointCloud, x, y, a=a, b=b, epsilon=reg, solve_kwargs=options)[0]
    return linear.solve(PointCloud(x, y, epsilon=reg), a, b, **options).matrix


def _ott(case: Case, momentum_from: int) -> Iterator[Run]:
    """Plain scaling if it does not overflow, and otherwise logarithms, each compiled before it is timed."""

    def run(solve: Callable[..., Any], inputs: list[Any], double: bool) -> Any:
        with jax.enable_x64(double):
            return solve(*inputs).block_until_ready()

    for dtype, logarithms in [*((dtype, False) for dtype in case.dtypes), (case.dtypes[0], True)]:
        options = case.tol, case.divergence, logarithms, momentum_from, case.iterations(logarithms)
        with jax.enable_x64(dtype == torch.float64):
            inputs = [
                jax.numpy.asarray(z.to(dtype).numpy()) for z in (case.x, case.y, torch.tensor(case.reg, dtype=dtype))
            ]
            solve = _compiled.lower(*inputs, *options).compile()
        yield partial(run, solve, inputs, dtype == torch.float64)


def _geomloss(case: Case) -> Iterator[Run]:
    """The tensorized backend, with ever slower annealing. Its cost is half the squared distance."""

    def run(scaling: float) -> Any:
        options = {"debias": case.divergence, "potentials": not case.divergence, "backend": "tensorized"}
        result = SamplesLoss("sinkhorn", blur=math.sqrt(case.reg / 2), scaling=scaling, **options)(case.x, case.y)
        if case.divergence:
            return 2 * result
        f, g = result
        return ((2 * (f.T + g) - ot.dist(case.x, case.y)) / case.reg).exp() / (len(case.x) * len(case.y))

    for scaling in (0.5, 0.7, 0.85, 0.95, 0.99, 0.998):
        yield partial(run, scaling)
