"""Posteriors from 10,000 simulations, by the classifier test of Lueckmann et al. (2021). 0.5 is perfect."""

import argparse
import contextlib
import io
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice, product
from statistics import mean
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neural_network import MLPClassifier
from torch import Tensor
from torch.distributions import MultivariateNormal

import fmlib as fm
from benchmarks.simulators import SBIBM, Task
from benchmarks.solved_simulators import SOLVED
from benchmarks.timing import Row, clock, duration, timed
from fmlib.api.learning import Progress

TASKS = {task.name: task for task in (*SBIBM, *SOLVED)}
SIMULATIONS = 10_000
#: Each observation has this many reference samples, and a method draws as many.
POINTS = 10_000
OBSERVATIONS = 10
FOLDS = 5
#: ``fit`` must score at most these. On the other tasks it must beat a Gaussian.
TARGETS = {"two_moons": 0.54, "gaussian_mixture": 0.54, "gaussian_linear": 0.52, "slcp": 0.85}
PEERS = ("NPE", "FMPE")
#: ``fit`` must reach the peers' scores this many times sooner than the quicker of them.
SPEED_UP = 5
HURRIED = "fit, stopped early"
#: Two standard errors of the difference between two scores. A closer race is decided on all the observations.
CLOSE = 0.022
#: ``fit`` must beat the first Gaussian, which learns from the same simulations. The second knows the answer.
FITTED = "fitted Gaussian"
TOLD = "Gaussian with the exact moments"

#: Draws ``POINTS`` samples for the observation with a given number.
Posterior: TypeAlias = Callable[[int], Tensor]


class Effort(NamedTuple):
    """How much is scored. In ten dimensions the classifier takes longer than any of the training.

    Attributes:
        observations: how many of the ten score the default ``fit``.
        compared: how many of those also score the others, unless their race is close.
        folds: how many of the classifier's five.
    """

    observations: int = OBSERVATIONS
    compared: int = 1
    folds: int = 1


class Result(NamedTuple):
    """The ``seconds`` of training, and the ``scores`` on the first few observations."""

    seconds: float
    scores: list[float]


def c2st(reference: Tensor, samples: Tensor, folds: int = FOLDS) -> float:
    """The accuracy of the benchmark's classifier, with the settings of ``sbibm.metrics.c2st``."""
    points = ((torch.cat([reference, samples]) - reference.mean(0)) / reference.std(0)).numpy()
    is_sample = np.arange(len(points)) >= len(reference)
    width = 10 * points.shape[1]
    classifier = MLPClassifier(hidden_layer_sizes=(width, width), max_iter=10_000, random_state=1)
    splits = list(islice(KFold(FOLDS, shuffle=True, random_state=1).split(points), folds))
    return float(cross_val_score(classifier, points, is_sample, cv=splits).mean())


def rows(
    tasks: Sequence[str] = tuple(TASKS), peers: Sequence[str] = PEERS, effort: Effort | None = None
) -> Iterator[Row]:
    """Train each method on the same simulations, and score it. The run fails if ``fit`` misses a target."""
    missed = []
    for name in tasks:
        results = _results(TASKS[name], peers, effort or Effort())
        for method, (seconds, scores) in results.items():
            yield {
                "Task": name,
                "Method": method,
                "C2ST": f"{mean(scores):.3f}",
                "Training": duration(seconds) if seconds else "–",
                "By observation": " ".join(f"{score:.3f}" for score in scores),
            }
        missed += [f"On {name}, {miss}." for miss in misses(name, results)]
    if missed:
        raise SystemExit("\n".join(missed))


def misses(task: str, results: Mapping[str, Result]) -> Iterator[str]:
    """The targets that ``fit`` has missed."""
    default = results["fit"]
    hurried = results.get(HURRIED, default)
    if mean(default.scores) > TARGETS.get(task, 1):
        yield f"fit scores above {TARGETS[task]}"
    for name in (name for name in (FITTED, *PEERS) if name in results):
        rival = results[name]
        if _lead(default, rival) < 0:
            yield f"fit scores above {name}"
        if name in PEERS and (_lead(hurried, rival) < 0 or SPEED_UP * hurried.seconds > rival.seconds):
            yield f"fit does not reach {name}'s score {SPEED_UP} times sooner"


def close_calls(results: Mapping[str, Result]) -> list[str]:
    """The methods in a race with a peer that their scores so far cannot decide, whichever of the two leads."""
    close = set()
    for ours, peer in product(results.keys() & {"fit", HURRIED}, results.keys() & set(PEERS)):
        if abs(_lead(results[ours], results[peer])) < CLOSE:
            close |= {ours, peer}
    return sorted(close)


def _lead(first: Result, second: Result) -> float:
    """How much better the ``first`` is, on the observations that scored both."""
    return mean(theirs - ours for ours, theirs in zip(first.scores, second.scores, strict=False))


