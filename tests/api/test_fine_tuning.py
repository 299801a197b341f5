"""Fine-tuning for a reward, against tilted distributions that are known."""

import math
from dataclasses import replace

import pandas
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import fmlib as fm
from fmlib.solvers.tilting import supported_strength, tilt_weights

QUICK = {"samples": 4000, "steps": 200}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def normal():
    torch.manual_seed(0)
    return fm.fit(fm.Gaussian([0.0], 1.0), steps=1, lr=1e-9)  # Untrained, it is the fitted Gaussian.


@given(st.lists(st.tuples(st.floats(-1e3, 1e3), st.integers(0, 2)), min_size=3, max_size=20), st.floats(1e-3, 10))
def test_the_weights_are_a_softmax_in_each_group(pairs, strength):
    rewards = torch.tensor([reward for reward, _ in pairs], dtype=torch.float64)
    groups = torch.tensor([group for _, group in pairs])
    weights = tilt_weights(rewards, groups, strength)
    for group in groups.unique():
        own = groups == group
        assert_close(weights[own], own.sum() * (strength * rewards[own]).softmax(0))


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
def test_normal_rewards_support_a_known_strength(scale):
    """With weights exp(a z), the effective share is exp(-a²)."""
    rewards = scale * torch.special.ndtri((torch.arange(20_000, dtype=torch.float64) + 0.5) / 20_000)
    groups = torch.zeros(20_000, dtype=torch.long)
    assert supported_strength(rewards, groups, 1e12) * scale == pytest.approx(math.log(2) ** 0.5, rel=0.01)
    assert supported_strength(rewards, groups, 0.5 / scale) == 0.5 / scale


def test_the_defaults_on_a_table_with_labels(tmp_path):
    """A linear reward moves each class by its own covariance over beta, and leaves the classes' shares alone."""
    wide = torch.arange(6000) % 2
    height = 100 + 100 * wide + (10 + 5 * wide) * torch.randn(6000)
    table = pandas.DataFrame({"height": height.numpy(), "kind": ["narrow", "wide"] * 3000})
    flow = fm.fit(table, labels="kind", steps=600)
    start = flow.sample_source(3)
    before = flow.push(start, labels="wide")
    fm.fine_tune(flow, lambda x: x.numpy()[:, 0], beta=20, labels=table["kind"]).save(tmp_path / "tuned.safetensors")
    tuned = fm.load(tmp_path / "tuned.safetensors")
    for kind, mean, std in [("narrow", 100, 10), ("wide", 200, 15)]:
        x = tuned.sample(2000, labels=kind)
        # Four standard errors are 0.09 std, and as much again is for the two networks.
        assert abs(x.mean() - (mean + std**2 / 20)) < 0.18 * std
    assert abs((tuned.sample(2000) > 150).float().mean() - 0.5) < 0.09
    assert torch.equal(flow.push(start, labels="wide"), before)


def test_the_strengths_of_several_rounds_add_up(normal):
    tuned = fm.fine_tune(normal, lambda x: x, beta=0.5, steps=QUICK["steps"])
    assert len(tuned.losses) >= 3 * QUICK["steps"]
    x = tuned.sample(2000)
    # Each of three rounds changes the variance by about 5%, and the later rounds carry that into the mean.
    assert abs(x.mean() - 2) < 0.3
    assert abs(x.std() - 1) < 0.2


def test_a_rule_is_a_large_negative_reward(normal):
    x = fm.fine_tune(normal, lambda x: -1e6 * (x < 1), beta=1, **QUICK).sample(2000)
    tail_mean = math.exp(-1 / 2) / math.tau**0.5 / (math.erfc(2**-0.5) / 2)
    # From seed to seed the mean varies by 0.04, and the blurred edge adds as much. Clamping at 1 would miss by 0.44.
    assert abs(x.mean() - tail_mean) < 0.2
    assert (x < 0.8).float().mean() < 0.02


def test_a_continuous_label_is_tilted_at_each_value():
    label = 2 * torch.rand(8000) - 1
    flow = fm.fit((2 * label + torch.randn(8000))[:, None], labels=label, steps=300)
    tuned = fm.fine_tune(flow, lambda x: x, beta=1.5, labels=label, samples=8000, steps=300)
    for value in (-0.5, 0.5):
        assert abs(tuned.sample(2000, labels=value).mean() - (2 * value + 1 / 1.5)) < 0.2


def test_tokens():
    flow = fm.fit(torch.arange(3000)[:, None] % 3, space=fm.Tokens(3), steps=100)
    x = fm.fine_tune(flow, lambda x: x, beta=1, **QUICK).sample(2000)
    assert_close(x.flatten().bincount() / 2000, torch.arange(3.0).softmax(0), atol=0.06, rtol=0)


def test_a_beta_out_of_reach_is_refused_with_the_one_that_was_reached(normal):
    # That is 1 / sqrt(log 2) = 1.2, which 4,000 samples estimate with a standard error of about 0.04.
    with pytest.raises(ValueError, match=r"reached only beta=1\.[123]"):
        fm.fine_tune(normal, lambda x: x, beta=1e-3, max_rounds=1, samples=4000, steps=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"flow": lambda x, t: x}, "trained Flow"),
        ({"reward": 1.0}, "must be a function"),
        ({"reward": lambda x: x.sum()}, "one number for each"),
        ({"reward": torch.log}, "NaN or infinite"),
        ({"beta": 0}, "beta must be a positive"),
        ({"beta": math.nan}, "beta must be a positive"),
        ({"labels": [0, 1]}, "if the flow was trained with labels"),
        ({"samples": 10}, "samples must be"),
        ({"steps": None}, "steps must be"),
    ],
)
def test_bad_input_is_refused(normal, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fm.fine_tune(**({"flow": normal, "reward": lambda x: x, "beta": 1, "samples": 200} | change))


def test_chosen_pairs_are_refused(normal):
    model = fm.Model(normal.net, replace(normal.problem, independent=False), normal.objective)
    with pytest.raises(ValueError, match="chosen pairs"):
        fm.fine_tune(fm.Flow(normal.schema, model), lambda x: x, beta=1)
