"""Finding copies of a sample, and keeping them on one side of a split."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlib.metrics.samples import row_blocks

DIRECTIONS = 8
TOLERANCE = 1e-4  # in standard deviations: one image's features differ by rounding between batches
DISCRETE = 0.1  # the share of a set that must also be in the other

Groups = NDArray[np.intp]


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
