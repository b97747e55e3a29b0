"""Randomness as a function of the seed and the step, so a checkpoint has none to store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray

PER_CLASS = 4  # neighbouring rows of a batch that share a class


class Stream(IntEnum):
    WEIGHTS = 0
    ORDER = 1
    STEP = 2
    SAMPLES = 3
    MEMBERS = 4


@contextmanager
def seeded(device: torch.device, seed: int, stream: Stream, index: int = 0) -> Iterator[None]:
    """Seed torch for a block, then give the caller's random state back."""
    value = int(np.random.SeedSequence([seed, stream, index]).generate_state(1)[0])
    before = RandomState(device)
    try:
        torch.default_generator.manual_seed(value)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index or 0].manual_seed(value)
        if device.type == "mps":
            torch.mps.manual_seed(value)
        yield
    finally:
        before.rewind()


class RandomState:
    """Torch's random state at the moment that this is made."""

    def __init__(self, device: torch.device) -> None:
        module = torch.get_device_module(device) if device.type in ("cuda", "mps") else None
        self._gpu = module and (module, device, module.get_rng_state(device))
        self._host = torch.get_rng_state()

    def rewind(self) -> None:
        torch.set_rng_state(self._host)
        if self._gpu:
            module, device, state = self._gpu
            module.set_rng_state(state, device)


def batch_indices(seed: int, number: int, batch_size: int, count: int) -> NDArray[np.int64]:
    """Batch ``number`` of an endless row of shuffled epochs. A batch may span several."""
    start = number * batch_size
    epochs = range(start // count, (start + batch_size - 1) // count + 1)
    parts = [
        _shuffled(seed, epoch, count)[max(start - epoch * count, 0) :][:batch_size]
        for epoch in epochs
    ]
    return np.concatenate(parts)[:batch_size]


def class_indices(
    seed: int, number: int, batch_size: int, members: Sequence[NDArray[np.int64]]
) -> NDArray[np.int64]:
    """Batch ``number`` if the classes take turns, whatever their sizes, with a few members each."""
    turns = batch_indices(seed, number, -(-batch_size // PER_CLASS), len(members))
    random, indices = np.random.default_rng([seed, Stream.MEMBERS, number]), turns.repeat(PER_CLASS)
    labels = indices.copy()
    for label in np.unique(turns):
        own, count = members[label], int((labels == label).sum())
        indices[labels == label] = np.resize(random.choice(own, min(count, len(own)), False), count)
    return indices[:batch_size]


@lru_cache(maxsize=2)
def _shuffled(seed: int, epoch: int, count: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, Stream.ORDER, epoch]).permutation(count)
