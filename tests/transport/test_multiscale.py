"""Exact transport without a cost matrix, against SciPy, POT, the dense solver and closed forms."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import ot
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import fmlib as fm
from fmlib.transport import MAX_POINTS, MAX_SPATIAL_POINTS, boxes, multiscale, routes, slack_search
from tests.transport.awkward import CLOUDS

seeds = st.integers(0, 2**32 - 1)
few = settings(deadline=None, derandomize=True, max_examples=max(5, settings().max_examples // 25))
WEIGHTS = {
    "equal": lambda rng, n: np.ones(n),
    "counts": lambda rng, n: rng.multinomial(n, np.ones(n) / n) / 1,
    "uneven": lambda rng, n: rng.random(n),
    "vanishing": lambda rng, n: 10 ** rng.uniform(-25, 0, n),
}


@contextmanager
def at_any_size():
    with (
        patch.multiple(routes, _MANY=0, _MANY_AT_OTHER_POWERS=0, _MANY_PAIRS=0),
        patch.multiple(multiscale, SAMPLE=40),
    ):
        yield


def draw(kind, rng, n, d):
    return [np.asarray(z, float) for z in CLOUDS[kind](rng, *rng.normal(size=(2, n, d)))]


@pytest.mark.parametrize("kind", CLOUDS)
@few
@given(seeds, st.sampled_from([2, 3]))
def test_assign_matches_scipy(kind, seed, d):
    rng = np.random.default_rng(seed)
    x, y = draw(kind, rng, rng.integers(1, 200), d)
    cost = cdist(x, y, "sqeuclidean")
    with at_any_size():
        j = fm.assign(x, y).numpy()
    assert sorted(j) == list(range(len(x)))
    assert cost[np.arange(len(x)), j].sum() == pytest.approx(cost[linear_sum_assignment(cost)].sum(), rel=1e-12, abs=0)


@pytest.mark.parametrize("kind", CLOUDS)
@few
@given(seeds, st.sampled_from([2, 3]), st.sampled_from([2, 1, 1.5, 2.5]), st.sampled_from(list(WEIGHTS)))
def test_wasserstein_matches_the_dense_solver(kind, seed, d, p, weights):
    rng = np.random.default_rng(seed)
    x, y = draw(kind, rng, 120, d)
    x, y = x[: rng.integers(1, 121)], y[: rng.integers(1, 121)]
    masses = {"weights0": WEIGHTS[weights](rng, len(x)), "weights1": WEIGHTS[weights](rng, len(y))}
    with at_any_size():
        found = fm.wasserstein(x, y, p, **masses) ** p
    # The two solvers round the masses differently, and that much mass may have to go the longest way.
    rounding = 1e-15 * cdist(x, y).max() ** p
    assert float(found) == pytest.approx(float(fm.optimal_plan(x, y, p, **masses).cost), rel=1e-9, abs=rounding)


@pytest.mark.parametrize(
    ("n", "m", "d", "p"), [(900, 700, 2, 2), (400, 1000, 3, 2), (3000, 40, 2, 2), (600, 500, 2, 1)]
)
def test_the_defaults_match_pot(n, m, d, p):
    rng = np.random.default_rng(0)
    x, y = rng.gamma(2, size=(n, d)), rng.laplace(size=(m, d))
    a, b = rng.dirichlet(np.ones(n)), rng.dirichlet(np.ones(m))
    expected = ot.emd2(a, b, cdist(x, y) ** p, numItermax=10**8)
    assert float(fm.wasserstein(x, y, p, weights0=a, weights1=b)) ** p == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("kind", ["plain", "clusters", "fine grid", "thin across each other", "crossing lines"])
@pytest.mark.parametrize("d", [2, 3])
def test_the_potentials_prove_the_plan_over_all_pairs(kind, d):
    rng = np.random.default_rng(1)
    x, y = draw(kind, rng, 1500, d)
    a = rng.integers(1, 9, len(x))
    (i, j, mass), f, g, _ = multiscale.solve(x, a, y, a[::-1].copy(), 2)
    slack = cdist(x, y, "sqeuclidean") - f.sum(1)[:, None] - g.sum(1)
    assert np.array_equal(np.bincount(i, mass), a)
    assert np.array_equal(np.bincount(j, mass), a[::-1])
    assert mass.min() > 0
    assert slack.min() > -1e-10
    assert slack[i, j].max() < 1e-10


@settings(few, max_examples=40)
@given(seeds, st.sampled_from([2.0, 1.0, 3.0]), st.sampled_from([0.0, np.inf]))
def test_the_search_misses_no_pair_whatever_its_hints(seed, p, limit):
    rng = np.random.default_rng(seed)
    x, y, sources = rng.normal(size=(3, rng.integers(3, 150), 3))
    tree, _ = boxes.boxes_of(y, 4)
    f, g = rng.normal(scale=0.1, size=(2, len(x), 2))
    found = slack_search.least_slack(x, f, tree, g, p, 3, limit, sources, rng.integers(len(y), size=len(x)))
    slack = cdist(x, tree.points) ** p - f.sum(1)[:, None] - g.sum(1)
    assert np.array_equal(found, np.where(np.sort(slack)[:, :3] < limit, slack.argsort()[:, :3], -1))


@pytest.mark.parametrize("far", [1e3, 1e6, 1e9, 1e12])
def test_outliers_do_not_blur_the_other_pairs(far):
    x, y = np.random.default_rng(2).normal(size=(2, 300, 2))
    expected = linear_sum_assignment(cdist(x[2:], y[2:], "sqeuclidean"))[1] + 2
    x[:2], y[:2] = [[far, far], [-far, 0]], [[3 * far, far], [-2 * far, 1]]
    with at_any_size():
        assert fm.assign(x, y).tolist() == [0, 1, *expected]


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("kind", ["plain", "thin across each other"])
def test_gradients_match_the_dense_solver(kind, p):
    rng = np.random.default_rng(3)
    x, y = draw(kind, rng, 100, 2)
    a, b = rng.random(100), rng.random(80)
    a[:5] = b[:40:4] = 0
    x[6] = x[7]
    inputs = [torch.tensor(values, requires_grad=True) for values in (x, y[:80], a, b)]

    def gradients():
        distance = fm.wasserstein(*inputs[:2], p, weights0=inputs[2], weights1=inputs[3])
        of_x, *others = torch.autograd.grad(distance, inputs)
        return of_x[8:], of_x[6:8].sum(0), *others  # How two copies share their moves is a free choice.

    expected = gradients()
    with at_any_size():
        torch.testing.assert_close(gradients(), expected, rtol=1e-7, atol=1e-10)


def test_past_the_limit_of_a_cost_matrix_points_follow_the_gradient_of_a_convex_function():
    rng = np.random.default_rng(4)
    n = MAX_POINTS + 1
    x, order = rng.normal(size=(n, 2)), rng.permutation(n)
    y = x @ np.array([[2.0, 1.0], [1.0, 1.0]]) + np.tanh(3 * x)
    assert np.array_equal(order[fm.assign(x, y[order])], np.arange(n))
    weights = rng.random(n)
    expected = np.average(((x - y) ** 2).sum(1), weights=weights) ** 0.5
    found = fm.wasserstein(x, np.tile(y, (2, 1)), weights0=weights, weights1=np.tile(weights, 2))
    assert float(found) == pytest.approx(expected, rel=1e-10)


def test_a_weighted_cloud_is_at_no_distance_from_itself():
    rng = np.random.default_rng(5)
    x, weights, order = rng.normal(size=(2000, 3)), 1 + rng.random(2000), rng.permutation(2000)
    assert fm.wasserstein(x, x[order], weights0=weights, weights1=weights[order]) == 0


@pytest.mark.parametrize("function", [fm.assign, fm.wasserstein])
@pytest.mark.parametrize("shape", [(MAX_SPATIAL_POINTS + 1, 2), (MAX_POINTS + 1, 4)])
def test_larger_clouds_are_refused(function, shape):
    with pytest.raises(ValueError, match="262,144 a side in 2 or 3 dimensions, and 16,384 in more.*subsets"):
        function(torch.zeros(shape), torch.zeros(shape))


def test_costs_that_overflow_are_refused():
    with pytest.raises(ValueError, match="larger units"):
        fm.wasserstein(1e90 * torch.randn(400, 2).double(), torch.randn(401, 2), p=4)
