"""The cheap solvers behind `sample` and `log_prob`, on fields whose distributions are known exactly."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from torch.testing import assert_close

import fmlib as fm
from fmlib.solvers.multistep import Adams
from fmlib.solvers.sampling import carry_noise
from fmlib.solvers.scoring import score_rows

N = 10_000
PATH = fm.LinearPath()
TARGETS = {
    "smooth": fm.GaussianMixture([[0.3, -0.2]], 0.9),
    "eight modes": fm.datasets.ring(8, radius=1.4, std=0.1),
    "sharp": fm.datasets.ring(5, radius=1.4, std=0.001),
    "a rare sharp mode": fm.GaussianMixture([[-0.3, 0.0], [2.5, 0.0]], [0.6, 0.01], [9, 1]),
    "16 dimensions": fm.GaussianMixture(torch.eye(16)[:4] * 3, 0.2),
    "narrow in 16 dimensions": fm.GaussianMixture(torch.ones(1, 16), 0.05),
}


@given(st.lists(st.floats(0.02, 0.5), min_size=4, max_size=8), st.lists(st.floats(-3, 3), min_size=4, max_size=4))
def test_a_step_is_exact_for_a_cubic_in_time(lengths, coefficients):
    cubic = np.polynomial.Polynomial(coefficients)
    field = lambda x, t: torch.from_numpy(cubic(t.numpy()))[:, None]
    state = Adams.start(field, torch.zeros(1, 1, dtype=torch.float64), np.zeros(1), 3)
    for length in lengths:
        before = state
        state, _ = state.step(field, state.now + length)
    integral = cubic.integ()(state.now) - cubic.integ()(before.now)
    assert (state.x - before.x).item() == pytest.approx(integral.item(), abs=1e-9)


def test_a_step_integrates_a_polynomial_in_its_clock():
    clock = lambda t: np.log(2 - t)
    field = lambda x, t: (2 - t[:, None]).log() ** 3
    state = Adams.start(field, torch.zeros(1, 1, dtype=torch.float64), np.zeros(1), 3)
    for end in (0.3, 0.6, 0.8, 1.0):
        before = state
        state, _ = state.step(field, np.array([end]), clock)
    integral, _ = integrate.quad(lambda t: clock(t) ** 3, 0.8, 1.0)
    assert (state.x - before.x).item() == pytest.approx(integral, abs=1e-7)  # Without the clock it is off by 4e-5.


def gaussian_field(mean, std):
    """The flow to a Gaussian, which carries ``x0`` to ``mean + std * x0``. Each row may have its own."""

    def field(x, t):
        t = t[:, None]
        return mean + (x - t * mean) * (t * std**2 - (1 - t)) / (t**2 * std**2 + (1 - t) ** 2)

    return field


def test_a_mode_of_any_width_keeps_it():
    """Two samples of N points measure the ratio of their widths to within ``1 / sqrt(N)``, which is 1%."""
    x0 = torch.ones(1, 1, dtype=torch.float64)
    for std in np.geomspace(1e-4, 2, 60):
        assert carry_noise(gaussian_field(0.0, std), x0, fm.Euclidean()).item() == pytest.approx(std, rel=N**-0.5)


@pytest.mark.parametrize("dim", [16, 784, 3072])
@pytest.mark.parametrize("share", [0.02, 0.2, 0.9])
def test_a_wide_direction_across_many_coordinates_keeps_its_width(dim, share):
    """It holds this ``share`` of the variance, as an image's brightness might. Two standard errors are allowed."""
    direction = torch.ones(dim) / dim**0.5
    wide = (share * dim) ** 0.5
    along, across = gaussian_field(0.0, wide), gaussian_field(0.0, (1 - share) ** 0.5)

    def field(x, t):
        part = (x @ direction)[:, None] * direction
        return along(part, t) + across(x - part, t)

    x0 = torch.randn(20, dim)
    found = (carry_noise(field, x0, fm.Euclidean()) @ direction).norm() / (x0 @ direction).norm()
    assert found.item() == pytest.approx(wide, rel=2 * N**-0.5)


def test_each_condition_keeps_its_own_mean_and_width():
    """Three standard errors of a two-sample test, for each of three labels that share a batch."""
    x0 = torch.randn(3000, 2)
    mean = torch.tensor([-2.0, 0.0, 1.0]).repeat_interleave(1000)[:, None]
    std = torch.tensor([0.003, 1.0, 0.05]).repeat_interleave(1000)[:, None]
    z = (carry_noise(gaussian_field(mean, std), x0, fm.Euclidean()) - mean) / std
    for found, exact in zip(z.split(1000), x0.split(1000), strict=True):
        assert (found - exact).mean(0).abs().max() < 3 * (2 / N) ** 0.5
        assert (found.std(0) / exact.std(0) - 1).abs().max() < 3 * N**-0.5


