"""A run's batches of data, by number."""

from concurrent.futures import Future, ThreadPoolExecutor

import torch
from torch import Tensor

from ctlib.data.dataset import Dataset, LazyItems
from ctlib.training.randomness import batch_indices


class Batches:
    """Keeps the latest batch. If items are made on demand, the next is read in the background."""

    def __init__(self, data: Dataset, seed: int, size: int, device: torch.device) -> None:
        self.data, self.seed, self.size, self.device = data, seed, size, device
        self._reader = ThreadPoolExecutor(1) if isinstance(data.items, LazyItems) else None
        self._latest: dict[int, Tensor] = {}
        self._ahead: dict[int, Future[Tensor]] = {}

    def __getitem__(self, number: int) -> Tensor:
        if number not in self._latest:
            batch = self._ahead[number].result() if number in self._ahead else self._read(number)
            self._latest = {number: batch.to(self.device)}
            if self._reader:
                self._ahead = {number + 1: self._reader.submit(self._read, number + 1)}
        return self._latest[number]

    def _read(self, number: int) -> Tensor:
        return self.data.batch(batch_indices(self.seed, number, self.size, len(self.data.items)))
