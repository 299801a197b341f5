"""``fit`` with no options, on tables with categories, dates, counts, exact zeros and gaps."""

import datetime
import io
import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import fmlib as fm
from fmlib.teaching.evaluation.copies import nearest_share

N = 2000
PLANS = {"free": 0.6, "plus": 0.3, "pro": 0.1}
#: For each plan: the chance of paying nothing, the mean number of visits, and the chance that the age is missing.
UNPAID = {"free": 1.0, "plus": 0.3, "pro": 0.0}
VISITS = {"free": 2, "plus": 10, "pro": 30}
NO_AGE = {"free": 0.4, "plus": 0.1, "pro": 0.0}


def customers(n, seed=0):
    random = np.random.default_rng(seed)
    plan = pd.Series(random.choice(list(PLANS), n, p=list(PLANS.values())))
    joined = pd.Timestamp("2020-01-06") + pd.to_timedelta(7 * random.integers(0, 900, n), unit="D")
    return pd.DataFrame(
        {
            "plan": plan,
            "paid": np.where(random.random(n) < plan.map(UNPAID), 0, random.lognormal(3, 1.5, n).round(2) + 0.01),
            "visits": random.poisson(plan.map(VISITS)),
            "age": pd.Series(random.normal(40, 6, n).round()).mask(random.random(n) < plan.map(NO_AGE)).astype("Int64"),
            "active": plan != "free",
            "joined": joined,
        }
    )


@pytest.fixture(scope="module")
def flow():
    torch.manual_seed(0)
    return fm.fit(customers(N))


@pytest.fixture(scope="module")
def made(flow):
    return flow.to_frame(flow.sample(10_000, generator=torch.Generator().manual_seed(0)))


def assert_share(hits, truth, rows):
    """Within four standard errors of so many training ``rows``, and 0.02 for learning."""
    share = (truth * rows + 2) / (rows + 4)  # Agresti and Coull's correction: no hit in 200 rows does not prove 0.
    assert abs(hits.mean() - truth) < 4 * math.sqrt(share * (1 - share) / rows) + 0.02


def test_every_row_is_valid(made):
    assert made.dtypes.equals(customers(10).dtypes)
    assert set(made["plan"]) == set(PLANS)
    assert (made[["paid", "visits"]] >= 0).all(axis=None)
    assert (made["joined"].dt.day_of_week == 0).all()
    assert (made["joined"] == made["joined"].dt.normalize()).all()
    assert not made.drop(columns="age").isna().any(axis=None)


@pytest.mark.parametrize("plan", PLANS)
def test_columns_agree_with_each_other(made, plan):
    rows = N * PLANS[plan]
    assert_share(made["plan"] == plan, PLANS[plan], N)
    group = made[made["plan"] == plan]
    assert_share(group["paid"] == 0, UNPAID[plan], rows)
    assert_share(group["age"].isna(), NO_AGE[plan], rows)
    assert_share(group["active"], float(plan != "free"), rows)
    assert_share(group["visits"] <= VISITS[plan], stats.poisson.cdf(VISITS[plan], VISITS[plan]), rows)


def test_inpaint_fills_any_kind_and_keeps_the_rest(flow):
    table = customers(1000, seed=1)
    holes = table.assign(plan=None, joined=pd.NaT)
    filled = flow.to_frame(fm.inpaint(flow, holes))
    assert not filled.isna().any(axis=None)
    assert (filled["plan"] == table["plan"]).mean() > 0.95  # Guessing the commonest plan gets 0.6.
    pd.testing.assert_frame_equal(filled[["paid", "visits", "active"]], table[["paid", "visits", "active"]])
    assert filled["age"][table["age"].notna()].equals(table["age"].dropna())
    with pytest.raises(ValueError, match=r"\['plan'\] hold categories that were never seen"):
        fm.inpaint(flow, table.assign(plan="gold"))


def test_scores_match_columns_by_name_and_impossible_rows_get_minus_infinity(flow):
    table = customers(50, seed=1)
    scores = flow.log_prob(table)
    assert scores.isfinite().all()
    assert torch.equal(flow.log_prob(table[table.columns[::-1]]), scores)
    assert flow.log_prob(table.assign(plan="gold")).isneginf().all()
    assert flow.log_prob(table.assign(visits=-1)).isneginf().all()
    assert flow.log_prob(table.assign(active=~table["active"])).mean() < scores.mean() - 2