def _results(task: Task, peers: Sequence[str], effort: Effort) -> dict[str, Result]:
    methods = _methods(task, peers)
    results = {name: Result(seconds, []) for name, (seconds, _) in methods.items()}

    def score(name: str, observations: int) -> None:
        _, posterior = methods[name]
        scores = results[name].scores
        for number in range(len(scores) + 1, observations + 1):
            scores.append(c2st(task.reference(number), posterior(number), effort.folds))

    for name in methods:
        score(name, effort.observations if name == "fit" else min(effort.compared, effort.observations))
    for name in close_calls(results):
        score(name, effort.observations)
    return results


def _methods(task: Task, peers: Sequence[str]) -> dict[str, tuple[float, Posterior]]:
    """Each method's seconds of training, and its posterior."""

    def posterior_of(flow: fm.Flow) -> Posterior:
        return lambda number: flow.sample(POINTS, labels=task.observation(number))

    of_peers = {peer: _trained(partial(_train_sbi, peer), task) for peer in peers}
    allowed = min((seconds for seconds, _ in of_peers.values()), default=math.inf) / SPEED_UP
    seconds, (flow, stages) = _trained(_fit, task)
    methods = {"fit": (seconds, posterior_of(flow))}
    if seconds > allowed:
        seconds = max((each for each in stages if each <= allowed), default=min(stages))
        methods[HURRIED] = (seconds, posterior_of(stages[seconds]))
    methods |= of_peers
    if task.name not in TARGETS:
        methods[FITTED] = _trained(_regress, task)
        methods[TOLD] = (0, lambda number: _draw_gaussian(task.reference(number)))
    return methods


def _trained(train: Callable[[Task, Tensor, Tensor], Any], task: Task) -> tuple[float, Any]:
    """The seconds that ``train`` takes on the task's simulations, and what it returns."""
    torch.manual_seed(0)
    theta = task.prior.sample((SIMULATIONS,))
    return timed(partial(train, task, theta, task.simulate(theta)))


def _fit(task: Task, theta: Tensor, x: Tensor) -> tuple[fm.Flow, dict[float, fm.Flow]]:
    """The flow, and by their seconds those that it would have returned if its callback had stopped it."""
    stages = {}
    start = clock()

    def keep(_step: int, progress: Progress) -> None:
        stages[clock() - start] = progress.flow

    return fm.fit(theta, labels=x, bounds=task.bounds, callback=keep), stages


def _regress(task: Task, theta: Tensor, x: Tensor) -> Posterior:
    """The Gaussian of the simulations' mean and covariance, given the observation."""
    regression = LinearRegression().fit(x.flatten(1), theta)
    errors = theta - torch.from_numpy(regression.predict(x.flatten(1)))

    def posterior(number: int) -> Tensor:
        mean = torch.from_numpy(regression.predict(task.observation(number).reshape(1, -1))[0])
        return MultivariateNormal(mean, errors.T.cov()).sample((POINTS,))

    return posterior


def _draw_gaussian(reference: Tensor) -> Tensor:
    """The Gaussian with the exact posterior's moments. No method is told those."""
    return MultivariateNormal(reference.mean(0), reference.T.cov()).sample((POINTS,))


def _train_sbi(method: str, task: Task, theta: Tensor, x: Tensor) -> Posterior:
    """One of ``sbi``'s methods, with all its defaults. Those take an observation as a row of numbers."""
    from sbi import inference

    # It prints every epoch, and writes logs into the working folder.
    with tempfile.TemporaryDirectory() as logs, contextlib.chdir(logs), contextlib.redirect_stdout(io.StringIO()):
        trainer = getattr(inference, method)(prior=task.prior, show_progress_bars=False)
        trainer.append_simulations(theta, x.flatten(1)).train()
        posterior = trainer.build_posterior()
    return lambda number: posterior.sample((POINTS,), x=task.observation(number).flatten(), show_progress_bars=False)


def main() -> None:
    """Read the command line, and print the table as Markdown."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.posteriors", description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"any of {', '.join(TASKS)}; by default all")
    parser.add_argument(
        "--peers", nargs="*", choices=PEERS, default=PEERS, help="they need sbi; name none to skip them"
    )
    parser.add_argument("--observations", type=int, choices=range(1, OBSERVATIONS + 1), default=OBSERVATIONS)
    parser.add_argument("--compared", type=int, choices=range(1, OBSERVATIONS + 1), default=Effort().compared)
    parser.add_argument("--folds", type=int, choices=range(1, FOLDS + 1), default=Effort().folds)
    options = parser.parse_args()
    if unknown := set(options.tasks) - set(TASKS):
        parser.error(f"there is no task {unknown.pop()!r}. Choose from {', '.join(TASKS)}.")
    effort = Effort(options.observations, options.compared, options.folds)
    for i, row in enumerate(rows(options.tasks or list(TASKS), options.peers, effort)):
        if i == 0:
            print("|", " | ".join(row), "|\n" + "|---" * len(row) + "|")
        print("|", " | ".join(row.values()), "|", flush=True)


if __name__ == "__main__":
    main()
