"""The MLP that ``fit`` chooses for a table."""

from typing import Any

from torch import Tensor, nn

from fmlib.nets.mlp import MLP

#: A table of up to this many distinct rows gets a plain network. A quicker one would only learn the rows by heart.
FEW_POINTS = 600


def default_mlp(dim: int, **options: Any) -> MLP:
    """An MLP whose width suits ``dim`` inputs."""
    return MLP(dim, hidden=64 if dim <= 4 else 128 if dim <= 32 else 256, **options)


def velocity_mlp(x1: Tensor, conditions: int, harmonics: int) -> MLP:
    """The MLP for the velocity towards data of which ``x1``, shape ``(n, d)``, is a large random draw.

    In more than four dimensions a few random waves miss the directions that matter, and only slow the learning. A few
    rows cannot show fine detail, and a network that could see it would learn the rows by heart. The constants for that
    were chosen by held-out likelihood on small real tables.
    """
    dim, distinct = x1.shape[1], len(x1.unique(dim=0))
    waves = {"features": 0} if dim > 4 else {"frequency": min(2.0, distinct**0.5 / (4 * dim**1.5))}
    if distinct <= FEW_POINTS:
        return default_mlp(dim, conditions=conditions, **waves)
    net = default_mlp(dim, conditions=conditions, harmonics=harmonics, gated=True, **waves)
    for layer in net.layers:
        if isinstance(layer, nn.Linear):  # From torch's start the signal fades in each layer, which costs many steps.
            layer.weight.detach().mul_(2)
    return net
