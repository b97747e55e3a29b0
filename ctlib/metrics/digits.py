"""A first check on generated digits, which needs no trained classifier."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ctlib.metrics.toy import FOUND_SHARE

NEIGHBOURS = 10


def nearest_images(samples: NDArray[Any], images: NDArray[Any], count: int) -> NDArray[np.int64]:
    """For each sample, the indices of its ``count`` nearest images in pixel space."""
    pool = torch.tensor(images).flatten(1).float()
    blocks = torch.tensor(samples).flatten(1).float().split(100)
    nearest = [torch.cdist(block, pool).topk(count, largest=False).indices for block in blocks]
    return torch.cat(nearest).numpy()


def digit_metrics(votes: NDArray[np.int64], labels: NDArray[np.int64]) -> dict[str, Any]:
    """Label each sample by ``votes``, its neighbours' labels, and compare with the data's."""
    weights = np.bincount(labels) / len(labels)
    tallies = (votes[:, :, None] == np.arange(len(weights))).mean(axis=1)
    shares = np.bincount(tallies.argmax(axis=1), minlength=len(weights)) / len(votes)
    return {
        "classes_found": int((shares >= FOUND_SHARE * weights)[weights > 0].sum()),
        "class_error": float(np.abs(shares - weights).sum() / 2),
        "agreement": float(tallies.max(axis=1).mean()),
        "class_shares": shares.tolist(),
    }
