"""A data set, and its passage to and from a network's units."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ctlib.data.toy import Mixture
from ctlib.errors import UserError

FINGERPRINTED = 256  # items that stand for a set, where a sample of it is enough


@dataclass(frozen=True, eq=False)
class LazyItems:
    """Stands in for an array of images that are made when an array of indices asks for them."""

    shape: tuple[int, ...]
    read: Callable[[Any], NDArray[np.uint8]]
    content: Callable[[], NDArray[Any]]  # a smaller array that changes whenever any image does
    dtype = np.dtype(np.uint8)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, indices: Any) -> NDArray[np.uint8]:
        return self.read(indices)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Points or uint8 images. A network sees ``(items - centre) / scale``."""

    name: str
    items: NDArray[Any]  # or LazyItems
    centre: NDArray[np.float64] | float = 0.0
    scale: NDArray[np.float64] | float = 1.0
    labels: NDArray[np.int64] | None = None
    axes: tuple[str, ...] = ("x", "y")
    mixture: Mixture | None = None  # what the items were drawn from, if that is known
    classes: tuple[str, ...] = ()  # the labels' names, if a network is shown the labels

    @cached_property
    def fingerprint(self) -> str:
        """Changes with what a network is shown, and not with the file's name or layout."""
        items: Any = self.items
        return self._digest(items.content() if isinstance(items, LazyItems) else items)

    @cached_property
    def fingerprints(self) -> tuple[str, ...]:
        """Those that a stored run may hold. Earlier releases knew lazy items by a sample."""
        lazy = isinstance(self.items, LazyItems)
        sampled = [self.sample(FINGERPRINTED)] if lazy else []
        return self.fingerprint, *map(self._digest, sampled)

    def _digest(self, items: NDArray[Any]) -> str:
        digest = hashlib.sha256(repr(self.items.shape).encode())
        for part in (items, self.centre, self.scale):
            digest.update(np.ascontiguousarray(part).data)
        if self.classes:
            digest.update(repr(self.classes).encode() + np.asarray(self.labels).tobytes())
        return digest.hexdigest()[:16]

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "shape": list(self.items.shape), "fingerprint": self.fingerprint}

    def units(self) -> dict[str, Any]:
        """What it takes to read a generator's inputs and outputs."""
        units = {"centre": np.array(self.centre).tolist(), "scale": np.array(self.scale).tolist()}
        return units | ({"classes": list(self.classes)} if self.classes else {})

    def with_classes(self, names: Sequence[str]) -> "Dataset":
        """The set with its labels counted from 0. A class without a name goes by its number."""
        present, labels = np.unique([] if self.labels is None else self.labels, return_inverse=True)
        if len(present) < 2:
            raise UserError(
                f"{self.name} has {'one class' if len(present) else 'no labels'}: put the images "
                "of each class in a folder of their own, or train without classes"
            )
        classes = tuple(names[number] if names else str(number) for number in present)
        return replace(self, labels=labels, classes=classes)

    def sample(self, count: int, skip: int = 0) -> NDArray[Any]:
        """At most ``count`` items of one fixed shuffle, after its first ``skip``."""
        return self.items[np.random.default_rng(0).permutation(len(self.items))[skip:][:count]]

    def standardise(self, items: NDArray[Any]) -> NDArray[np.float64]:
        # A constant column has scale 0: it is 0 to the network, and `restore` gives it back.
        return (items - self.centre) / np.where(self.scale, self.scale, 1.0)

    def batch(self, indices: NDArray[np.int64]) -> Tensor:
        items = self.items[indices]
        if items.dtype == np.uint8:  # the same values as below, several times sooner
            return torch.from_numpy(items).float().sub_(float(self.centre)).div_(float(self.scale))
        return torch.from_numpy(self.standardise(items)).float()

    def restore(self, outputs: Tensor) -> NDArray[Any]:
        """A generator's outputs, in the data's own units and type."""
        values = outputs.cpu().double().numpy() * self.scale + self.centre
        if self.items.dtype == np.uint8:
            return values.round().clip(0, 255).astype(np.uint8)
        return values
