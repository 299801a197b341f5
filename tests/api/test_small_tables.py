"""With few rows the weight decay is strong. What the rows clearly show must survive it, and chance must not."""

import math

import numpy as np
import pandas as pd
import pytest
import torch

import fmlib as fm
from fmlib.model.nets.links import proven_links

ROWS = 120
SHIFTS = {"a": 0.0, "b": 3.0, "c": -2.0}


def groups():
    random = np.random.default_rng(0)
    group = pd.Series(list(SHIFTS) * (ROWS // 3))
    return pd.DataFrame(
        {
            "group": group,
            "twin": group.map({"a": "x", "b": "y", "c": "y"}),
            "coin": random.choice(["h", "t"], ROWS),
            "size": group.map(SHIFTS) + random.normal(size=ROWS),
            "noise": random.normal(size=ROWS),
        }
    )


@pytest.mark.parametrize("labelled", [False, True])
def test_each_group_keeps_its_mean_and_its_rule(labelled, tmp_path):
    table = groups()
    flow = fm.fit(table, labels="group" if labelled else None)
    labels = list(SHIFTS) * 2000 if labelled else None
    made = flow.to_frame(flow.sample(6000, labels=labels))
    made = made.assign(group=labels) if labelled else made
    errors = made.groupby("group")["size"].mean() - table.groupby("group")["size"].mean()
    assert errors.abs().max() < 2 / math.sqrt(ROWS / 3)  # Within the table's own error. The groups are 2 or more apart.
    assert ((made["group"] == "a") == (made["twin"] == "x")).mean() > 0.95  # Independent columns get 5/9.

    flow.save(tmp_path / "model.safetensors")
    options = {"labels": table["group"]} if labelled else {}
    assert torch.equal(
        fm.load(tmp_path / "model.safetensors").log_prob(table, **options), flow.log_prob(table, **options)
    )


def test_a_number_as_the_label_keeps_its_slope():
    random = np.random.default_rng(0)
    dose = random.normal(size=ROWS)
    table = pd.DataFrame({"dose": dose, "response": 2 * dose + random.normal(size=ROWS), "coin": groups()["coin"]})
    flow = fm.fit(table, labels="dose")
    doses = np.tile(dose, 50)
    made = flow.to_frame(flow.sample(len(doses), labels=doses))
    assert np.polyfit(doses, made["response"], 1)[0] == pytest.approx(2, abs=4 / math.sqrt(ROWS))


def test_a_rule_of_three_columns_is_learnt_where_every_row_is_common():
    """No pair of columns shows it, so the network must, and the decay must let it."""
    first, second = np.random.default_rng(0).integers(2, size=(2, ROWS))
    table = pd.DataFrame({"first": first, "second": second, "parity": first ^ second}).map("side {}".format)
    flow = fm.fit(table)
    made = flow.to_frame(flow.sample(2000))
    assert len(made.merge(table.drop_duplicates())) / len(made) > 0.9  # Independent columns get a half.


@pytest.mark.parametrize(("rows", "expected"), [(100, 0.8 * 0.6), (100_000, 0.55)])
def test_a_link_is_kept_only_if_the_rows_prove_it(rows, expected):
    """An indicator drives the first number, which drives the second. Without its own link, correlations multiply."""
    estimate = torch.tensor([[1, 0.6, 0.8], [0.6, 1, 0.55], [0.8, 0.55, 1]])
    implied = proven_links(estimate, 2, [], [[2]], rows)
    torch.testing.assert_close(implied, torch.tensor([[1, 0.6, 0.8], [0.6, 1, expected], [0.8, expected, 1]]))