def test_a_saved_flow_is_the_same_and_holds_no_row(flow, tmp_path):
    flow.save(tmp_path / "flow")
    loaded = fm.load(tmp_path / "flow")
    first, second = (f.to_frame(f.sample(100, generator=torch.Generator().manual_seed(1))) for f in (flow, loaded))
    pd.testing.assert_frame_equal(first, second)
    assert repr(loaded.summary()) == repr(flow.summary())
    amounts = customers(N)["paid"].drop_duplicates(keep=False)
    amounts = amounts[amounts % 0.5 != 0]  # Whole and half numbers are in the file as positions on a grid.
    stored = (tmp_path / "flow").read_bytes()
    assert not any(np.float64(value).tobytes() in stored for value in amounts)


def test_it_says_what_it_cannot_do(flow):
    table = customers(20)
    calls = [
        lambda: flow.sample_source(3),
        lambda: flow.invert(table),
        lambda: flow.velocity(table, 0.5),
        lambda: fm.reflow(flow),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="one cell at a time"):
            call()
    with pytest.raises(ValueError, match="Leave out steps="):
        flow.sample(3, steps=10)
    with pytest.raises(ValueError, match="evaluate"):
        fm.diagnose(flow, table)
    with pytest.raises(ValueError, match=r"\['plan', 'age', 'joined'\].*Leave out coupling="):
        fm.fit(table, coupling="ot")


def test_probabilities_add_up_to_one_and_samples_follow_them():
    random = np.random.default_rng(0)
    size = random.integers(1, 6, 300).astype(float)
    colour = np.where(size + random.normal(size=300) > 3, "red", "blue")
    size[:30] = np.nan
    flow = fm.fit(pd.DataFrame({"size": size, "colour": colour}), steps=60)
    every = pd.DataFrame(itertools.product([1, 2, 3, 4, 5, np.nan], ["blue", "red"]), columns=["size", "colour"])
    chances = flow.log_prob(every).exp()
    assert chances.sum() == pytest.approx(1, abs=1e-5)
    counts = flow.to_frame(flow.sample(20_000)).fillna(6).value_counts().sort_index()
    assert stats.chisquare(counts, 20_000 * chances / chances.sum()).pvalue > 1e-4


def test_an_untrained_model_is_the_gaussian_copula():
    z = torch.randn(4000, 3, dtype=torch.float64)
    table = torch.stack([z[:, 0].exp(), 0.8 * z[:, 0] + 0.6 * z[:, 1], z[:, 2]], 1)
    table[0, 2] = torch.nan
    made = fm.fit(table, steps=1, lr=1e-9).sample(4000)
    spearman = 6 / math.pi * math.asin(0.8 / 2)
    assert stats.spearmanr(made[:, 0], made[:, 1]).statistic == pytest.approx(spearman, abs=0.04)  # 4 × 0.01.
    assert stats.ks_2samp(made[:, 1], table[:, 1]).statistic < 0.04


def test_labels_guidance_and_bounds():
    table = customers(N)[["plan", "visits", "age", "joined"]]
    limits = {"age": (15, 64), "joined": (None, table["joined"].max())}
    flow = fm.fit(table, labels="plan", bounds=limits, steps=300)
    plus = flow.to_frame(flow.sample(4000, labels="plus"))
    assert_share(plus["age"].isna(), NO_AGE["plus"], N * PLANS["plus"])
    assert plus["visits"].mean() == pytest.approx(10, abs=4 * math.sqrt(10 / 600) + 0.5)
    assert plus["age"].dropna().between(15, 64).all()
    assert plus["joined"].max() <= table["joined"].max()
    unguided = flow.to_frame(flow.sample(4000, labels="plus", guidance=0))
    assert_share(unguided["age"].isna(), 0.27, N)
    guided = flow.to_frame(flow.sample(4000, labels="plus", guidance=3))
    assert guided["age"].isna().mean() < plus["age"].isna().mean() / 2


def test_going_on_keeps_the_categories(flow):
    table = customers(N).head(500)
    more = fm.fit(table[table.columns[::-1]], init=flow, steps=2, lr=1e-9)
    assert torch.allclose(more.log_prob(table), flow.log_prob(table), atol=1e-3)
    with pytest.raises(ValueError, match=r"no token for, in the columns \['plan'\]"):
        fm.fit(table.assign(plan="gold"), init=flow)
    with pytest.raises(ValueError, match="Leave out coupling="):
        fm.fit(table, init=flow, coupling="ot")


