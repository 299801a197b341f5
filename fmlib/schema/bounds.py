"""Bounded columns: a smooth change of variables stretches each onto the whole line, so no sample can leave it."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from fmlib.model.layout import has_ordered_columns, reads_as_image
from fmlib.tensors import rows

#: A value exactly on a bound would go to infinity, so it counts as this many widths inside.
NUDGE = 1e-3
#: The stiffness of a map that is straight but for about a tenth of the width at each end.
STIFFNESS = 20.0
#: More rows can teach a sharper edge. The map is stiffened, up to the limit, until each bend holds about this many.
BENT_ROWS = 200
MAX_STIFFNESS = 50.0


@dataclass(frozen=True)
class Bound:
    """One column's limits.

    Between two limits, ``x = low + width * sigmoid(y)``. With one, ``x = limit ± width * softplus(±y)``, which is
    nearly linear away from the limit, so that it cannot blow a tail up as an exponential would.

    A sigmoid bends everywhere, and would bend a column's straight dependence on a label too. With a stiffness ``k``,
    ``(softplus(y) - softplus(y - k)) / k`` takes its place. That is straight in the middle, and the sigmoid as ``k``
    falls to 0.

    Attributes:
        column: the column's position.
        low: its lower limit, or None.
        high: its upper limit, or None.
        width: the distance between two limits, or the data's typical distance from a single one.
        stiffness: between two limits, the map bends within about ``width / stiffness`` of each.
        others: the positions of more columns with the same map, such as a channel's at the later steps of a sequence.
    """

    column: int
    low: float | None
    high: float | None
    width: float
    stiffness: float = 0.0
    others: tuple[int, ...] = ()

    @property
    def columns(self) -> list[int]:
        """The positions of the columns that are mapped."""
        return [self.column, *self.others]

    def gaps(self, x: Tensor) -> list[Tensor]:
        """How far inside each limit the values are, in widths."""
        limits = [(1, self.low), (-1, self.high)]
        return [sign * (x - limit) / self.width for sign, limit in limits if limit is not None]

    def stretch(self, x: Tensor) -> Tensor:
        """``y``, from ``x``."""
        gaps = [torch.where(gap > 0, gap, NUDGE) for gap in self.gaps(x)]
        if len(gaps) == 1:
            return (1 if self.high is None else -1) * (gaps[0] + _log_rise(gaps[0]))
        if not self.stiffness:
            return gaps[0].log() - gaps[1].log()
        above, below = (self.stiffness * gap for gap in gaps)
        return above + _log_rise(above) - _log_rise(below)

    def squeeze(self, y: Tensor) -> Tensor:
        """``x``, from ``y``."""
        if self.low is not None and self.high is not None:
            return (self.low + self.width * self._share(y)).clamp_max(self.high)
        if self.low is not None:
            return self.low + self.width * softplus(y, threshold=40)
        return (self.high or 0.0) - self.width * softplus(-y, threshold=40)

    def log_slope(self, y: Tensor) -> Tensor:
        """``log dx/dy``."""
        k = self.stiffness
        terms = [logsigmoid(inward) for inward, limit in [(y, self.low), (k - y, self.high)] if limit is not None]
        factor = -math.expm1(-k) / k if k else 1.0
        return math.log(self.width * factor) + torch.stack(terms).sum(0)

    def excludes(self, x: Tensor) -> Tensor:
        """Which values are outside the limits."""
        return (torch.stack(self.gaps(x)) < 0).any(0)

    def _share(self, y: Tensor) -> Tensor:
        """How far ``x`` is from the lower limit to the upper, from 0 to 1."""
        k = self.stiffness
        return (math.expm1(k) * (y - k).sigmoid()).log1p() / k if k else y.sigmoid()


def _log_rise(gap: Tensor) -> Tensor:
    """``log(1 - exp(-gap))``."""
    return torch.log(-torch.expm1(-gap))


def read_bounds(
    bounds: Mapping, x: Tensor, columns: list[Hashable] | None, *, straight: bool = False
) -> tuple[Bound, ...]:
    """The bounds of ``fit``, checked against ``x``, which is a table or has shape ``(n, time, channels)``.

    With ``straight``, a map between two limits bends only near them, unless the values pile up there.
    """
    if not isinstance(bounds, Mapping) or x.ndim > 3:
        raise ValueError(
            'bounds is for the columns of a table or the channels of a sequence, as in bounds={"mass": (0, None)}. '
            "Clamp images."
        )
    if x.ndim < 3:
        return _of_table(bounds, x, columns, straight=straight)
    _, length, channels = x.shape
    if len(bounds) < channels and (reads_as_image(x) or has_ordered_columns(x)):
        raise ValueError(
            f"bounds names channels along the last axis of (n, time, channels), but {tuple(x.shape)} looks like images "
            "or like (n, channels, time). Put the channels last, or name every one, with (None, None) for no limits."
        )
    of_channels = _of_table(bounds, x.flatten(0, 1), None, straight=True)
    later = range(channels, length * channels, channels)
    return tuple(replace(bound, others=tuple(bound.column + step for step in later)) for bound in of_channels)


def _of_table(bounds: Mapping, x: Tensor, columns: list[Hashable] | None, *, straight: bool) -> tuple[Bound, ...]:
    names = columns or list(range(rows(x).shape[1]))
    found = []
    precision = x.dtype if x.is_floating_point() else torch.get_default_dtype()
    for name, limits in bounds.items():
        if name not in names:
            raise ValueError(f"bounds names the column {name!r}, but the data's columns are {names}.")
        if not isinstance(limits, tuple | list) or len(limits) != 2:
            raise ValueError(f"The bounds of {name!r} must be a pair (low, high), with None for no limit.")
        # Rounded like the data, so that a float32 0.7 is not outside a limit of 0.7.
        low, high = (None if v is None or math.isinf(v) else torch.tensor(v, dtype=precision).item() for v in limits)
        if low is not None and high is not None and not low < high:
            raise ValueError(f"The bounds of {name!r} are {limits}. The lower one must come first, and be smaller.")
        if low is None and high is None:
            continue
        values = rows(x)[:, names.index(name)].double()
        unit = Bound(names.index(name), low, high, 1.0)
        if outside := int(unit.excludes(values).sum()):
            raise ValueError(f"{outside} values of {name!r} are outside {limits}. Widen the bounds or drop the rows.")
        if (values != values[0]).any():  # A constant column stays constant anyway.
            gap = unit.gaps(values)[0]
            width = float(gap[gap > 0].median()) if low is None or high is None else high - low
            stiff = straight and low is not None and high is not None and not _pile_up(gap / width)
            found.append(Bound(unit.column, low, high, width, _stiffness(len(x)) if stiff else 0.0))
    return tuple(found)


def _stiffness(rows: int) -> float:
    return min(max(rows / BENT_ROWS, STIFFNESS), MAX_STIFFNESS)


def _pile_up(shares: Tensor) -> bool:
    """Whether values from 0 to 1 are over twice as dense at an end as uniform ones. A sigmoid spreads those better."""
    return any((gap < 1 / STIFFNESS).double().mean() > 2 / STIFFNESS for gap in (shares, 1 - shares))
