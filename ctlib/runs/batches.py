"""A data set's batches, which are read ahead, or are the features that were kept of them."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from ctlib.data.dataset import Dataset, LazyItems
from ctlib.devices import pinned, send
from ctlib.training.batches import Batches, Indices, Real

MAX_ENCODED_BYTES = 2_000_000_000
CPU_CHUNK = 8  # images that are encoded together


class DatasetBatches(Batches):
    """For a GPU or from lazy items, the next batch is read ahead."""

    def __init__(self, data: Dataset, size: int, flip: bool = False) -> None:
        super().__init__(data.items, size, data.labels if data.classes else None, flip)
        self.data, self._reader = data, ThreadPoolExecutor(1)
        self.waited = 0.0  # seconds, in all
        self.features: Features | None = None
        self._latest: dict[int, Real] = {}
        self._ahead: dict[int, Future[tuple[Indices, Tensor]]] = {}

    def __getitem__(self, number: int) -> Real:
        if number not in self._latest:
            asked, ahead = time.perf_counter(), self._ahead.get(number)
            indices, items = ahead.result() if ahead else self._needed(number)
            self.waited += time.perf_counter() - asked
            if self.features:
                items = self.features.of(indices, send(items, self.device))
            self._latest = {number: self._sent(indices, items)}
            if isinstance(self.items, LazyItems) or self.device.type == "cuda":
                self._ahead = {number + 1: self._reader.submit(self._needed, number + 1)}
        return self._latest[number]

    def another(self) -> Real:
        asked, real = time.perf_counter(), super().another()
        self.waited += time.perf_counter() - asked
        return real

    def keep_features(self, encode: Callable[[Tensor], Tensor], chunk: int) -> None:
        """From now on give the items' features in their place, if all fit in memory."""
        width = encode(send(self._read(np.arange(1)), self.device)).shape[1]
        if 2 * width * self.count <= MAX_ENCODED_BYTES:
            rows = torch.empty(self.count, width, dtype=torch.half, device=self.device)
            self.features = Features(encode, rows, CPU_CHUNK if rows.is_cpu else chunk)

    def _take(self, indices: Indices) -> Tensor:
        return self.data.batch(indices)

    def _needed(self, number: int) -> tuple[Indices, Tensor]:
        indices = self._indices(number)
        needed = self.features.missing(indices) if self.features else indices
        return indices, pinned(self._read(needed), self.device)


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
