"""A run's batches of data, by number."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ctlib.data.dataset import Dataset, LazyItems
from ctlib.devices import pinned, send
from ctlib.training.randomness import batch_indices, class_indices

MAX_ENCODED_BYTES = 2_000_000_000
CPU_CHUNK = 8  # images that are encoded together
Indices = NDArray[np.int64]


class Real(NamedTuple):
    items: Tensor
    labels: Tensor | None = None


class Batches:
    """Gives ``rows`` of each batch. For a GPU or from lazy items, the next is read ahead.

    With ``flip`` the set counts twice, and its second half is mirrored.
    """

    def __init__(
        self, data: Dataset, seed: int, size: int, device: torch.device, rows: slice, flip: bool
    ) -> None:
        self.data, self.seed, self.size, self.device, self.rows = data, seed, size, device, rows
        self.count = len(data.items) * (1 + flip)
        self._labels = np.resize(data.labels, self.count) if data.classes else None  # type: ignore[arg-type]
        if self._labels is not None:
            ends = np.bincount(self._labels).cumsum()[:-1]
            self._members = np.split(self._labels.argsort(kind="stable"), ends)
        ahead = isinstance(data.items, LazyItems) or device.type == "cuda"
        self._reader = ThreadPoolExecutor(1) if ahead else None
        self.waited = 0.0  # seconds, in all
        self.features: Features | None = None
        self._latest: dict[int, Real] = {}
        self._ahead: dict[int, Future[tuple[Indices, Tensor]]] = {}

    def __getitem__(self, number: int) -> Real:
        if number not in self._latest:
            asked = time.perf_counter()
            read = self._ahead[number].result() if number in self._ahead else self._read(number)
            self.waited += time.perf_counter() - asked
            self._latest = {number: self._sent(*read)}
            if self._reader:
                self._ahead = {number + 1: self._reader.submit(self._read, number + 1)}
        return self._latest[number]

    def another(self) -> Real:
        """A batch that torch's random state chooses."""
        asked = time.perf_counter()
        if self._labels is None:
            indices = torch.randint(self.count, (self.size,)).numpy()[self.rows]
            read = indices, self._items(indices)
        else:
            read = self._read(int(torch.randint(2**40, ())))
        self.waited += time.perf_counter() - asked
        return self._sent(*read)

    def keep_features(self, encode: Callable[[Tensor], Tensor], chunk: int) -> None:
        """From now on give the items' features in their place, if all fit in memory."""
        width = encode(send(self._items(np.arange(1)), self.device)).shape[1]
        if 2 * width * self.count <= MAX_ENCODED_BYTES:
            rows = torch.empty(self.count, width, dtype=torch.half, device=self.device)
            self.features = Features(encode, rows, CPU_CHUNK if rows.is_cpu else chunk)

    def _read(self, number: int) -> tuple[Indices, Tensor]:
        if self._labels is None:
            indices = batch_indices(self.seed, number, self.size, self.count)[self.rows]
        else:
            indices = class_indices(self.seed, number, self.size, self._members)[self.rows]
        needed = self.features.missing(indices) if self.features else indices
        return indices, pinned(self._items(needed), self.device)

    def _items(self, indices: Indices) -> Tensor:
        items = self.data.batch(indices % len(self.data.items))
        if (mirrored := torch.from_numpy(indices >= len(self.data.items))).any():
            items[mirrored] = items[mirrored].flip(-1)
        return items

    def _sent(self, indices: Indices, items: Tensor) -> Real:
        items = send(items, self.device)
        labels = None if self._labels is None else torch.from_numpy(self._labels[indices])
        return Real(
            self.features.of(indices, items) if self.features else items,
            None if labels is None else send(labels, self.device),
        )


class Features:
    """The items' features, each computed when it is first used and then kept."""

    def __init__(self, encode: Callable[[Tensor], Tensor], rows: Tensor, chunk: int) -> None:
        self.encode, self.rows, self.chunk = encode, rows, chunk
        self.known = np.zeros(len(rows), bool)

    def missing(self, indices: Indices) -> Indices:
        return np.unique(indices[~self.known[indices]])

    def of(self, indices: Indices, missing_items: Tensor) -> Tensor:
        new, device = self.missing(indices), self.rows.device
        for first in range(0, len(new), self.chunk):
            # Rounding may depend on a batch's shape, and a resumed run must get the same features.
            own, items = new[first : first + self.chunk], missing_items[first : first + self.chunk]
            padded = torch.cat([items, items.new_zeros(self.chunk - len(own), *items.shape[1:])])
            self.rows[send(torch.from_numpy(own), device)] = self.encode(padded)[: len(own)].half()
        self.known[new] = True
        return self.rows[send(torch.from_numpy(indices), device)].float()
