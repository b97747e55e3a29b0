"""Precision-recall curves: exact, and estimated from samples in two ways."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctlib.devices import plain_modes
from ctlib.errors import UserError
from ctlib.metrics import classifiers
from ctlib.metrics.samples import Samples, as_array, as_pair, row_blocks, subsample

ANGLES, MAX_ANGLES = 1001, 1_000_000
MIN_SAMPLES = 6
CLUSTERS = 20
CLUSTERED = 10_000  # samples a side that k-means is fitted to


class PRCurve(NamedTuple):
    """A precision-recall curve. Along it lambda and precision rise, and recall falls.

    lambda is precision over recall. With an odd number of points, the middle one has lambda = 1.
    """

    precision: NDArray[np.float64]
    """How much of the generated distribution the data can account for."""
    recall: NDArray[np.float64]
    """How much of the data the generated distribution can account for."""

    @property
    def f8(self) -> float:
        """The largest F_8, which sums up recall."""
        return self._largest_f(8)

    @property
    def f1_8(self) -> float:
        """The largest F_1/8, which sums up precision."""
        return self._largest_f(1 / 8)

    def _largest_f(self, beta: float) -> float:
        p, r = self
        return float(((1 + beta**2) * p * r / np.maximum(beta**2 * p + r, 1e-300)).max())


def slopes(num_angles: int = ANGLES) -> NDArray[np.float64]:
    """lambda at each point of a curve."""
    if not 3 <= num_angles <= MAX_ANGLES:
        raise UserError(f"num_angles is {num_angles}: give 3 to {MAX_ANGLES:,}")
    return np.tan(np.linspace(1e-10, np.pi / 2 - 1e-10, num_angles))


def pr_curve_discrete(real: Samples, fake: Samples, num_angles: int = ANGLES) -> PRCurve:
    """The exact curve of two histograms: precision is the sum of ``min(lambda P, Q)``.

    Args:
        real: The data's counts or probabilities, P. They are scaled to sum to 1.
        fake: The generator's, Q, over the same bins.
        num_angles: Points of the curve. lambda is the tangent of angles from 0 to 90 degrees.

    Example:
        >>> curve = pr_curve_discrete([1, 1, 1, 1], [1, 0, 0, 0])  # one mode of four
        >>> float(curve.precision.max()), float(curve.recall.max())
        (1.0, 0.25)
    """
    p, q = _histogram("real", real), _histogram("fake", fake)
    if p.shape != q.shape:
        raise UserError(f"real has shape {p.shape} and fake {q.shape}: give both the same bins")
    lambdas = slopes(num_angles)
    return _curve(np.array([np.minimum(slope * p, q).sum() for slope in lambdas]), lambdas)


def pr_curve_kmeans(
    real: Samples,
    fake: Samples,
    num_angles: int = ANGLES,
    *,
    clusters: int = CLUSTERS,
    runs: int = 10,
    seed: int = 0,
) -> PRCurve:
    """The estimate of Sajjadi et al. (2018): cluster both sets, and compare their histograms.

    Differences inside a cluster go unseen, so it tends to flatter the generator.

    Args:
        real: Features of the data, shape ``(N, d)``.
        fake: Features of generated samples, shape ``(M, d)``. The counts may differ.
        num_angles: Points of the curve.
        clusters: More see finer differences, and need more samples.
        runs: Clusterings whose curves are averaged.
        seed: Fixes the clusterings.
    """
    from sklearn.cluster import MiniBatchKMeans  # slow to import

    if clusters < 1 or runs < 1:
        raise UserError(f"clusters and runs are {clusters} and {runs}: give 1 or more of each")
    sides = as_pair(real, fake, fewest_to_cluster(clusters))
    rng, count = np.random.default_rng(seed), min(*map(len, sides), CLUSTERED)
    curves = []
    for _ in range(runs):
        # Equal numbers, or the larger set would get the finer clusters.
        pool = np.concatenate([subsample(side, count, rng) for side in sides], dtype=np.float64)
        pool -= (centre := pool.mean(axis=0))
        model = MiniBatchKMeans(clusters, random_state=rng.integers(2**31), compute_labels=False)
        model.fit(pool)
        p, q = (
            sum(
                np.bincount(model.predict(side[rows] - centre), minlength=clusters)
                for rows in row_blocks(*side.shape)
            )
            for side in sides
        )
        curves.append(pr_curve_discrete(p, q, num_angles))
    return mean_curve(curves)


def fewest_to_cluster(clusters: int = CLUSTERS) -> int:
    """Samples a side, so that both sides together have one for each cluster."""
    return max(MIN_SAMPLES, (clusters + 1) // 2)


@plain_modes()
def pr_curve_classifier(
    real: Samples,
    fake: Samples,
    num_angles: int = ANGLES,
    *,
    classifier: Literal["stacked", "linear"] = "stacked",
    seed: int = 0,
) -> PRCurve:
    """The estimate of Simon et al. (2019), from the errors of a classifier on held-out samples.

    Precision is the least ``lambda * fnr + fpr`` over the classifier's thresholds, where ``fnr``
    and ``fpr`` are its false negative and false positive rates. Whatever the classifier fails to
    tell apart counts as shared, so too few samples flatter the generator. Copies of a sample are
    held out together, so a few repeats are not held against a set.

    Args:
        real: Features of the data, shape ``(N, d)``.
        fake: Features of generated samples, shape ``(M, d)``. The counts may differ.
        num_angles: Points of the curve.
        classifier: ``stacked`` blends linear, quadratic and nearest-neighbour scores. ``linear``
            is the paper's ensemble, which suits only deep features.
        seed: Fixes the split into training and held-out samples.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> real = rng.normal(size=(2000, 2)) + 20 * rng.integers(4, size=(2000, 1))
        >>> fake = rng.normal(size=(1000, 2)) + 20 * rng.integers(2, size=(1000, 1))
        >>> curve = pr_curve_classifier(real, fake)  # two modes of four
        >>> round(curve.f1_8, 1), round(curve.f8, 1)
        (1.0, 0.5)
    """
    scorers = {"stacked": classifiers.stacked_scores, "linear": classifiers.linear_scores}
    if classifier not in scorers:
        raise UserError(f"classifier is {classifier!r}: choose {' or '.join(scorers)}")
    lambdas, sides = slopes(num_angles), as_pair(real, fake, MIN_SAMPLES)
    return curve_of_scores(*scorers[classifier](*sides, np.random.default_rng(seed)), lambdas)


def curve_of_scores(
    real: NDArray[np.float64], fake: NDArray[np.float64], lambdas: NDArray[np.float64]
) -> PRCurve:
    """Theorem 2, for a score that is high for real samples."""
    # Between two real scores fnr is constant, and fpr is least at the upper one.
    thresholds = np.append(np.unique(real), np.inf)
    fnr = np.searchsorted(np.sort(real), thresholds) / len(real)
    fpr = 1 - np.searchsorted(np.sort(fake), thresholds) / len(fake)
    return _curve(np.array([(slope * fnr + fpr).min() for slope in lambdas]), lambdas)


def mean_curve(curves: list[PRCurve]) -> PRCurve:
    """Angle by angle."""
    return PRCurve(*np.mean(curves, axis=0))


def _curve(precision: NDArray[np.float64], lambdas: NDArray[np.float64]) -> PRCurve:
    return PRCurve(precision.clip(0, 1), (precision / lambdas).clip(0, 1))


def _histogram(name: str, values: Samples) -> NDArray[np.float64]:
    counts = as_array(name, values).astype(np.float64)
    if not (np.isfinite(counts).all() and (counts >= 0).all() and counts.sum() > 0):
        raise UserError(
            f"{name} is empty, or holds NaN, infinite or negative values: give a histogram"
        )
    return counts / counts.sum()
