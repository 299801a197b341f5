"""Between the data's own units and the coordinates that a model works in."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Generator, Tensor

from fmlib.schema import skews
from fmlib.schema.bounds import Bound
from fmlib.schema.channels import scale_by_channel
from fmlib.schema.levels import ATOM_SHARE, Atom, Rounding, Whole, find_atoms, find_levels, find_whole, whole_numbers
from fmlib.schema.scales import Scale
from fmlib.tensors import rows

#: A table is whitened if it has at most this many columns, and two rows for each. Otherwise it is only standardised.
MAX_WHITENED = 2048
#: An exactly redundant column is stretched only to this variance, so that its rounding errors do not become data.
MIN_VARIANCE = 1e-6


@dataclass(frozen=True)
class Units:
    """The identity: the model works in the data's own units.

    Attributes:
        shape: the shape of one point of the data.
        dtype: the dtype of samples.
    """

    shape: tuple[int, ...]
    dtype: torch.dtype

    def encode(self, x: Tensor) -> Tensor:
        """From the data's units to the model's coordinates, shape ``(n, *event)`` with at least one event axis."""
        return x.reshape(len(x), *(self.shape or (1,)))

    def decode(self, z: Tensor) -> Tensor:
        """From the model's coordinates to the data's units."""
        return z.reshape(len(z), *self.shape)

    def decode_velocity(self, z: Tensor, u: Tensor) -> Tensor:
        """The same for a velocity ``u`` at ``z``."""
        return u.reshape(len(z), *self.shape)

    def log_volume(self, x: Tensor) -> Tensor:
        """The log of the factor by which :meth:`decode` stretches volumes at each row. ``inf`` if impossible."""
        return torch.zeros(len(x), device="cpu")

    def require_density(self) -> None:
        """Refuse to score rows if the model's density would say nothing of theirs."""

    def require_continuous(self) -> None:
        """Refuse to follow rows through time, if the points on the way cannot be decoded."""

    def to_levels(self, x: Tensor) -> Tensor:
        """Decoded samples, in which each cell has the nearest value that its column can have."""
        return x

    def samples(self, z: Tensor, generator: Generator | None = None) -> Tensor:  # noqa: ARG002 (nothing is random)
        """The model's points as rows that the data might have."""
        return self.to_levels(self.decode(z))

    def allowing(self, x: Tensor, names: Sequence[Hashable]) -> "Units":  # noqa: ARG002 (every row is allowed)
        """The same units, for a model that will learn the rows ``x`` too, whose columns have these ``names``."""
        return self

    def observed(self, cells: Tensor) -> tuple[Tensor, Tensor | None]:
        """Which of the model's coordinates the given ``cells`` fix and, if those are not its axes, their directions."""
        return rows(cells), None

    @property
    def shifted(self) -> bool:
        """Whether the model's origin may differ from the data's."""
        return False

    @property
    def curved(self) -> bool:
        """Whether a straight line of the model's is curved in the data's units."""
        return False

    @property
    def bounded(self) -> int:
        """How many numbers of a point were stretched from inside their bounds."""
        return 0


