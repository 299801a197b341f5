"""An estimate only rules pairs out, so the answer is that of float64."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import fmlib as fm
from fmlib.transport import screening
from tests.transport.awkward import CLOUDS


def optimum(x, y):
    return linear_sum_assignment(cdist(x, y, "sqeuclidean"))[1]


@settings(deadline=None, derandomize=True, max_examples=40)
@given(st.integers(0, 2**32 - 1), st.sampled_from([4, 64, 700]), st.sampled_from([1e-8, 1, 255]), st.booleans())
def test_it_takes_ordinary_clouds_and_matches_scipy(seed, d, unit, single):
    rng = np.random.default_rng(seed)
    n = rng.integers(20, 200)
    x, y = rng.normal(size=(n, d)), rng.random((n, d)) ** 3
    if single:
        x, y = x.astype("float32"), y.astype("float32")
    y = unit * y
    assert np.array_equal(screening.pair(x, y), optimum(x, y / np.float64(unit)))


@pytest.mark.parametrize(("n", "d"), [(240, 8), (240, 500), (3 * (screening.SHORT_ROWS // 3 + 1), 30)])
def test_it_tells_apart_what_float32_cannot(n, d):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, d))
    y = rng.normal(size=(n // 3, d)).repeat(3, axis=0) + 1e-9 * rng.normal(size=(n, d))
    assert np.array_equal(screening.pair(x, y), optimum(x, y))
    assert not np.array_equal(optimum(x, y.astype("float32")), optimum(x, y))


@pytest.mark.parametrize("gap", [1e-2, 1e-3, 1e-4, 1e-5])
@pytest.mark.parametrize(("n", "copies"), [(240, 6), (screening.SHORT_ROWS + 8, 8), (240, 40)])
def test_near_copies_whose_gaps_are_about_the_error_of_an_estimate(n, copies, gap):
    rng = np.random.default_rng(4)
    x, y = rng.normal(size=(2, n, 200))
    y = y[: n // copies].repeat(copies, axis=0) + gap * rng.normal(size=(n, 200))
    assert np.array_equal(fm.assign(x, y), optimum(x, y))


@pytest.mark.parametrize("kind", CLOUDS)
@pytest.mark.parametrize(("d", "short_rows"), [(12, 0), (200, 1000)])
def test_awkward_clouds_match_scipy(kind, d, short_rows, monkeypatch):
    monkeypatch.setattr(screening, "SHORT_ROWS", short_rows)
    rng = np.random.default_rng(3)
    x, y = CLOUDS[kind](rng, *rng.normal(size=(2, 210, d)))
    cost, rows = cdist(x, y, "sqeuclidean"), np.arange(210)
    assert cost[rows, fm.assign(x, y)].sum() == pytest.approx(cost[rows, optimum(x, y)].sum(), rel=1e-12, abs=0)


@pytest.mark.parametrize("unit", [1e-42, 1e-22, 1e19, 1e60])
def test_units_that_float32_cannot_square(unit):
    x, y = np.random.default_rng(1).normal(size=(2, 210, 200))
    assert np.array_equal(fm.assign(unit * x, unit * y), optimum(x, y))


def test_torch_may_be_set_to_round_its_products():
    x, y = torch.randn(2, 210, 64)
    with torch.autocast("cpu"):
        assert np.array_equal(screening.pair(x.numpy(), y.numpy()), optimum(x, y))
    torch.set_float32_matmul_precision("medium")
    try:
        assert screening.pair(x.numpy(), y.numpy()) is None
        assert np.array_equal(fm.assign(x, y), optimum(x, y))
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
def test_bad_points_are_refused(bad):
    x, y = np.random.default_rng(2).normal(size=(2, 210, 200))
    y[100, 3] = bad
    with pytest.raises(ValueError, match="x1 holds NaN"):
        fm.assign(x, y)
