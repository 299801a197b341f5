"""Real tables with no options: the AUC with which a classifier tells samples from the held-out half (0.5 is ideal)."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import fmlib as fm
from benchmarks.targets import plotnine_table, shipped_table
from benchmarks.timing import Row, duration, timed
from fmlib.teaching.evaluation.copies import nearest_share
from fmlib.teaching.evaluation.detector import detector_auc

#: The run fails if the detector scores more than this, or on any table more than it scores a Gaussian copula.
LIMITS = {"Adult": 0.57, "diamonds": 0.62, "txhousing": 0.67}
#: On any table it also fails if a larger share of the samples is nearest to a training row.
MAX_NEARER = 0.55
#: It fails if a classifier of income loses more AUC than this by learning from samples.
MAX_INCOME_LOSS = 0.01
#: On Adult, that AUC varies by 0.001 from one set of samples to the next, and the detector's by 0.005. So each is the
#: mean of this many.
ADULT_DRAWS = 5
#: In halves of up to this many rows, one may be nearer to all samples by luck. So each is fitted in turn.
FEW_ROWS = 1000
#: In halves of up to this many rows, that mean still varies by over a point. So it is taken over several splits.
FEWEST_ROWS = 250
SPLITS = 10
#: The share that is nearest to a training row is that of this many samples.
NEAREST_SAMPLES = 5000
#: A fit's score is the mean over enough samples to make about this many rows.
COMPARED_ROWS = 1000


class Result(NamedTuple):
    """The detector's AUC for ``ours`` and for the ``copula``, the shares that are nearer, and two times.

    Independent columns know only each column's values, so their share is what the marginals alone bring.
    """

    ours: float
    copula: float
    nearer: float
    independent_nearer: float
    fit_seconds: float
    sample_seconds: float


def rows() -> Iterator[Row]:
    """Fit each table's first half. Adult is included if the variable ``ADULT`` names its folder."""
    missed = []
    for name, (train, held_out) in tables():
        results, flows = zip(*(_measure(*turn) for turn in _turns(train, held_out)), strict=True)
        result = Result(*np.mean(results, 0))
        notes = [f"stopped: {', '.join(sorted({flow.history.stopped for flow in flows}))}"]
        if name == "Adult":
            draws = [flows[0].to_frame(flows[0].sample(len(train))) for _ in range(ADULT_DRAWS)]
            result = result._replace(ours=fmean(detector_auc(draw, held_out) for draw in draws))
            from_samples = fmean(income_auc(draw, held_out) for draw in draws)
            from_real = income_auc(train, held_out)
            notes.append(f"income AUC {from_samples:.4f}, from real rows {from_real:.4f}")
            notes.append(f"a perfect model's detector {_floor(flows[0], held_out):.3f}")
            if from_real - from_samples > MAX_INCOME_LOSS:
                missed.append("the classifier of income")
        if result.ours > min(result.copula, LIMITS.get(name, 1)):
            missed.append(f"the detector on {name}")
        if result.nearer > MAX_NEARER:
            missed.append(f"the nearest rows on {name}")
        yield {
            "Table": f"{name}, {len(train):,} × {train.shape[1]}",
            "Detector": f"{result.ours:.3f}",
            "Gaussian copula": f"{result.copula:.3f}",
            "Nearer to training rows": f"{result.nearer:.1%}",
            "Independent columns": f"{result.independent_nearer:.1%}",
            "fit": duration(result.fit_seconds),
            "sample": duration(result.sample_seconds),
            "Notes": "; ".join(notes),
        }
    if missed:
        raise SystemExit(f"Missed: {'; '.join(missed)}.")


def _turns(train: pd.DataFrame, held_out: pd.DataFrame) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
    """The rows to fit and those to hold out, for each of the fits whose scores are averaged."""
    if len(train) > FEW_ROWS:
        return [(train, held_out)]
    whole = pd.concat([train, held_out]).sort_index()
    splits = [_halves(whole, seed) for seed in range(SPLITS if len(train) <= FEWEST_ROWS else 1)]
    return [turn for halves in splits for turn in (halves, halves[::-1])]


def _measure(train: pd.DataFrame, held_out: pd.DataFrame) -> tuple[Result, fm.Flow]:
    torch.manual_seed(0)
    fit_seconds, flow = timed(partial(fm.fit, train))
    repeats = 1 + COMPARED_ROWS // len(held_out)
    sample_seconds, x = timed(partial(flow.sample, repeats * len(held_out)))
    samples = flow.to_frame(x)
    ours = fmean(detector_auc(samples[i::repeats], held_out) for i in range(repeats))
    copula = fmean(detector_auc(gaussian_copula(train, len(held_out), i), held_out) for i in range(repeats))
    halves = _distinct(train, held_out)
    nearer = nearest_share(flow.to_frame(flow.sample(NEAREST_SAMPLES)), *halves)
    independent = nearest_share(_independent_columns(train, NEAREST_SAMPLES), *halves)
    return Result(ours, copula, nearer, independent, fit_seconds, sample_seconds / repeats), flow


