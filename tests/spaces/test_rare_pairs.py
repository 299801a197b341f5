"""Rare pairs of categories, against a count by hand."""

import itertools
import math
from pathlib import Path

import pandas as pd
import pytest
import torch

import fmlib as fm
from fmlib.spaces import rare_pairs
from fmlib.spaces.rare_pairs import RarePairs

SIZES = torch.tensor([3, 2, 4])
STARTS = [0, 3, 5]


def table(n):
    x = (torch.rand(n, 3, generator=torch.Generator().manual_seed(0)) * SIZES).long()
    x[x[:, 0] == 2, 1] = 0
    x[x[:, 2] == 3, 0] = 1
    return x


def test_the_offsets_are_those_of_a_count_by_hand(monkeypatch):
    monkeypatch.setattr(rare_pairs, "MAX_IMAGINARY", 0)
    x = table(5000)
    pairs = RarePairs.of(x, SIZES)
    found = {
        (int(pairs.tokens[i]), int(pairs.tokens[j])): float(pairs.offsets[i, j]) for i, j in pairs.offsets.nonzero()
    }
    by_hand = {}
    for i, j in itertools.permutations(range(3), 2):
        shares = (x[:, j].bincount() / len(x)).tolist()
        for a in range(SIZES[i]):
            others = x[x[:, i] == a, j].tolist()
            ratios = {b: 1 / (1 + len(others) * share) for b, share in enumerate(shares) if b not in others}
            kept = sum(share * ratios.get(b, 1) for b, share in enumerate(shares))
            by_hand |= {(STARTS[i] + a, STARTS[j] + b): math.log(ratio * kept) for b, ratio in ratios.items()}
    assert len(by_hand) == 6
    assert found == pytest.approx(by_hand, abs=1e-4)


def test_a_column_shows_a_rule_that_none_of_its_categories_has_the_rows_for():
    """Each of 40 towns lies in one of 10 regions, and has one to three rows. No pair is expected even once."""
    town = [i for i in range(40) for _ in range(1 + i % 3)]
    towns = pd.DataFrame({"town": [f"town {i}" for i in town], "region": [f"region {i % 10}" for i in town]})
    flow = fm.fit(towns.assign(visits=torch.rand(len(town)).numpy()), steps=1, lr=1e-9, kinds={"town": "category"})
    made = flow.to_frame(flow.sample(8000))
    assert len(made.merge(towns.drop_duplicates())) / len(made) > 0.9  # Independent columns get 0.1.
    # Luck explains such counts, so the towns are equally likely. Sampling moves about 0.027 of the mass, and the rule
    # may move 0.05.
    errors = made["town"].value_counts(normalize=True).reindex(towns["town"].unique(), fill_value=0) - 1 / 40
    assert errors.abs().sum() / 2 < 0.027 + 0.05


def test_independent_columns_of_many_categories_are_not_tied():
    x = torch.randint(40, (200, 2), generator=torch.Generator().manual_seed(0))
    assert RarePairs.of(x, torch.tensor([41, 41])) is None  # Most pairs are in no row, and two tokens are in none.


def test_a_few_rows_prove_no_rule():
    assert RarePairs.of(table(12), SIZES) is None


def test_only_the_commonest_tokens_are_counted(monkeypatch):
    monkeypatch.setattr(rare_pairs, "MAX_TOKENS", 2)
    x = torch.tensor([[0, 1]] * 50 + [[1, 0]] * 40 + [[0, 2]] * 30)
    assert RarePairs.of(x, torch.tensor([2, 3])) is None  # Those two occur together.
    monkeypatch.setattr(rare_pairs, "MAX_TOKENS", 3)
    assert sorted(RarePairs.of(x, torch.tensor([2, 3])).tokens.tolist()) == [1, 3]


def test_a_file_of_version_2_keeps_its_pairs():
    """It holds an untrained model of 200 cats with four legs and 200 fish with none."""
    flow = fm.load(Path(__file__).parents[1] / "storage/version_2/rare_pairs/animals.safetensors")
    chances = flow.log_prob(pd.DataFrame({"kind": "cat", "legs": ["four", "none"]})).exp()
    assert chances.tolist() == pytest.approx([101 / 204, 1 / 204], rel=1e-3)
