"""A first check on generated digits, which needs no trained classifier."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ctlib.data.dataset import Dataset
from ctlib.metrics.samples import row_blocks
from ctlib.metrics.toy import FOUND_SHARE

NEIGHBOURS = 10


def nearest_images(samples: NDArray[Any], images: NDArray[Any], count: int) -> NDArray[np.int64]:
    """For each sample, the indices of its ``count`` nearest images in pixel space."""
    queries = torch.tensor(samples).flatten(1).float()
    best, found = torch.empty(len(queries), 0), torch.empty(len(queries), 0, dtype=torch.int64)
    for rows in row_blocks(len(images), max(queries.shape)):
        indices = np.arange(*rows.indices(len(images)))
        distances = torch.cdist(queries, torch.tensor(images[indices]).flatten(1).float())
        candidates = torch.cat([found, torch.from_numpy(indices).expand(len(queries), -1)], dim=1)
        kept = min(count, candidates.shape[1])
        best, places = torch.cat([best, distances], dim=1).topk(kept, largest=False)
        found = candidates.gather(1, places)
    return found.numpy()


def nearest_real(samples: NDArray[np.uint8], data: Dataset) -> NDArray[np.uint8]:
    """The training image that is closest to each sample."""
    return data.items[nearest_images(samples, data.items, 1)[:, 0]]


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
