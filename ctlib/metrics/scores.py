"""Every score of one generator against the data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlib.metrics.curves import (
    MIN_SAMPLES,
    PRCurve,
    fewest_to_cluster,
    mean_curve,
    pr_curve_classifier,
    pr_curve_kmeans,
)
from ctlib.metrics.distances import Moments, kid
from ctlib.metrics.neighbours import knn_scores
from ctlib.metrics.samples import subsample

ESTIMATORS: dict[str, Callable[..., PRCurve]] = {
    "classifier": pr_curve_classifier,
    "linear": partial(pr_curve_classifier, classifier="linear"),
    "kmeans": pr_curve_kmeans,
}
KNN_SAMPLES = 10_000


@dataclass(eq=False)
class FeatureSet:
    """A set's features, its saved mean and covariance, or both."""

    name: str
    features: NDArray[Any] | None
    statistics: tuple[NDArray[np.float64], NDArray[np.float64]] | None = None
    stated_count: int | None = None

    @property
    def count(self) -> int | None:
        return self.stated_count if self.features is None else len(self.features)

    @property
    def width(self) -> int:
        return len(self.moments.mean) if self.features is None else self.features.shape[1]

    def rows(self, which: NDArray[np.int64]) -> "FeatureSet":
        assert self.features is not None
        return FeatureSet(self.name, self.features[which])

    @cached_property
    def moments(self) -> Moments:
        if self.statistics:
            return Moments.given(*self.statistics)
        assert self.features is not None
        return Moments.of(self.features)


def fewest_samples(estimator: str) -> int:
    """That a set needs for :func:`compare`."""
    return fewest_to_cluster() if estimator == "kmeans" else MIN_SAMPLES


def compare(
    real: FeatureSet,
    fake: FeatureSet,
    estimator: str = "classifier",
    repeats: int = 1,
    seed: int = 0,
) -> tuple[dict[str, Any], list[PRCurve]]:
    """The scores, with None for those that statistics cannot give, and a curve for each repeat."""
    scores: dict[str, Any] = {"kid": None, "curve": None, "knn": None}
    curves = []
    if (x := real.features) is not None and (y := fake.features) is not None:
        curves = [ESTIMATORS[estimator](x, y, seed=seed + repeat) for repeat in range(repeats)]
        curve, rng = mean_curve(curves), np.random.default_rng(seed)
        near = subsample(x, KNN_SAMPLES, rng), subsample(y, KNN_SAMPLES, rng)
        scores = {
            "kid": kid(x, y, seed=seed),
            "curve": {"estimator": estimator, "f8": curve.f8, "f1_8": curve.f1_8},
            "knn": knn_scores(*near)._asdict() | {"n_real": len(near[0]), "n_fake": len(near[1])},
        }
    counts = {"n_real": real.count, "n_fake": fake.count}
    return {"frechet_distance": real.moments.distance(fake.moments)} | scores | counts, curves
