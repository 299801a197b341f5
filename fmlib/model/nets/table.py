"""The network for a table of tokens: from the cells that are revealed, the distribution of each of the others."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag, pad, silu

from fmlib.model.nets.cell_laws import CORRECTIONS, Classes, Intervals, Mixtures, Prediction
from fmlib.model.nets.copula import Copula
from fmlib.model.nets.cues import Cues
from fmlib.spaces.cells import FEW_CATEGORIES, Cells, Vocabulary, likely_shares
from fmlib.spaces.rare_pairs import RarePairs
from fmlib.tensors import Time

#: The outer edges of a number's first and last tokens lie here, in place of infinity.
FAR = 50.0
#: The log-odds of a gap in a column that has none: finite, but never drawn.
NEVER = -1e9
#: Embeddings start small. Large random ones would give each row a signature, by which to learn it by heart.
EMBEDDING_SCALE = 0.1
#: Dropout draws this many masks for each batch.
MASKS = 128


class TableNet(nn.Module):
    """A residual MLP on one embedding for each cell. It needs no time: the masks show how far a row has come.

    For a category it gives a logit to each value. For a number it corrects the Gaussian copula. So an untrained
    network already has each column's distribution, and the correlations between the numbers and any ``cues``. It also
    avoids the space's rare pairs.

    Args:
        space: the columns' vocabularies.
        correlation: of the normal scores of the ordered columns, followed by the ``cues``.
        width: the number of features of a row.
        depth: the number of residual blocks.
        cosines: a number comes in as its normal score, and as this many cosines of its rank.
        dropout: the share of the features that each step of training hides.
        conditions: the number of columns of ``condition``, if there is one.
        evened: whether categories start at their likely shares, and not at those counted. Decay pulls them back there.
        cues: the categories and labels that the copula takes into account.
    """

    numbers: Tensor
    categories: Tensor
    sizes: Tensor
    starts: Tensor
    membership: Tensor
    ranks: Tensor
    modes: Tensor
    features: Tensor
    edges: Tensor
    priors: Tensor

    def __init__(
        self,
        space: Cells,
        correlation: Tensor,
        *,
        width: int,
        depth: int,
        cosines: int,
        dropout: float,
        conditions: int = 0,
        evened: bool = False,
        cues: Cues | None = None,
    ) -> None:
        super().__init__()
        self.space = space
        self.correlation = correlation
        self.width = width
        self.depth = depth
        self.cosines = cosines
        self.dropout = dropout
        self.conditions = conditions
        self.evened = evened
        self.cues = cues

        ordered = torch.tensor([each.ordered for each in space.vocabularies])
        numbers = [each for each in space.vocabularies if each.ordered]
        categories = [each for each in space.vocabularies if not each.ordered]
        sizes = torch.tensor([len(each.counts) for each in categories], dtype=torch.long)
        length = max((each.values for each in numbers), default=0) + 2  # With the gap and the mask.
        priors = [logit for each in (*categories, *numbers) for logit in _prior_logits(each, evened=evened)]
        buffers = {
            "numbers": ordered.nonzero()[:, 0],
            "categories": (~ordered).nonzero()[:, 0],
            "sizes": sizes,
            "starts": sizes.cumsum(0) - sizes,
            "membership": torch.eye(len(sizes)).repeat_interleave(sizes, 0),
            "ranks": torch.tensor([each.values for each in numbers], dtype=torch.long),
            "modes": torch.tensor([each.mode for each in numbers], dtype=torch.long),
            "features": _stack([_features(each, cosines) for each in numbers], length, 3 + cosines),
            "edges": _stack([each.normal_edges().clamp(-FAR, FAR)[:, None] for each in numbers], length, 1)[..., 0],
            "priors": torch.tensor(priors),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)

        self.copula = Copula(correlation)
        self.rare_pairs = None if space.rare_pairs is None else _Offsets(space.rare_pairs, sizes)
        tokens = len(self.membership) + len(sizes)  # Each column has a mask too.
        self.embedding = nn.Parameter(EMBEDDING_SCALE * torch.randn(tokens, width) / math.sqrt(len(ordered)))
        self.first = nn.Linear(len(numbers) * (4 + cosines) + conditions + 1, width)
        self.blocks = nn.Sequential(*(_Block(width, dropout) for _ in range(depth)))
        self.drop = _Dropout(dropout)
        self.head = nn.Linear(width, len(self.priors) + CORRECTIONS * len(numbers))
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, x: Tensor, t: Time, condition: Tensor | None = None) -> Prediction:  # noqa: ARG002
        """The distribution of each cell of the rows ``x``, given the other cells that are not masked."""
        features = self._features_of(x.index_select(1, self.numbers))
        known = features[..., 1] > 0
        categories = x.index_select(1, self.categories)
        mean, std, priors = self._first_guess(features[..., 0], known, categories, condition)
        inputs = [features.flatten(1), mean * ~known, mean.new_ones(len(x), 1)]  # The 1 keeps it from being empty.
        hidden = self.first(torch.cat(inputs if condition is None else [*inputs, condition], 1))
        embedding_rows = self._embedding_rows(categories)
        if len(self.categories):
            hidden = hidden + embedding_bag(embedding_rows, self.embedding, mode="sum")
        hidden = self.drop(self.blocks(hidden))

        logits, corrections = self.head(hidden).to(mean.dtype).tensor_split([len(self.priors)], 1)
        of_classes, of_gaps = (logits + priors).tensor_split([len(self.membership)], 1)
        if self.rare_pairs is not None:
            of_classes = self.rare_pairs(of_classes, embedding_rows)
        corrections = corrections.unflatten(1, (CORRECTIONS, len(self.numbers))).transpose(0, 1).contiguous()
        classes = Classes(of_classes, self.membership, self.starts)
        mixtures = Mixtures.around(mean, std, corrections, of_gaps, Intervals(self.edges, self.ranks, self.modes))
        return Prediction(self.space, self.categories, classes, self.numbers, mixtures)

    def _first_guess(
        self, scores: Tensor, known: Tensor, categories: Tensor, condition: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The mean and the standard deviation of each normal score, and the logits, before the network's correction."""
        if self.cues is None:
            mean, std = self.copula(scores, known)
            return mean, std, self.priors
        cues, known_cues = self.cues(categories, self.space.mask, condition)
        mean, std = self.copula(torch.cat([scores, cues], 1), torch.cat([known, known_cues], 1))
        count = len(self.numbers)
        places = self.starts[self.cues.columns] + self.cues.tokens
        logits = self.priors.expand(len(mean), -1).index_add(1, places, self.cues.offsets(mean[:, count:]))
        return mean[:, :count], std[:, :count], logits

    def _features_of(self, tokens: Tensor) -> Tensor:
        columns, length, _ = self.features.shape
        own = tokens.masked_fill(tokens == self.space.mask, length - 1)
        starts = length * torch.arange(columns, device=own.device)
        return embedding(own + starts, self.features.flatten(0, 1))

    def _embedding_rows(self, tokens: Tensor) -> Tensor:
        earlier_masks = torch.arange(len(self.sizes), device=tokens.device)
        return tokens.minimum(self.sizes) + self.starts + earlier_masks


