"""Finding copies, of the data or within a set, and keeping them on one side of a split."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from ctlib.data.dataset import Dataset
from ctlib.devices import plain_modes
from ctlib.metrics.samples import row_blocks

DIRECTIONS = 8
TOLERANCE = 1e-4  # in standard deviations: one image's features differ by rounding between batches
DISCRETE = 0.1  # the share of a set that must also be in the other
NEIGHBOURS = 8  # enough to see past the data's own duplicates
COPY = 1 / 3  # of the distance to the second nearest

Groups = NDArray[np.intp]


class Copies(NamedTuple):
    """A *copy* is three times nearer to one real item than to any different one."""

    ratio: float  # the samples' median distance to the data, over the data's to other data
    copies: float  # their share of the samples
    real_copies: float  # their share of the data, each item being compared with the rest
    pairs: NDArray[np.int64]  # each sample's index and its nearest item's, copies first


@plain_modes()
def nearest_images(samples: NDArray[Any], images: NDArray[Any], count: int) -> NDArray[np.int64]:
    """For each sample, the indices of its ``count`` nearest images in pixel space."""
    centre = samples.mean(axis=0, dtype=np.float32)  # or rounding swamps the small distances
    queries = torch.from_numpy(samples - centre).flatten(1).float()
    best, found = torch.empty(len(queries), 0), torch.empty(len(queries), 0, dtype=torch.int64)
    blocks = list(row_blocks(len(images), max(queries.shape)))
    for rows in tqdm(blocks, "finding the nearest", delay=3, leave=False):
        indices = np.arange(*rows.indices(len(images)))
        distances = torch.cdist(
            queries, torch.from_numpy(images[indices] - centre).flatten(1).float()
        )
        candidates = torch.cat([found, torch.from_numpy(indices).expand(len(queries), -1)], dim=1)
        kept = min(count, candidates.shape[1])
        best, places = torch.cat([best, distances], dim=1).topk(kept, largest=False)
        found = candidates.gather(1, places)
    return found.numpy()


def find_copies(samples: NDArray[Any], data: Dataset) -> Copies:
    """Search all the data for each sample, and for as many of their own items."""
    count, queries = len(samples), np.concatenate([samples, data.sample(len(samples))])
    nearest = nearest_images(queries, data.items, NEIGHBOURS)
    offsets = (
        data.items[rows] - query.astype(float) for query, rows in zip(queries, nearest, strict=True)
    )
    gaps = np.array([np.linalg.norm(offset.reshape(len(offset), -1), axis=1) for offset in offsets])

    def beyond(least: NDArray[Any]) -> NDArray[Any]:
        return np.where(gaps > least[:, None], gaps, gaps.max(axis=1, keepdims=True)).min(axis=1)

    # A real item passes over itself and its duplicates.
    first = beyond(np.where(np.arange(len(gaps)) < count, -1, 0))
    closeness = first / beyond(first).clip(min=1e-30)
    own, real = np.split(closeness, [count])
    ratio = np.median(first[:count]) / np.median(first[count:]).clip(min=1e-30)
    pairs = np.column_stack([np.arange(count), nearest[:count, 0]])[own.argsort(kind="stable")]
    return Copies(float(ratio), float(np.mean(own < COPY)), float(np.mean(real < COPY)), pairs)


def identities(*sets: NDArray[Any]) -> list[Groups]:
    """A number for each sample of each set, which only its copies share."""
    origin = sets[0][0].astype(np.float64)
    scale = np.concatenate([s[:: len(s) // 200 + 1] - origin for s in sets]).std(axis=0)
    directions = np.random.default_rng(0).normal(size=(len(origin), DIRECTIONS))
    directions /= np.where(scale, scale, 1.0)[:, None] * np.sqrt(len(origin))
    blocks = (s[rows] for s in sets for rows in row_blocks(*s.shape))
    projections = np.concatenate([(block - origin) @ directions for block in blocks])
    order = projections[:, 0].argsort()
    differs = np.abs(np.diff(projections[order], axis=0)).max(axis=1) > TOLERANCE
    numbers = np.append(0, differs.cumsum())[order.argsort()]
    return np.split(numbers, np.cumsum([len(s) for s in sets[:-1]], dtype=int))


def held_out_together(real: NDArray[Any], fake: NDArray[Any]) -> list[Groups]:
    """Each set's groups of copies. A classifier that saw one copy would recognise the others.

    Sets that share many values are discrete, and there each copy is a draw of its own.
    """
    x, y = identities(real, fake)
    discrete = max(np.isin(x, y).mean(), np.isin(y, x).mean()) > DISCRETE
    return [np.arange(len(groups)) if discrete else groups for groups in (x, y)]


def assign_folds(groups: Groups, shuffled: NDArray[np.int64], parts: int) -> Groups:
    """Each sample's part, when whole groups are dealt in turn in the order of a permutation.

    A value that fills much of its set is a mode, as a collapsed generator has. Its copies are
    dealt singly, so that the classifier does see it.
    """
    _, first, group, copies = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    count = len(groups)
    is_mode = copies[group] >= min(max(count / 100, 10), count / 5)
    leaders = np.where(is_mode, np.arange(count), first[group])
    return np.unique(shuffled[leaders], return_inverse=True)[1] % parts
