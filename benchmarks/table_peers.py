"""Other generators of tables, on as many rows as they can finish: the detector's AUC (0.5 is ideal), and the time."""

import os
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd
import torch

import fmlib as fm
from benchmarks.tables import tables
from benchmarks.timing import Row, duration, timed
from fmlib.teaching.evaluation.copies import nearest_share
from fmlib.teaching.evaluation.detector import detector_auc

Sampler: TypeAlias = Callable[[int], pd.DataFrame]

#: The detector compares at most this many samples with as many held-out rows.
COMPARED_ROWS = 4000


def _fmlib(train: pd.DataFrame) -> Sampler:
    flow = fm.fit(train)
    return lambda n: flow.to_frame(flow.sample(n))


def _argn(train: pd.DataFrame) -> Sampler:
    from mostlyai.engine import TabularARGN

    return TabularARGN(random_state=0).fit(train).sample


def _forest(train: pd.DataFrame) -> Sampler:
    """It takes an array of numbers, and is told which columns are categories and which are whole."""
    from ForestDiffusion import ForestDiffusionModel

    class Model(ForestDiffusionModel):
        def clip_extremes(self, x: np.ndarray) -> np.ndarray:
            return super().clip_extremes(x.copy())  # It writes to an array that pandas 3 has made read-only.

    text = {name: column.astype("category") for name, column in train.select_dtypes(exclude="number").items()}
    numbers = train.assign(**{str(name): column.cat.codes for name, column in text.items()})
    categories = [i for i, name in enumerate(train) if name in text]
    whole = [i for i, name in enumerate(train) if name not in text and (train[name].dropna() % 1 == 0).all()]
    model = Model(numbers.to_numpy(float), cat_indexes=categories, int_indexes=whole, n_jobs=1)

    def sample(n: int) -> pd.DataFrame:
        made = pd.DataFrame(model.generate(batch_size=n), columns=train.columns)
        for name, column in text.items():
            made[name] = column.cat.categories[made[name].astype(int)]
        return made

    return sample


SYSTEMS = {"fmlib": _fmlib, "mostlyai-engine": _argn, "ForestDiffusion": _forest}
#: For each table: its training rows, its columns, and the systems that finish those within minutes.
CASES = {
    "Adult": (2000, slice(None), ["fmlib", "mostlyai-engine"]),
    "penguins": (160, ["species", "bill_length_mm", "bill_depth_mm", "body_mass_g"], list(SYSTEMS)),
}


def rows() -> Iterator[Row]:
    """Fit each system with its defaults. Rows with gaps are left out, since ForestDiffusion makes none."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_CACHE=cache)  # mostlyai-engine reads its files through these.
        _import_peers()
        for name, halves in tables():
            if name in CASES:
                count, columns, systems = CASES[name]
                train, held_out = (half.loc[:, columns].dropna() for half in halves)
                for system in systems:
                    yield _row(name, system, train[:count], held_out.drop_duplicates())


def _import_peers() -> None:
    """Before any clock starts."""
    import ForestDiffusion  # noqa: F401
    import mostlyai.engine._tabular.training  # noqa: F401


def _row(name: str, system: str, train: pd.DataFrame, held_out: pd.DataFrame) -> Row:
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        fit_seconds, sample = timed(partial(SYSTEMS[system], train.reset_index(drop=True)))
        sample_seconds, samples = timed(partial(sample, COMPARED_ROWS))
    samples = samples.astype(train.dtypes)
    parts = min(COMPARED_ROWS // min(len(held_out), COMPARED_ROWS), 5)
    detector = sum(detector_auc(samples[i::parts], held_out) for i in range(parts)) / parts
    return {
        "Table": f"{name}, {len(train):,} × {train.shape[1]}",
        "System": system,
        "Detector": f"{detector:.3f}",
        "Nearer to training rows": f"{nearest_share(samples, train, held_out):.1%}",
        "fit": duration(fit_seconds),
        f"{COMPARED_ROWS:,} samples": duration(sample_seconds),
    }
