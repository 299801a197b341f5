"""Whatever table ``fit`` is given, it returns a faithful sample or a clear refusal."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from scipy import stats

import fmlib as fm

#: Each makes a column from standard normal values, and never reverses their order.
SHAPES = {
    "normal": lambda z: z,
    "uniform": stats.norm.cdf,
    "skewed": np.exp,
    "long tail": lambda z: np.exp(3 * z),
    "two tails": lambda z: np.sinh(3 * z),
    "two modes": lambda z: z + 3 * np.sign(z),
    "rating": lambda z: np.clip(np.round(z), -2, 2),
    "constant": np.zeros_like,
}
COLUMNS = st.fixed_dictionaries(
    {
        "shape": st.sampled_from(list(SHAPES)),
        "unit": st.sampled_from([1e-6, 1.0, 1e6]),
        "offset": st.sampled_from([0.0, 1000.0]),
        "outlier": st.sampled_from([None, -9999.0, 1e12]),
        "dtype": st.sampled_from(["float64", "float32", "Float64", "object"]),
    }
)
PLAIN = {"shape": "normal", "unit": 1.0, "offset": 0.0, "outlier": None, "dtype": "float64"}
#: A skewed column gets the table unskewed, and further maps of the far outliers would overflow.
SKEW_AND_OUTLIERS = [PLAIN | {"shape": "two modes"}, PLAIN | {"shape": "skewed"}, *2 * [PLAIN | {"outlier": 1e12}]]
#: The largest error of a column's distribution function, and of a rank correlation, that is not put down to chance.
ALLOWANCE = 0.05
SAMPLES = 2000


def make_table(columns, n, copies, seed):
    random = np.random.default_rng(seed)
    common = random.normal(size=n)
    table = {}
    for i, column in enumerate(columns):
        values = SHAPES[column["shape"]](0.8 * common + 0.6 * random.normal(size=n)) + column["offset"]
        if column["outlier"] is not None and column["shape"] != "constant":
            values[random.integers(n)] = column["outlier"]
        table[f"column {i}"] = pd.Series(column["unit"] * values).astype(column["dtype"])
    table = pd.concat([pd.DataFrame(table)] * copies)
    return table[random.permutation(table.columns)]


def nearest_ranks(made, real):
    """The share of the real values below each made one, once that is moved to the nearest real one."""
    values = np.unique(real)
    nearest = values[np.searchsorted((values[1:] + values[:-1]) / 2, made)]
    return np.searchsorted(np.sort(real), nearest, side="right") / len(real)


# Each example is a whole default fit, so there are fewer than for other properties, and a failure is not shrunk.
@settings(max_examples=settings().max_examples // 2, phases=[Phase.generate])
@given(
    st.lists(COLUMNS, min_size=1, max_size=4), st.sampled_from([150, 1000]), st.sampled_from([1, 3]), st.integers(0, 99)
)
@example(SKEW_AND_OUTLIERS, 150, 3, 84)
def test_a_faithful_sample_or_a_clear_refusal(columns, n, copies, seed):
    torch.manual_seed(seed)
    table = make_table(columns, n, copies, seed)
    if all(column["shape"] == "constant" for column in columns):
        with pytest.raises(ValueError, match="Every row of the data is the same"):
            fm.fit(table)
        return
    flow = fm.fit(table)
    sample = flow.to_frame(flow.sample(SAMPLES))
    assert list(sample.columns) == list(table.columns)
    sample = sample.astype(float)
    assert np.isfinite(sample.to_numpy()).all()

    real = table.astype(float)
    made_ranks = pd.DataFrame({name: nearest_ranks(sample[name], real[name]) for name in table})
    real_ranks = pd.DataFrame({name: nearest_ranks(real[name], real[name]) for name in table})
    chance = math.sqrt(1 / n + 1 / SAMPLES)
    for name in table:  # Kolmogorov's statistic passes 2 such errors once in 1,500 times.
        assert stats.ks_2samp(made_ranks[name], real_ranks[name]).statistic < 2 * chance + ALLOWANCE, name
    errors = (made_ranks.corr() - real_ranks.corr()).abs().fillna(0)
    assert errors.max(axis=None) < 3 * chance + ALLOWANCE  # Independent columns would miss by about 0.6.
