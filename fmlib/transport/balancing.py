"""Sinkhorn's iteration at one ``eps``, for any kernel.

The rows are always right. The columns of ``kernel(g)`` are scaled by ``v = b exp(shift)``, and each step changes
``shift``. A large ``shift`` is moved into ``g``, with a new kernel, so nothing overflows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fmlib.transport.anderson import Anderson
from fmlib.transport.arrays import Block, Floats
from fmlib.transport.compiler import compiled
from fmlib.transport.kernels import BlockKernel, Kernel
from fmlib.transport.newton import newton_step
from fmlib.transport.tiles import DRIFT

#: Newton's method takes over once the error needs more steps than this to halve.
_SLOW_HALVING = 20
#: The step of a column that no row reaches, which has a long way to go.
_UNREACHED_STEP = 10.0
#: A fall of the dual objective by less than this share is rounding.
_ROUNDING = 1e-13


class NotConverged(RuntimeError):
    """The marginals were still wrong after the last step."""


class Solution(NamedTuple):
    """The plan ``u K v``, which is also ``a b exp((f + g - cost) / eps)``."""

    kernel: Kernel
    u: Floats
    v: Floats
    f: Floats
    g: Floats
    eps: float

    def into_plan(self) -> Block:
        """The plan as a matrix. This uses up the kernel."""
        assert isinstance(self.kernel, BlockKernel)
        return self.kernel.into_plan(self.u, self.v)


class _Iterate(NamedTuple):
    """What one pass over the kernel tells of a ``shift``."""

    v: Floats
    sums: Floats  # K v
    received: Floats  # Each column's mass.
    f: Floats  # The potential that makes the rows right.
    step: Floats  # Sinkhorn's own change of the shift, which would make the columns right.
    error: float  # The misplaced mass.
    objective: float  # The dual one, which is greatest at the solution.


def balance(
    kernel: Callable[[Floats], Kernel],
    a: Floats,
    b: Floats,
    g: Floats,
    eps: float,
    tolerance: float,
    patience: int,
    symmetric: bool,
) -> Solution:
    """Improve ``g`` until at most ``tolerance`` of the mass is misplaced, or ``patience`` steps fail to halve that.

    A ``symmetric`` problem has the same points and masses on both sides.
    """
    K = kernel(g)
    shift = np.zeros(len(b))
    stepper = _Stepper(a, b, eps, tolerance)
    while stepper.since_halving < patience:
        now = _measure(K, a, b, g, shift, eps)
        if now.error > tolerance:
            # Sinkhorn's step would swap the two potentials of a symmetric problem back and forth, so take their mean.
            step = (now.f - g - eps * shift) / (2 * eps) if symmetric else now.step
            if _add(shift, stepper.change(K, now, step)) <= K.reach:
                continue
        elif not K.truncated or np.ptp(shift) <= DRIFT:  # Past that, pairs that were left out may matter.
            return Solution(K, a / now.sums, now.v, now.f, g + eps * shift, eps)
        g = g + eps * shift
        shift = np.zeros(len(b))
        del K  # So that only one is in memory at a time.
        K = kernel(g)
    raise NotConverged(f"Sinkhorn did not converge at reg={eps:.3g}. Use a larger reg or tol, or exact transport.")


class _Stepper:
    """Chooses each step: Sinkhorn's with Anderson's correction, and once that is slow, Sinkhorn's and Newton's."""

    def __init__(self, a: Floats, b: Floats, eps: float, tolerance: float) -> None:
        self._a = a
        self._b = b
        self._eps = eps
        self._tolerance = tolerance
        #: The steps since the error last halved.
        self.since_halving = 0
        self._halved_error = math.inf
        self._objective = -math.inf
        self._anderson = Anderson(b)
        self._correction: Floats | None = None
        self._is_slow = False
        self._took_newton = False

    def change(self, K: Kernel, now: _Iterate, step: Floats) -> Floats:
        """What to add to the shift, if the plain iteration would add ``step``."""
        self.since_halving += 1
        if now.error < self._halved_error / 2:
            self._halved_error = now.error
            self.since_halving = 0
        fell = now.objective < self._objective - _ROUNDING * (abs(now.objective) + self._eps)
        self._objective = now.objective
        correction = self._correction
        self._correction = None
        if fell and correction is not None:  # The plain step would have raised it, so take the correction back.
            self._anderson = Anderson(self._b)
            return -correction
        self._is_slow = self._is_slow or self.since_halving > _SLOW_HALVING
        if self._is_slow:
            return self._slow_change(K, now, step)
        self._correction = self._anderson.correction(step)
        return step if self._correction is None else step + self._correction

    def _slow_change(self, K: Kernel, now: _Iterate, step: Floats) -> Floats:
        """The plain step mends a column that is far out at once. If none is, it takes turns with Newton's."""
        mass_far_out = float(self._b @ (np.abs(step) > 1))
        self._took_newton = not self._took_newton and mass_far_out < self._tolerance / 10
        if self._took_newton:
            return newton_step(K, self._a, self._b, now.v, now.sums, now.received, self._tolerance)
        return step


def _measure(K: Kernel, a: Floats, b: Floats, g: Floats, shift: Floats, eps: float) -> _Iterate:
    v = b * np.exp(shift)
    sums, totals = K.sweep(v, a, -1)
    received = v * totals
    f = np.empty(len(a))
    step = np.empty(len(b))
    row_part = _measure_rows(a, K.f, np.log(sums), eps, f)
    error, column_part = _measure_columns(b, g, shift, received, eps, step)
    return _Iterate(v, sums, received, f, np.log(step, out=step), error, row_part + column_part)


@compiled
def _measure_rows(a: Floats, kernel_f: Floats, log_sums: Floats, eps: float, f: Floats) -> float:
    """Fill the rows' potential ``f``, and return their part of the objective."""
    objective = 0.0
    for i in range(len(a)):
        f[i] = kernel_f[i] - eps * log_sums[i]
        objective += a[i] * f[i]
    return objective


@compiled
def _measure_columns(
    b: Floats, g: Floats, shift: Floats, received: Floats, eps: float, factors: Floats
) -> tuple[float, float]:
    """Fill the ``factors`` that would make the columns right. Returns their error, and their part of the objective."""
    error = objective = 0.0
    for j in range(len(b)):
        factors[j] = b[j] / received[j] if received[j] > 0 else math.exp(_UNREACHED_STEP)
        error += abs(received[j] - b[j])
        objective += b[j] * (g[j] + eps * shift[j])
    return error, objective


@compiled
def _add(shift: Floats, change: Floats) -> float:
    """Add ``change`` to ``shift``, and return the range of that and 0. A common part could overflow as well."""
    low = high = 0.0
    for j in range(len(shift)):
        shift[j] += change[j]
        low = min(low, shift[j])
        high = max(high, shift[j])
    return high - low
