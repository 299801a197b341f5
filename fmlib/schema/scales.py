"""Bringing each column of numbers to unit scale. The data and its labels both go through this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor

from fmlib.schema.bounds import Bound
from fmlib.schema.levels import Atom
from fmlib.schema.moats import Moat
from fmlib.schema.scores import NormalScores
from fmlib.schema.tails import Tails

#: A rising map of some columns, with ``stretch``, its inverse ``squeeze``, and ``log_slope``.
Warp: TypeAlias = Bound | Tails | Moat | NormalScores

#: The tails are pulled in at most this many times over. Only an outlier as far as 1e12 needs more than once.
MAX_TAIL_MAPS = 4
#: The square of a larger number overflows.
LARGEST = 1e150
#: Values that differ by at most this share of their size are one constant, computed in two ways.
ROUNDING = 8 * torch.finfo(torch.float64).eps


@dataclass(frozen=True)
class Scale:
    """``y = (warps(x) - mean) / std`` for each column of a float64 table. A constant column has ``std`` 0."""

    mean: Tensor
    std: Tensor
    warps: tuple[Warp, ...] = ()

    @classmethod
    def of(cls, x: Tensor, bounds: Sequence[Bound] = (), chosen: Tensor | None = None) -> "Scale":
        """The scale of the table ``x``. If only some columns are ``chosen``, the others stay exactly as they are."""
        chosen = x.new_ones(x.shape[1], dtype=torch.bool) if chosen is None else chosen
        low, high = x.aminmax(dim=0)
        require_moderate(torch.cat([low, high]))
        varies = chosen & (high - low > ROUNDING * high.abs())
        warps: list[Warp] = list(bounds)
        y = _stretch(warps, x)
        for _ in range(MAX_TAIL_MAPS):
            tails = Tails.of(y, varies)
            if not len(tails.columns):
                break
            warps.append(tails)
            y = _stretch([tails], y)
        mean, std = _moments(y, varies)
        return cls(mean * chosen, torch.where(chosen, std, 1.0), tuple(warps))

    def with_normal_scores(self, x: Tensor, eligible: Tensor) -> "Scale":
        """This scale of the table ``x``, which now also makes each of the ``eligible`` columns Gaussian."""
        y = self.warped(x)
        found = (NormalScores.of(column, y[:, column]) for column in (eligible & self.varies).nonzero()[:, 0].tolist())
        scores = [each for each in found if each is not None]
        return self.followed_by(scores, x)

    def warped(self, x: Tensor) -> Tensor:
        """The table ``x`` after the warps, before it is standardised."""
        return _stretch(self.warps, x)

    def followed_by(self, warps: Sequence[Warp], x: Tensor) -> "Scale":
        """This scale of the table ``x``, with more ``warps`` after its own."""
        return Scale(*_moments(_stretch(warps, self.warped(x)), self.varies), (*self.warps, *warps))

    def with_atoms(self, x: Tensor, found: Sequence[tuple[int, float]]) -> tuple["Scale", list[Atom]]:
        """This scale of the table ``x``, which now also sets apart each value that was ``found`` in a column."""
        if not found:
            return self, []
        warps = list(self.warps)
        y = _stretch(warps, x).clone()
        atoms = []
        for column, value in found:
            values = y[:, column]
            moat = Moat.around(column, values, float(values[x[:, column] == value][0]))
            banks = y[:2].clone()
            banks[:, column] = moat.centre + moat.radius * y.new_tensor([-1, 1])
            low, high = _squeeze(warps, banks)[:, column].tolist()
            least, greatest = x[:, column].aminmax()  # Rows that pile up on an end show that the column ends there.
            atoms.append(
                Atom(column, value, low if value > least else -math.inf, high if value < greatest else math.inf)
            )
            warps.append(moat)
            y[:, column] = moat.stretch(values)
        return Scale(*_moments(y, self.varies), tuple(warps)), atoms

    @property
    def varies(self) -> Tensor:
        """Which columns are not constant."""
        return self.std > 0

    @property
    def long_tailed(self) -> Tensor:
        """Which columns have had their tails pulled in."""
        found = torch.zeros_like(self.varies)
        for warp in self.warps:
            if isinstance(warp, Tails):
                found[warp.columns] = True
        return found

    def spread_to(self, columns: Tensor) -> "Scale":
        """The scale of a wider table, whose columns are scaled as these ``columns`` are."""
        tails = tuple(
            Tails(warp.centre[columns], warp.width[columns]) for warp in self.warps if isinstance(warp, Tails)
        )
        return Scale(self.mean[columns], self.std[columns], tails)

    def encode(self, x: Tensor) -> Tensor:
        """``y``, from ``x``."""
        return (_stretch(self.warps, x) - self.mean) * self.varies / torch.where(self.varies, self.std, 1.0)

    def decode(self, y: Tensor) -> Tensor:
        """``x``, from ``y``."""
        return _squeeze(self.warps, y * self.std + self.mean)

    def log_slope(self, y: Tensor) -> Tensor:
        """``log dx/dy`` in each cell. It is 0 in a constant column."""
        x = y * self.std + self.mean
        total = torch.where(self.varies, self.std, 1.0).log().expand_as(x).clone()
        for warp in reversed(self.warps):
            total[:, warp.columns] += warp.log_slope(x[:, warp.columns])
            x[:, warp.columns] = warp.squeeze(x[:, warp.columns])
        return total

    def excludes(self, x: Tensor, precision: float) -> Tensor:
        """Which cells are impossible: outside their bounds, or off a constant by more than that share of its size."""
        excluded = ~self.varies & ((x - self.mean).abs() > precision * self.mean.abs())
        for bound in self.warps:
            if isinstance(bound, Bound):
                excluded[:, bound.columns] = bound.excludes(x[:, bound.columns])
        return excluded


def require_moderate(x: Tensor) -> None:
    """Refuse numbers that are too large to compute with."""
    if x.abs().max() > LARGEST:
        raise ValueError(f"Some numbers are beyond ±{LARGEST:g}. If they stand for missing values, make them NaN.")


def _stretch(warps: Sequence[Warp], x: Tensor) -> Tensor:
    y = x.clone() if warps else x
    for warp in warps:
        y[:, warp.columns] = warp.stretch(y[:, warp.columns])
    return y


def _squeeze(warps: Sequence[Warp], y: Tensor) -> Tensor:
    """Undo :func:`_stretch`, in place."""
    for warp in reversed(warps):
        y[:, warp.columns] = warp.squeeze(y[:, warp.columns])
    return y


def _moments(y: Tensor, varies: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the standard deviation of each column. For one that does not vary they are exact."""
    mean = torch.where(varies, y.mean(0), y[0])
    variance = (y - mean).square().sum(0) / max(len(y) - 1, 1)
    return mean, variance.sqrt() * varies
