"""The rows of a table, weighted so that its categories come about as often as they would in new rows.

Of many small categories, those that luck put in the table most often would be sampled most often too. That alone
brings samples nearer to the training rows than to new ones.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from fmlib.spaces.cells import Cells
from fmlib.training.streams import Rows, Stream

#: With this many categories or fewer, no estimate is always better than their shares in the table.
FEW_CATEGORIES = 3


@dataclass(frozen=True)
class Evened(Stream):
    """The ``rows``, drawn with these ``weights``."""

    rows: Rows
    weights: Tensor

    @classmethod
    def of(cls, rows: Rows, space: Cells) -> "Evened":
        """Give each column of categories its :func:`likely_shares` in turn. The one with most categories is last."""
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


def likely_shares(counts: Tensor) -> Tensor:
    """James and Stein's estimate of the categories' shares: nearer to equal, as far as luck explains the ``counts``."""
    shares = counts.double() / counts.sum()
    equal = shares.mean()
    chi_square = counts.sum() * (shares - equal).square().sum() / equal
    return shares.lerp(equal, ((len(counts) - FEW_CATEGORIES) / chi_square).clamp_max(1))
