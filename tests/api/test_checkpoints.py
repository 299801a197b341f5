import errno
import itertools
import multiprocessing
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import fmlib as fm
from fmlib.api import checkpoints
from fmlib.model import recipe
from fmlib.schema import loaders
from fmlib.training.plan import Training

DATA = fm.datasets.ring().sample(300, torch.Generator().manual_seed(0))


class Net(nn.Module):
    """Has dropout, so it draws random numbers of its own. It calls `trouble` at its 30th training step."""

    def __init__(self, trouble=None):
        super().__init__()
        self.mlp, self.dropout, self.trouble, self.calls = fm.MLP(2, hidden=8, features=2), nn.Dropout(0.1), trouble, 0

    def forward(self, x, t):
        self.calls += self.training
        if self.calls == 30 and self.training and self.trouble:
            self.trouble()
        return self.mlp(self.dropout(x), t)


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def crash():
    raise MemoryError


def run(data=DATA, trouble=None, seed=0, **options):
    torch.manual_seed(seed)
    return fm.fit(data, net=Net(trouble), **{"steps": 100, **options})


def assert_same(first, second):
    assert torch.equal(first.losses, second.losses)
    assert torch.equal(first.push(DATA, steps=2), second.push(DATA, steps=2))


@pytest.mark.parametrize(
    "options",
    [{}, {"steps": None}, {"data": fm.datasets.ring()}, {"data": DataLoader(DATA, 70, shuffle=True)}],
    ids=["rows", "early stopping", "sampler", "loader"],
)
def test_a_resumed_run_ends_as_an_unbroken_one(options, tmp_path, monkeypatch):
    monkeypatch.setattr(loaders, "IN_MEMORY", 200)
    monkeypatch.setattr(recipe, "max_steps", lambda problem, net: 150)
    monkeypatch.setattr(recipe, "FEW_ROWS", 0)
    file, unbroken = tmp_path / "run.safetensors", run(**options)
    with pytest.raises(KeyboardInterrupt, match="is saved"):
        run(trouble=ctrl_c, checkpoint=file, **options)
    so_far = fm.load(file, net=Net()).losses
    assert len(so_far) == (0 if "steps" in options else 32)  # Early stopping first measures at step 50.
    assert_same(run(seed=1, checkpoint=file, **options), unbroken)
    assert_same(run(seed=2, trouble=crash, checkpoint=file, **options), unbroken)  # Finished: nothing is trained.


def test_a_crash_loses_only_the_time_since_the_last_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS", 0)
    options = {"checkpoint": tmp_path / "run.safetensors"}
    with pytest.raises(MemoryError):
        run(trouble=crash, batch_size=1024, **options)
    assert_same(run(seed=1, batch_size=1024, **options), run(batch_size=1024))


def test_ctrl_c_without_a_checkpoint_makes_one():
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt) as stop:
        run(trouble=ctrl_c)
    file = Path(re.search("checkpoint='(.*?)'", str(stop.value))[1])
    assert_same(run(checkpoint=file), run())
    assert signal.getsignal(signal.SIGINT) is handler
    shutil.rmtree(file.parent)


def test_another_runs_file_is_left_alone(tmp_path):
    file, model = tmp_path / "run.safetensors", tmp_path / "model.safetensors"
    run(steps=2, checkpoint=file).save(model)
    before = file.read_bytes(), model.read_bytes()
    for options in {"steps": 2, "lr": 0.1}, {"steps": 2, "data": DATA[1:]}, {"steps": 2, "data": DATA + 1}:
        with pytest.raises(ValueError, match="other data, settings"):
            run(checkpoint=file, **options)
    with pytest.raises(ValueError, match="not a checkpoint"):
        run(checkpoint=model)
    assert (file.read_bytes(), model.read_bytes()) == before


class Activated(nn.Module):
    """Its activation is a function, which no description of its layers shows."""

    def __init__(self, activation=torch.tanh, frequency=2.0):
        super().__init__()
        self.mlp, self.activation = fm.MLP(2, hidden=8, features=2, frequency=frequency), activation

    def forward(self, x, t):
        return self.mlp(self.activation(x), t)


@pytest.mark.parametrize(
    "change",
    [
        {"times": torch.distributions.Beta(1.0, 0.5)},
        {"net": Activated(torch.relu)},
        {"net": Activated(frequency=5.0)},
        {"steps": 20},
        {"steps": None},
    ],
    ids=["times", "activation", "frequency", "fewer steps", "no steps"],
)
def test_a_run_that_differs_in_any_way_is_refused(change, tmp_path):
    options = {"checkpoint": tmp_path / "run.safetensors", "steps": 40, "times": torch.distributions.Beta(1.0, 1.0)}
    first = fm.fit(DATA, net=Activated(), **options)
    assert_same(fm.fit(DATA, net=Activated(), **options), first)
    with pytest.raises(ValueError, match="is from a run with"):
        fm.fit(DATA, **{"net": Activated(), **options, **change})


