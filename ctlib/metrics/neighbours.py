"""Precision, recall, density and coverage from balls around each sample."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ctlib.devices import plain_modes
from ctlib.errors import UserError, warn
from ctlib.metrics.samples import Samples, as_pair, row_blocks, squared_distances

WIDE = 256  # features from which neighbours mostly lie far enough apart for float32
UNEVEN = 2  # the ratio of the counts from which coverage misleads


class KNNScores(NamedTuple):
    """A sample's *ball* reaches to its k-th nearest neighbour in its own set."""

    precision: float
    """Share of generated samples in some real ball (Kynkaanniemi et al., 2019)."""
    recall: float
    """Share of real samples in some generated ball."""
    density: float
    """Mean number of real balls around a generated sample, divided by k (Naeem et al., 2020)."""
    coverage: float
    """Share of real balls that hold a generated sample."""


@plain_modes()
def knn_scores(real: Samples, fake: Samples, k: int | None = None) -> KNNScores:
    """The four nearest-neighbour scores. Time grows with the square of the count.

    Equal distributions score a density near 1, but a precision and recall well below 1 in many
    dimensions. Compare only equal counts: it warns if one set is twice the other or more.

    Args:
        real: Features of the data, shape ``(N, d)``.
        fake: Features of generated samples, shape ``(M, d)``.
        k: By default each paper's own: 3 for precision and recall, 5 for density and coverage.

    Example:
        >>> line = np.arange(100.0)[:, None]
        >>> knn_scores(line, line[:60], k=1)[:2]
        (1.0, 0.61)
    """
    if k is not None and k < 1:
        raise UserError(f"k is {k}: give 1 or more")
    ks = [k or 3, k or 5]
    sides = as_pair(real, fake, ks[1] + 1)
    _warn_if_uneven(len(sides[0]), len(sides[1]), ks[1])
    centre = sides[0].mean(axis=0, dtype=np.float64)
    for dtype in (torch.float32, torch.float64) if len(centre) >= WIDE else (torch.float64,):
        x, y = (torch.from_numpy(side - centre).to(dtype) for side in sides)
        real_radii, fake_radii = _radii(x, ks), _radii(y, ks)
        # Duplicates and ties must not be decided by rounding.
        slack = _rounding(x)
        # In a tight cluster, rounding is no longer small beside the balls.
        blurred = torch.cat([real_radii / slack, fake_radii / _rounding(y)])[:, 0] < 10_000
        if blurred.float().mean() < 0.002:
            break
    precise, recalled, balls, covered = torch.zeros(len(y), dtype=torch.bool), 0, 0, 0
    for rows, block in _blocks(x, y):
        small, large = real_radii[rows, :1], real_radii[rows, 1:]
        block -= slack[rows]
        precise |= (block <= small).any(dim=0)
        recalled += int((block <= fake_radii[:, 0]).any(dim=1).sum())
        covered += int((block <= large).any(dim=1).sum())
        # Without its rim, so that a copy of the data has density 1.
        balls += int((block <= (large - 2 * slack[rows]).clamp(min=0)).sum())
    density = balls / (ks[1] * len(y))
    return KNNScores(int(precise.sum()) / len(y), recalled / len(x), density, covered / len(x))


def _warn_if_uneven(real: int, fake: int, k: int) -> None:
    if max(real, fake) >= UNEVEN * min(real, fake):
        # A ball is empty if its centre's k nearest among both sets are all real.
        expected = 1 - np.prod([(real - i) / (real + fake - i) for i in range(1, k + 1)])
        warn(
            f"coverage depends on the ratio of the counts: with {real:,} real and {fake:,} "
            f"generated samples a perfect generator scores {expected:.2f}, so compare equal counts"
        )


def _radii(points: Tensor, ks: list[int]) -> Tensor:
    blocks = (block for _, block in _blocks(points, points))
    return torch.cat([block.topk(ks[1] + 1, largest=False).values[:, ks] for block in blocks])


def _rounding(points: Tensor) -> Tensor:
    """A bound on the error of each point's squared distances to those near it."""
    return 32 * torch.finfo(points.dtype).eps * points.square().sum(dim=1, keepdim=True)


def _blocks(a: Tensor, b: Tensor) -> Iterator[tuple[slice, Tensor]]:
    for rows in tqdm(list(row_blocks(len(a), len(b))), desc="neighbours", delay=3, leave=False):
        yield rows, squared_distances(a[rows], b)
