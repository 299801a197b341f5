"""Skewed and peaked columns. In many dimensions a network learns their shapes slowly, and a map of each is quick.

A skewed column gets the map of :class:`Tails` that makes it likeliest under a Gaussian. One that is then still far from
Gaussian gets :class:`NormalScores`. A column with separate clusters gets neither: a map would
close its gaps, and samples would leak into them.
"""

import math

import torch
from torch import Tensor

from fmlib.schema.scales import Warp
from fmlib.schema.scores import NormalScores
from fmlib.schema.tails import Tails

#: A network learns the shapes of fewer columns than this by itself. Fewer rows cannot show them.
MIN_COLUMNS = 5
MIN_ROWS = 100
#: From up to this many rows it learns little before it learns them by heart, so fewer columns and less gain will do.
FEW_ROWS = 600
MIN_COLUMNS_OF_FEW_ROWS = 4
MIN_GAIN_OF_FEW_ROWS = 0.07
#: The maps are chosen on at most this many rows, and a map of the tails on this many quantiles.
MAX_ROWS = 4096
QUANTILES = 200
#: The least gains in nats a row: of a column from each kind of map, and of the whole table for each of its columns.
MIN_GAIN_OF_TAILS = 0.03
MIN_GAIN_OF_SCORES = 0.08
MIN_GAIN_OF_TABLE = 0.2
#: A column is left alone if this share of its rows has one value. A map could gain without limit by stretching there.
MAX_TIES = 0.05
#: A column has separate clusters if its density dips by this factor between two peaks, in a histogram of these bins.
DIP = 14.0
BINS = 64
ROWS_PER_BIN = 15

#: The centres that are tried, as quantiles, and the widths, in standard deviations.
CENTRES = [0.0, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 1.0]
WIDTHS = [0.03, 0.1, 0.3, 1.0, 3.0]


def needed_gain(rows: int, columns: int) -> float:
    """The nats a row that the maps of a table of this size must gain. It is infinite if the table gets none."""
    few = rows <= FEW_ROWS
    if rows < MIN_ROWS or columns < (MIN_COLUMNS_OF_FEW_ROWS if few else MIN_COLUMNS):
        return math.inf
    return columns * (MIN_GAIN_OF_FEW_ROWS if few else MIN_GAIN_OF_TABLE)


def unskewing_maps(table: Tensor, eligible: Tensor) -> list[Warp]:
    """The maps that bring the ``eligible`` columns of the ``table`` nearer to Gaussians."""
    ordered = table.sort(0).values
    run = math.ceil(MAX_TIES * len(table))
    tied = (ordered[run:] == ordered[:-run]).any(0)
    columns = (eligible & ~tied & ~_clustered(ordered)).nonzero()[:, 0].tolist()

    centre, width = table.new_zeros(2, table.shape[1])
    for column in columns:
        centre[column], width[column] = _likeliest_tails(ordered[:, column])
    tails = Tails(centre, width)
    ordered[:, tails.columns] = tails.stretch(ordered[:, tails.columns])

    found = (NormalScores.of(column, ordered[:, column]) for column in columns)
    scores = [each for each in found if each is not None and _is_worth_it(each, ordered[:, each.column])]
    return [tails, *scores] if len(tails.columns) else [*scores]


def _clustered(ordered: Tensor) -> Tensor:
    """Which of the sorted columns have separate clusters."""
    stride = max(ROWS_PER_BIN, len(ordered) // BINS)
    widths = ordered[::stride].diff(dim=0)  # Bins with equal counts are wide where the density is low.
    narrowest_below = widths.cummin(0).values
    narrowest_above = widths.flip(0).cummin(0).values.flip(0)
    return (widths > DIP * narrowest_below.maximum(narrowest_above)).any(0)


def _likeliest_tails(ordered: Tensor) -> tuple[float, float]:
    """The best centre and width for a column's sorted values, or zeros if none gains enough."""
    n = len(ordered)
    below = (torch.tensor(CENTRES) * (n - 2)).long()
    midpoints = (ordered[below] + ordered[below + 1]) / 2  # So that a saved model holds no cell.
    values = ordered[torch.linspace(0, n - 1, min(n, QUANTILES)).long(), None]
    centres, widths = torch.cartesian_prod(midpoints, values.std() * ordered.new_tensor(WIDTHS)).T
    z = (values - centres) / widths
    log_slopes = widths.log() + z.square().log1p() / 2
    gain, best = _gain(values, z.asinh(), log_slopes).max(0)
    return (float(centres[best]), float(widths[best])) if gain > MIN_GAIN_OF_TAILS + 4 / n else (0.0, 0.0)


def _is_worth_it(scores: NormalScores, values: Tensor) -> bool:
    y = scores.stretch(values)
    return bool(_gain(values, y, scores.log_slope(y)) > MIN_GAIN_OF_SCORES + len(scores.knots) / len(values))


def _gain(x: Tensor, y: Tensor, log_slopes: Tensor) -> Tensor:
    """The nats a row that a Gaussian gains from mapping ``x`` to each column of ``y``, given ``log dx/dy``."""
    return x.std().log() - y.std(0).log() - log_slopes.mean(0)