class _Offsets(nn.Module):
    """Lowers the logit of each category that would make a rare pair with a revealed one. It has nothing to learn."""

    tokens: Tensor
    offsets: Tensor
    places: Tensor

    def __init__(self, pairs: RarePairs, sizes: Tensor) -> None:
        super().__init__()
        count = len(pairs.tokens)
        columns = torch.repeat_interleave(sizes)[pairs.tokens]
        # For each row of the embedding, its row of the offsets. Masks and the other tokens get a last row of zeros.
        places = torch.full((int(sizes.sum()) + len(sizes),), count)
        places[pairs.tokens + columns] = torch.arange(count)
        offsets = pad(pairs.offsets.to(torch.get_default_dtype()), (0, 0, 0, 1))
        self.register_buffer("tokens", pairs.tokens, persistent=False)
        self.register_buffer("offsets", offsets, persistent=False)
        self.register_buffer("places", places, persistent=False)

    def forward(self, logits: Tensor, embedding_rows: Tensor) -> Tensor:
        offsets = embedding_bag(self.places[embedding_rows], self.offsets, mode="sum").to(logits.dtype)
        return logits + torch.zeros_like(logits).scatter_(1, self.tokens.expand_as(offsets), offsets)


class _Dropout(nn.Dropout):
    """Dropout whose masks repeat down a batch. Drawing one for each row would take a sixth of a step."""

    def forward(self, hidden: Tensor) -> Tensor:
        if not self.training or not self.p:
            return hidden
        masks = super().forward(hidden.new_ones(MASKS, hidden.shape[1]))
        return hidden * masks.repeat(math.ceil(len(hidden) / MASKS), 1)[: len(hidden)]


class _Block(nn.Module):
    def __init__(self, width: int, share: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.value = nn.Linear(width, width)
        self.gate = nn.Linear(width, width)
        self.drop = _Dropout(share)
        self.out = nn.Linear(width, width)

    def forward(self, hidden: Tensor) -> Tensor:
        normed = self.norm(hidden)
        return hidden + self.out(self.drop(self.value(normed) * silu(self.gate(normed))))


def _features(vocabulary: Vocabulary, cosines: int) -> Tensor:
    """For each token of a number: its normal score, that it is known, that it is missing, and cosines of its rank."""
    scores = vocabulary.normal_scores()[:, None]
    angles = math.pi * torch.special.ndtr(scores) * torch.arange(1, cosines + 1, device="cpu")
    values = torch.cat([scores, torch.ones_like(scores), torch.zeros_like(scores), angles.cos()], 1)
    missing = values.new_tensor([[0, 0, 1] + [0] * cosines])
    return torch.cat([values, missing])


def _stack(tables: list[Tensor], length: int, width: int) -> Tensor:
    """The ``tables``, each padded to ``length`` with rows of zeros."""
    padded = [pad(table, (0, 0, 0, length - len(table))) for table in tables]
    return torch.stack(padded).to(torch.get_default_dtype()) if tables else torch.zeros(0, length, width)


def _prior_logits(vocabulary: Vocabulary, *, evened: bool) -> list[float]:
    """The logit of each token of a category, or the log-odds that a number is missing."""
    counts = vocabulary.counts
    total = sum(counts)
    if vocabulary.ordered:
        return [math.log(counts[-1] / (total - counts[-1])) if vocabulary.gaps else NEVER]
    if evened and len(counts) > FEW_CATEGORIES:
        return likely_shares(torch.tensor(counts, device="cpu")).log().tolist()
    return [math.log(count / total) for count in counts]
