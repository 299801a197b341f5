"""The links of a copula that its rows prove. Each chance correlation would draw samples towards those rows."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

#: For each of its coefficients, a link must add this much to twice the log-likelihood: about 4.5 standard errors.
MIN_GAIN = 20
#: A column's indicators may add up to 1. A direction with less variance than this then has no coefficient.
REDUNDANT = 0.05


def proven_links(
    correlation: Tensor, numbers: int, labels: list[int], categories: Sequence[list[int]], rows: int
) -> Tensor:
    """The correlation of a chain of regressions, each on only those labels and categories that clearly matter to it.

    The chain takes the labels, then each column of categories, and then each number, which also depends on all the
    earlier numbers. Labels are what the caller asks about, so they need only pass the Bayesian information criterion.

    Args:
        correlation: as estimated.
        numbers: how many of its first variables are numbers.
        labels: the positions of the labels' variables.
        categories: the positions of each column's indicators.
        rows: how many rows the estimate is from.
    """
    estimate = correlation.double()
    implied = estimate.clone()
    earlier = list(labels)
    prices = {tuple(labels): math.log(rows) * _rank(estimate, labels)} if labels else {}
    for column in categories:
        _link(implied, estimate, column, _parents(estimate, column, [], prices, rows), earlier)
        earlier += column
        prices[tuple(column)] = MIN_GAIN * _rank(estimate, column)
    for number in range(numbers):
        _link(implied, estimate, [number], _parents(estimate, [number], list(range(number)), prices, rows), earlier)
        earlier.append(number)
    scale = implied.diagonal().sqrt()
    return (implied / scale / scale[:, None]).to(correlation.dtype)


def _parents(
    estimate: Tensor, child: list[int], parents: list[int], prices: dict[tuple[int, ...], float], rows: int
) -> list[int]:
    """Add one group of variables after another to the ``parents``, while the best gains more than its price."""

    def deviance(given: list[int]) -> float:
        return rows * float(_regress(estimate, child, given)[1].logdet())

    rank = _rank(estimate, child)
    while left := [group for group in prices if group[0] not in parents]:
        costs = {group: deviance([*parents, *group]) + rank * prices[group] for group in left}
        best = min(costs, key=costs.__getitem__)
        if costs[best] >= deviance(parents):
            break
        parents = [*parents, *best]
    return parents


def _link(implied: Tensor, estimate: Tensor, child: list[int], parents: list[int], earlier: list[int]) -> None:
    """Write into ``implied`` the covariances that the ``child`` gets through its ``parents`` alone."""
    coefficients, residual = _regress(estimate, child, parents)
    with_earlier = implied[_block(earlier, parents)] @ coefficients
    implied[_block(earlier, child)] = with_earlier
    implied[_block(child, earlier)] = with_earlier.T
    implied[_block(child, child)] = coefficients.T @ implied[_block(parents, parents)] @ coefficients + residual


def _regress(estimate: Tensor, child: list[int], parents: list[int]) -> tuple[Tensor, Tensor]:
    """The coefficients, and the covariance of the residuals."""
    cross = estimate[_block(parents, child)]
    coefficients = torch.linalg.solve(estimate[_block(parents, parents)], cross)
    return coefficients, estimate[_block(child, child)] - cross.T @ coefficients


def _rank(estimate: Tensor, group: list[int]) -> int:
    return int((torch.linalg.eigvalsh(estimate[_block(group, group)]) > REDUNDANT).sum())


def _block(rows: list[int], columns: list[int]) -> tuple[Tensor, Tensor]:
    return torch.tensor(rows, dtype=torch.long)[:, None], torch.tensor(columns, dtype=torch.long)
