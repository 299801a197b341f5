"""Categories and labels as further columns of a small table's copula, so that each group starts at its own mean."""

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from fmlib.model.nets.links import MIN_GAIN

#: A category needs this many rows, and as many without it. The mean of fewer would give those rows away.
MIN_ROWS = 20
#: Each row solves a system of its numbers and at most this many cues.
MAX_CUES = 24
#: A linear prediction of a category's probability may be negative. It is raised to this share of the prior.
LEAST_RATIO = 0.02
#: After rounding, a constant column has less spread than this.
ROUNDING = 1e-4


class Cues(nn.Module):
    """Indicators of some categories, followed by some columns of the condition. Each is standardised.

    Args:
        columns: for each indicator, its position among the columns of categories.
        tokens: for each indicator, its token in that column.
        conditions: the positions of the columns of the condition.
        means: of all the cues, like their ``stds``.
    """

    columns: Tensor
    tokens: Tensor
    conditions: Tensor
    means: Tensor
    stds: Tensor

    def __init__(self, columns: Tensor, tokens: Tensor, conditions: Tensor, means: Tensor, stds: Tensor) -> None:
        super().__init__()
        buffers = {"columns": columns, "tokens": tokens, "conditions": conditions, "means": means, "stds": stds}
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)

    @classmethod
    def of(cls, scores: Tensor, categories: Tensor, condition: Tensor | None, rows: int) -> "Cues | None":
        """The labels, and the categories that say most of another column. None if there are neither.

        The normal ``scores``, the ``categories`` and the ``condition`` are a sample from a table of so many ``rows``.
        """
        if condition is None or condition.shape[1] > MAX_CUES:  # With only some classes, trials would end too soon.
            condition = scores[:, :0]
        columns, tokens = _common_categories(categories, rows)
        values = torch.cat([(categories[:, columns] == tokens), condition], 1).to(scores.dtype)
        if not values.shape[1]:
            return None
        means = values.mean(0)
        stds = (values - means).square().mean(0).sqrt()
        standard = (values - means) / stds.clamp_min(ROUNDING)

        # The labels count as one more column.
        owners = torch.cat([columns, torch.full((condition.shape[1],), categories.shape[1])])
        with_other_cues = (standard.T @ standard) * (owners[:, None] != owners)
        correlations = torch.cat([with_other_cues, standard.T @ scores], 1) / len(values)
        gains = rows * correlations.square().amax(1)
        gain_of_column = (gains[:, None] * one_hot(owners)).amax(0)[owners]
        gain_of_column[len(columns) :] = rows + MIN_GAIN  # More than any category's, so that labels come first.

        (useful,) = torch.where((gain_of_column > MIN_GAIN) & (stds > ROUNDING))
        strongest_first = useful[(gain_of_column + gains / rows)[useful].argsort(descending=True)]
        chosen = strongest_first[:MAX_CUES].sort().values
        if not len(chosen):
            return None
        indicators = chosen[chosen < len(columns)]
        conditions = chosen[chosen >= len(columns)] - len(columns)
        return cls(columns[indicators], tokens[indicators], conditions, means[chosen], stds[chosen])

    def positions(self, start: int) -> tuple[list[int], list[list[int]]]:
        """Those of the labels, and of each column's indicators, if the first cue has the position ``start``."""
        labels = list(range(start + len(self.tokens), start + len(self.means)))
        columns = [(start + torch.where(self.columns == column)[0]).tolist() for column in self.columns.unique()]
        return labels, sorted(columns, key=len)

    def forward(self, categories: Tensor, mask: int, condition: Tensor | None) -> tuple[Tensor, Tensor]:
        """The cues of some rows, and which of them are known. The others are 0."""
        cells = categories.index_select(1, self.columns)
        values = (cells == self.tokens).to(self.means.dtype)
        known = cells != mask
        if condition is not None:
            labels = condition.index_select(1, self.conditions).to(values.dtype)
            values = torch.cat([values, labels], 1)
            known = torch.cat([known, condition.any(1, keepdim=True).expand_as(labels)], 1)
        return (values - self.means) / self.stds * known, known

    def offsets(self, predicted: Tensor) -> Tensor:
        """What the ``predicted`` cues add to their categories' logits. An indicator's mean is a probability."""
        count = len(self.tokens)
        shares = self.means[:count]
        changes = predicted[:, :count] * self.stds[:count]
        same_column = (self.columns[:, None] == self.columns).to(shares.dtype)
        own_ratios = 1 + changes / shares
        # A column's other categories keep their logits, and share what probability is left.
        ratios_of_rest = 1 - changes @ same_column / (1 - shares @ same_column).clamp_min(LEAST_RATIO)
        return own_ratios.clamp_min(LEAST_RATIO).log() - ratios_of_rest.clamp_min(LEAST_RATIO).log()


def _common_categories(categories: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """The column and the token of each category that has enough of the table's ``rows``, and leaves enough."""
    pairs = []
    for column, tokens in enumerate(categories.T):
        counts = rows * tokens.bincount() / len(tokens)
        (common,) = torch.where(counts.minimum(rows - counts) >= MIN_ROWS)
        pairs += [(column, token) for token in common.tolist()]
    columns, tokens = torch.tensor(pairs, dtype=torch.long).reshape(-1, 2).T
    return columns, tokens