def test_an_untrained_model_avoids_pairs_that_never_occur(tmp_path):
    table = pd.DataFrame({"kind": ["cat", "fish"] * 600, "legs": ["four", "none"] * 600})  # Too many for cues.
    fm.fit(table, steps=1, lr=1e-9).save(tmp_path / "flow")
    scores = fm.load(tmp_path / "flow").log_prob(pd.DataFrame({"kind": "cat", "legs": ["four", "none"]}))
    # A tenth of an imaginary row joins the 600 cats, and half of it has no legs.
    assert (scores[1] - scores.logsumexp(0)).exp() == pytest.approx(0.05 / 600.1, rel=1e-3)


def test_copies_of_rows_are_not_taken_for_a_rule():
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.integers(30, size=200).astype(str) for name in "ab"}).map("kind {}".format)
    flow = fm.fit(pd.concat([table] * 8), steps=1, lr=1e-9)
    made = flow.to_frame(flow.sample(4000))
    seen = table.drop_duplicates()
    chances = [seen[name].map(table[name].value_counts(normalize=True)) for name in table]
    assert_share(
        made.merge(seen, how="left", indicator=True)["_merge"] == "both", (chances[0] * chances[1]).sum(), 4000
    )


def test_samples_of_a_small_table_are_hardly_nearer_to_its_rows_than_to_new_ones():
    """Each half is fitted in turn, which cancels the luck of the split. What is left varies by 0.012 a split."""
    splits = 2
    shares = []
    for seed in range(splits):
        table = customers(300, seed)
        for train, held_out in itertools.permutations([table[:150], table[150:]]):
            flow = fm.fit(train)
            shares.append(nearest_share(flow.to_frame(flow.sample(4000)), train, held_out))
    assert np.mean(shares) < 0.55 + 2 * 0.012 / math.sqrt(splits)


def test_rows_that_agree_are_still_drawn_independently_and_by_their_own_labels():
    table = pd.DataFrame({"label": ["a", "b"] * 200, "same": ["a", "b"] * 200, "coin": ["h", "h", "t", "t"] * 100})
    flow = fm.fit(table, labels="label", steps=150)
    made = flow.to_frame(flow.sample(2000, labels=["a", "b"] * 1000))
    assert (made["same"] == ["a", "b"] * 1000).mean() > 0.9  # Ignoring the labels gets 0.5.
    assert_share(made["coin"][::2] == "h", 0.5, 200)


DAYS = pd.Series(pd.date_range("2021-03-01", periods=120, freq="2D"))
SIXTHS = pd.Series(np.arange(120) % 6)
COLUMNS = {
    "text": SIXTHS.map("ab$c <b>".__getitem__),
    "object text": SIXTHS.map("abcdef".__getitem__).astype(object),
    "nullable text": SIXTHS.map("abcdef".__getitem__).astype("string").mask(SIXTHS == 0),
    "ordered": pd.Series(pd.Categorical.from_codes(SIXTHS % 2, ["low", "high", "unused"], ordered=True)),
    "categorical numbers": (10 * SIXTHS).astype("category"),
    "boolean": SIXTHS > 1,
    "nullable boolean": (SIXTHS > 1).astype("boolean").mask(SIXTHS == 0),
    "object boolean": (SIXTHS > 1).astype(object).mask(SIXTHS == 0),
    "bytes": (pd.Series(range(120)) // 2 * 4 + 19).astype("uint8"),
    "single": (pd.Series(range(120)) / 10).astype("float32"),
    "constant": SIXTHS * 0 + 7,
    "dates": DAYS.mask(SIXTHS == 0),
    "nanoseconds": DAYS.astype("datetime64[ns]") + pd.to_timedelta(SIXTHS * 1500, unit="ms"),
    "zoned": DAYS.dt.tz_localize("Europe/Paris"),
    "python dates": DAYS.dt.date,
    "iso text": DAYS.dt.strftime("%Y-%m-%d"),
    "day first": DAYS.dt.strftime("%d/%m/%Y"),
    "durations": pd.to_timedelta(pd.Series(range(120)), unit="min"),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_each_dtype_comes_back_as_it_went_in(name):
    table = pd.DataFrame({name: COLUMNS[name], "group": ["a", "b"] * 60})
    flow = fm.fit(table, steps=1)
    again = flow.to_frame(flow.schema.read(table).x)
    assert again.dtypes.equals(table.dtypes)
    assert again.isna().equals(table.isna())
    assert again.dropna().equals(table.dropna())
    made = flow.to_frame(flow.sample(200))
    assert made.dtypes.equals(table.dtypes)
    assert flow.log_prob(made).isfinite().all()


def test_dates_in_a_zone_stay_at_midnight():
    flow = fm.fit(COLUMNS["zoned"], steps=1)
    assert (flow.to_frame(flow.sample(500))[0].dt.time == datetime.time(0)).all()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (range(200), "identifier"),
        ([f"user {i}" for i in range(200)], "identifier or free text"),
        (["?", *(f"{i / 7:.2f}" for i in range(199))], r"numbers as text, such as \['\?'\]"),
        ([f"${i},000" for i in range(200)], "numbers as text"),
        (["Paris", "paris"] * 100, "differ only in case"),
        ([(1, 2)] * 200, "holds a tuple"),
        ([np.nan] * 200, "no values"),
        ([np.inf, 1.5] * 100, "infinite"),
    ],
)
def test_a_column_that_cannot_be_learnt_is_refused_by_name(values, message):
    table = pd.DataFrame({"height": np.linspace(1, 2, 200), "odd": values})
    with pytest.raises((TypeError, ValueError), match=message) as error:
        fm.fit(table)
    assert "odd" in str(error.value)


