"""No estimate of a cost is further from the truth than its bound says."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from fmlib.transport.estimates import estimate_costs


def rounded_one_way(rng, x):
    """After the huge first term of ``x·x``, each of the others is too small to change a sum in float32."""
    x = 0.99 + 0.001 * rng.random(x.shape)
    x[:, 0] = 4096 + rng.random(len(x))
    return x


SHAPES = {
    "normal": lambda rng, x: x,
    "positive": lambda rng, x: np.abs(x) + 3,
    "heavy tails": lambda rng, x: rng.standard_cauchy(x.shape),
    "many magnitudes": lambda rng, x: x * 10 ** rng.uniform(-25, 5, (len(x), 1)),
    "some zeros": lambda rng, x: x * (np.arange(len(x)) > 2)[:, None],
    "rounded one way": rounded_one_way,
}


@pytest.mark.parametrize("shape", SHAPES)
@settings(deadline=None, derandomize=True, max_examples=8)
@given(st.integers(0, 2**32 - 1), st.sampled_from(["float32", "float64"]), st.sampled_from(["same", "positive"]))
def test_the_bound_holds(shape, seed, dtype, other):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(30, 70), rng.integers(4, 2500)
    x = SHAPES[shape](rng, rng.normal(size=(n, d))).astype(dtype)
    y = -3 * (x if other == "same" else SHAPES[other](rng, rng.normal(size=(n, d))).astype(dtype))
    stretch, product, squares, error, underflow, largest_error = estimate_costs(x, y)
    both = squares[0, :, None] + squares[1]
    wrong_by = np.abs(product + both - cdist(stretch * x.astype(float), y, "sqeuclidean"))
    assert (wrong_by <= error * both + underflow).all()
    assert wrong_by.max() <= largest_error