@dataclass(frozen=True)
class Standardised(Units):
    """Each number is scaled by itself, and then a table's columns are made uncorrelated.

    It works in float64 and on the CPU, so that a large mean costs no digits.

    Attributes:
        scale: of each number of a point, flattened.
        kept: which of them the model sees. It does not see a table's constant columns.
        mixing: the square root of the kept columns' correlation matrix, or None.
        levels: the values that columns take exactly.
    """

    scale: Scale
    kept: Tensor
    mixing: Tensor | None = None
    levels: tuple[Rounding, ...] = ()

    @classmethod
    def of_table(
        cls, x: Tensor, dtype: torch.dtype, bounds: tuple[Bound, ...] = (), kinds: Sequence[str | None] | None = None
    ) -> "Standardised":
        """Standardise by column, and whiten. The user may have called some columns' ``kinds`` real or whole."""
        table = rows(x).double()
        scale = Scale.of(table, bounds)
        _require_variation(scale.varies.any())
        scale, levels = _exact_values(table, scale, bounds, kinds or [None] * table.shape[1])
        return cls(tuple(x.shape[1:]), dtype, scale, scale.varies, _mixing(scale, table), levels)

    @classmethod
    def of_channels(cls, x: Tensor, dtype: torch.dtype, bounds: tuple[Bound, ...] = ()) -> "Standardised":
        """Standardise points with several axes, such as images or series, by channel."""
        _require_variation((x != x[0]).any())
        scale = scale_by_channel(x, bounds)
        return cls(tuple(x.shape[1:]), dtype, scale, torch.ones_like(scale.varies))

    @classmethod
    def of_columns(cls, x: Tensor, dtype: torch.dtype, chosen: Tensor) -> "Standardised":
        """Standardise the ``chosen`` columns of a table, and leave the others exactly as they are."""
        table = rows(x).double()
        scale = Scale.of(table, chosen=chosen)
        levels = find_levels(table, chosen & scale.varies)
        return cls(tuple(x.shape[1:]), dtype, scale, torch.ones_like(chosen), None, levels)

    def encode(self, x: Tensor) -> Tensor:
        """Scale, drop the constant columns, and whiten."""
        z = self.scale.encode(_table(x))[:, self.kept]
        if self.mixing is not None:
            z = torch.linalg.solve(self.mixing, z, left=False)
        return z.reshape(x.shape) if len(self.shape) > 1 else z

    def decode(self, z: Tensor) -> Tensor:
        """Undo :meth:`encode`."""
        return super().decode(self.scale.decode(self._unmix(z)))

    def decode_velocity(self, z: Tensor, u: Tensor) -> Tensor:
        """The chain rule through :meth:`decode`."""
        slopes = self.scale.log_slope(self._unmix(z)).exp() * self.scale.varies
        return super().decode(slopes * self._unmix(u))

    def log_volume(self, x: Tensor) -> Tensor:
        """The log-determinant of :meth:`decode`, over the columns that vary."""
        table = _table(x)
        total = self.scale.log_slope(self.scale.encode(table)).sum(1)
        if self.mixing is not None:
            total = total + self.mixing.logdet()
        precision = max(
            torch.finfo(dtype).eps for dtype in (x.dtype, self.dtype, torch.float32) if dtype.is_floating_point
        )
        return torch.where(self.scale.excludes(table, precision).any(1), torch.inf, total)

    def require_density(self) -> None:
        """A constant has no density, and only a plain table can keep it from the model."""
        constant = (self.kept & ~self.scale.varies).nonzero()[:, 0].tolist()
        if constant:
            raise ValueError(
                f"The entries {constant[:10]} of each flattened point were constant in training, so the data has no "
                "density. Drop them before you fit or, in flat space, fit the flattened points."
            )

    def to_levels(self, x: Tensor) -> Tensor:
        """Move each cell of a column with levels to the nearest."""
        table = rows(x).clone()
        for levels in self.levels:
            table[:, levels.column] = levels.nearest(table[:, levels.column])
        return table.reshape(x.shape)

    def allowing(self, x: Tensor, names: Sequence[Hashable]) -> "Standardised":  # noqa: ARG002
        """Stop rounding a column in which ``x`` has other values. Impossible rows are refused."""
        if impossible := int(self.log_volume(x).isinf().sum()):
            raise ValueError(
                f"{impossible} rows lie outside the flow's bounds, or vary in a column that was constant. "
                "Drop them, or fit without init=."
            )
        table = _table(x)
        levels = tuple(each for each in self.levels if _keeps(each, table[:, each.column]))
        return replace(self, levels=levels)

    def with_normal_scores(self, x: Tensor) -> "Standardised":
        """These units of the table ``x``, which now also make its columns Gaussian, but for those with levels."""
        table = _table(x)
        scale = self.scale.with_normal_scores(table, self._smooth_columns())
        return replace(self, scale=scale, mixing=_mixing(scale, table))

    def unskewed(self, x: Tensor) -> "Standardised":
        """These units of the table ``x`` or, if a Gaussian then fits it much better, ones without its skews."""
        needed_gain = skews.needed_gain(len(x), int(self.kept.sum()))
        if needed_gain == math.inf or self._has_exact_relation():
            return self
        table = _table(x)
        some = table[:: math.ceil(len(table) / skews.MAX_ROWS)]
        # One more map of a long tail would send a sample that is a little past the last row to infinity.
        eligible = self._smooth_columns() & ~self.scale.long_tailed
        warps = skews.unskewing_maps(self.scale.warped(some), eligible)
        if not warps:
            return self
        scale = self.scale.followed_by(warps, table)
        unskewed = replace(self, scale=scale, mixing=_mixing(scale, table))
        # Both units whiten the table, so under a Gaussian only their volumes differ.
        gain = (self.log_volume(some) - unskewed.log_volume(some)).mean()
        return unskewed if gain > needed_gain else self

    def observed(self, cells: Tensor) -> tuple[Tensor, Tensor | None]:
        """In a whitened table, column ``j`` is ``z @ mixing[:, j]``, so its value fixes a direction and not an axis."""
        return rows(cells)[:, self.kept], self.mixing

    @property
    def shifted(self) -> bool:
        """It is: the mean has been taken out."""
        return True

    @property
    def curved(self) -> bool:
        """Whether any column has a map that is not linear."""
        return bool(self.scale.warps)

    @property
    def bounded(self) -> int:
        """The number of columns that a bound maps."""
        return sum(len(warp.columns) for warp in self.scale.warps if isinstance(warp, Bound))

    def _smooth_columns(self) -> Tensor:
        """Which columns vary, and have neither levels nor atoms."""
        smooth = self.kept.clone()
        smooth[[each.column for each in self.levels if not isinstance(each, Whole)]] = False
        return smooth

    def _has_exact_relation(self) -> bool:
        """Whether a column is a linear function of others, such as their total. A map of each would bend that."""
        return self.mixing is not None and bool(torch.linalg.eigvalsh(self.mixing)[0] ** 2 < 10 * MIN_VARIANCE)

    def _unmix(self, z: Tensor) -> Tensor:
        """Undo the whitening, and put zeros in the columns that the model does not see."""
        z = _table(z)
        y = z.new_zeros(len(z), len(self.kept))
        y[:, self.kept] = z if self.mixing is None else z @ self.mixing
        return y


