"""Features of images, extracted in batches and cached."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ctlib.data.images import Images, Indices
from ctlib.data.odd_sizes import point_out_odd_sizes
from ctlib.devices import autocast, plain_modes
from ctlib.errors import UserError, memory_advice
from ctlib.files import cached_array, digest, weights_digest
from ctlib.metrics import networks
from ctlib.metrics.curves import MIN_SAMPLES
from ctlib.metrics.digit_classifier import DIGIT_FEATURES
from ctlib.metrics.distances import inception_score
from ctlib.metrics.stacked import stacked_mnist_score

FeatureName = Literal["inception", "dinov2", "resnet18", "digits", "pixels"]
EXTRACTION = 1  # raise this when the same images would give other features


class Kind(NamedTuple):
    network: type[networks.Network]
    resolution: int  # what the network sees by default
    resolutions: range
    batch: int


KINDS = {
    "inception": Kind(networks.Inception, 299, range(299, 300), 32),
    "dinov2": Kind(networks.Dinov2, 224, range(14, 519, 14), 32),
    "resnet18": Kind(networks.Resnet18, 64, range(64, 65), 64),
    "digits": Kind(networks.Digits, 32, range(32, 33), 500),
    "pixels": Kind(networks.Pixels, 32, range(1, 49), 500),
}


def checked_resolution(name: str, resolution: int | None) -> int:
    if name not in KINDS:
        raise UserError(f"features is {name!r}: choose from {', '.join(KINDS)}")
    allowed = KINDS[name].resolutions
    if resolution is not None and resolution not in allowed:
        span = f"{allowed[0]} to {allowed[-1]} in steps of {allowed.step}"
        raise UserError(
            f"resolution is {resolution}: {name} takes {span if len(allowed) > 1 else allowed[0]}"
        )
    return resolution or KINDS[name].resolution


class Extractor:
    """One kind of features. Scores can be compared only if their ``protocol`` is the same."""

    @plain_modes()
    def __init__(
        self,
        name: str,
        weights: str | None = None,
        resolution: int | None = None,
        device: str = "cpu",
        precision: str = "float32",
    ) -> None:
        self.name, self.resolution = name, checked_resolution(name, resolution)
        self.device, self.precision = torch.device(device), precision
        if weights and name != "digits" and not Path(weights).expanduser().exists():
            raise UserError(f"there is no file or folder {weights!r}: give the weights' path")
        with torch.random.fork_rng([]):  # making a network draws weights
            network = KINDS[name].network(
                weights and str(Path(weights).expanduser()), self.resolution
            )
        self.network = network.eval().requires_grad_(False).to(self.device)
        self.protocol = {
            "features": name,
            "resolution": self.resolution,
            "weights": weights_digest(network) if network.state_dict() else None,
            "precision": precision,
        }

    def __call__(self, images: Images, indices: Indices | None = None) -> NDArray[np.float32]:
        """The features of all the images, or of those at ``indices``."""
        chosen = np.arange(len(images)) if indices is None else np.asarray(indices)
        which = None if indices is None else digest(chosen.tolist())
        point_out_odd_sizes(images.source, chosen.tolist())
        key = [images.stamp(), which]
        return self.cached(images.name, key, chosen, images.read, images.size)

    def cached(
        self, name: str, key: list[Any], chosen: NDArray[Any], read: Callable[..., Any], size: int
    ) -> NDArray[np.float32]:
        """The features of ``read(chosen)``, which is called in batches. ``key`` identifies them."""

        def compute(rows: range) -> NDArray[np.float32]:
            return self.of_pixels(read(chosen[rows.start : rows.stop]))

        rows = max(min(KINDS[self.name].batch, 8_000_000 // size**2), 1)
        key = [EXTRACTION, self.protocol, *key]
        return cached_array("features", key, len(chosen), rows, compute, f"features of {name}")

    @plain_modes()
    def of_pixels(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """The features of ``(n, channels, size, size)`` images, uncached."""
        batches = torch.tensor(pixels).split(KINDS[self.name].batch)
        with memory_advice("lower the size or resolution"), autocast(self.device, self.precision):
            return torch.cat(
                [self.network(b.to(self.device)).float().cpu() for b in batches]
            ).numpy()

    @plain_modes()
    def logits(self, features: NDArray[Any]) -> torch.Tensor:
        """Class logits. For digits they have shape ``(n, channels, 10)``."""
        return self.network.head(torch.tensor(features, device=self.device).float()).cpu()

    def class_scores(self, features: NDArray[Any]) -> dict[str, Any]:
        """The scores that come from the network's own classes, where it has any that suit."""
        if self.name == "inception":
            splits = min(10, len(features) // MIN_SAMPLES)
            return {"inception_score": inception_score(self.logits(features), splits)}
        if self.name == "digits" and features.shape[1] == 3 * DIGIT_FEATURES:
            score = stacked_mnist_score(self.logits(features).softmax(dim=2))
            return {"stacked_mnist": score._asdict()}
        return {}


def image_features(
    images: Images,
    features: FeatureName = "inception",
    *,
    weights: str | os.PathLike[str] | None = None,
    resolution: int | None = None,
    device: str = "cpu",
) -> NDArray[np.float32]:
    """An ``(n, d)`` array for the other metrics. It is read-only, and mapped from the cache.

    Args:
        images: From :func:`ctlib.data.load_images`.
        features: ``inception``, ``dinov2``, ``resnet18``, ``digits`` or ``pixels``.
        weights: A local copy of the network. For ``digits``, also the MNIST to train it on.
        resolution: What ``dinov2`` sees, 224 by default; or the most that ``pixels`` keeps, 32.
        device: Where the network runs.

    Example:
        >>> from ctlib.data import load_images
        >>> image_features(load_images("photos", size=8), "pixels").shape
        (2000, 192)
    """
    if not isinstance(images, Images):
        raise TypeError(f"images is a {type(images).__name__}: open it with ctlib.data.load_images")
    return Extractor(features, os.fspath(weights) if weights else None, resolution, device)(images)
