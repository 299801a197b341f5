"""Axes in which two centred clouds in three dimensions have one shape. Every ``x·y`` is the same in them."""

import numpy as np

from fmlib.transport.arrays import Floats


def balancing_axes(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Orthogonal axes, and how to stretch ``x`` and shrink ``y`` along each so that their covariances are equal."""
    unit0, unit1 = np.abs(x).max(), np.abs(y).max()
    # A little thickness in every direction keeps the roots of the covariances invertible.
    root0 = _root(np.vstack([x / unit0, 1e-6 * np.eye(3)]))
    root1 = _root(np.vstack([y / unit1, 1e-6 * np.eye(3)]))
    _, shared, turn = np.linalg.svd(root0 @ root1.T)
    axes, stretch, _ = np.linalg.svd(root1.T @ turn.T / np.sqrt(shared))
    return axes, stretch * np.sqrt(unit1) / np.sqrt(unit0)


def are_perpendicular(x: Floats, y: Floats) -> bool:
    """Whether the root mean square of ``x·y`` over all pairs is only the rounding error of a typical pair's."""
    products = _root(x) @ _root(y).T / np.sqrt(len(x) * len(y))
    typical = np.median(np.linalg.norm(x, axis=1)) * np.median(np.linalg.norm(y, axis=1))
    return bool(np.abs(products).sum() < 1e-14 * typical)


def _root(x: Floats) -> Floats:
    """A small matrix ``r`` with ``r.T @ r = x.T @ x``."""
    return np.linalg.qr(x).R
