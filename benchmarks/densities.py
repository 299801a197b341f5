"""Time to the held-out likelihood at which zuko's NSF and MAF finish, on real tables."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from statistics import median
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
import zuko
from sklearn import datasets
from torch import Tensor

import fmlib as fm
from benchmarks.targets import plotnine_table
from benchmarks.timing import Row, clock, compare, duration, timed

#: The peer stops after this many epochs without a gain on its validation rows.
PATIENCE = 10
#: ``fit`` climbs these step counts.
LADDER = [round(5 * 1.25**rung) for rung in range(34)]


class Finish(NamedTuple):
    """The ``seconds`` to a peer's best epoch, not counting its patience, and that epoch's ``score`` on test rows."""

    seconds: float
    score: float
    scoring_seconds: float


def rows() -> Iterator[Row]:
    """Each table against each peer. A score is the mean log-density of the test rows, in standardised units."""
    for case, table in _tables():
        torch.manual_seed(0)
        x = _standardised(_dequantised(table))
        test, train = x.tensor_split([min(len(x) // 4, 1000)])
        seconds, flow = timed(partial(fm.fit, train))
        scoring_seconds, values = timed(partial(flow.log_prob, test))
        ladder: dict[int, tuple[float, float]] = {}
        for peer in (zuko.flows.NSF, zuko.flows.MAF):
            finish = _train(peer, train, test)
            steps, ours, score = _shortest_fit(train, test, finish.score, ladder)
            name = f"{case}, {len(train):,} × {x.shape[1]}: {steps} steps"
            row = compare(name, peer.__name__, [ours], [finish.seconds], f"{score:.2f}, {finish.score:.2f}", 4, 10)
            yield row | {
                "`fit` of one step": duration(timed(partial(fm.fit, train, steps=1))[0]),
                "`fit` with no options": f"{values.mean():.2f} in {duration(seconds)}",
                "The peer's `log_prob` is faster by": f"{scoring_seconds / finish.scoring_seconds:.0f}×",
            }


def _tables() -> Iterator[tuple[str, pd.DataFrame]]:
    yield "penguins", fm.datasets.penguins().dropna().drop(columns="species")
    yield "wine", pd.DataFrame(datasets.load_wine().data)
    yield "breast cancer", pd.DataFrame(datasets.load_breast_cancer().data)
    yield "8 × 8 digits", pd.DataFrame(datasets.load_digits().data)
    yield "diamonds", plotnine_table("diamonds").select_dtypes("number").sample(10_000, random_state=0)
    yield "diabetes", pd.DataFrame(datasets.load_diabetes(scaled=False).data).drop(columns=1)
    yield "txhousing", plotnine_table("txhousing").loc[:, "sales":"date"].dropna()
    yield "mpg", plotnine_table("mpg").select_dtypes("number").drop(columns="year")
    yield "held out: economics", plotnine_table("economics").drop(columns="date")
    yield "held out: iris", pd.DataFrame(datasets.load_iris().data)
    yield "held out: midwest", plotnine_table("midwest")[["popdensity", "perchsd", "percollege", "percbelowpoverty"]]


def _dequantised(table: pd.DataFrame) -> Tensor:
    """Rounded values have no density, so each is spread over its column's usual gap. The rows are shuffled."""
    values = table.to_numpy(np.float64)
    gaps = [np.median(np.diff(np.unique(column))) if np.ptp(column) else 1.0 for column in values.T]
    return torch.tensor(values)[torch.randperm(len(values))] + torch.tensor(gaps) * torch.rand(values.shape)


def _standardised(x: Tensor) -> Tensor:
    return ((x - x.mean(0)) / x.std(0)).float()


def _train(peer: Callable[..., zuko.flows.Flow], data: Tensor, test: Tensor) -> Finish:
    """The network and the rate of zuko's README, stopped by 15% of the rows."""
    validation, train = data.tensor_split([math.ceil(0.15 * len(data))])
    torch.optim.Adam(torch.nn.Linear(1, 1).parameters())  # Its first use imports for a second.
    start = clock()
    flow = peer(data.shape[1], transforms=3, hidden_features=[128] * 3)
    optimiser = torch.optim.Adam(flow.parameters(), lr=1e-3)
    best, best_epoch = -math.inf, 0
    for epoch in count():
        for batch in train[torch.randperm(len(train))].split(64 if len(train) < 2000 else 256):
            optimiser.zero_grad()
            (-flow().log_prob(batch).mean()).backward()
            optimiser.step()
        with torch.no_grad():
            score = flow().log_prob(validation).mean()
        if score > best:
            best, best_epoch = score, epoch
            seconds = clock() - start
            weights = copy.deepcopy(flow.state_dict())
        if epoch >= best_epoch + PATIENCE:
            break
    flow.load_state_dict(weights)
    with torch.no_grad():
        scoring_seconds, values = timed(lambda: flow().log_prob(test))
    return Finish(seconds, float(values.mean()), scoring_seconds)


def _shortest_fit(
    train: Tensor, test: Tensor, wanted: float, ladder: dict[int, tuple[float, float]]
) -> tuple[int, float, float]:
    """The first rung that scores at least ``wanted``, its time and its score. ``ladder`` remembers the rungs."""
    for steps in LADDER:
        if steps not in ladder:
            seconds, flow = timed(partial(fm.fit, train, steps=steps))
            ladder[steps] = seconds, float(flow.log_prob(test).mean())
        seconds, score = ladder[steps]
        if score >= wanted:
            return steps, seconds, score
        if steps > 500 and score < median(score for _, score in ladder.values()):  # It is learning the rows by heart.
            break
    return steps, math.inf, max(score for _, score in ladder.values())
