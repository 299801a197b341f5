"""The rows of a table, with one token for each cell."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from fmlib.spaces.rare_pairs import RarePairs
from fmlib.spaces.tokens import Tokens

#: With this many categories or fewer, no estimate is always better than their shares in the table.
FEW_CATEGORIES = 3


@dataclass(frozen=True)
class Vocabulary:
    """The tokens of one column.

    Attributes:
        counts: how many of the training rows have each token.
        ordered: whether the tokens are learnt as numbers, from the least to the greatest.
        gaps: whether the last token stands for a missing cell.
    """

    counts: tuple[int, ...] = field(repr=False)
    ordered: bool
    gaps: bool

    @property
    def values(self) -> int:
        """The number of tokens that stand for a value. The token with this number is the missing cell."""
        return len(self.counts) - self.gaps

    @property
    def mode(self) -> int:
        """The token of the commonest value."""
        return max(range(self.values), key=self.counts.__getitem__)

    def normal_edges(self) -> Tensor:
        """Cut the line into one interval for each value, whose standard normal probability is that value's share."""
        counts = torch.tensor((0, *self.counts[: self.values]), dtype=torch.float64, device="cpu")
        return torch.special.ndtri(counts.cumsum(0) / counts.sum())

    def normal_scores(self) -> Tensor:
        """The mean of the standard normal distribution over each of those intervals."""
        edges = self.normal_edges()
        density = torch.exp(-edges.square() / 2) / math.sqrt(math.tau)
        return -density.diff() / torch.special.ndtr(edges).diff()


@dataclass(frozen=True, init=False)
class Cells(Tokens):
    """Masked tokens, of which each column has its own vocabulary. The mask is the same token in every column.

    Attributes:
        vocabularies: of the columns.
        rare_pairs: among the columns that are not ordered.
    """

    vocabularies: tuple[Vocabulary, ...] = field(default=(), repr=False)
    rare_pairs: RarePairs | None = field(default=None, repr=False, compare=False)

    def __init__(self, vocabularies: tuple[Vocabulary, ...], rare_pairs: RarePairs | None = None) -> None:
        super().__init__(max(2, *(len(each.counts) for each in vocabularies)))
        object.__setattr__(self, "vocabularies", vocabularies)
        object.__setattr__(self, "rare_pairs", rare_pairs)

    @property
    def token_by_token(self) -> bool:
        """A table's network reads a row at once."""
        return False

    @property
    def rows(self) -> int:
        """The number of rows that the vocabularies were counted in."""
        return sum(self.vocabularies[0].counts)

    @property
    def chance_copies(self) -> float:
        """How many training rows would equal a new row, on average, if the columns were independent."""
        rows = self.rows
        return rows * math.prod(sum((count / rows) ** 2 for count in each.counts) for each in self.vocabularies)

    def embed(self, x: Tensor) -> Tensor:
        """Each token's position in its vocabulary, at about unit scale."""
        sizes = torch.tensor([len(each.counts) for each in self.vocabularies], device=x.device)
        return math.sqrt(12) * x / sizes


def likely_shares(counts: Tensor) -> Tensor:
    """James and Stein's estimate of the categories' shares: nearer to equal, as far as luck explains the ``counts``."""
    shares = counts.double() / counts.sum()
    equal = shares.mean()
    chi_square = counts.sum() * (shares - equal).square().sum() / equal
    return shares.lerp(equal, ((len(counts) - FEW_CATEGORIES) / chi_square).clamp_max(1))
