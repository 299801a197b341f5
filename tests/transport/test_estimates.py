"""No estimate of a cost is further from the truth than its bound says."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from fmlib.transport import integer_products
from fmlib.transport.estimates import estimates


def in_one_lane(rng, x):
    return x * (np.arange(x.shape[1]) % 32 < 2)


def left_over(rng, x):
    return x * np.where(np.arange(x.shape[1]) >= x.shape[1] - 5, 100, 1)


def rounded_one_way(rng, x):
    """A huge coordinate sets the unit, and the rest all lie just below half a unit."""
    x = 0.49 + 0.001 * rng.random(x.shape)
    x[:, 0] = 32_700 + 10 * rng.random(len(x))
    return x


SHAPES = {
    "normal": lambda rng, x: x,
    "positive": lambda rng, x: np.abs(x) + 3,
    "heavy tails": lambda rng, x: rng.standard_cauchy(x.shape),
    "many magnitudes": lambda rng, x: x * 10 ** rng.uniform(-25, 5, (len(x), 1)),
    "some zeros": lambda rng, x: x * (np.arange(len(x)) > 2)[:, None],
    "one lane": in_one_lane,
    "left over": left_over,
    "rounded one way": rounded_one_way,
}


@pytest.mark.parametrize("shape", SHAPES)
@settings(deadline=None, derandomize=True, max_examples=8)
@given(st.integers(0, 2**32 - 1), st.sampled_from(["float32", "float64"]), st.sampled_from(["same", "positive"]))
def test_the_bound_holds(shape, seed, dtype, other):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(128, 140), rng.integers(192, 2500)
    x = SHAPES[shape](rng, rng.normal(size=(n, d))).astype(dtype)
    y = -3 * (x if other == "same" else SHAPES[other](rng, rng.normal(size=(n, d))).astype(dtype))
    count = 0
    with patch.object(integer_products, "IS_FAST", True):
        for stretch, product, squares, error, underflow, largest_error in estimates(x, y):
            both = squares[0, :, None] + squares[1]
            wrong_by = np.abs(product + both - cdist(stretch * x.astype(float), y, "sqeuclidean"))
            assert (wrong_by <= error * both + underflow).all()
            assert wrong_by.max() <= largest_error
            assert error < 0.002
            count += 1
    assert count == 2


def test_threads_share_the_rows_of_a_product(monkeypatch):
    rng = np.random.default_rng(0)
    x, y = (
        integer_products.Rounded(rng.integers(-99, 99, (n, 64), dtype=np.int16), rng.integers(1, 4, n).astype("f"))
        for n in (23, 10)
    )
    monkeypatch.setattr(integer_products, "_THREAD_WORK", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    out = np.empty((23, 10), np.float32)
    integer_products.multiply(x, y, -2.0, out)
    assert np.array_equal(out, -2 * (x.units[:, None] * x.integers) @ (y.units[:, None] * y.integers).T)