def _distinct(train: pd.DataFrame, held_out: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The halves without repeated rows. A row that both have counts as a training row."""
    both = pd.concat([train, held_out], keys=["train", "held out"]).drop_duplicates()
    return both.loc["train"], both.loc["held out"]


def _floor(flow: fm.Flow, held_out: pd.DataFrame) -> float:
    """The detector's AUC if the held-out rows came from the model itself, and repeated as often as they do."""
    repeats = int(held_out.duplicated().sum())
    samples, others = (flow.to_frame(flow.sample(n)) for n in (len(held_out), len(held_out) - repeats))
    return detector_auc(samples, pd.concat([others, others[:repeats]]))


def _independent_columns(train: pd.DataFrame, n: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {name: column.sample(n, replace=True, random_state=random, ignore_index=True) for name, column in train.items()}
    )


def gaussian_copula(train: pd.DataFrame, n: int, seed: int) -> pd.DataFrame:
    """Each column's own values, joined by the correlation of their normal scores. Ties are broken at random."""
    random = np.random.default_rng(seed)
    shuffled = train.sample(frac=1, random_state=seed).reset_index(drop=True)
    scores = {}
    for name, column in shuffled.items():
        order = column.sample(frac=1, random_state=random).sort_values(kind="stable").index
        scores[name] = pd.Series(stats.norm.ppf((np.arange(len(order)) + 0.5) / len(order)), order)
    correlation = pd.DataFrame(scores).corr()
    shares = stats.norm.cdf(random.multivariate_normal(np.zeros(len(correlation)), correlation, n))
    ranks = (shares * len(train)).astype(int).clip(max=len(train) - 1)
    columns = {name: shuffled[name][scores[name].index[ranks[:, i]]] for i, name in enumerate(shuffled)}
    return pd.DataFrame({name: column.reset_index(drop=True) for name, column in columns.items()})


def tables() -> Iterator[tuple[str, tuple[pd.DataFrame, pd.DataFrame]]]:
    """Each table's name, and its two halves."""
    if folder := os.environ.get("ADULT"):
        train, held_out = (pd.read_csv(Path(folder, f"adult-{half}.csv.gz")) for half in ("train", "test"))
        yield "Adult", (train, held_out)
        for count in (1000, 2400):  # No other table of these sizes has so many categories to learn by heart.
            yield "part of Adult", _halves(train.sample(count, random_state=0))
    yield "diamonds", _halves(plotnine_table("diamonds"))
    yield "txhousing", _halves(plotnine_table("txhousing"))
    yield "penguins", _halves(fm.datasets.penguins(whole=True))
    yield "mpg", _halves(plotnine_table("mpg"))
    yield "midwest", _halves(plotnine_table("midwest").drop(columns=["PID", "county"]))
    yield "economics", _halves(plotnine_table("economics"))
    yield "meat", _halves(plotnine_table("meat"))
    yield "cars", _halves(shipped_table("vega_datasets", "_data/cars.json").drop(columns="Name"))
    yield "Hitters", _halves(shipped_table("ISLP", "data/Hitters.csv"))
    yield "untuned: airports", _halves(fm.datasets.airports().drop(columns=["name", "city"]))
    yield "untuned: Seattle's weather", _halves(shipped_table("vega_datasets", "_data/seattle-weather.csv"))
    yield "untuned: Wage", _halves(shipped_table("ISLP", "data/Wage.csv"))
    yield "untuned: Bikeshare", _halves(shipped_table("ISLP", "data/Bikeshare.csv"))
    yield "untuned: Credit", _halves(shipped_table("ISLP", "data/Credit.csv").drop(columns="ID"))
    yield "untuned: Carseats", _halves(shipped_table("ISLP", "data/Carseats.csv"))
    yield "untuned: OJ", _halves(shipped_table("ISLP", "data/OJ.csv"))
    yield "untuned: College", _halves(shipped_table("ISLP", "data/College.csv"))


def _halves(table: pd.DataFrame, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    shuffled = table.sample(frac=1, random_state=seed)
    return shuffled[: len(table) // 2], shuffled[len(table) // 2 :]


def income_auc(train: pd.DataFrame, held_out: pd.DataFrame) -> float:
    """How well a classifier that learns from ``train`` predicts Adult's income in ``held_out``."""
    both = pd.concat([train, held_out])
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    rich = both.pop("income").cat.codes
    n = len(train)
    classifier = HistGradientBoostingClassifier(categorical_features="from_dtype", random_state=0)
    return roc_auc_score(rich[n:], classifier.fit(both[:n], rich[:n]).predict_proba(both[n:])[:, 1])
