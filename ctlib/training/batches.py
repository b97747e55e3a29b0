"""A run's batches of data, by number."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from torch import Tensor

from ctlib.data.dataset import Dataset, LazyItems
from ctlib.devices import pinned, send
from ctlib.training.randomness import batch_indices


class Batches:
    """Gives ``rows`` of each batch. For a card or from lazy items, the next is read ahead."""

    def __init__(
        self, data: Dataset, seed: int, size: int, device: torch.device, rows: slice
    ) -> None:
        self.data, self.seed, self.size, self.device, self.rows = data, seed, size, device, rows
        ahead = isinstance(data.items, LazyItems) or device.type == "cuda"
        self._reader = ThreadPoolExecutor(1) if ahead else None
        self.waited = 0.0  # seconds, in all
        self._latest: dict[int, Tensor] = {}
        self._ahead: dict[int, Future[Tensor]] = {}

    def __getitem__(self, number: int) -> Tensor:
        if number not in self._latest:
            asked = time.perf_counter()
            batch = self._ahead[number].result() if number in self._ahead else self._read(number)
            self.waited += time.perf_counter() - asked
            self._latest = {number: send(batch, self.device)}
            if self._reader:
                self._ahead = {number + 1: self._reader.submit(self._read, number + 1)}
        return self._latest[number]

    def another(self) -> Tensor:
        """A batch that torch's random state chooses."""
        indices, asked = torch.randint(len(self.data.items), (self.size,)), time.perf_counter()
        batch = self.data.batch(indices.numpy()[self.rows])
        self.waited += time.perf_counter() - asked
        return send(batch, self.device)

    def _read(self, number: int) -> Tensor:
        indices = batch_indices(self.seed, number, self.size, len(self.data.items))
        return pinned(self.data.batch(indices[self.rows]), self.device)
