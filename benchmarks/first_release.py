"""Defaults against those of commit b5269b2, which runs in a second process. `ADULT=folder` adds that table."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import torch
from torch import Tensor

import fmlib as fm
from benchmarks.checkout import process_at
from benchmarks.targets import clusters, unseen
from benchmarks.timing import Row, compare, duration, timed

COMMIT = "b5269b2"
#: So few rows cost little but the overhead of the steps, which a second thread cannot share.
FEW = 20
FIXED = f"The time for {FEW} rows"


def rows() -> Iterator[Row]:
    """Likelihoods of one saved model, and samples of a table."""
    torch.manual_seed(0)
    targets = {"d = 8": clusters(6, 8), "d = 2": fm.datasets.hexagon()}
    targets |= {f"held out: {case}": target for case, target in unseen().items() if case.endswith(("d = 2", "16"))}
    with process_at(COMMIT) as old, TemporaryDirectory() as folder:
        for case, target in targets.items():
            yield _log_prob(case, target, old, Path(folder, "flow.safetensors"))
        if adult := os.environ.get("ADULT"):
            yield _sample_table(pd.read_csv(Path(adult, "adult-train.csv.gz")), old)


def _log_prob(case: str, target: fm.GaussianMixture, old: Executor, file: Path) -> Row:
    old.submit(_fit_and_save, target.sample(5000), file).result()
    x = target.sample(2000)
    truth = fm.load(file).log_prob(x[:500], tol=1e-6)
    rounds = [(_score(file, x), old.submit(_score, file, x).result()) for _ in range(3)]
    ours, theirs = ([seconds for seconds, _ in side] for side in zip(*rounds, strict=True))
    errors = [(values[:500] - truth).abs() for _, values in rounds[0]]
    quality = ", ".join(
        f"mean error {error.mean():.4f} ({(error < 0.01).double().mean():.1%} < 0.01)" for error in errors
    )
    fixed = [_score(file, x[:FEW])[0], old.submit(_score, file, x[:FEW]).result()[0]]
    row = compare(f"`log_prob` of 2,000 rows, {case}", COMMIT, ours, theirs, quality, 4, 10)
    return row | {FIXED: ", ".join(map(duration, fixed))}


def _fit_and_save(data: Tensor, file: Path) -> None:
    torch.manual_seed(0)
    fm.fit(data).save(file)


def _score(file: Path, x: Tensor) -> tuple[float, Tensor]:
    flow = fm.load(file)
    return _warm(lambda n: flow.log_prob(x[:n]), len(x))


def _sample_table(table: pd.DataFrame, old: Executor) -> Row:
    """Neither sampler's work depends on how well its network is trained, so both are trained briefly."""
    flow = fm.fit(table, steps=20)
    ours = [_warm(lambda n: flow.to_frame(flow.sample(n)), len(table))[0] for _ in range(3)]
    theirs = [old.submit(_sample_coded, table).result()] * 3
    return compare(f"{len(table):,} samples of Adult", COMMIT, ours, theirs, "see the job `tables`", 8, 20) | {
        FIXED: ""
    }


def _sample_coded(table: pd.DataFrame) -> float:
    """The first release needed a table's categories as codes, in a ``Product``."""
    numbers = table.select_dtypes("number")
    codes = table.drop(columns=numbers.columns).apply(lambda column: pd.factorize(column, use_na_sentinel=False)[0])
    spaces = [fm.Euclidean(), *(fm.Tokens(count) for count in codes.nunique())]
    space = fm.Product(spaces, sizes=[numbers.shape[1]] + [1] * codes.shape[1])
    flow = fm.fit(numbers.join(codes).astype(float), space=space, steps=20)
    return _warm(flow.sample, len(table))[0]


def _warm(run: Callable[[int], Any], n: int) -> tuple[float, Any]:
    run(10)
    return timed(lambda: run(n))
