"""Single numbers for the gap between two sets of features, and the Inception score."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm, trange

from ctlib.errors import UserError, warn
from ctlib.metrics.samples import Samples, as_pair, as_samples, row_blocks, subsample

FEW_SAMPLES = 1000


class Moments(NamedTuple):
    """A mean, and a matrix ``root`` with ``root.T @ root`` the covariance."""

    mean: NDArray[np.float64]
    root: NDArray[np.float64]

    @classmethod
    def of(cls, samples: NDArray[Any]) -> "Moments":
        count, width = samples.shape
        mean = samples.mean(axis=0, dtype=np.float64)
        if count <= width:
            return cls(mean, (samples - mean) / np.sqrt(count - 1))
        blocks = tqdm(list(row_blocks(count, width)), desc="covariance", delay=3, leave=False)
        centred = (samples[rows] - mean for rows in blocks)
        return cls.given(mean, sum((b.T @ b for b in centred), np.zeros(1)) / (count - 1))

    @classmethod
    def given(cls, mean: NDArray[np.float64], covariance: NDArray[np.float64]) -> "Moments":
        # Unlike a general matrix root, this stays real when the rank is deficient.
        variances, axes = np.linalg.eigh(covariance)
        return cls(mean, np.sqrt(variances.clip(min=0))[:, None] * axes.T)

    def distance(self, other: "Moments") -> float:
        shared = np.linalg.svd(self.root @ other.root.T, compute_uv=False).sum()
        squares = sum(
            np.square(part).sum() for part in (self.mean - other.mean, self.root, other.root)
        )
        return max(float(squares - 2 * shared), 0.0)


def frechet_distance(real: Samples, fake: Samples) -> float:
    """The squared Wasserstein distance between Gaussians fitted to two sets, in float64.

    On Inception features this is FID. It rises as samples get fewer, so compare equal counts. It
    warns of a set with fewer than 1,000 samples, or with no more samples than features.

    Args:
        real: Features of the data, shape ``(N, d)``.
        fake: Features of generated samples, shape ``(M, d)``.

    Example:
        >>> real = np.random.default_rng(0).normal(size=(2000, 2))
        >>> round(frechet_distance(real, real + [3, 4]), 6)
        25.0
    """
    x, y = as_pair(real, fake, 2)
    warn_if_few(min(len(x), len(y)), x.shape[1])
    return Moments.of(x).distance(Moments.of(y))


def warn_if_few(count: int, width: int) -> None:
    if count < FEW_SAMPLES or count <= width:
        warn(
            f"{count:,} samples are few for {width:,} features, and inflate the Frechet distance: "
            "compare only equal counts, or use KID"
        )


def kid(
    real: Samples, fake: Samples, *, subsets: int = 100, subset_size: int = 1000, seed: int = 0
) -> float:
    """The squared MMD with the kernel ``(x . y / d + 1)^3``; on Inception features, KID.

    It is unbiased, so it can be slightly negative, and counts need not be equal.

    Args:
        real: Features of the data, shape ``(N, d)``.
        fake: Features of generated samples, shape ``(M, d)``.
        subsets: Random subsets whose estimates are averaged.
        subset_size: Samples of each set in one subset. Sets no larger than this are used whole,
            once.
        seed: Fixes the subsets.
    """
    if subsets < 1 or subset_size < 2:
        raise UserError(
            f"{subsets} subsets of {subset_size} are too few: give 1 or more, of 2 or more"
        )
    sides, rng = as_pair(real, fake, 2), np.random.default_rng(seed)

    def kernel(a: NDArray[np.float64], b: NDArray[np.float64]) -> NDArray[np.float64]:
        values = a @ b.T / a.shape[1] + 1
        return values * values * values

    def within(points: NDArray[np.float64]) -> float:
        values = kernel(points, points)
        return (values.sum() - values.trace()) / (len(points) * (len(points) - 1))

    estimates = []
    count = subsets if max(map(len, sides)) > subset_size else 1
    for _ in trange(count, desc="KID", delay=3, leave=False):
        x, y = (subsample(side, subset_size, rng).astype(np.float64) for side in sides)
        estimates.append(within(x) + within(y) - 2 * kernel(x, y).mean())
    return float(np.mean(estimates))


def inception_score(logits: Samples, splits: int = 10) -> float:
    """``exp E KL(p(class | image) || p(class))``: high if images are distinct and classes varied.

    Args:
        logits: A classifier's outputs before the softmax, shape ``(n, classes)``.
        splits: Parts that are scored apart and averaged. The rows are shuffled first.

    Example:
        >>> round(inception_score(100 * np.eye(4), splits=1), 6)
        4.0
    """
    if splits < 1:
        raise UserError(f"splits is {splits}: give 1 or more")
    values = as_samples("logits", logits, splits)
    scores = []
    for rows in np.array_split(np.random.default_rng(0).permutation(len(values)), splits):
        p = torch.from_numpy(values[rows].astype(np.float64)).softmax(dim=1)
        entropy = torch.special.entr
        scores.append((entropy(p.mean(dim=0)).sum() - entropy(p).sum(dim=1).mean()).exp().item())
    return float(np.mean(scores))
