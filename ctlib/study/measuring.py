"""The scores of a run's images."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ctlib.data.dataset import Dataset
from ctlib.metrics.curves import MIN_SAMPLES, PRCurve, pr_curve_classifier
from ctlib.metrics.distances import frechet_distance
from ctlib.metrics.features import Extractor, checked_resolution
from ctlib.metrics.scores import FeatureSet, compare
from ctlib.study.parameters import Parameters

KEPT_ANGLES = slice(None, None, 20)
COARSE_PIXELS, COARSE_SAMPLES = 8, 5000
FID_SAMPLES, SPREAD_SAMPLES = 50_000, 200

shared_extractor = lru_cache(maxsize=1)(Extractor)


def _precision(p: Parameters) -> str:
    """Scores must not depend on the card unless that is asked for."""
    return "bfloat16" if p.precision == "bfloat16" else "float32"


def open_extractor(p: Parameters) -> Extractor:
    """The digit classifier learns from the notebook's own digits unless weights are given."""
    weights = p.weights or (p.dataset if p.extractor == "digits" else None)
    return shared_extractor(p.extractor, weights, p.resolution, p.device, _precision(p))


def _features(p: Parameters, data: Dataset) -> NDArray[np.float32]:
    items, every = data.items, np.arange(len(data.items))
    key = [data.fingerprint]
    return open_extractor(p).cached(data.name, key, every, items.__getitem__, items.shape[-1])


def _reference(data: Dataset, count: int, skip: int = 0) -> Dataset:
    """As many images as there are samples, or from FID's usual count on, all of them."""
    if count >= FID_SAMPLES and len(data.items) >= MIN_SAMPLES:
        return data
    shown = data.sample(count, skip)
    shape = (max(len(shown), MIN_SAMPLES), *shown.shape[1:])  # a tiny set is repeated
    return Dataset(data.name, np.resize(shown, shape))


def image_distance(samples: NDArray[Any], data: Dataset, p: Parameters) -> float:
    """The Frechet distance alone, for a run that is still training."""
    real = _features(p, _reference(data, len(samples)))
    return frechet_distance(real, open_extractor(p).of_pixels(samples))


def distance_floor(data: Dataset, count: int, p: Parameters) -> float:
    """The Frechet distance that ``count`` other real images get in the samples' place."""
    if len(data.items) < 2 * count or count >= FID_SAMPLES:  # none are left over
        return np.nan
    real, others = (_features(p, _reference(data, count, skip)) for skip in (0, count))
    return frechet_distance(real, others)


def image_metrics(samples: NDArray[Any], data: Dataset, p: Parameters) -> dict[str, Any]:
    """Against as many of the data as there are samples, or from 50,000 samples on, all of them."""
    real = _features(p, _reference(data, len(samples)))
    fake = _features(p, Dataset("samples", samples))
    shown = data.sample(min(len(samples), SPREAD_SAMPLES))
    metrics = flat_scores(real, fake) | {"spread": spread(samples, shown)}
    return metrics | (open_extractor(p).class_scores(fake) if p.extractor == "inception" else {})


def photo_metrics(samples: NDArray[Any], data: Dataset, p: Parameters) -> dict[str, Any]:
    """Good features tell all of a small model's samples from the data. A few pixels do not."""
    metrics = image_metrics(samples, data, p)
    sides = data.sample(min(len(samples), COARSE_SAMPLES)), samples[:COARSE_SAMPLES]
    if p.extractor == "pixels" or len(sides[0]) < MIN_SAMPLES:
        return metrics
    real, fake = map(Extractor("pixels", None, COARSE_PIXELS, "cpu").of_pixels, sides)
    return metrics | _kept(pr_curve_classifier(real, fake), "coarse")


def measured_by(p: Parameters, metrics: Mapping[str, Any]) -> str:
    """For a caption: a distance means nothing without its features and counts."""
    features = "raw values" if p.extractor == "pixels" else f"{p.extractor} features"
    resolution = checked_resolution(str(p.extractor), p.resolution)
    return (
        f"Measured on {features} at {resolution} "
        f"pixels in {_precision(p)}, {metrics['n_fake']:,.0f} samples against "
        f"{metrics['n_real']:,.0f} real images."
    )


def flat_scores(real: NDArray[Any], fake: NDArray[Any]) -> dict[str, Any]:
    """A run's metrics, with a thinned copy of its curve."""
    scores, (curve,) = compare(FeatureSet("real", real), FeatureSet("fake", fake))
    return {
        **{key: scores[key] for key in ("frechet_distance", "kid", "n_real", "n_fake")},
        **{
            f"knn_{key}": scores["knn"][key]
            for key in ("precision", "recall", "density", "coverage")
        },
        "f8": curve.f8,
        "f1_8": curve.f1_8,
        **_kept(curve, "curve"),
    }


def _kept(curve: PRCurve, name: str) -> dict[str, list[float]]:
    return {
        f"{name}_precision": curve.precision[KEPT_ANGLES].round(4).tolist(),
        f"{name}_recall": curve.recall[KEPT_ANGLES].round(4).tolist(),
    }


def spread(samples: NDArray[np.uint8], real: NDArray[np.uint8]) -> float:
    """How much each pixel varies between samples, as a share of how much it does in the data."""
    found, due = (images[:SPREAD_SAMPLES].std(axis=0).mean() for images in (samples, real))
    return float(found / due) if due else 1.0


def stored_curve(metrics: dict[str, Any], name: str = "curve") -> PRCurve:
    return PRCurve(np.array(metrics[f"{name}_precision"]), np.array(metrics[f"{name}_recall"]))


def curves_by_method(runs: pd.DataFrame, name: str = "curve") -> dict[str, list[PRCurve]]:
    """Each method's curves, one for each seed."""
    groups = runs.groupby("method", sort=False).metrics
    return {method: [stored_curve(metrics, name) for metrics in seeds] for method, seeds in groups}
