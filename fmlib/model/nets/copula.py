"""The Gaussian copula: the model in which the columns' normal scores are jointly Gaussian."""

import torch
from torch import Tensor, nn

from fmlib.spaces.cells import Cells

#: No direction has less variance than this, so that a redundant column still has a density.
MIN_VARIANCE = 1e-4


def normal_scores(space: Cells, x1: Tensor) -> Tensor:
    """Those of the ordered columns in the rows ``x1``. A missing cell has the score 0."""
    scores = [
        torch.cat([vocabulary.normal_scores(), torch.zeros(1)])[tokens]
        for vocabulary, tokens in zip(space.vocabularies, x1.T, strict=True)
        if vocabulary.ordered
    ]
    return torch.stack(scores, 1).to(torch.get_default_dtype()) if scores else torch.zeros(len(x1), 0)


def score_correlation(scores: Tensor, rows: int, cues: Tensor | None = None) -> Tensor:
    """The correlation of the ``scores`` and then any ``cues``. It is shrunk if there are few ``rows`` for each score.

    A token stands for an interval of scores. The spread within it is taken to be independent of the other columns.
    """
    table = (scores if cues is None else torch.cat([scores, cues], 1)).double()
    covariance = table.T @ table / len(table)
    scale = covariance.diagonal().clamp_min(1).sqrt()
    shrinkage = min(1, MIN_VARIANCE + (scores.shape[1] / rows) ** 2)
    correlation = (1 - shrinkage) * covariance / scale / scale[:, None]
    return correlation.fill_diagonal_(1).to(torch.get_default_dtype())


class Copula(nn.Module):
    """The mean and the standard deviation of each normal score, given those that are known."""

    correlation: Tensor

    def __init__(self, correlation: Tensor) -> None:
        super().__init__()
        self.register_buffer("correlation", correlation, persistent=False)

    def forward(self, scores: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        """Both have the shape ``(n, columns)`` of ``scores``, which holds 0 where it is not ``known``."""
        alike = bool((known == known[:1]).all())  # As in sampling, where one system then serves all the rows.
        pattern = known[:1] if alike else known
        # Rows and columns of the identity stand in for the unknown scores, so that all systems have one size.
        cross = self.correlation * pattern[:, :, None]
        among_known = cross * pattern[:, None] + torch.diag_embed(~pattern)
        regression = torch.linalg.solve(among_known, cross)
        mean = (scores[:, None] @ regression)[:, 0]
        variance = 1 - (regression * cross).sum(1)
        return mean, variance.clamp_min(MIN_VARIANCE).sqrt().expand_as(mean)
