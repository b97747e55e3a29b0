"""Any set of images, as square ``uint8`` tensors that are read on demand."""

import operator
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
from joblib import cpu_count
from numpy.typing import NDArray
from PIL import ImageOps
from torch import Tensor
from tqdm import trange

from ctlib.data.arrays import Arrays
from ctlib.data.dataset import FINGERPRINTED, Dataset
from ctlib.data.finding import find_set
from ctlib.data.pictures import fit
from ctlib.data.source import Source
from ctlib.errors import UserError
from ctlib.files import digest

MAX_SIZE = 4096
DECODING = 3  # raise this when the same files would give other pixels, so that caches are renewed
Indices = Sequence[int] | NDArray[np.integer]


@dataclass(frozen=True, eq=False)
class Images:
    """What :func:`load_images` returns. It works with a ``DataLoader``, workers included."""

    name: str
    source: Source
    size: int
    channels: int = 3
    crop: int | None = None

    def __post_init__(self) -> None:
        if not 1 <= operator.index(self.size) <= MAX_SIZE:
            raise UserError(f"size is {self.size}: give 1 to {MAX_SIZE} pixels")
        if self.channels not in (1, 3):
            raise UserError(f"channels is {self.channels!r}: give 1 for grey or 3 for colour")
        if self.crop is not None and operator.index(self.crop) < 1:
            raise UserError(f"crop is {self.crop}: give a side in pixels, or leave it out")

    @property
    def labels(self) -> NDArray[np.int64] | None:
        """Each image's class number, or None if the source has no labels."""
        return self.source.labels

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes' names by number, or nothing if they have none."""
        return self.source.classes

    def __len__(self) -> int:
        return len(self.source)

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Tensor:
        if isinstance(index, slice) or np.ndim(index):
            return torch.from_numpy(self.read(np.arange(len(self))[index]))
        return torch.from_numpy(self._pixels(index))

    def read(self, indices: Indices) -> NDArray[np.uint8]:
        """Several images, decoded on this rank's share of the cores."""
        batch = np.empty((len(indices), self.channels, self.size, self.size), np.uint8)

        def fill(rows: NDArray[np.int64]) -> None:
            for row in rows:
                batch[row] = self._pixels(indices[row])

        # torchrun leaves torch one thread, however many cores there are.
        threads = min(max(cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1), 16)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(fill, np.array_split(np.arange(len(indices)), threads)))
        return batch

    def describe(self) -> dict[str, Any]:
        """As a ``Dataset`` does, from a sample of the images."""
        some = self.read(np.linspace(0, len(self) - 1, FINGERPRINTED).astype(int))
        shape = [len(self), *some.shape[1:]]
        return Dataset(self.name, some).describe() | {"shape": shape}

    def stamp(self) -> str:
        return digest([DECODING, self.source.stamp(), self.size, self.channels, self.crop])

    def _pixels(self, index: int) -> NDArray[np.uint8]:
        index = range(len(self))[index]
        picture = self.source.picture(index)
        if self.source.pads and picture.size == (28, 28) and self.size >= 32:
            picture = ImageOps.expand(picture, 2)
        if (side := self.crop or min(picture.size)) > min(picture.size):
            raise UserError(
                f"crop is {side}, but {self.source.name_of(index)} has only {picture.width} x "
                f"{picture.height} pixels: lower crop, or leave it out"
            )
        return fit(picture, self.size, self.channels, side)


def load_images(
    path: str | os.PathLike[str],
    size: int,
    channels: int = 3,
    crop: int | None = None,
    *,
    value_range: tuple[float, float] | None = None,
) -> Images:
    """Open a set of images. Each is read when it is indexed, so the set may exceed memory.

    Items are ``uint8`` tensors of shape ``(channels, size, size)``, in name order. A slice or a
    list of indices gives a batch.

    Args:
        path: A folder, zip or tar of images; an LMDB folder, IDX file or CIFAR-10 archive; a
            ``.npy``, ``.npz``, ``.pt`` or ``.parquet`` file, or a folder of such shards; or
            ``mnist``, ``fashion_mnist``, ``cifar10``, ``mnist5k`` or ``photos``.
        size: The side of the result, in pixels.
        channels: 3 for colour, 1 for grey.
        crop: The side of the central square to keep, in the file's own pixels. By default it is
            the shorter side.
        value_range: The stored values of black and white, for every image of the set. It is needed
            only if the values leave that ambiguous.

    Example:
        >>> digits = load_images("mnist5k", size=32, channels=1)
        >>> len(digits), digits[0].shape, int(digits.labels[-1])
        (5000, torch.Size([1, 32, 32]), 9)
    """
    return Images(*open_source(path, value_range), size, channels, crop)


def open_source(
    path: str | os.PathLike[str], value_range: tuple[float, float] | None = None
) -> tuple[str, Source]:
    """A source and its name, which holds no local path."""
    name, found = find_set(path)
    return name, (found.images() if isinstance(found, Arrays) else found).with_range(value_range)


def natural_shape(source: Source) -> tuple[int, int]:
    return usual_side(source), 3 if has_colour(source) else 1


def usual_side(source: Source) -> int:
    """The median shorter side of some images from all over the source."""
    sides = sorted(min(source.picture(index).size) for index in source.probes())
    return 32 if source.pads and sides[0] == 28 else sides[len(sides) // 2]


def has_colour(source: Source) -> bool:
    """Whether any image has."""
    every = trange(len(source), desc="looking for colour", delay=3, leave=False)
    pictures = map(source.picture, chain(source.probes(), every))
    return any(p.mode == "RGB" and np.ptp(np.asarray(p), axis=2).any() for p in pictures)