@pytest.mark.filterwarnings("ignore:.*init=flow")
@pytest.mark.parametrize(("steps", "rows"), [(40, 300), (None, 300), (None, 1000)], ids=["steps", "trials", "held out"])
def test_a_finished_run_trains_on_to_more_steps(steps, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "max_steps", lambda problem, net: 100)
    data = fm.datasets.ring().sample(rows)
    first = run(data, steps=steps, checkpoint=tmp_path / "run.safetensors")
    longer = run(data, steps=150, checkpoint=tmp_path / "run.safetensors")
    assert len(longer.losses) == 150
    assert torch.equal(longer.losses[: len(first.losses)], first.losses)


def test_ctrl_c_during_the_trial_runs_is_saved_and_resumed(tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "max_steps", lambda problem, net: 100)
    file = tmp_path / "run.safetensors"
    pressed = []
    once = lambda: pressed or pressed.append(ctrl_c())  # Each trial has its own copy of the network.
    with pytest.raises(KeyboardInterrupt, match="is saved"):
        run(trouble=once, checkpoint=file, steps=None)
    assert_same(run(seed=1, checkpoint=file, steps=None), run(steps=None))


def test_the_trial_runs_show_their_progress(monkeypatch):
    shown = []
    monkeypatch.setattr(recipe, "max_steps", lambda problem, net: 100)
    monkeypatch.setattr("tqdm.tqdm.set_description", lambda _, text, refresh: shown.append(text))
    run(steps=None)
    assert list(dict.fromkeys(shown)) == ["Trial runs", "Training"]


def test_ctrl_c_that_also_ends_a_loaders_workers_is_saved(tmp_path, monkeypatch):
    def ctrl_c_in_a_terminal():  # It reaches the whole process group.
        for worker in multiprocessing.active_children():
            os.kill(worker.pid, signal.SIGINT)
        ctrl_c()

    def during_a_draw(self, n, draw=loaders.Loaded.draw):
        if next(draws) == 2:
            ctrl_c_in_a_terminal()
        return draw(self, n)

    draws = itertools.count()
    monkeypatch.setattr(loaders, "IN_MEMORY", 200)
    monkeypatch.setattr(loaders.Loaded, "draw", during_a_draw)
    as_in_a_terminal = lambda _: signal.signal(signal.SIGINT, signal.default_int_handler)
    loader = DataLoader(DATA, 70, shuffle=True, num_workers=1, persistent_workers=True, worker_init_fn=as_in_a_terminal)
    with pytest.raises(KeyboardInterrupt, match="is saved"):
        run(loader, checkpoint=tmp_path / "run.safetensors")
    assert len(fm.load(tmp_path / "run.safetensors", net=Net()).losses) == 32


def test_the_advice_after_ctrl_c_runs_in_a_notebook(tmp_path):
    from IPython.core.interactiveshell import InteractiveShell

    def interrupt(self, train_block=Training.train_block):
        train_block(self)
        ctrl_c()

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt) as stop:  # noqa: PT012
        patch.setattr(Training, "train_block", interrupt)
        fm.fit(DATA, steps=100, checkpoint=tmp_path / "run.safetensors")
    shell = InteractiveShell(user_ns={"fm": fm})
    shell.run_cell(str(stop.value).split("so far: ")[1]).raise_error()
    assert len(shell.user_ns["flow"].losses) == 32


def test_a_place_that_cannot_be_written_is_found_before_training(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="cannot be written.*No space"):
        run(trouble=crash, checkpoint=tmp_path / "run.safetensors")


def test_a_disk_that_fills_during_training_does_not_lose_the_model(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.warns(UserWarning, match="could not be written"):
        flow = run(trouble=lambda: monkeypatch.setattr(os, "fsync", full), checkpoint=tmp_path / "run.safetensors")
    assert_same(flow, run())


def test_a_checkpoint_of_version_1_is_left_alone_and_goes_on_as_a_model(tmp_path):
    file = shutil.copy(Path(__file__).parents[1] / "storage/version_1/checkpoint.safetensors", tmp_path)
    with pytest.raises(ValueError, match=r"init=fm\.load"):
        fm.fit(DATA, checkpoint=file)
    assert len(fm.fit(DATA, init=fm.load(file), steps=3).losses) == 3
