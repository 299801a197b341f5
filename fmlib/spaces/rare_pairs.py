"""Pairs of categories that a table all but never has in one row, such as a species and an island where it is absent."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot

#: A pair is rare if independent columns would have put it in this many rows, and it is in at most this share of that.
MIN_EXPECTED = 4
MAX_SHARE = 0.01
#: The numbers of imaginary rows that :func:`_pooled_ratios` chooses from. Closer columns get fewer.
IMAGINARY_ROWS = (0.1, 0.3, 1.0, 3.0, 10.0, 100.0, 1000.0)
#: Two columns are tied if they get at most this many. Their pairs are then rare however few rows were expected.
MAX_IMAGINARY = 1
#: Pairs are counted among this many of the commonest tokens, in at most this many rows, so many rows at a time.
MAX_TOKENS = 1024
MAX_ROWS = 2**16
CHUNK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class RarePairs:
    """What one token of a rare pair adds to the logit of the other. A network learns such sharp rules only slowly.

    Attributes:
        tokens: those that are in a rare pair. The tokens of all the columns are numbered side by side.
        offsets: what the row's token adds to the logit of the column's: 0 unless they are a rare pair.
    """

    tokens: Tensor
    offsets: Tensor

    @classmethod
    def of(cls, x: Tensor, sizes: Tensor) -> "RarePairs | None":
        """Those of the rows ``x``, whose columns have vocabularies of these ``sizes``. None if there are none."""
        if len(sizes) < 2:
            return None
        stride = -(-len(x) // MAX_ROWS)
        x = x[::stride] + sizes.cumsum(0) - sizes
        counts = x.flatten().bincount()
        tokens = counts.argsort(descending=True, stable=True)[: min(MAX_TOKENS, int(counts.count_nonzero()))]
        columns = torch.repeat_interleave(sizes)[tokens]

        seen = torch.zeros(len(tokens), len(tokens))
        for chunk in x.split(CHUNK_ROWS):
            has_token = (chunk[:, columns] == tokens).to(seen.dtype)
            seen += has_token.T @ has_token
        membership = one_hot(columns, len(sizes)).to(seen.dtype)
        offsets = _offsets(seen, counts[tokens], len(x), membership) * (columns[:, None] != columns)
        involved = offsets.any(0) | offsets.any(1)
        return cls(tokens[involved], offsets[involved][:, involved]) if involved.any() else None


def _offsets(seen: Tensor, counts: Tensor, rows: int, membership: Tensor) -> Tensor:
    """The offsets of tokens with these ``counts``, whose pairs were ``seen`` so often in so many ``rows``."""
    shares = counts / rows
    expected = counts[:, None] * shares
    ratios = torch.where(expected >= MIN_EXPECTED, (seen + 1) / (expected + 1), 1)
    pooled = _pooled_ratios(seen, shares, membership)
    ratios = ratios.minimum(pooled).minimum(pooled.T)
    ratios = ratios.masked_fill(seen > MAX_SHARE * expected, 1)
    # A softmax would give the rare tokens back most of what they lose, if they are most of their column.
    lost = (shares * (1 - ratios)) @ membership @ membership.T
    return (ratios * (1 - lost).clamp_min(1 / rows)).log() * (ratios < 1)


def _pooled_ratios(seen: Tensor, shares: Tensor, membership: Tensor) -> Tensor:
    """The probability of each token given another, divided by its share. It is 1 unless their columns are tied.

    A token may have too few rows to show a rule that its whole column shows, as when each code has one name. So its
    rows are joined by some imaginary ones, in which the other column is independent. Their number is the likeliest
    for that pair of columns, by the Dirichlet-multinomial distribution.
    """
    seen, shares, membership = seen.double(), shares.double(), membership.double()
    shares = shares / (shares @ membership @ membership.T)
    totals = seen @ membership
    evidence = []
    for rows in IMAGINARY_ROWS:
        of_pairs = (seen + rows * shares).lgamma() - (rows * shares).lgamma()
        of_totals = (totals + rows).lgamma() - math.lgamma(rows)
        evidence.append(membership.T @ (of_pairs @ membership - of_totals))
    likeliest = seen.new_tensor(IMAGINARY_ROWS)[torch.stack(evidence).argmax(0)]
    imaginary = membership @ likeliest @ membership.T
    ratios = (seen / shares + imaginary) / (totals @ membership.T + imaginary)
    return ratios.masked_fill(imaginary > MAX_IMAGINARY, 1).to(torch.get_default_dtype())
