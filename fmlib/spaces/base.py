"""What every space provides. The defaults are those of flat space."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from torch import Tensor

from fmlib.paths import AffinePath, PathSample
from fmlib.tensors import Field, Sampler, as_float


class Space(ABC):
    """Where the data lives: a default source, a way to interpolate, a cost for pairing, and a projection."""

    @property
    def continuous(self) -> bool:
        """Whether points flow. Otherwise some of their coordinates jump."""
        return True

    @property
    def outputs(self) -> int:
        """How many numbers a network predicts for each coordinate: one, for its velocity."""
        return 1

    @property
    def token_by_token(self) -> bool:
        """Whether a network gives each coordinate activations of its own, rather than reading a point as one row."""
        return False

    @abstractmethod
    def source(self, shape: tuple[int, ...]) -> Sampler:
        """The default source, for points of this shape."""

    @abstractmethod
    def interpolate(self, path: AffinePath, x0: Tensor, x1: Tensor, t: Tensor) -> PathSample:
        """The point at time ``t`` between each pair, and how it is moving."""

    def points(self, x: Tensor) -> Tensor:
        """``x`` in this space's own form. Raises ``ValueError`` if its rows are not points of the space."""
        return as_float(x)

    def require_data(self, x: Tensor) -> None:  # noqa: B027 (most spaces accept every point)
        """Raise ``ValueError`` if ``x`` holds points that belong to the space but cannot be data."""

    def flat_columns(self) -> Tensor | None:
        """For a space that is flat only in part, which columns are, and so may be standardised."""
        return None

    def pairing_cost(self) -> Callable[[Tensor, Tensor], Tensor] | None:
        """The function that gives the ``(n, m)`` costs of pairing two batches, or None for squared distances."""
        return None

    def embed(self, x: Tensor) -> Tensor:
        """The numbers that a network should see for the points ``x``."""
        return x

    def project(self, x: Tensor) -> Tensor:
        """The nearest points of the space."""
        return x

    def tangent(self, x: Tensor, v: Tensor) -> Tensor:  # noqa: ARG002 (flat space has one tangent space)
        """The part of each vector ``v`` that runs along the space at ``x``."""
        return v

    def seam(self, x: Tensor) -> tuple[Tensor, Tensor] | None:  # noqa: ARG002 (most spaces have no seam)
        """Where coordinates wrap round: for each row of ``x``, two sets of coordinates of one point. Otherwise None."""
        return None

    def extend(self, field: Field) -> Field:
        """The field, made tangent, and constant in the directions that leave the space.

        An ordinary solver keeps its order on the extended field, and the extended field's ordinary divergence is the
        field's divergence on the space. So one solver and one likelihood serve every continuous space.
        """

        def extended(x: Tensor, t: Tensor) -> Tensor:
            x = self.project(x)
            return self.tangent(x, field(x, t))

        return extended
