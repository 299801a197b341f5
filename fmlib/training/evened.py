"""The rows of a table, weighted so that its categories come about as often as they would in new rows.

Of many small categories, those that luck put in the table most often would be sampled most often too. That alone
brings samples nearer to the training rows than to new ones.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from fmlib.spaces.cells import FEW_CATEGORIES, Cells, likely_shares
from fmlib.training.streams import Rows, Stream


@dataclass(frozen=True)
class Evened(Stream):
    """The ``rows``, drawn with these ``weights``."""

    rows: Rows
    weights: Tensor

    @classmethod
    def of(cls, rows: Rows, space: Cells) -> "Evened":
        """Give each column of categories its likely shares in turn. The one with most categories is last."""
        columns = [tokens for tokens, each in zip(rows.x1.T, space.vocabularies, strict=True) if not each.ordered]
        columns = [tokens.unique(return_inverse=True)[1] for tokens in columns]
        weights = torch.ones(len(rows.x1), dtype=torch.float64, device="cpu")
        for tokens in sorted(columns, key=torch.max):
            counts = tokens.bincount()
            if len(counts) > FEW_CATEGORIES:
                weights *= (likely_shares(counts) / tokens.bincount(weights))[tokens]
        return cls(rows, weights)

    def draw(self, n: int) -> Rows:
        """``n`` rows at random, with replacement."""
        return self.rows.take(torch.multinomial(self.weights, n, replacement=True))
