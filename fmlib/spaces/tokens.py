"""Sequences of tokens, and the mixture path between them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from fmlib.paths import EDGE, AffinePath, BridgePath, PathSample
from fmlib.spaces.base import Space
from fmlib.tensors import Field, Time, as_float, per_row, randint, require_count, rows, times_for, to_float64


def kappa(path: AffinePath, t: Time) -> Tensor:
    r"""The chance :math:`\kappa = \alpha / (\alpha + \sigma)` that a token has reached its data by time ``t``."""
    alpha, sigma = path.schedule(as_float(t))
    return alpha / (alpha + sigma)


def require_schedule(path: AffinePath) -> None:
    r"""Refuse a path whose :math:`\kappa` does not rise from 0 to 1."""
    values = kappa(path, torch.linspace(0, 1, 33, dtype=torch.float64, device="cpu"))
    starts_at_source = values[0].abs() < EDGE
    ends_at_data = (1 - values[-1]).abs() < EDGE
    never_falls = (values.diff() >= 0).all()
    if isinstance(path, BridgePath) or not (starts_at_source and ends_at_data and never_falls):
        raise ValueError(
            f"Tokens need a schedule that rises from pure source to pure data and adds no noise, unlike {path!r}. "
            "Use LinearPath(), CosinePath() or PolynomialPath(n)."
        )


def require_noise(noise: float) -> None:
    """Refuse a rate of corrector steps that is negative or not finite."""
    if not 0 <= noise < math.inf:
        raise ValueError(f"noise must be zero or a positive number, not {noise!r}.")


def step_chances(path: AffinePath, start: float, end: float, noise: float) -> tuple[float, float]:
    r"""The chances, in one step, that a token is redrawn from its posterior, and that it then returns to the source.

    The first carries the chain ahead of schedule, to :math:`\min(1, \kappa \, e^{\eta h})` with :math:`\eta =
    \text{noise} \, (1 - \kappa)`, and the second brings it back to :math:`\kappa`, the value at ``end``. For a single
    token this keeps the marginals exactly, however long the step :math:`h`.
    """
    if end < start:
        raise ValueError("A chain only runs forwards, so it has no inverse. Pass ascending times.")
    require_noise(noise)
    if end == 1:  # Not even a rounding error in the schedule may leave a mask behind.
        return 1.0, 0.0
    before, after = kappa(path, torch.tensor([start, end], dtype=torch.float64, device="cpu")).tolist()
    exponent = noise * (1 - after) * (end - start)
    ahead = min(1.0, after * math.exp(min(exponent, 700)))  # A larger exponent would overflow.
    forward = (ahead - before) / (1 - before) if before < 1 else 0.0
    back = 1 - after / ahead if ahead > 0 else 0.0
    return forward, back


@dataclass(frozen=True)
class Tokens(Space):
    r"""Whole numbers from 0 to ``vocab_size - 1``, in rows of any one shape.

    Nothing lies between two tokens, so the path is a mixture. Independently of the others, each token is its data
    with probability :math:`\kappa(t)`, and otherwise its source:

    .. math:: p_t(x^i \mid x_0, x_1) = \kappa \, \delta(x^i, x_1^i) + (1 - \kappa) \, \delta(x^i, x_0^i)

    A path's schedule gives :math:`\kappa = \alpha / (\alpha + \sigma)`, which is ``t`` on the linear path.

    Args:
        vocab_size: how many different tokens the data may hold.
        masked: whether the source is all masks, or else uniformly random tokens. The mask is one more token, with the
            number ``vocab_size``.

    Example:
        >>> Tokens(4).source((3,)).sample(1)
        tensor([[4, 4, 4]])
    """

    vocab_size: int
    masked: bool = True

    def __post_init__(self) -> None:
        require_count("vocab_size", self.vocab_size, least=2)
        if not isinstance(self.masked, bool):
            raise TypeError(f"masked must be True, or False for a uniform source, not {self.masked!r}.")

    @property
    def mask(self) -> int:
        """The number of the mask. With a uniform source no token has it."""
        return self.vocab_size

    @property
    def symbols(self) -> int:
        """How many different tokens a point on the path may hold."""
        return self.vocab_size + self.masked

    @property
    def continuous(self) -> bool:
        """Tokens jump."""
        return False

    @property
    def outputs(self) -> int:
        """A logit for each value that a token's data may have."""
        return self.vocab_size

    @property
    def token_by_token(self) -> bool:
        """Each token is embedded by itself."""
        return True

    def source(self, shape: tuple[int, ...]) -> "TokenSource":
        """All masks, or uniform tokens."""
        return TokenSource(self, tuple(shape))

    def noise_like(self, x: Tensor, generator: Generator | None = None) -> Tensor:
        """Source tokens, with the shape of ``x`` and on its device."""
        if self.masked:
            return torch.full(x.shape, self.mask, device=x.device)
        return randint(self.vocab_size, x.shape, x, generator)

    def interpolate(self, path: AffinePath, x0: Tensor, x1: Tensor, t: Tensor) -> PathSample:
        """A random mixture of each pair. Between its jumps a token stands still, so the velocity is zero."""
        arrived = torch.rand(x1.shape, device=x1.device) < per_row(kappa(path, times_for(x1, t)), x1)
        return PathSample(torch.where(arrived, x1, x0), torch.zeros_like(x1))

    def evidence(self, path: AffinePath, x: Tensor, t: Tensor) -> Tensor:
        r"""What each token says about its own data: :math:`\log p_t(x^i \mid x_1^i = v)`, up to a constant.

        Added to a network's logits, it keeps a revealed token as it is, and makes a uniform chain settle as ``t``
        nears 1. Shape ``(*x.shape, vocab_size)``.
        """
        same = x[..., None] == torch.arange(self.vocab_size, device=x.device)
        if self.masked:
            return torch.where(same | (x == self.mask)[..., None], 0.0, -math.inf)
        k = per_row(kappa(path, times_for(x, t)), same)
        return same * torch.log1p(self.vocab_size * k / (1 - k).clamp_min(EDGE))

    def points(self, x: Tensor) -> Tensor:
        """``x`` as long integers. They may hold the mask, as points on the path do."""
        if x.is_floating_point() and (x != x.round()).any():
            raise ValueError("Tokens are whole numbers, but these have fractions. Number the tokens from 0 first.")
        x = x.long()
        self._require_below(x, self.symbols)
        return x

    def require_data(self, x: Tensor) -> None:
        """Data may not hold the mask."""
        self._require_below(x, self.vocab_size)

    def pairing_cost(self) -> Callable[[Tensor, Tensor], Tensor]:
        """The number of places where two rows differ."""
        return lambda x0, x1: torch.cdist(to_float64(rows(x0)), to_float64(rows(x1)), p=0)

    def embed(self, x: Tensor) -> Tensor:
        """One-hot vectors."""
        return torch.nn.functional.one_hot(x.long(), self.symbols).float()

    def extend(self, field: Field) -> Field:  # noqa: ARG002 (no field can be extended)
        """Refused: an ODE cannot move a token."""
        raise ValueError("Tokens jump, so no velocity field can move them. Use chain_trajectory, or flow.sample.")

    def _require_below(self, x: Tensor, limit: int) -> None:
        if x.numel() and (x.min() < 0 or x.max() >= limit):
            raise ValueError(
                f"{self!r} holds the tokens 0 to {self.vocab_size - 1}, but these run from {int(x.min())} to "
                f"{int(x.max())}. Number them from 0, with a token of its own for padding, or raise vocab_size."
            )


@dataclass(frozen=True)
class TokenSource:
    """The default source of a space of tokens, for points of one shape."""

    space: Tokens
    shape: tuple[int, ...]

    def sample(self, n: int, generator: Generator | None = None) -> Tensor:
        """Draw ``n`` rows, shape ``(n, *shape)``."""
        like = torch.empty(n, *self.shape, device=generator.device if generator else None)
        return self.space.noise_like(like, generator)
