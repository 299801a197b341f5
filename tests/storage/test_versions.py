"""Stored files of each format version sample and score as they did in the release that wrote them."""

from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close

import fmlib as fm
from fmlib.model.objectives.joint import Joint
from fmlib.model.objectives.velocity import Velocity
from fmlib.storage.catalogue import CATALOGUE
from fmlib.storage.files import VERSION

FOLDERS = {folder.name: folder for folder in sorted(Path(__file__).parent.glob("version_*"))}
RESULTS = {version: load_file(folder / "results.safetensors") for version, folder in FOLDERS.items()}
NETWORKS = {key: value for file in FOLDERS["version_1"].glob("outputs*") for key, value in load_file(file).items()}
LABELS = {
    "table": "y",
    "conditions": [0.3, 0.6],
    "labels": [5, 10.0],
    "reflowed": 1,
    "labelled_meanflow": 1,
    "uniform_tokens": 1,
    "wild": 2.0,
    "posterior": [0.3, 0.6],
    "box": [0.3, 0.6, 0.1],
    "forecast": [[0.1 * step] for step in range(9)],
    "patterns": 1,
    "grouped": "b",
    "trials": [[0.1, 0.5], [-0.4, 0.2], [0.3, -0.6]],
}


class Own(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 2)

    def forward(self, x, t):
        return self.linear(torch.cat([x, t[:, None]], 1))


def load(version, kind):
    return fm.load(FOLDERS[version] / f"{kind}.safetensors", net=Own() if kind == "own" else None)


def compute(flow, kind, result, recorded):
    labels, steps = LABELS.get(kind), 1 if kind == "distilled" else 8
    torch.manual_seed(0)
    match result:
        case "sample":
            return flow.sample(6, labels=labels, steps=steps)
        case "default_sample":
            # The files' results came from the solver that `tol` now asks for.
            solved = isinstance(flow.objective, Velocity | Joint) and flow.problem.space.continuous
            return flow.sample(6, labels=labels, tol=1e-4 if solved else None)
        case "source":
            return flow.sample_source(6)
        case "push":
            return flow.push(recorded[f"{kind}.source"], labels=labels, steps=steps)
        case "log_prob":
            rows = recorded.get(f"{kind}.sample", recorded.get(f"{kind}.default_sample"))
            return flow.log_prob(rows, labels=labels, tol=1e-5 if flow.problem.space.continuous else None)


@pytest.mark.parametrize(("version", "key"), [(version, key) for version in RESULTS for key in RESULTS[version]])
def test_a_file_gives_what_it_gave(version, key):
    kind, result = key.split(".")
    # An adaptive solver may choose other steps, so it agrees only to a few times its tolerance.
    tolerance = 2e-3 if result in ("default_sample", "log_prob") else 1e-4
    recorded = RESULTS[version]
    computed = compute(load(version, kind), kind, result, recorded)
    assert_close(computed, recorded[key], atol=tolerance, rtol=tolerance, equal_nan=True)


@pytest.mark.parametrize("kind", [key.removesuffix(".output") for key in NETWORKS if key.endswith(".output")])
def test_its_network_computes_what_it_did(kind):
    inputs = [NETWORKS[key] for name in ("x", "t", "condition") if (key := f"{kind}.{name}") in NETWORKS]
    assert_close(load("version_1", kind).net(*inputs), NETWORKS[f"{kind}.output"], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("version", FOLDERS)
def test_every_file_has_results(version):
    models = {file.stem for file in FOLDERS[version].glob("*.safetensors")} - {"results", "outputs", "outputs_gated"}
    assert models == {key.split(".")[0] for key in RESULTS[version]}


def test_the_newest_files_name_every_part():
    text = ""
    for file in FOLDERS[f"version_{VERSION}"].rglob("*.safetensors"):
        with safe_open(file, "pt") as stored:
            text += (stored.metadata() or {}).get("contents", "")
    assert [name for name in CATALOGUE if f'"part": "{name}"' not in text] == []
