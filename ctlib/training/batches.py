"""A run's batches of data, by number."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ctlib.devices import send
from ctlib.training.randomness import batch_indices, class_indices

Indices = NDArray[np.int64]


class Real(NamedTuple):
    items: Tensor
    labels: Tensor | None = None


class Batches:
    """Batches of ``size`` items, in shuffled epochs.

    Args:
        items: A tensor or an array of standardised points, or of images in [-1, 1].
        size: Items in a batch, over all ranks.
        labels: Each item's class, counted from 0. The classes then take turns.
        flip: Count the set twice, and mirror its second half.
    """

    seed, device, rows = 0, torch.device("cpu"), slice(None)  # the trainer sets its own

    def __init__(self, items: Any, size: int, labels: Any = None, flip: bool = False) -> None:
        self.items, self.size, self.count = items, size, len(items) * (1 + flip)
        self._labels = None if labels is None else np.resize(np.asarray(labels), self.count)
        if self._labels is not None:
            ends = np.bincount(self._labels).cumsum()[:-1]
            self._members = np.split(self._labels.argsort(kind="stable"), ends)

    def __getitem__(self, number: int) -> Real:
        return self._sent(indices := self._indices(number), self._read(indices))

    def another(self) -> Real:
        """A batch that torch's random state chooses."""
        if self._labels is None:
            indices = torch.randint(self.count, (self.size,)).numpy()[self.rows]
        else:
            indices = self._indices(int(torch.randint(2**40, ())))
        return self._sent(indices, self._read(indices))

    def _indices(self, number: int) -> Indices:
        if self._labels is None:
            return batch_indices(self.seed, number, self.size, self.count)[self.rows]
        return class_indices(self.seed, number, self.size, self._members)[self.rows]

    def _take(self, indices: Indices) -> Tensor:
        return torch.as_tensor(self.items[indices]).float()

    def _read(self, indices: Indices) -> Tensor:
        items = self._take(indices % len(self.items))
        if (mirrored := torch.from_numpy(indices >= len(self.items))).any():
            items[mirrored] = items[mirrored].flip(-1)
        return items

    def _sent(self, indices: Indices, items: Tensor) -> Real:
        labels = None if self._labels is None else torch.from_numpy(self._labels[indices])
        return Real(send(items, self.device), None if labels is None else send(labels, self.device))