def _exact_values(
    table: Tensor, scale: Scale, bounds: tuple[Bound, ...], kinds: Sequence[str | None]
) -> tuple[Scale, tuple[Rounding, ...]]:
    """The values that the columns take exactly, and a scale that sets their atoms apart."""
    undecided = scale.varies & torch.tensor([kind is None for kind in kinds])
    levels = find_levels(table, undecided)
    undecided[[each.column for each in levels]] = False
    scale, atoms = scale.with_atoms(table, find_atoms(table, undecided))
    whole = (undecided & find_whole(table)) | torch.tensor([kind == "whole" for kind in kinds])
    limits = {bound.column: (bound.low, bound.high) for bound in bounds}
    wholes = [whole_numbers(i, table[:, i], *limits.get(i, (None, None))) for i in whole.nonzero()[:, 0].tolist()]
    return scale, (*levels, *atoms, *wholes)


def _keeps(rounding: Rounding, values: Tensor) -> bool:
    """Whether a rounding leaves the ``values`` as they are. An atom may take in the few that are very near it."""
    moved = (rounding.nearest(values) != values).double().mean()
    return bool(moved <= (ATOM_SHARE if isinstance(rounding, Atom) else 0))


def _mixing(scale: Scale, table: Tensor) -> Tensor | None:
    """The square root of the scaled columns' correlation matrix, if there are enough rows to estimate it."""
    if not 1 < scale.varies.sum() <= min(MAX_WHITENED, len(table) / 2):
        return None
    variances, directions = torch.linalg.eigh(scale.encode(table)[:, scale.varies].T.cov())
    return directions * variances.clamp_min(MIN_VARIANCE).sqrt() @ directions.T


def _table(x: Tensor) -> Tensor:
    return rows(x).cpu().double()


def _require_variation(varies: Tensor) -> None:
    if not varies:
        raise ValueError("Every row of the data is the same, so there is no distribution to learn. Pass more rows.")
