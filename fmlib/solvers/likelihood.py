"""The density that a flow gives to a point, by the instantaneous change of variables."""

from typing import Any

import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from fmlib.solvers.ode import in_dtype, solve
from fmlib.spaces import Euclidean, Space
from fmlib.tensors import ArrayLike, Field, as_float, require_count, rows, times_for, working_dtype


def log_likelihood(
    field: Field,
    x1: ArrayLike,
    source: Any,
    *,
    probes: int | None = None,
    steps: int | None = None,
    method: str | None = None,
    space: Space | None = None,
    tol: float = 1e-6,
    generator: Generator | None = None,
) -> Tensor:
    r"""The log-density at ``x1`` of the distribution that ``field`` carries ``source`` to.

    .. math:: \log p_1(x_1) = \log p_0(x_0) - \int_0^1 \nabla \cdot u(x_t, t) \, dt

    The result is differentiable, in ``x1`` and in the field's parameters. The field must treat its rows independently.

    Args:
        field: ``u(x, t)``.
        x1: shape ``(n, *event)``.
        source: anything with ``log_prob``.
        probes: the number of random vectors for Hutchinson's estimate of the divergence. The default is the exact
            divergence, which costs as much as one probe for each coordinate. Each row keeps its own random signs for
            the whole solve. The estimate of the log-density is unbiased; its exponential is too large on average.
        steps: as for :func:`integrate`, like ``method``, ``space`` and ``tol``.
        method: the fixed-step method.
        space: the space that the density is on.
        tol: the adaptive solver's tolerance.
        generator: draws the probes.

    Returns:
        Shape ``(n,)``.

    Example:
        >>> from fmlib import Gaussian
        >>> log_likelihood(lambda x, t: x, [[0.0]], Gaussian([0.0], 1.0))  # log N(0 | 0, e^2)
        tensor([-1.9189])
    """
    if not hasattr(source, "log_prob"):
        raise ValueError("A likelihood needs a source with a density (log_prob). Use one such as a Gaussian.")
    x1, space = as_float(x1), space or Euclidean()
    if not x1.ndim:
        raise ValueError("x1 needs a batch axis. For one number, pass [x1].")
    flat = rows(space.points(x1)).to(working_dtype(x1))
    n, d = flat.shape
    if probes is None:
        directions = torch.eye(d).to(flat)[:, None].expand(d, n, d)
    else:
        require_count("probes", probes)
        signs = torch.randint(2, (probes, n, d), generator=generator, device=flat.device) * 2 - 1
        directions = signs.to(flat) / probes**0.5
    extended = space.extend(in_dtype(field, x1.dtype))
    # A graph of second derivatives is costly, so it is kept only if x1 or the field's parameters ask for gradients.
    keep_graph = torch.is_grad_enabled() and (
        x1.requires_grad or extended(flat.reshape(x1.shape), times_for(flat, 1.0)).requires_grad
    )

    def augmented(state: Tensor, t: Tensor) -> Tensor:
        velocity, divergence = _with_divergence(extended, state[:, :d].reshape(x1.shape), t, directions, keep_graph)
        return torch.cat([rows(velocity), divergence[:, None]], 1)

    def scout(state: Tensor, t: Tensor) -> Tensor:
        """The velocity alone. Nothing depends on the log-density, so a stage without weight needs no divergence."""
        return pad(rows(extended(state[:, :d].reshape(x1.shape), t)), (0, 1))

    end = solve(augmented, scout, pad(flat, (0, 1)), [1.0, 0.0], steps, method, Euclidean(), tol)[-1]
    log_p0: Tensor = source.log_prob(space.project(end[:, :d].reshape(x1.shape)))
    # A source of independent coordinates, as torch.distributions has them, reports one term for each.
    return (rows(log_p0).sum(1) + end[:, d]).to(x1.dtype)


def _with_divergence(field: Field, x: Tensor, t: Tensor, directions: Tensor, keep_graph: bool) -> tuple[Tensor, Tensor]:
    """The field, and the sum of ``e^T J e`` over the directions ``e``, where ``J`` is the field's Jacobian."""
    with torch.inference_mode(False), torch.enable_grad():
        x, t = x.clone().requires_grad_(), t.clone()  # Copies, because autograd refuses inference mode's tensors.
        velocity = field(x, t)
        divergence = x.new_zeros(len(x))
        for direction in directions:
            pulled = None
            if velocity.requires_grad:
                (pulled,) = torch.autograd.grad(
                    velocity, x, direction.reshape(x.shape), True, create_graph=keep_graph, allow_unused=True
                )
            if pulled is None:
                _require_constant(field, x, t, velocity)
                break
            divergence = divergence + (rows(pulled) * direction).sum(1)
    return velocity if keep_graph else velocity.detach(), divergence


def _require_constant(field: Field, x: Tensor, t: Tensor, velocity: Tensor) -> None:
    """To autograd, a field that hides its steps looks like one that ignores ``x``. Only the second has divergence 0."""
    if not torch.allclose(field(x + 1, t), velocity, equal_nan=True):
        raise ValueError(
            "The field depends on x, but autograd cannot see how, so its divergence is unknown. "
            "Write it in torch, without no_grad, detach or NumPy."
        )