@pytest.mark.parametrize("std", [0.001, 0.003, 0.01])
def test_a_narrow_condition_of_one_row_in_a_hundred_keeps_its_width(std):
    """A hundred of N points measure a ratio of widths to within 10%."""
    stds = torch.tensor([std] + [1.0] * 99)[:, None]
    x1 = carry_noise(gaussian_field(0.0, stds), torch.ones(100, 1), fm.Euclidean())
    assert x1[0].item() == pytest.approx(std, rel=0.1)


def least_p_value(x, target):
    """Of the columns' distributions and the log-density's, against as many true points."""
    true = target.sample(N)
    statistics = (torch.cat([z[:, :2], target.log_prob(z)[:, None]], 1) for z in (x, true))
    return stats.ks_2samp(*statistics).pvalue.min()


@pytest.mark.parametrize("name", TARGETS)
def test_no_test_of_ten_thousand_points_sees_the_error(name):
    target = TARGETS[name]
    field = fm.exact_velocity(target, PATH)
    x0 = torch.randn(N, target.means.shape[1])
    assert least_p_value(carry_noise(field, x0, fm.Euclidean()), target) > 1e-4
    assert least_p_value(fm.integrate(field, x0, steps=10, method="euler"), target) < 1e-4


@pytest.mark.parametrize("path", [fm.CosinePath(), fm.VariancePreservingPath()])
def test_other_paths(path):
    target = TARGETS["eight modes"]
    x1 = carry_noise(fm.exact_velocity(target, path), torch.randn(N, 2), fm.Euclidean())
    assert least_p_value(x1, target) > 1e-4


@pytest.mark.parametrize("std", [0.1, 0.01])
def test_it_takes_few_calls(std):
    field = fm.exact_velocity(fm.datasets.ring(8, radius=1.4, std=std), PATH)
    calls = []
    carry_noise(lambda x, t: calls.append(t) or field(x, t), torch.randn(500, 2), fm.Euclidean())
    assert len(calls) <= 24


def test_a_point_mass_is_reached():
    x1 = carry_noise(fm.exact_velocity(torch.ones(1, 2), PATH), torch.randn(50, 2), fm.Euclidean())
    assert_close(x1, torch.ones(50, 2), atol=1e-4, rtol=0)


def test_a_field_that_is_nan_is_refused():
    field = lambda x, t: x * (0.5 - t[:, None]).sqrt()
    with pytest.raises(FloatingPointError, match="NaN"):
        carry_noise(field, torch.randn(5, 2), fm.Euclidean())
    with pytest.raises(FloatingPointError, match="NaN"):
        score(field, torch.randn(5, 2))


def score(field, x):
    return score_rows(lambda index: field, x, fm.Gaussian(torch.zeros(x.shape[1]), 1.0), fm.Euclidean(), None)


@pytest.mark.parametrize("name", TARGETS)
def test_a_row_is_scored_to_a_hundredth_of_a_nat(name):
    target = TARGETS[name]
    x = target.sample(200)
    errors = (score(fm.exact_velocity(target, PATH), x) - target.log_prob(x)).abs()
    assert errors.mean() < 0.01
    assert errors.max() < 0.05


def test_a_score_does_not_depend_on_the_other_rows():
    target = TARGETS["eight modes"]
    field = fm.exact_velocity(target, PATH)
    x = torch.cat([target.sample(20), torch.full((1, 2), 30.0)]).double()
    assert_close(score(field, x)[:3], score(field, x[:3]), atol=1e-8, rtol=0)


def test_rows_keep_their_own_fields_as_others_leave():
    stds = torch.logspace(-1.5, 0.5, 30)[:, None]
    x = stds * torch.randn(30, 3)
    field_for = lambda index: gaussian_field(0.0, stds[index])
    source = fm.Gaussian(torch.zeros(3), 1.0)
    for probes in (None, 1):  # The Jacobian is diagonal, so one probe is exact.
        values = score_rows(field_for, x, source, fm.Euclidean(), probes)
        assert (values - source.log_prob(x / stds) + 3 * stds[:, 0].log()).abs().mean() < 0.01


def test_a_score_is_differentiable():
    x = torch.tensor([[0.5, -1.0], [2.0, 0.1]], requires_grad=True)
    score(lambda x, t: x, x).sum().backward()
    assert_close(x.grad, -x.detach() / math.e**2, atol=0, rtol=0.01)
