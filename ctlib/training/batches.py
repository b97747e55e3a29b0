"""A run's batches of data, by number."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ctlib.data.dataset import Dataset, LazyItems
from ctlib.devices import pinned, send
from ctlib.training.randomness import batch_indices

MAX_ENCODED_BYTES, ENCODED_VALUES = 2_000_000_000, 400_000  # in all, and pixels' at one time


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

    def encode_once(
        self, encode: Callable[[Tensor], Tensor], bar: Callable[..., tqdm], stop: Callable[[], bool]
    ) -> None:
        """From now on give the items' features in their place, if all fit in memory."""

        def features(indices: np.ndarray) -> np.ndarray:
            return encode(send(self.data.batch(indices), self.device)).half().cpu().numpy()

        count, *shape = self.data.items.shape
        if len(shape) == 1 or count * (first := features(np.arange(1))).nbytes > MAX_ENCODED_BYTES:
            return
        encoded = np.empty((count, first.size), first.dtype)
        rows = max(ENCODED_VALUES // int(np.prod(shape)), 1)
        with bar(
            total=count, desc="encoding the data", unit="image", delay=1, leave=False
        ) as shown:
            for indices in np.split(np.arange(count), range(rows, count, rows)):
                if stop():
                    return
                encoded[indices] = features(indices)
                shown.update(len(indices))
        self.data, self._latest, self._ahead = Dataset(self.data.name, encoded), {}, {}

    def _read(self, number: int) -> Tensor:
        indices = batch_indices(self.seed, number, self.size, len(self.data.items))
        return pinned(self.data.batch(indices[self.rows]), self.device)
