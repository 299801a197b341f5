"""Newton's step for entropic transport, on the concave dual objective ``b · log v - a · log(K v)``."""

from collections.abc import Callable

import numpy as np

from fmlib.transport.arrays import Floats
from fmlib.transport.kernels import Kernel

#: No ``log v`` changes by more than this in one step.
_LONGEST_STEP = 10.0
#: A step that does not raise the objective is halved up to this many times.
_HALVINGS = 10
_MAX_CG_STEPS = 500


def newton_step(K: Kernel, a: Floats, b: Floats, v: Floats, sums: Floats, received: Floats, tolerance: float) -> Floats:
    """One damped step in ``log v``, from where ``K v`` is ``sums`` and the columns get the masses ``received``."""
    gradient = b - received
    error = np.abs(gradient).sum()
    # The damping bounds the step of a group of columns that exchanges almost no mass with the rest.
    damping = (0.1 * error + 1e-14) * b
    diagonal = received + damping
    weights = a / sums**2

    def curvature(direction: Floats) -> Floats:
        _, totals = K.sweep(v * direction, weights, 1)
        return diagonal * direction - v * totals

    # The quadratic model deserves a closer solution as the error falls, but not one far past the tolerance.
    accuracy = min(0.1, max(error**0.4, 0.3 * tolerance / error))
    own_curvature = np.maximum(diagonal - v**2 * K.squares(weights), damping)  # Only rounding could take it lower.
    step = _conjugate_gradients(curvature, own_curvature, gradient, accuracy)
    step *= _LONGEST_STEP / max(_LONGEST_STEP, np.abs(step).max())
    for _ in range(_HALVINGS):
        # expm1 and log1p keep the gain accurate when it is far below the objective's rounding error.
        if b @ step > a @ np.log1p(K.times(v * np.expm1(step)) / sums):
            return step
        step /= 2
    return np.zeros(len(b))


def _conjugate_gradients(times: Callable[[Floats], Floats], diagonal: Floats, target: Floats, rtol: float) -> Floats:
    """Solve ``times(x) = target``, with the matrix's ``diagonal`` as the preconditioner."""
    from scipy.sparse.linalg import LinearOperator, cg

    shape = (len(target), len(target))
    matrix = LinearOperator(shape, times, dtype=float)
    preconditioner = LinearOperator(shape, lambda residual: residual / diagonal, dtype=float)
    return cg(matrix, target, rtol=rtol, maxiter=_MAX_CG_STEPS, M=preconditioner)[0]
