"""Whatever ``fit`` is given as data, labels and source becomes streams of tensors."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from fmlib.data.bounds import read_bounds
from fmlib.data.labels import Labels, label_columns
from fmlib.data.loaders import Loaded, require_shuffled, survey
from fmlib.data.reading import Table, is_pandas, read
from fmlib.data.streams import Batch, Empirical, Fresh, Stream, draw_from, is_sampler
from fmlib.data.units import Standardised, Units
from fmlib.spaces import Euclidean, Space

#: This many points are drawn before training, to find the units and to set the network up.
PILOT = 4096


class Prepared(NamedTuple):
    """The data in the flow's coordinates, and what a flow must remember about it.

    Attributes:
        rows: all the rows, or a sample of an endless or very large supply.
        stream: the supply of data.
        source: the supply of source points.
        base: the source distribution.
        units: converts back to the data's units.
        labels: the label columns, or None.
        columns: the names of the data's columns, or None.
    """

    rows: Batch
    stream: Stream
    source: Stream
    base: Any
    units: Units
    labels: Labels | None
    columns: list[Hashable] | None


def prepare(data: Any, labels: Any, source: Any, space: Space, bounds: Mapping | None, *, paired: bool) -> Prepared:
    """Read, check and encode the arguments of ``fit`` that have these names."""
    loader = None
    if isinstance(data, DataLoader):
        if labels is not None or paired:
            raise ValueError(
                "A DataLoader's rows have no positions, so it takes no labels= and cannot be paired. "
                "Have it yield (x, labels), or pass tensors."
            )
        found = survey(data)
        loader, data, labels = None if found.whole else data, found.x, found.labels
    table, labels = _read_data(data, labels)
    start = None if source is None else _read_source(source, table)
    if paired:
        table = _match_rows(data, table, source, start)
    x = table.x[table.present].cpu()
    if not len(x):
        raise ValueError("The data has no rows, or only empty ones. Pass at least a few rows of numbers.")
    dtype = space.points(x[:1]).dtype
    if source is None and isinstance(space, Euclidean):
        # Past 2**24, float32 cannot tell neighbouring integers apart.
        dtype = torch.float64 if not x.is_floating_point() and x.double().abs().max() > 2**24 else dtype
        units: Units = Standardised.of(x, dtype, () if bounds is None else read_bounds(bounds, x, table.columns))
    elif bounds is not None:
        raise ValueError("bounds needs flat space and the default source. Leave out source= and space=.")
    elif source is None and (flat := space.flat_columns()) is not None:
        units = Standardised.of_columns(x, dtype, flat)
    else:
        units = Units(tuple(x.shape[1:]), dtype)

    def encode(points: Tensor) -> Tensor:
        z = space.points(units.encode(points))
        return z.to("cpu", torch.get_default_dtype() if z.is_floating_point() else z.dtype)

    described = None if labels is None else Labels.of(labels, table.present)
    rows = Batch(encode(x), None if described is None else described.codes(labels, table.present))
    space.require_data(rows.x1)
    if start is None:
        base = space.source(tuple(rows.x1.shape[1:]))
    else:
        base = source if is_sampler(source) else Empirical(start.x[start.present])
        rows = rows._replace(x0=encode(start.x[table.present])) if paired else rows
    stream: Stream = Fresh(data, encode) if is_sampler(data) else rows
    if loader is not None:
        require_shuffled(rows)
        stream = Loaded(loader, encode, described)
    noise = Fresh(base, (lambda z: z) if start is None else encode)
    return Prepared(rows, stream, noise, base, units, described, table.columns)


def rows_and_labels(data: Any, labels: Any, n: int) -> tuple[Any, Any]:
    """The data's rows (for a sampler, ``n`` of them), and the labels themselves where they were named."""
    if is_sampler(data):
        if labels is not None:
            raise ValueError("labels match rows by position, and a sampler has none. Draw a sample and pass that.")
        return draw_from(data, n), None
    names = label_columns(data, labels)
    return (data.drop(columns=names), data[names]) if names else (data, labels)


def _read_data(data: Any, labels: Any) -> tuple[Table, Any]:
    data, labels = rows_and_labels(data, labels, PILOT)
    if isinstance(labels, str) and is_pandas(data, "DataFrame"):
        raise ValueError(f"labels={labels!r} is not a column of the data. Its columns are {list(data.columns)}.")
    return read(data, "data"), labels


def _read_source(source: Any, table: Table) -> Table:
    source = survey(source).x if isinstance(source, DataLoader) else source
    start = read(draw_from(source, 2) if is_sampler(source) else source, "source", table.columns)
    shapes = [tuple(points.x.shape[1:]) or (1,) for points in (start, table)]
    if shapes[0] != shapes[1]:
        raise ValueError(f"The source's points have shape {shapes[0]} and the data's {shapes[1]}. Make them match.")
    if not start.present.any():
        raise ValueError("The source has no rows. Pass some, or leave source out to start from noise.")
    return start


def _match_rows(data: Any, table: Table, source: Any, start: Table | None) -> Table:
    """The data, less the rows whose source point is empty."""
    if (
        start is None
        or is_sampler(data)
        or is_sampler(source)
        or isinstance(source, DataLoader)
        or len(start.x) != len(table.x)
    ):
        raise ValueError("coupling='paired' needs data and source as tables with the same number of rows.")
    return table._replace(present=table.present & start.present)
