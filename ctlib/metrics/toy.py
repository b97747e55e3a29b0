"""Metrics for points in a few dimensions."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from ctlib.data.toy import Mixture

NEAR = 0.15
FOUND_SHARE = 0.1


class ModeMetrics(NamedTuple):
    """How samples sit on the modes of a known mixture.

    A sample belongs to its nearest mode. It is *on* that mode within 0.15 or 3 standard
    deviations of it, whichever is larger.
    """

    modes_found: int
    """Modes that hold at least a tenth of the samples that their weight calls for."""
    near_share: float
    """Share of the samples within 0.15 of a mode."""
    three_sd_share: float
    """Share within 3 standard deviations of a mode. The 2-D data score ``1 - e^-4.5``."""
    spread: float
    """Standard deviation of the samples on each mode about their own mean, pooled and divided by
    the true one: 1 is right, and 0 is a point mass on each mode. NaN if no mode has two samples."""
    weight_error: float
    """Total variation between the generated and the true weights of the modes: 0 is right."""


def mode_metrics(samples: ArrayLike | Tensor, mixture: Mixture) -> ModeMetrics:
    """Compare ``(n, d)`` samples with the mixture that they should follow.

    Example:
        >>> from ctlib.data import toy_mixture
        >>> ring = toy_mixture("8gaussians")
        >>> half = mode_metrics(ring.means[:4], ring)
        >>> half.modes_found, half.weight_error
        (4, 0.5)
    """
    modes, dim = mixture.means.shape
    points = as_points("samples", samples, dim)
    distances = np.linalg.norm(points[:, None] - mixture.means, axis=-1)
    nearest, distance = distances.argmin(axis=1), distances.min(axis=1)
    on_mode = distance <= max(NEAR, 3 * mixture.sd)
    groups = [points[on_mode & (nearest == mode)] for mode in range(modes)]
    counts = np.array([len(group) for group in groups])
    squares = sum(np.square(group - group.mean(axis=0)).sum() for group in groups if len(group))
    freedom = dim * np.maximum(counts - 1, 0).sum()
    due = np.maximum(FOUND_SHARE * mixture.weights * len(points), 1)
    shares = np.bincount(nearest, minlength=modes) / len(points)
    return ModeMetrics(
        modes_found=int((counts >= due).sum()),
        near_share=float((distance <= NEAR).mean()),
        three_sd_share=float((distance <= 3 * mixture.sd).mean()),
        spread=float(np.sqrt(squares / freedom) / mixture.sd) if freedom else float("nan"),
        weight_error=float(np.abs(shares - mixture.weights).sum() / 2),
    )


def sliced_wasserstein(
    real: ArrayLike | Tensor, fake: ArrayLike | Tensor, directions: int = 1000, seed: int = 0
) -> float:
    """The sliced 2-Wasserstein distance, in the units of the points.

    It is the root of the mean, over random unit directions, of the exact squared Wasserstein
    distance between the two projected sets.

    Args:
        real: Data, shape ``(N, d)``.
        fake: Generated samples, shape ``(M, d)``. The counts may differ.
        directions: More directions give a steadier estimate.
        seed: Fixes the directions.

    Example:
        >>> sliced_wasserstein([[0.0], [1.0]], [[2.0], [3.0]])
        2.0
    """
    if directions < 1:
        raise ValueError(f"directions must be at least 1, not {directions}")
    x = as_points("real", real)
    y = as_points("fake", fake, x.shape[1])
    # Both quantile functions are constant between these levels, in units of 1 / (N M).
    n, m = len(x), len(y)
    levels = np.union1d(np.arange(n + 1) * m, np.arange(m + 1) * n)
    widths, in_x, in_y = np.diff(levels) / (n * m), levels[:-1] // m, levels[:-1] // n
    units = np.random.default_rng(seed).standard_normal((directions, x.shape[1]))
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    squared = [widths @ np.square(np.sort(x @ u)[in_x] - np.sort(y @ u)[in_y]) for u in units]
    return float(np.sqrt(np.mean(squared)))


def as_points(name: str, points: ArrayLike | Tensor, dim: int | None = None) -> NDArray[np.float64]:
    """``points`` as a finite float64 array of shape ``(n, dim)``, or an error that names it."""
    if isinstance(points, Tensor):
        points = points.detach().cpu().double().numpy()
    array = np.asarray(points, dtype=np.float64)
    if array.ndim != 2 or array.size == 0 or dim not in (None, array.shape[1]):
        raise ValueError(f"{name} must have shape (n, {dim or 'd'}), n >= 1, not {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinite values: remove those points")
    return array
