"""Images made ready for training: decoded once, streamed, or stacked."""

import hashlib
import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import trange

from ctlib.data.dataset import Dataset, LazyItems
from ctlib.data.images import Images
from ctlib.errors import UserError
from ctlib.files import cached_array

MAX_PREPARED_BYTES = 16_000_000_000
STACKS = 200_000
BLOCK_BYTES = 2_000_000


def decoded(images: Images) -> Any:
    """Decode the images into the cache. A set too large for that is decoded batch by batch."""
    shape = (len(images), images.channels, images.size, images.size)
    rows = min(max(BLOCK_BYTES // math.prod(shape[1:]), 16), 128)
    kept = partial(cached_array, count=len(images), rows=rows, title=f"reading {images.name}")
    if math.prod(shape) <= MAX_PREPARED_BYTES:
        return kept("images", ["prepared", images.stamp()], compute=images.read)

    def digests(indices: range) -> NDArray[np.bytes_]:
        return np.array([hashlib.sha256(image.data).digest() for image in images.read(indices)])

    content = partial(kept, "images", ["digests", images.stamp()], compute=digests)
    return LazyItems(shape, images.read, content)


def prepare(images: Images) -> Dataset:
    """A set to train on. One image is a choice, but many equal ones are an accident."""
    items, first = decoded(images), images.read([0])
    others = trange(len(images) - 1, 0, -1, desc="comparing images", delay=3, leave=False)
    if len(images) > 1 and all(np.array_equal(items[[index]], first) for index in others):
        raise UserError(
            f"all {len(images):,} images of {images.name} are the same at {images.size} pixels: "
            "check the files, the crop and the value range, or keep just one to train on it alone"
        )
    if isinstance(items, LazyItems):
        items.content()  # now, while any other ranks wait, since it reads every image once
    return Dataset(images.name, items, centre=127.5, scale=127.5, labels=images.labels)


def stacked(digits: Dataset, count: int = STACKS) -> Dataset:
    """Three random digits as the channels of each image, labelled by the number that they spell."""
    if digits.labels is None or set(digits.labels.tolist()) != set(range(10)):
        raise UserError(f"{digits.name} lacks the labels 0 to 9: stacking needs MNIST's")
    triples = np.random.default_rng(0).integers(len(digits.items), size=(count, 3))
    grey = digits.items[:, 0]
    shape = (count, 3, *grey.shape[1:])
    items: Any = LazyItems(shape, lambda indices: grey[triples[indices]], lambda: grey)
    labels = digits.labels[triples] @ np.array([100, 10, 1])
    return replace(digits, name=f"stacked {digits.name}", items=items, labels=labels)
