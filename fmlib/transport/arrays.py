"""The arrays that the solvers work on, and their limits."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Rough: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.int64]
Columns: TypeAlias = NDArray[np.int32]
#: A matrix in float32 or in float64.
Block: TypeAlias = NDArray[Any]

#: A cost matrix may have at most ``MAX_POINTS ** 2`` entries, which is 2 GiB in float64.
MAX_POINTS = 16_384
#: In up to three dimensions, exact transport needs no cost matrix, and each cloud may have this many points.
MAX_SPATIAL_POINTS = 262_144
#: Coordinates must be smaller than this, so that sums of their squares stay finite.
HUGE = 1e100
