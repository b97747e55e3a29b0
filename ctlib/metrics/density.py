"""Comparing smoothed densities in one or two dimensions, as the paper's plots show them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
BANDWIDTH = 0.1
CELLS = 96


def _bumps(values: Array, grid: Array, bandwidth: float) -> Array:
    """A normal density about each value, at each grid point: ``(grid, values)``."""
    squared = np.square((grid[:, None] - values) / bandwidth)
    return np.exp(-0.5 * squared.clip(max=400)) / (bandwidth * math.sqrt(2 * math.pi))


def window(data: Array) -> Array:
    """A square grid that holds the data and their smoothing: shape ``(d, CELLS)``."""
    low, high = data.min(axis=0), data.max(axis=0)
    reach = (high - low).max() / 2 + 4 * BANDWIDTH
    return (low + high)[:, None] / 2 + np.linspace(-reach, reach, CELLS)


def density(points: Array, grid: Array, bandwidth: float = BANDWIDTH) -> Array:
    """The kernel density estimate on a grid ``(d, cells)``. In 2-D, rows follow the second axis."""
    across, *up = (_bumps(v, axis, bandwidth) for v, axis in zip(points.T, grid, strict=True))
    return up[0] @ across.T / len(points) if up else across.mean(axis=1)


def density_error(real: Array, fake: Array) -> float:
    """Total variation between two smoothed 2-D densities: 0 if equal, 1 if they do not overlap."""
    grid = window(real)
    cell = (grid[0, 1] - grid[0, 0]) ** 2
    return float(1 - np.minimum(density(real, grid), density(fake, grid)).sum() * cell)


def covered_share(real: Array, fake: Array) -> float:
    """Share of the data that have a generated point within one bandwidth."""
    from sklearn.neighbors import KDTree  # slow to import

    return float((KDTree(fake).query(real)[0] <= BANDWIDTH).mean())


class Divergences(NamedTuple):
    forward_kl: float
    """KL(data || generated): large if a mode is missed."""
    reverse_kl: float
    """KL(generated || data): large if samples lie where there are no data."""


def divergences(
    real: Array, fake: Array, bandwidth: float = 0.3, floor: float = 1e-6
) -> Divergences:
    """Both KL divergences of 1-D sets, smoothed alike. ``floor`` is the least mass of a cell."""
    both = np.concatenate([real, fake])
    grid = np.linspace(both.min() - 4 * bandwidth, both.max() + 4 * bandwidth, 200)[None]
    masses = (density(points, grid, bandwidth) for points in (real, fake))
    floored = (mass / mass.sum() + floor for mass in masses)
    p, q = (mass / mass.sum() for mass in floored)
    return Divergences(float(p @ np.log(p / q)), float(q @ np.log(q / p)))
