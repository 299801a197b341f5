"""The units of a table with categories or gaps: each cell is a token."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from fmlib.model.objectives.unmasking import NO_FIELD
from fmlib.model.recipe import MAX_COPIES
from fmlib.schema.bins import Bins
from fmlib.schema.bounds import read_bounds
from fmlib.schema.column_types import DateType, DurationType
from fmlib.schema.kinds import require_few_categories
from fmlib.schema.scales import require_moderate
from fmlib.schema.tables import Layout
from fmlib.schema.units import Units
from fmlib.spaces.cells import Cells
from fmlib.spaces.rare_pairs import RarePairs
from fmlib.tensors import number_rows, rand, rows

#: Each column costs one call of the network for each sample, and the copula's cost grows with the cube of their number.
MAX_COLUMNS = 500


@dataclass(frozen=True)
class Tokenised(Units):
    """A table's cells as the tokens of ``space``, by the ``bins`` of each column. NaN is a missing cell."""

    bins: tuple[Bins, ...]
    space: Cells

    @classmethod
    def of(cls, x: Tensor, layout: Layout, bounds: Mapping | None) -> "Tokenised":
        """The tokens of the table ``x``."""
        columns = _columns(x)
        if len(columns) > MAX_COLUMNS:
            raise ValueError(
                f"A table with categories or gaps may have {MAX_COLUMNS} columns, and this one has {len(columns):,}. "
                "Choose fewer, or keep only numbers and fill in their gaps."
            )
        require_moderate(columns.nan_to_num(0.0))
        limits = {} if bounds is None else _limits(bounds, x, layout)
        bins = tuple(Bins.of(column, layout.kinds[i], limits.get(i)) for i, column in enumerate(columns))
        for name, each in zip(layout.names, bins, strict=True):
            require_few_categories(name, each.values)
        tokens = torch.stack([each.encode(column)[0] for each, column in zip(bins, columns, strict=True)])
        vocabularies = tuple(each.vocabulary(column) for each, column in zip(bins, tokens, strict=True))
        categories = [i for i, each in enumerate(vocabularies) if not each.ordered]
        sizes = torch.tensor([len(vocabularies[i].counts) for i in categories], device="cpu")
        space = Cells(vocabularies, RarePairs.of(tokens[categories].T[_independent_rows(columns.T)], sizes))
        return cls(tuple(x.shape[1:]), torch.float64, bins, space)

    def encode(self, x: Tensor) -> Tensor:
        """The tokens. A cell for which its column has none is masked."""
        tokens, log_shares = self._encode(x)
        sizes = torch.tensor([len(each.counts) for each in self.space.vocabularies], device="cpu")
        return tokens.masked_fill(log_shares.isinf() | (tokens >= sizes), self.space.mask)

    def require_continuous(self) -> None:
        """Refused: a token stands for many values, and a mask for none."""
        raise ValueError(NO_FIELD)

    def samples(self, z: Tensor, generator: Generator | None = None) -> Tensor:
        """A random value of each token's."""
        tokens = z.cpu().T
        levels = rand(tokens.shape, torch.empty(0, dtype=torch.float64, device="cpu"), generator)
        columns = [each.draw(*pair) for each, *pair in zip(self.bins, tokens, levels, strict=True)]
        return self.decode(torch.stack(columns, 1))

    def log_volume(self, x: Tensor) -> Tensor:
        """The log of the number of rows, or of their volume, among which the tokens' probability is shared."""
        return -self._encode(x)[1].sum(1)

    def impossible(self, x: Tensor) -> Tensor:
        """Which cells have a value that the flow never makes."""
        return self._encode(x)[1].isinf()

    def allowing(self, x: Tensor, names: Sequence[Hashable]) -> "Tokenised":
        """The same tokens. Rows that would need others are refused."""
        unknown = self.encode(x) == self.space.mask
        if unknown.any():
            columns = [names[i] for i in unknown.any(0).nonzero()[:, 0].tolist()]
            raise ValueError(
                f"{int(unknown.any(1).sum())} rows have a value or a gap that the flow has no token for, in the "
                f"columns {columns[:10]}. Drop those rows, or fit without init=."
            )
        return self

    def _encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        encoded = [each.encode(column) for each, column in zip(self.bins, _columns(x), strict=True)]
        tokens, log_shares = zip(*encoded, strict=True)
        return torch.stack(tokens, 1), torch.stack(log_shares, 1)


def _independent_rows(x: Tensor) -> Tensor | slice:
    """The positions of the rows, less the copies that an accident would explain. Those would pass for a rule."""
    _, firsts = np.unique(number_rows(x.nan_to_num(math.inf)).numpy(), return_index=True)
    return slice(None) if len(x) >= MAX_COPIES * len(firsts) else torch.from_numpy(firsts)


def _limits(bounds: Mapping, x: Tensor, layout: Layout) -> dict[int, tuple[float, float]]:
    """The limits of the columns that ``bounds`` names, by their positions. Those of dates may be dates."""
    names = list(layout.names)
    if isinstance(bounds, Mapping):
        bounds = {name: _as_numbers(name, pair, layout) if name in names else pair for name, pair in bounds.items()}
    found = read_bounds(bounds, x, names)
    limits = {names.index(name): (-math.inf, math.inf) for name in bounds}
    for bound in found:
        low = -math.inf if bound.low is None else bound.low
        limits[bound.column] = (low, math.inf if bound.high is None else bound.high)
    return limits


def _as_numbers(name: Hashable, limits: Any, layout: Layout) -> Any:
    column = list(layout.names).index(name)
    if layout.kinds[column] == "category":
        raise ValueError(f"bounds names {name!r}, which is a category and has no limits. Leave it out.")
    column_type = None if layout.types is None else layout.types[column]
    if not isinstance(column_type, DateType | DurationType) or not isinstance(limits, tuple | list):
        return limits
    import pandas

    convert = pandas.Timestamp if isinstance(column_type, DateType) else pandas.Timedelta
    return [None if each is None else column_type.to_numbers(pandas.Series([convert(each)])).item() for each in limits]


def _columns(x: Tensor) -> Tensor:
    return rows(x).detach().cpu().double().T.contiguous()
