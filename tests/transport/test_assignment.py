from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from fmlib.transport import MAX_POINTS, assign, auction, augmenting, solve_assignment, ties
from tests.transport.awkward import CLOUDS

seeds = st.integers(0, 2**32 - 1)
quick = settings(deadline=None, derandomize=True, max_examples=12)


def total(cost, j):
    assert sorted(j.tolist()) == list(range(len(cost)))
    return cost[np.arange(len(cost)), np.asarray(j)].sum()


def assert_optimal(cost, j):
    assert total(cost, j) == pytest.approx(total(cost, linear_sum_assignment(cost)[1]), rel=1e-12, abs=0)


@pytest.mark.parametrize("kind", CLOUDS)
@pytest.mark.parametrize("sizes", [(1, 64), (65, 200), (201, 300)], ids=str)
@settings(quick, max_examples=8)
@given(st.data(), seeds, st.sampled_from([1, 2, 3, 12, 400]))
def test_assign_matches_scipy(kind, sizes, data, seed, d):
    rng = np.random.default_rng(seed)
    x, y = CLOUDS[kind](rng, *rng.normal(size=(2, data.draw(st.integers(*sizes)), d)))
    assert_optimal(cdist(x, y, "sqeuclidean"), assign(x, y))


@settings(quick, max_examples=150)
@given(st.integers(1, 6).flatmap(lambda n: arrays(float, (n, n), elements=st.integers(-4, 4) | st.floats(-1e6, 1e6))))
def test_auction_matches_brute_force_and_proves_it(cost):
    least = min(total(cost, np.array(j)) for j in permutations(range(len(cost))))
    j, g = auction.solve(cost.copy())
    assert total(cost, j) == pytest.approx(least, abs=1e-8)
    assert (cost - g).min(1).sum() + g.sum() == pytest.approx(least, abs=1e-7)


MATRICES = {
    "uniform": lambda rng, n: rng.uniform(-1, 1, (n, n)),
    "few values": lambda rng, n: rng.integers(3, size=(n, n)).astype(float),
    "many ties": lambda rng, n: rng.integers(60, size=(n, n)).astype(float),
    "equal columns": lambda rng, n: rng.random((n, 3))[:, rng.integers(3, size=n)],
    "rank one": lambda rng, n: np.outer(np.arange(n), np.arange(n)).astype(float),
    "wide range": lambda rng, n: 10 ** rng.uniform(-30, 30, (n, n)),
    "forbidden pairs": lambda rng, n: rng.random((n, n)) + 1e18 * (rng.random((n, n)) < 0.8) * (1 - np.eye(n)),
}


@pytest.mark.parametrize("kind", MATRICES)
@quick
@given(seeds, st.integers(20, 160) | st.integers(201, 260))
def test_any_cost_matrix_matches_scipy(kind, seed, n):
    cost = MATRICES[kind](np.random.default_rng(seed), n)
    assert_optimal(cost, solve_assignment(cost))
    assert_optimal(cost, auction.solve(cost.copy())[0])


@pytest.mark.parametrize(("n", "d"), [(5, 2), (50, 2), (200, 2), (300, 2), (300, 20), (20, 200)])
def test_an_outlier_does_not_blur_the_other_pairs(n, d):
    x, y = np.random.default_rng(0).normal(size=(2, n, d))
    expected = linear_sum_assignment(cdist(x[1:], y[1:], "sqeuclidean"))[1] + 1
    x[0], y[0] = 1e9, 3e9
    assert assign(x, y).tolist() == [0, *expected]


@settings(quick, max_examples=60)
@given(seeds, st.sampled_from([5, 12, 50, 300]), st.sampled_from([2, 20, 400]))
def test_nor_do_outliers_of_many_sizes(seed, n, d):
    rng, k = np.random.default_rng(seed), max(2, n // 10)
    x, y = rng.normal(size=(2, n, d))
    x[:k] = y[:k] = 10 ** rng.uniform(6, 10, (k, 1)) * x[:k]
    expected = linear_sum_assignment(cdist(x[k:], y[k:], "sqeuclidean"))[1] + k
    assert assign(x, y).tolist() == [*range(k), *expected]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@settings(quick, max_examples=100)
@given(seeds, st.lists(st.integers(1, 5), min_size=1, max_size=8), st.sampled_from([2, 10**5]))
def test_a_search_fills_columns_of_several_seats_from_any_prices(dtype, seed, seats, values):
    rng = np.random.default_rng(seed)
    cost, price = rng.integers(values, size=(sum(seats), len(seats))) / 1, rng.integers(values, size=len(seats)) / 1
    choice = np.empty(len(cost), np.int64)
    first = np.cumsum([0, *seats], dtype=np.int64)
    assert augmenting.seat(cost.astype(dtype), first, price.astype(dtype), choice, np.inf)
    assert_optimal(cost.repeat(seats, axis=1), choice)


@pytest.mark.parametrize("unit", [1, 0.1, 1e-30])
def test_ties_are_seen_through_rounding_and_offsets(unit):
    rng = np.random.default_rng(0)
    offsets = rng.random((300, 1)) + rng.random(300)
    assert ties.is_full_of_ties(unit * (rng.integers(9, size=(300, 300)) + offsets))
    assert not ties.is_full_of_ties(unit * (rng.random((300, 300)) + offsets))


@pytest.mark.parametrize(("n", "d"), [(4, 2), (50, 2), (300, 2), (20, 200)])
def test_shifting_and_scaling_one_cloud_keeps_the_pairs(n, d):
    x, y = np.random.default_rng(1).normal(size=(2, n, d))
    expected = linear_sum_assignment(cdist(x, y, "sqeuclidean"))[1].tolist()
    assert assign(x, y + 1e9).tolist() == expected
    assert assign(1e-6 * x, y).tolist() == expected


def test_three_thousand_points_follow_the_gradient_of_a_convex_function():
    rng = np.random.default_rng(2)
    x, order = rng.normal(size=(3000, 2)), rng.permutation(3000)
    y = x @ np.array([[2.0, 1.0], [1.0, 1.0]]) + np.tanh(3 * x)
    assert np.array_equal(order[assign(x, y[order])], np.arange(3000))


def test_inputs_are_left_alone():
    cost = torch.rand(100, 100, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    before = cost.detach().clone()
    assert solve_assignment(cost).dtype == assign(cost, cost.T).dtype == torch.long
    assert torch.equal(cost, before)
    assert torch.equal(assign(before.bfloat16(), before.T), assign(before.bfloat16().double(), before.T))
    assert torch.equal(cost, before)


def test_images_integers_and_lines_of_any_length():
    images = torch.randint(256, (10, 1, 4, 4), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    assert assign(images, images.flip(0)).tolist() == list(range(9, -1, -1))
    assert assign([10**9, 10**9 + 1], [1e9 + 1, 1e9]).tolist() == [1, 0]
    line = torch.arange(10 * MAX_POINTS)
    assert torch.equal(assign(line, -line[:, None]), line.flip(0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: assign([0, 1], [0, 1, 2]), "optimal_plan"),
        (lambda: assign(*torch.zeros(2, MAX_POINTS + 1, 4)), "OTCoupling"),
        (lambda: solve_assignment(torch.zeros(2, 3)), "square"),
        (lambda: solve_assignment(torch.zeros(0, 0)), "at least one row"),
        (lambda: solve_assignment([[0, np.inf], [1, 1]]), "infinite"),
        (lambda: solve_assignment([[0, np.nan], [1, 1]]), "NaN"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
