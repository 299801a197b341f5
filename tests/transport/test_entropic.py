import math

import numpy as np
import ot
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import rel_entr

from fmlib.transport import annealing, sinkhorn, sinkhorn_divergence


def reference(x, y, a, b, reg):
    cost = cdist(x, y, "sqeuclidean")
    plan = ot.sinkhorn(a, b, cost, reg, method="sinkhorn_log", numItermax=10**5, stopThr=1e-12)
    return plan, (plan * cost).sum() + reg * rel_entr(plan, np.outer(a, b)).sum()


@pytest.mark.parametrize("reg", [1, 5, 1000])
def test_plan_and_divergence_match_pot(reg):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(12, 2)), rng.normal(size=(9, 2)) + 1
    a, b = rng.dirichlet(np.ones(12)), rng.dirichlet(np.ones(9))
    plan, value = reference(x, y, a, b, reg)
    bias = (reference(x, x, a, a, reg)[1] + reference(y, y, b, b, reg)[1]) / 2
    np.testing.assert_allclose(sinkhorn(x, y, reg, weights0=a, weights1=b), plan, atol=1e-7)
    assert float(sinkhorn_divergence(x, y, reg, weights0=a, weights1=b)) == pytest.approx(value - bias)


@pytest.mark.parametrize(("d", "reg"), [(2, 0.3), (20, 1), (20, 50)])
def test_a_plan_of_many_blocks_matches_pot(d, reg):
    rng = np.random.default_rng(4)
    x, y = rng.normal(size=(300, d)), rng.normal(size=(600, d))
    expected = ot.sinkhorn(ot.unif(300), ot.unif(600), cdist(x, y, "sqeuclidean"), reg, numItermax=10**5, stopThr=1e-13)
    assert np.abs(sinkhorn(x, y, reg).numpy() - expected).sum() < 1e-6


def test_two_points_in_closed_form():
    assert float(sinkhorn([0, 1], [0, 1], 2)[0, 1]) == pytest.approx(0.5 / (1 + math.exp(0.5)))


@pytest.mark.parametrize("x1", [[10, 11], [0, 11], [1e4, 1e4 + 1]])
def test_far_points_do_not_underflow(x1):
    torch.testing.assert_close(sinkhorn([0, 1], x1, 0.05), torch.eye(2) / 2)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(deadline=None, derandomize=True, max_examples=100)
@given(st.integers(0, 2**32 - 1), st.integers(1, 40), st.integers(1, 40), st.integers(-8, 3), st.integers(0, 30))
def test_marginals_hold_for_any_reg_and_weights(seed, n, m, exponent, skew):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(n, 2)), rng.standard_cauchy((m, 2))
    a, b = rng.random(n) ** skew, rng.random(m) ** skew
    a[1::5] = 0
    plan = sinkhorn(x, y, 10.0**exponent, weights0=a, weights1=b).numpy()
    assert plan.min() >= 0
    assert np.abs(plan.sum(1) - a / a.sum()).sum() + np.abs(plan.sum(0) - b / b.sum()).sum() < 2e-8


@pytest.mark.parametrize("reg", [0.05, 1e-3, 1e-6])
def test_small_reg_approaches_exact_transport(reg):
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(200, 2)), 0.3 * rng.normal(size=(200, 2)) + 4 * rng.integers(3, size=(200, 2))
    cost = cdist(x, y, "sqeuclidean")
    excess = (sinkhorn(x, y, reg).numpy() * cost).sum() - cost[linear_sum_assignment(cost)].mean()
    # A permutation's KL is log n, and the entropic plan's objective is no larger than the permutation's.
    assert -1e-8 * cost.max() <= excess <= reg * math.log(200)


def test_divergence_is_debiased():
    x = np.random.default_rng(2).normal(size=(40, 3))
    assert float(sinkhorn_divergence(x, x[::-1], 0.5)) == pytest.approx(0, abs=1e-10)
    assert float(sinkhorn_divergence(x, x + 2, 0.5)) == pytest.approx(12)


def test_divergence_is_differentiable():
    x, y = (torch.tensor(z, requires_grad=True) for z in np.random.default_rng(3).normal(size=(2, 4, 2)))
    assert torch.autograd.gradcheck(lambda x, y: sinkhorn_divergence(x, y, 0.7), (x, y), eps=1e-4)


def test_an_unconverged_plan_is_never_returned(monkeypatch):
    monkeypatch.setattr(annealing, "_FIRST_PATIENCE", 0)
    monkeypatch.setattr(annealing, "_LAST_PATIENCE", 0)
    with pytest.raises(RuntimeError, match="did not converge"):
        sinkhorn([0, 1], [0, 11], 0.05, weights1=[1, 2])


@pytest.mark.parametrize("reg", [0, -1, math.inf, math.nan])
def test_bad_reg(reg):
    with pytest.raises(ValueError, match="reg must be"):
        sinkhorn([0], [1], reg)


def test_a_sliver_of_mass_crosses_a_wide_gap():
    plan = sinkhorn(np.array([0.0, 100.0]), [0, 100], 0.01, weights1=[0.5 - 1e-6, 0.5 + 1e-6])
    assert float(plan[0, 1]) == pytest.approx(1e-6, abs=1e-8)
