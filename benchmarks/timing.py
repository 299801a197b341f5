"""The clock, the interleaved race, and one row of results."""

import math
import os
import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import Any, NamedTuple, TypeAlias

from torch import nn

#: On one thread CPU time is the wait, less what other programs took. On several it would add the threads up.
clock = time.process_time if os.environ.get("OMP_NUM_THREADS") == "1" else time.perf_counter

#: A quick call is repeated until one measurement lasts about this many seconds.
LEAST_SECONDS = 0.03

Row: TypeAlias = dict[str, str]


class Lap(NamedTuple):
    """One contestant's ``times`` in seconds, a round each, and the ``result`` of its last call."""

    times: list[float]
    result: Any


def timed(run: Callable[[], Any], calls: int = 1) -> tuple[float, Any]:
    """The seconds that one call of ``run`` takes, and what it returns."""
    start = clock()
    for _ in range(calls):
        result = run()
    return (clock() - start) / calls, result


def race(runs: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, Lap]:
    """Time the contestants in turn, ``rounds`` times over. A first round warms them up, and counts only if long."""
    first = {name: timed(run) for name, run in runs.items()}
    calls = {name: math.ceil(LEAST_SECONDS / max(seconds, 1e-5)) for name, (seconds, _) in first.items()}
    measured = [first] if min(seconds for seconds, _ in first.values()) > 0.3 else []
    while len(measured) < rounds:
        measured.append({name: timed(run, calls[name]) for name, run in runs.items()})
    return {name: Lap([lap[name][0] for lap in measured], measured[-1][name][1]) for name in runs}


def network_share(net: nn.Module, run: Callable[[], Any]) -> str:
    """How much of ``run`` is spent inside ``net``, which no solver can shorten."""
    moments: list[float] = []
    with (
        net.register_forward_pre_hook(lambda *_: moments.append(-clock())),
        net.register_forward_hook(lambda *_: moments.append(clock())),
    ):
        seconds, _ = timed(run)
    return f"{math.fsum(moments) / seconds:.0%}"


def ratios(ours: list[float], theirs: list[float]) -> list[float]:
    """How many times faster fmlib was in each round."""
    return [peer / own for own, peer in zip(ours, theirs, strict=True)]


def duration(seconds: float) -> str:
    """A time to three digits, in a unit that suits it."""
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1e3 * seconds:.3g} ms"


def verdict(speedups: list[float], must: float, goal: float | None) -> Row:
    """The median ratio with its range, and how it stands to its targets."""
    ratio = median(speedups)
    spread = f" ({min(speedups):.2f}–{max(speedups):.2f})" if len(speedups) > 1 else ""
    status = "MISSED" if ratio < must else "goal met" if goal is not None and ratio >= goal else "met"
    return {"Ratio (range)": f"{ratio:.2f}×{spread}", "Must / goal": f"{must:g} / {goal or '–'}: {status}"}


def compare(
    case: str, peer: str, ours: list[float], theirs: list[float], quality: str, must: float, goal: float | None
) -> Row:
    """The row for one race. ``quality`` gives fmlib's, then the peer's."""
    return {
        "Case": case,
        "fmlib": duration(median(ours)),
        "Peer": f"{duration(median(theirs))} ({peer})",
        **verdict(ratios(ours, theirs), must, goal),
        "Quality: fmlib, peer": quality,
    }
