"""A table with many skewed columns is unskewed, and other tables are left alone."""

import torch
from torch.distributions import ExpTransform, MultivariateNormal, TransformedDistribution
from torch.testing import assert_close

import fmlib as fm


def correlated(dim, correlation, variance=0.3):
    covariance = variance * (correlation + (1 - correlation) * torch.eye(dim, dtype=torch.float64))
    return MultivariateNormal(torch.zeros(dim, dtype=torch.float64), covariance)


def untrained(x):
    return fm.fit(x, steps=1, lr=1e-9)


def test_an_untrained_model_is_near_a_lognormal_table():
    truth = TransformedDistribution(correlated(12, 0.95), ExpTransform())
    train, test = truth.sample((2000,)), truth.sample((1000,))
    gaussian = MultivariateNormal(train.mean(0), train.T.cov())
    assert (truth.log_prob(test) - gaussian.log_prob(test)).mean() > 2
    assert 0 < (truth.log_prob(test) - untrained(train).log_prob(test)).mean() < 1


def test_rows_come_back_and_are_saved_without_their_cells(tmp_path):
    x = correlated(12, 0.95).sample((500,)).exp()
    untrained(x).save(tmp_path / "flow.safetensors")
    units = fm.load(tmp_path / "flow.safetensors").units
    assert_close(units.decode(units.encode(x)), x)
    assert not torch.isin(units.scale.warps[0].centre, x).any()


def test_gaussians_and_clusters_keep_linear_scales():
    assert not untrained(correlated(8, 0.5).sample((1000,))).units.curved
    corners = torch.randn(1000, 8).sign() + 0.05 * torch.randn(1000, 8)
    assert not untrained(corners).units.curved


def test_few_rows_are_unskewed_for_less_gain():
    """A lognormal column of log-variance 0.3 loses 0.22 nat under a Gaussian. Many rows teach a network that."""
    truth = TransformedDistribution(correlated(4, 0.0), ExpTransform())
    train, test = truth.sample((500,)), truth.sample((2000,))
    assert (truth.log_prob(test) - untrained(train).log_prob(test)).mean() < 4 * 0.22 / 2
    assert not untrained(truth.sample((2000,))).units.curved


def test_a_total_stays_the_sum_of_skewed_columns():
    parts = correlated(40, 0.95, variance=0.1).sample((1000,)).exp()
    samples = untrained(torch.cat([parts, parts.sum(1, keepdim=True)], 1)).sample(200)
    assert (samples[:, :-1].sum(1) - samples[:, -1]).abs().max() < 0.01 * parts.sum(1).std()
