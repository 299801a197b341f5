"""Reading a tensor, an array, a list or a pandas table as rows of numbers."""

import math
import sys
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fmlib.tensors import as_tensor, rows


class Table(NamedTuple):
    """The rows ``x`` with their ``columns``' names, if any. A row that is not ``present`` is wholly empty."""

    x: Tensor
    present: Tensor
    columns: list[Hashable] | None


def is_pandas(data: Any, kind: str) -> bool:
    """Whether ``data`` is a pandas ``DataFrame`` or ``Series``, without importing pandas for those who have none."""
    return "pandas" in sys.modules and isinstance(data, getattr(sys.modules["pandas"], kind))


def read(data: Any, name: str, columns: Sequence[Hashable] | None = None, *, gaps: bool = False) -> Table:
    """The rows of ``data``. A DataFrame is matched to ``columns`` by name. Only with ``gaps`` may cells be missing."""
    names = None
    if is_pandas(data, "Series"):
        data = data.to_frame(columns[0]) if columns is not None and len(columns) == 1 else data.to_frame()
    if is_pandas(data, "DataFrame"):
        names = list(data.columns if columns is None else columns)
        data = _frame_values(data, name, names)
    elif isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.result_type(data.dtype, np.float32)), np.nan)
    try:
        x = as_tensor(data, torch.float64 if isinstance(data, list | tuple) and not _whole(data) else None).detach()
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be numbers in rows of one length: a tensor, an array, a list or a DataFrame, not this "
            f"{type(data).__name__}. Load files with pandas or NumPy first, and write missing values as NaN."
        ) from error
    if x.is_complex():
        raise TypeError(f"{name} holds complex numbers. Split them into real and imaginary columns.")
    if not x.ndim or not x.shape[1:].numel():
        raise ValueError(f"{name} has shape {tuple(x.shape)}. It needs rows, each with at least one number.")
    if math.isfinite(x.sum().item()):  # The usual case, in one pass.
        return Table(x, x.new_ones(len(x), dtype=torch.bool), names)
    present = ~rows(x).isnan().all(1)
    broken = rows(x).isinf() if gaps else ~rows(x).isfinite() & present[:, None]
    if broken.any():
        culprits = [names[i] if names else i for i in broken.any(0).nonzero()[:, 0].tolist()]
        count, whole = int(broken.any(1).sum()), broken[present].all(0).any()
        cure = "Drop the columns that have no values" if whole else "Drop those rows (with pandas, dropna)"
        raise ValueError(
            f"{name} has missing or infinite cells in {count} of its rows, in the columns {culprits[:10]}. "
            f"{cure}, or fill the cells in."
        )
    return Table(x, present, names)


def _whole(data: Any) -> bool:
    """Whether a list holds no fractions. One that does is read in float64, which keeps all of Python's digits."""
    return all(isinstance(row, Tensor) for row in data) or np.asarray(data).dtype.kind != "f"


def _frame_values(frame: Any, name: str, columns: list[Hashable]) -> np.ndarray:
    if frame.columns.has_duplicates:
        raise ValueError(f"{name} repeats the columns {list(frame.columns[frame.columns.duplicated()])}. Rename them.")
    if absent := [column for column in columns if column not in frame.columns]:
        raise ValueError(f"{name} lacks the columns {absent}. Columns match by name; it needs {columns}.")
    frame = frame[columns].infer_objects()
    if text := [c for c in columns if frame[c].dtype.kind not in "biuf" and not _holds_numbers(frame[c])]:
        raise TypeError(
            f"The columns {text} of {name} are not numbers. Drop them, convert them (pandas.to_numeric), "
            "or, if they are classes, pass them as labels=."
        )
    kinds = {(dtype.kind, getattr(dtype, "itemsize", 8)) for dtype in frame.dtypes}
    if all(kind in "biu" for kind, _ in kinds) and not frame.isna().any(axis=None):
        return frame.to_numpy(dtype=np.int64)
    dtype = np.float32 if kinds == {("f", 4)} else np.float64
    return frame.where(frame.notna(), np.nan).to_numpy(dtype=dtype, na_value=np.nan)


def _holds_numbers(column: Any) -> bool:
    """Whether a column of Python objects holds only numbers and gaps."""
    from pandas.api.types import infer_dtype

    numeric = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
    return column.dtype == object and infer_dtype(column.dropna()) in numeric
