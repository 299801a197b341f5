"""Each kernel's products, against the whole matrix."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from fmlib.transport import tiles
from fmlib.transport.kernel_loops import raise_two
from fmlib.transport.kernels import BlockKernel, near_kernel
from fmlib.transport.midpoints import MidpointKernel, midpoint_grid
from fmlib.transport.tile_costs import Distances


def whole(x, y, b, g, eps, error, memory):
    costs = Distances(x, y).within(eps * error)
    return BlockKernel(costs, tiles.all_tiles(len(x), len(y)), b, g, eps, error, memory)


def through_midpoints(x, y, b, g, eps, error, memory):
    return MidpointKernel(midpoint_grid(x, y, eps, error, most=2**22), x, y, b, g, eps, error, memory)


@pytest.mark.parametrize("kernel", [whole, near_kernel, through_midpoints])
@settings(deadline=None)
@given(
    seed=st.integers(0, 2**32 - 1),
    d=st.integers(1, 3),
    sharpness=st.floats(0, 1),
    error=st.sampled_from([1e-4, 1e-9]),
    memory=st.sampled_from([0, 50_000, 10**6]),
    outlier=st.booleans(),
)
def test_products_keep_their_relative_error(kernel, seed, d, sharpness, error, memory, outlier):
    rng = np.random.default_rng(seed)
    eps = [1e-4, 1e-2, 0.5][d - 1] ** sharpness
    x, y = rng.uniform(-2, 2, (400, d)), rng.uniform(-1, 3, (500, d))
    y[:50] = y[50]
    x[0, 0] += 100 * outlier
    b = softmax(2 * rng.normal(size=500))
    g = np.sin(3 * y).sum(1)
    K = kernel(x, y, b, g, eps, error, np.empty(memory))

    v = b * np.exp(rng.uniform(0, tiles.DRIFT, 500))
    logits = (g - cdist(x, y, "sqeuclidean")) / eps + np.log(v)
    rows = softmax(logits, 1)
    a = np.full(400, 1 / 400)
    sums, totals = K.sweep(v, a, -1)
    # The reference has its own rounding, which the outlier's cost makes large.
    bound = 4 * error + 1e-15 * np.abs(logits).max()
    assert np.abs(np.log(sums) - K.f / eps - logsumexp(logits, 1)).max() < bound
    assert np.abs(v * totals - a @ rows).sum() < 2 * bound
    assert np.abs(K.times(v[:, None] * y) / sums[:, None] - rows @ y).max() < 2 * bound * np.abs(y).max()
    np.testing.assert_allclose(K.transposed_times((a / sums)[:, None])[:, 0] * v, v * totals, atol=bound)


def test_powers_of_two_in_float32():
    powers = np.linspace(-100, 0, 100_000, dtype=np.float32).reshape(100, -1)
    expected = np.exp2(powers.astype(float))
    raise_two(powers)
    np.testing.assert_allclose(powers, expected, rtol=3e-7)


def test_costs_avoid_float32_if_torch_may_round_its_products():
    x = np.random.default_rng(0).normal(size=(50, 64))
    tile = tiles.whole_tile(50, 50)
    assert Distances(x, x).within(0.01).inside(tile).dtype == np.float32
    torch.set_float32_matmul_precision("medium")
    try:
        assert Distances(x, x).within(0.01).inside(tile).dtype == np.float64
    finally:
        torch.set_float32_matmul_precision("highest")


def test_far_pairs_are_left_out():
    x = np.random.default_rng(0).random((5000, 2))
    near = tiles.near_tiles(x, x, np.ones(5000), np.zeros(5000), 1e-4, 1e-4)
    assert sorted(np.concatenate([tile.rows for tile in near])) == list(range(5000))
    assert sum(tile.size for tile in near) < 0.15 * 5000**2


def test_too_many_near_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(tiles, "MAX_NEAR_PAIRS", 99)
    with pytest.raises(ValueError, match="past the limit.*outliers"):
        tiles.near_tiles(np.zeros((10, 2)), np.zeros((10, 2)), np.ones(10), np.zeros(10), 1, 1e-4)
