"""Averaged targets are the batch's exact field, and have the same expectation as the pairs' own."""

from dataclasses import replace

import pytest
import torch

import fmlib as fm
from fmlib.objectives import Problem, Regression
from fmlib.objectives.averaging import GROUP

TARGET = fm.GaussianMixture([[-2.0], [1.0]], [0.3, 0.6], [1, 3])
PATHS = [fm.LinearPath(), fm.CosinePath(), fm.PolynomialPath(2), fm.VariancePreservingPath(), fm.BridgePath(0.5)]
PLAIN = Problem(fm.Euclidean(), fm.LinearPath(), (1,), conditions=0, independent=True, gaussian=True)


def both(x1, t, problem=PLAIN, condition=None, objective=None):
    """The points, their own targets, the averaged targets, and the noise removed."""
    objective = objective or Regression()
    examples = objective.examples(problem, torch.randn_like(x1), x1, t)
    return examples[0], examples[2], *objective.averaged(problem, examples, x1, condition)[2:4]


def assert_mean_is_zero(values):
    """Within five standard errors. Groups are independent, while the rows of one are not."""
    means = values.reshape(-1, GROUP).mean(1)
    assert means.mean().abs() < 5 * means.std() / len(means) ** 0.5


@pytest.mark.parametrize("classes", [1, 3])
def test_it_is_bayes_rule_over_the_rows_with_the_same_condition(classes):
    x1, t, y = torch.randn(40, 2, 3).double(), 0.9 * torch.rand(40).double(), torch.arange(40) % classes
    x, _, target, _ = both(x1, t, replace(PLAIN, shape=(2, 3)), torch.eye(classes)[y])
    for i in range(40):
        others = x1[y == y[i]]
        weights = torch.distributions.Normal(t[i] * others, 1 - t[i]).log_prob(x[i]).sum((1, 2)).softmax(0)
        torch.testing.assert_close(target[i], torch.tensordot(weights, (others - x[i]) / (1 - t[i]), 1))


@pytest.mark.parametrize("path", PATHS, ids=repr)
def test_the_expected_target_and_loss_are_unchanged_and_the_noise_is_smaller(path):
    n = 400 * GROUP
    t = 0.02 + 0.96 * torch.rand(n)
    x, own, target, removed = both(TARGET.sample(n), t, replace(PLAIN, path=path))
    exact = fm.exact_velocity(TARGET, path)(x, t)
    for probe in (1, x, (3 * x).sin(), x * t[:, None]):  # An error with mean 0 given (x, t) is uncorrelated with each.
        assert_mean_is_zero((target - exact) * probe)
    assert_mean_is_zero(target.square()[:, 0] + removed - own.square()[:, 0])
    assert (target - exact).square().mean() < 0.5 * (own - exact).square().mean()


@pytest.mark.parametrize("quantity", ["velocity", "noise", "data", "score"])
@pytest.mark.parametrize("offset", [0.0, 1e4])
def test_float32_gives_the_own_target_where_a_point_can_only_have_come_from_its_pair(quantity, offset):
    x1 = offset + 100 * torch.arange(64.0)[:, None]
    t = torch.cat([1 - torch.logspace(-7, -1, 63), torch.ones(1)])
    _, own, target, _ = both(x1, t, objective=Regression(quantity))
    torch.testing.assert_close(target, own, rtol=1e-3, atol=1e-3)


def test_other_sources_and_pairs_keep_their_own_targets():
    _, own, target, removed = both(TARGET.sample(50), torch.rand(50), replace(PLAIN, gaussian=False))
    assert torch.equal(target, own)
    assert not removed.any()


def test_continuous_labels_keep_their_own_targets():
    _, own, target, _ = both(TARGET.sample(50), 0.9 * torch.rand(50), condition=torch.randn(50, 2))
    torch.testing.assert_close(target, own, rtol=0, atol=1e-4)


def test_rows_after_the_last_whole_group_keep_their_own_targets():
    _, own, target, _ = both(TARGET.sample(GROUP + 7), torch.full((GROUP + 7,), 0.3))
    assert (target != own)[:, 0].tolist() == [True] * GROUP + [False] * 7


def test_the_times_do_not_line_up_with_a_sampler_that_returns_its_rows_in_order():
    class Sorted:
        def sample(self, n):  # With 64 columns each call is one batch, so its order would line up with the times.
            return torch.linspace(-1, 1, n).sign()[:, None] * 3 + torch.randn(n, 64)

    seen = []

    class Recording(Regression):
        def examples(self, problem, x0, x1, t):
            seen.append(torch.stack([x1.mean(1), t]))
            return super().examples(problem, x0, x1, t)

    fm.fit(Sorted(), source=fm.Gaussian(torch.zeros(64), 1.0), objective=Recording(), steps=4)
    values = torch.cat(seen, 1)
    assert values.corrcoef()[0, 1].abs() < 5 / values.shape[1] ** 0.5
