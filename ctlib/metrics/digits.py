"""Whether samples are digits, which ones, and the training images nearest to them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlib.data.dataset import Dataset
from ctlib.data.digits import load_digits
from ctlib.metrics.copies import find_copies, nearest_images
from ctlib.metrics.digit_classifier import NOT_A_DIGIT, read_digits
from ctlib.metrics.toy import FOUND_SHARE

LIKE_MNIST = 0.7  # a correlation: MNIST's test set has 0.84, and Fashion-MNIST 0.57


def nearest_real(samples: NDArray[np.uint8], data: Dataset) -> NDArray[np.uint8]:
    """The training image that is closest to each sample."""
    return data.items[nearest_images(samples, data.items, 1)[:, 0]]


def nearest_ratio(samples: NDArray[np.uint8], data: Dataset) -> float:
    """The samples' median distance to the nearest training image, over the data's to another."""
    return find_copies(samples, data).ratio


def like_mnist(images: NDArray[np.uint8]) -> bool:
    """Whether grey images of 32 pixels lie about as near to the embedded digits as digits do."""
    nearest = nearest_real(images, load_digits("mnist5k"))
    x, y = (side.reshape(len(images), -1).astype(float) for side in (images, nearest))
    x, y = (side - side.mean(axis=1, keepdims=True) for side in (x, y))
    lengths = np.linalg.norm(x, axis=1) * np.linalg.norm(y, axis=1)
    return bool(np.median((x * y).sum(axis=1) / lengths.clip(min=1)) > LIKE_MNIST)


def digit_metrics(images: NDArray[np.uint8], digits: Dataset) -> dict[str, Any]:
    """The share of ``images`` that are digits, and those ones' classes against the data's."""
    assert digits.labels is not None
    read = read_digits(images, digits).ravel()
    counts = np.bincount(read, minlength=NOT_A_DIGIT + 1)[:NOT_A_DIGIT]
    weights = np.bincount(digits.labels, minlength=NOT_A_DIGIT) / len(digits.labels)
    shares = counts / max(counts.sum(), 1)
    return {
        "digit_share": float(counts.sum() / len(read)),
        "classes_found": int((counts / len(read) >= FOUND_SHARE * weights)[weights > 0].sum()),
        "class_error": float((weights - shares).clip(min=0).sum()),  # the total variation
        "class_shares": shares.tolist(),
    }
