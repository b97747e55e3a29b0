"""What ``ctlib evaluate`` chooses for images when it is not told."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctlib.data import idx, named
from ctlib.data.images import Images, has_colour
from ctlib.data.source import Source
from ctlib.metrics.digits import like_mnist
from ctlib.metrics.networks import installed_inception

DINOV2_PIXELS = 1000 * 224**2  # that a CPU gets through in a few minutes


def usual_features(sources: list[Source], side: int) -> str:
    """The digit classifier's if the first set holds digits. Else FID's, if that is installed."""
    small_and_grey = side in (28, 32) and not any(map(has_colour, sources))
    if small_and_grey and like_mnist(_as_mnist(sources[0], side)):
        return "digits"
    return "inception" if installed_inception() else "dinov2"


def _as_mnist(source: Source, side: int) -> NDArray[np.uint8]:
    spread = np.linspace(0, len(source) - 1, 200).astype(int)
    border = [(0, 0), (0, 0), *[((32 - side) // 2,) * 2] * 2]
    return np.pad(Images("", source, side, 1).read(spread), border)


def usual_limit(features: str, resolution: int, device: str) -> int:
    """Of the samples on a side. A GPU and a true FID have none, which is written 0."""
    if device != "cpu" or features == "inception":
        return 0
    affordable = min(max(round(DINOV2_PIXELS // resolution**2, -3), 1000), 10_000)
    return affordable if features == "dinov2" else 100_000


def labelled_digits(real: str) -> str | None:
    """REAL, if the digit classifier can learn from it."""
    if (path := Path(real).expanduser()).exists():
        parts = (("train-images", 3), ("train-labels", 1))
        return str(path) if all(idx.find_idx(path, *part) for part in parts) else None
    return "mnist" if named.known_name(real) == "mnist" else None
