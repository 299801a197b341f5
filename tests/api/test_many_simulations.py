"""The default fit of many rows with continuous labels, whose gradients are rotated."""

import pytest
import torch
from torch.distributions import Normal

import fmlib as fm
from fmlib.model import recipe

NOISE = 0.4


def simulate(n, dim):
    theta = 2 * torch.rand(n, dim) - 1
    return theta, theta + NOISE * torch.randn(n, dim)


@pytest.mark.parametrize(("dim", "share"), [(2, 0.5), (10, 0.85)])
def test_a_posterior_that_is_nearly_the_regression_is_still_learnt(dim, share):
    theta, x = simulate(8000, dim)
    flow = fm.fit(theta, labels=x, bounds=dict.fromkeys(range(dim), (-1, 1)))

    theta, x = simulate(2000, dim)
    uncut = Normal(x, NOISE)
    exact = (uncut.log_prob(theta) - (uncut.cdf(torch.tensor(1)) - uncut.cdf(torch.tensor(-1))).log()).sum(1)
    slope = (1 / 3) / (1 / 3 + NOISE**2)
    best_linear = Normal(slope * x, NOISE * slope**0.5).log_prob(theta).sum(1)
    # The flow must close this share of the gap between the best linear Gaussian and the exact posterior.
    lead = flow.log_prob(theta, labels=x) - best_linear.lerp(exact, share)
    assert lead.mean() > 3 * lead.std() / len(lead) ** 0.5


@pytest.fixture
def short_runs(monkeypatch):
    monkeypatch.setattr(recipe, "max_steps", lambda problem, net: 200)


@pytest.mark.usefixtures("short_runs")
@pytest.mark.filterwarnings("ignore:.*init=flow")
def test_a_rotated_run_resumes_and_can_be_given_more_steps_twice(tmp_path):
    theta, x = simulate(recipe.MANY_ROWS + 1, 1)

    def fit(**options):
        torch.manual_seed(0)
        return fm.fit(theta.square(), labels=x, **options)

    whole = fit()
    file = tmp_path / "run.safetensors"
    fit(checkpoint=file, callback=lambda step, progress: True)
    assert torch.equal(fit(checkpoint=file).losses, whole.losses)
    for steps in (120, 140):
        longer = fit(checkpoint=file, steps=steps)
        assert len(longer.losses) == steps
        assert torch.equal(longer.losses[: len(whole.losses)], whole.losses)


@pytest.mark.usefixtures("short_runs")
@pytest.mark.filterwarnings("ignore:.*init=flow")
@pytest.mark.parametrize(
    ("options", "rotated"), [({}, True), ({"steps": 5}, False), ({"lr": 0.003}, False), ({"batch_size": 64}, False)]
)
def test_a_pace_of_your_own_gets_adam(options, rotated, monkeypatch):
    calls = []
    monkeypatch.setattr(torch.linalg, "eigh", lambda m, eigh=torch.linalg.eigh: calls.append(len(m)) or eigh(m))
    theta, x = simulate(recipe.MANY_ROWS + 1, 1)
    fm.fit(theta.square(), labels=x, callback=lambda step, progress: True, **options)
    assert (max(calls) >= 64) == rotated  # Only SOAP finds the axes of a layer.