def test_kinds_overrides_what_a_column_is_taken_for():
    table = pd.DataFrame({"zip": np.arange(200) // 2 * 37 + 10_000, "year": range(1800, 2000), "score": [1.0, 2] * 100})
    flow = fm.fit(table, kinds={"zip": "category", "year": "whole"}, steps=1)
    assert flow.to_frame(flow.sample(500))["zip"].isin(table["zip"]).all()
    flow = fm.fit(table, kinds={"year": "whole", "score": "real"}, steps=1)
    assert flow.to_frame(flow.sample(500))["score"].nunique() == 500
    for kinds, message in [({"ZIP": "category"}, "names the columns"), ({"zip": "text"}, "one of")]:
        with pytest.raises(ValueError, match=message):
            fm.fit(table, kinds=kinds)


def test_a_file_with_blank_rows_gives_the_same_model():
    text = customers(200).drop(columns="active").to_csv(index=False)
    scores = []
    for file in (text, text + ",,,,\n"):
        torch.manual_seed(0)
        flow = fm.fit(pd.read_csv(io.StringIO(file)), steps=5)
        scores.append(flow.log_prob(pd.read_csv(io.StringIO(text))))
    assert torch.equal(*scores)


def test_hundreds_of_categories():
    random = np.random.default_rng(0)
    town = random.integers(300, size=6000)
    table = pd.DataFrame({"town": [f"town {i}" for i in town], "region": [f"region {i % 7}" for i in town]})
    flow = fm.fit(table)
    made = flow.to_frame(flow.sample(2000))
    assert made.merge(table.drop_duplicates()).shape[0] / len(made) > 0.95  # Independent columns get 1/7.


def test_a_table_of_numbers_keeps_its_flow_and_gives_valid_rows():
    random = np.random.default_rng(0)
    count = random.poisson(np.exp(random.normal(1, 1, 3000)))
    amount = np.where(random.random(3000) < 0.8, 0, random.exponential(500, 3000))
    table = pd.DataFrame({"count": count, "year": random.integers(1950, 2020, 3000), "amount": amount})
    flow = fm.fit(table)
    x = flow.sample(5000)
    made = flow.to_frame(x)
    assert made.dtypes.equals(table.dtypes)
    assert (x[:, :2] == x[:, :2].round()).all()
    assert (x >= 0).all()
    assert_share(made["amount"] == 0, 0.8, 3000)
    assert_share(made["count"] == 0, (count == 0).mean(), 3000)
    assert_share(made["amount"][made["amount"] > 0] < 500 * math.log(2), 0.5, 600)
    rows = torch.tensor(table.head(20).to_numpy())
    assert torch.allclose(flow.push(flow.invert(rows)), rows, atol=0.02 * rows.std(0).max())
    assert_share((flow.push(flow.sample_source(3000))[:, 2].abs() < 1).double(), 0.8, 3000)


def test_going_on_with_a_few_rows_keeps_what_was_learnt():
    random = np.random.default_rng(0)
    shop = random.integers(12, size=3000)
    price = random.permutation(12)[shop] + 0.1 * random.normal(size=3000)
    table = pd.DataFrame({"shop": [f"shop {k}" for k in shop], "price": price})
    flow = fm.fit(table, steps=150)
    continued = fm.fit(table[:100], init=flow, steps=100)
    before, after = (torch.nn.utils.parameters_to_vector(each.net.parameters()) for each in (flow, continued))
    share_kept = after @ before / before.square().sum()
    assert share_kept > 0.75  # The decay of a new model of 100 rows would shrink the old weights to exp(-9).
