"""What is special in training a table with categories: evened shares, and a last stretch on all the rows."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import fmlib as fm
from fmlib.model import recipe
from fmlib.spaces.cells import Cells, Vocabulary, likely_shares
from fmlib.training.evened import Evened
from fmlib.training.streams import Rows

CAP = 100


@pytest.mark.parametrize(("concentration", "limit"), [(1000, 0.2), (3, 0.7), (0.2, 1.02)])
def test_likely_shares_are_nearer_to_the_truth_than_those_counted(concentration, limit):
    """With four rows for each category, the best ratio of squared errors is 4 / (4 + concentration)."""
    random = np.random.default_rng(0)
    truths = random.dirichlet(np.full(30, concentration), 500)
    counts = random.multinomial(120, truths)
    estimates = np.stack([likely_shares(torch.tensor(each)) for each in counts])
    assert np.square(estimates - truths).sum() / np.square(counts / 120 - truths).sum() < limit


def test_rows_are_drawn_with_the_likely_shares():
    counts = (2, 4, 6, 8, 20)  # Their chi-square is 25, so they move (5 - 3) / 25 of the way to 8.
    x = torch.repeat_interleave(torch.tensor(counts))[:, None]
    drawn = Evened.of(Rows(x), Cells((Vocabulary(counts, False, False),))).draw(100_000).x1
    expected = 0.92 * np.array(counts) + 0.08 * 8
    assert stats.chisquare(drawn[:, 0].bincount(), 100_000 * expected / 40).pvalue > 1e-4


def test_a_small_table_starts_at_the_likely_shares_and_keeps_them_when_saved(tmp_path):
    """Weight decay pulls the network back to its start, so evening the batches alone would not last."""
    counts = np.array([2, 4, 6, 8, 20])
    kinds = pd.DataFrame({"kind": list("abcde")})
    fm.fit(kinds.loc[kinds.index.repeat(counts)], steps=1, lr=1e-9).save(tmp_path / "model.safetensors")
    shares = fm.load(tmp_path / "model.safetensors").log_prob(kinds).exp()
    np.testing.assert_allclose(shares, (0.92 * counts + 0.08 * 8) / 40, rtol=1e-4)


@pytest.fixture
def table(monkeypatch):
    monkeypatch.setattr(recipe, "max_steps", lambda problem, net: CAP)
    monkeypatch.setattr(recipe, "LATE_GAIN", 1)
    random = np.random.default_rng(0)
    kind = random.integers(3, size=1500)
    return pd.DataFrame(
        {"kind": np.array(list("abc"))[kind], "size": kind + random.normal(size=1500), "age": random.random(1500)}
    )


def test_the_last_steps_see_the_held_out_rows_too(table, monkeypatch):
    sizes = []
    draw = Evened.draw
    monkeypatch.setattr(Evened, "draw", lambda self, n: sizes.append(len(self.rows.x1)) or draw(self, n))
    losses = []
    flow = fm.fit(table, callback=lambda step, progress: losses.append(progress.held_out_loss))
    assert sizes[0] < 0.9 * len(table)
    assert sizes[-1] == len(table)
    assert flow.history.steps == CAP + table.size // 256
    assert None not in losses


def test_rows_given_for_validation_are_never_trained_on(table):
    assert fm.fit(table[:1000], validation=table[1000:]).history.steps == CAP


@pytest.mark.parametrize("stop", [50, CAP, CAP + 1])
def test_a_run_that_is_resumed_ends_as_an_unbroken_one(stop, table, tmp_path, monkeypatch):
    monkeypatch.setattr("fmlib.training.batches.BLOCK", 1)
    monkeypatch.setattr("fmlib.api.learning.MEASURE_EVERY", 1)
    file = tmp_path / "run.safetensors"
    torch.manual_seed(0)
    unbroken = fm.fit(table)
    torch.manual_seed(0)
    assert fm.fit(table, checkpoint=file, callback=lambda step, _: step >= stop).history.steps == stop
    for _ in range(2):  # The second time it has finished.
        assert torch.equal(fm.fit(table, checkpoint=file).log_prob(table), unbroken.log_prob(table))
    assert fm.fit(table, checkpoint=file, steps=CAP + 20).history.steps == CAP + 20
