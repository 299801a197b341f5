"""A skip connection that is exact for Gaussian data."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from fmlib.nets.unet import UNet
from fmlib.paths import AffinePath
from fmlib.tensors import Time


class GaussianSkip(nn.Module):
    r"""A velocity field: the best straight-line guess, plus a network's correction.

    If each coordinate of the pairs ``(x0, x1)`` were Gaussian, :math:`x_t` would have some mean :math:`m_t` and
    standard deviation :math:`s_t`, and the velocity would be :math:`m_t' + s_t' z` with :math:`z = (x - m_t) / s_t`.
    The network sees :math:`z` and learns only what is left, so it works at unit scale whatever the data's units, and
    an untrained model is already the fitted Gaussian.

    For a :class:`UNet` the pixels of a channel share their moments. A convolution treats all places alike, and a scale
    for each pixel would make one stroke look different in different places.

    Args:
        net: the correction.
        path: the path that is being learnt.
        x0: a few thousand source points.
        x1: their partners in the data.
    """

    moments: Tensor

    def __init__(self, net: nn.Module, path: AffinePath, x0: Tensor, x1: Tensor) -> None:
        super().__init__()
        self.net, self.path = net, path

        def mean(x: Tensor) -> Tensor:
            axes = (0, -2, -1) if isinstance(net, UNet) else (0,)
            return x.cpu().double().mean(axes, keepdim=True)[0].to(x)  # In float64, a constant has no variance at all.

        m0, m1 = mean(x0), mean(x1)
        v0, v1, covariance = mean((x0 - m0).square()), mean((x1 - m1).square()), mean((x0 - m0) * (x1 - m1))
        scale = ((v0 + v1) / 2).sqrt()
        scale = torch.where(scale > 0, scale, 1.0)
        # A little more variance keeps s_t positive when all paths meet, or when an end is a single point. It is
        # small beside that end's own, because the other end may be a thousand times wider.
        v0, v1 = (v + 1e-4 * (scale**2).clamp_max(float(v.mean()) or math.inf) for v in (v0, v1))
        self.register_buffer("moments", torch.stack([m0, m1, v0, v1, covariance, scale]))

    def arguments(self) -> dict[str, Any]:
        """How to build this network again. The moments are saved with the weights, and the pairs are not saved."""
        blank = torch.zeros_like(self.moments[:1])
        return {"net": self.net, "path": self.path, "x0": blank, "x1": blank}

    def forward(self, x: Tensor, t: Time, *condition: Tensor) -> Tensor:
        """The velocity at each row of ``x``."""
        m0, m1, v0, v1, covariance, scale = self.moments
        alpha, sigma, d_alpha, d_sigma = self.path.coefficients_for(x, t)
        # The covariances of x_t with its two ends.
        with_x0, with_x1 = _mix(sigma, v0, alpha, covariance), _mix(alpha, v1, sigma, covariance)
        std = _mix(sigma, with_x0, alpha, with_x1).sqrt()
        z = (x - _mix(alpha, m1, sigma, m0)) / std
        guess = _mix(d_alpha, m1, d_sigma, m0).addcmul(_mix(d_alpha, with_x1, d_sigma, with_x0) / std, z)
        return guess.addcmul(scale, self.net(z, t, *condition)).to(x.dtype)


def _mix(a: Tensor, x: Tensor, b: Tensor, y: Tensor) -> Tensor:
    """``a * x + b * y``, in two of torch's calls rather than three."""
    return (a * x).addcmul(b, y)
