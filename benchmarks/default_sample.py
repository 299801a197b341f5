"""`sample` with no options, against Meta's `ODESolver` at the cheapest setting whose error no two-sample test sees."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from statistics import median
from typing import Any

import torch
from flow_matching.solver import ODESolver
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from torch import Tensor

import fmlib as fm
from benchmarks.fitted_solver import PILOT_ROWS, Pilot
from benchmarks.simulators import gaussian_mixture, two_moons
from benchmarks.targets import clusters, unseen
from benchmarks.timing import Row, compare, duration, network_share, race, ratios, timed
from benchmarks.two_sample import POINTS, VISIBLE, Battery

#: The calls of the network in one step of each of the peer's methods.
STAGES = {"euler": 1, "midpoint": 2, "heun3": 3, "rk4": 4}
CALLS = [4, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, 64, 80, 96, 128, 160]
#: The default may call the network this often, and must be this many times faster than the peer.
MOST_CALLS = 24
MUST = 2


def rows() -> Iterator[Row]:
    """Targets that the solver was tuned on, then others. Each gives a small batch and a large one."""
    torch.manual_seed(0)
    theta = 2 * torch.rand(5000, 2) - 1
    mixtures = {"hexagon": fm.datasets.hexagon(), "sharp ring": fm.datasets.ring(8, 4.0, 0.03), "d = 8": clusters(6, 8)}
    for case, target in mixtures.items():
        yield from _race(case, fm.fit(target.sample(5000)))
    yield from _race("a posterior", fm.fit(theta, labels=two_moons(theta), steps=1500), [-0.3, 0.2])
    yield from _race("breast cancer, d = 30", fm.fit(load_breast_cancer().data))
    for case in ("a 5 × 5 grid, d = 2", "20 stretched clusters, d = 16"):
        yield from _race(case, fm.fit(unseen()[case].sample(5000)))
    yield from _race("diabetes, d = 9", fm.fit(load_diabetes().data[:, [0, *range(2, 10)]]))
    curve = "a polynomial curve, d = 5"
    yield from _race(f"held out: {curve}", fm.fit(unseen()[curve].sample(5000)))
    yield from _race("held out: wine, d = 13", fm.fit(load_wine().data))
    posterior = fm.fit(10 * theta, labels=gaussian_mixture(10 * theta), steps=1500)
    yield from _race("held out: a posterior of two widths", posterior, [2.0, -3.0])


@torch.no_grad()
def _race(case: str, flow: fm.Flow, label: Any = None) -> Iterator[Row]:
    codes = flow.schema.encode_labels(label, torch.ones(POINTS, dtype=torch.bool))
    conditioned = flow.model.conditioned(codes)
    field = lambda x, t: conditioned.take(slice(len(x)))(x, t)

    def peer(n: int, setting: dict[str, Any], generator: torch.Generator | None = None) -> Tensor:
        model = flow.model.conditioned(flow.schema.encode_labels(label, torch.ones(n, dtype=torch.bool)))
        solver = ODESolver(lambda x, t: model(x, t.clamp(max=1).expand(len(x))))  # dopri5 looks past the end.
        x1 = solver.sample(flow.model.sample_source(n, generator), **setting)
        return flow.schema.decode(x1, generator)

    @cache
    def fitted(calls: int) -> str:
        """The least shift of the solvers that are fitted to this model, and the least time that fitting one takes."""
        seconds, pilot = timed(partial(Pilot, field, flow.model.sample_source(PILOT_ROWS)))
        ends = (solver(flow.model.sample_source(POINTS, seeded())) for solver in pilot.solvers(calls))
        shift = min(battery.shift(flow.schema.decode(x1, seeded()).float()) for x1 in ends)
        return f"shift {shift:.1f}, after a pilot of {duration(seconds)}"

    seeded = lambda: torch.Generator().manual_seed(1)
    exact = flow.sample(POINTS, labels=label, tol=1e-5, generator=seeded()).float()
    battery = Battery(exact, flow.sample(3000, labels=label, tol=1e-4).float())
    shift_of = lambda setting: battery.shift(peer(POINTS, setting, seeded()).float())
    setting, their_shift = _cheapest(flow, partial(peer, 1000), shift_of)
    our_shift = battery.shift(flow.sample(POINTS, labels=label, generator=seeded()).float())
    quality = f"shift {our_shift:.1f}, {their_shift:.1f} (visible: {VISIBLE:g})"
    for n in (100, POINTS):
        runs = {"fmlib": partial(flow.sample, n, labels=label), "peer": partial(peer, n, setting)}
        x0 = flow.model.sample_source(n)
        ours, theirs, bare = race(runs | {"bare": partial(field, x0, torch.rand(n))}, 5).values()
        row = compare(f"{case}, {n:,} points", f"Meta, {setting['method']}", ours.times, theirs.times, quality, MUST, 4)
        our_calls, their_calls = (_calls(flow, run, n) for run in runs.values())
        decoding, _ = timed(partial(flow.schema.decode, x0, None), 3)
        allowed = int((median(theirs.times) / MUST - decoding) / median(bare.times))
        missed = median(ratios(ours.times, theirs.times)) < MUST
        cheap_and_unseen = round(our_calls) <= MOST_CALLS and our_shift < VISIBLE
        yield row | {
            "Calls": f"{our_calls:.0f}, {their_calls:.0f}",
            f"At most {MOST_CALLS}, unseen": "met" if cheap_and_unseen else "MISSED",
            "fmlib's time in the network": network_share(flow.net, runs["fmlib"]),
            f"Calls that {MUST}× allows": str(allowed),
            "A solver of so many, fitted to this model": fitted(allowed) if missed and allowed > 0 else "",
        }


def _cheapest(
    flow: fm.Flow, run: Callable[[dict[str, Any]], Tensor], shift_of: Callable[[dict[str, Any]], float]
) -> tuple[dict[str, Any], float]:
    """The peer's setting of fewest calls whose shift is not visible, and that shift."""
    adaptive = [{"method": "dopri5", "step_size": None, "atol": tol, "rtol": tol} for tol in (1e-2, 1e-3, 1e-4, 1e-5)]
    costs = [(_calls(flow, partial(run, setting), 1000), setting) for setting in adaptive]
    for method, stages in STAGES.items():
        costs += [(calls, {"method": method, "step_size": stages / calls}) for calls in CALLS if calls % stages == 0]
    for _, setting in sorted(costs, key=lambda pair: pair[0]):
        if (shift := shift_of(setting)) < VISIBLE:
            break
    return setting, shift


def _calls(flow: fm.Flow, run: Callable[[], Tensor], n: int) -> float:
    """The calls of the network for each of the ``n`` rows."""
    sizes: list[int] = []
    with flow.net.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0]))):
        run()
    return sum(sizes) / n
