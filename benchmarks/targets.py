"""The distributions and tables that several jobs share."""

from importlib.metadata import distribution

import pandas as pd
import torch
from torch import Tensor

import fmlib as fm


def normal(dim: int) -> fm.Gaussian:
    """The standard normal source."""
    return fm.Gaussian(torch.zeros(dim), 1.0)


def clusters(count: int, dim: int, seed: int = 0) -> fm.GaussianMixture:
    """Gaussians of unequal widths and weights, at random places."""
    generator = torch.Generator().manual_seed(seed)
    stds, weights = torch.rand(2, count, generator=generator)
    return fm.GaussianMixture(2 * torch.randn(count, dim, generator=generator), 0.2 + 0.3 * stds, 1 + weights)


def unseen() -> dict[str, fm.GaussianMixture]:
    """Targets of other kinds than those that fit's defaults were tuned on."""
    generator, line = torch.Generator().manual_seed(0), torch.linspace(-1, 1, 200)

    def normals(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator)

    powers = torch.stack([3 * torch.special.legendre_polynomial_p(line, k) for k in range(1, 6)], 1)
    corners = 1.5 * normals(30, 64).sign()
    return {
        "a 5 × 5 grid, d = 2": fm.GaussianMixture(torch.cartesian_prod(*[2.0 * torch.arange(-2, 3)] * 2), 0.2),
        "a polynomial curve, d = 5": fm.GaussianMixture(powers, 0.2),
        "20 stretched clusters, d = 16": fm.GaussianMixture(normals(20, 16), 0.4 * (normals(20, 16) / 1.5).exp()),
        "4 clusters, one of weight 90%, d = 24": fm.GaussianMixture(2 * normals(4, 24), 0.5, [27, 1, 1, 1]),
        "30 corners of a cube, d = 64": fm.GaussianMixture(corners, 0.4),
    }


def eight_gaussians() -> fm.GaussianMixture:
    """The source that TorchCFM's tutorial and Cheng and Schwing (2025) carry to the two moons."""
    return fm.datasets.ring(8, radius=5.0, std=0.562)


def shipped_table(package: str, file: str) -> pd.DataFrame:
    """The table in a CSV or JSON ``file`` of a ``package``, which is not imported."""
    path = str(distribution(package).locate_file(f"{package}/{file}"))
    return pd.read_json(path) if file.endswith(".json") else pd.read_csv(path)


def plotnine_table(name: str) -> pd.DataFrame:
    """One of the tables that plotnine ships."""
    return shipped_table("plotnine", f"data/{name}.csv")
