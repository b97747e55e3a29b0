"""A folder of array files, read as one array."""

import math
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ctlib.data.arrays import CHANNELS, ArrayFile, Arrays, arranged
from ctlib.errors import UserError, warn
from ctlib.files import cached_array

BLOCK_VALUES = 4_000_000
FEWEST_IMAGES = 6  # that can be scored


class Shards(Arrays):
    """They are joined once in the cache: a process may not keep thousands of files mapped."""

    def __init__(self, path: Path, files: list[Path]) -> None:
        self.path, self.files, self.keys = path, files, []

    @cached_property
    def main(self) -> NDArray[Any]:
        files = tqdm(self.files, "opening shards", delay=3, leave=False)
        shapes, types = zip(*(ArrayFile(file).header() for file in files), strict=True)
        if one_each := self._is_one_sample(set(shapes), types[0]):
            shapes = tuple((1, *shape) for shape in shapes)
        for file, shape, dtype in zip(self.files, shapes, types, strict=True):
            if not shape or (shape[1:], dtype) != (shapes[0][1:], types[0]):
                raise UserError(
                    f"{file} holds {dtype} of shape {shape}, but {self.files[0].name} {types[0]} "
                    f"of shape {shapes[0]}: keep only the shards of one set in the folder"
                )
        starts = np.cumsum([0, *(shape[0] for shape in shapes)])
        if not starts[-1]:
            raise UserError(f"{self.path} holds only empty arrays: save the samples again")

        @lru_cache(maxsize=1)
        def shard(number: int) -> NDArray[Any]:
            file = ArrayFile(self.files[number])
            return arranged(file.stored[None] if one_each else file.stored, file.main_key)

        def join(rows: range) -> NDArray[Any]:
            first, last = np.searchsorted(starts, [rows[0], rows[-1]], side="right") - 1
            parts = ((shard(i), starts[i]) for i in range(first, last + 1))
            return np.concatenate(
                [np.array(part[max(rows.start - at, 0) : rows.stop - at]) for part, at in parts]
            )

        rows = max(BLOCK_VALUES // max(math.prod(shapes[0][1:]), 1), 1)
        key, title = ["shards", self.stamp(), one_each], f"joining {self.path.name}"
        return cached_array("images", key, int(starts[-1]), rows, join, title)

    def labels(self) -> NDArray[Any] | None:
        found = []
        for file in self.files:
            if (labels := ArrayFile(file).labels()) is None:
                return None
            found.append(labels)
        return np.concatenate(found) if sum(map(len, found)) == len(self.main) else None

    def _is_one_sample(self, shapes: set[tuple[int, ...]], dtype: np.dtype[Any]) -> bool:
        key, shape = ArrayFile(self.files[0]).main_key, max(shapes)
        blank = arranged(np.broadcast_to(np.empty((), dtype), shape), key)
        if len(shape) > 3 or blank.ndim != 2 or min(blank.shape) <= max(CHANNELS):
            if blank.ndim != 3 or shape[2] in (3, 4):
                return blank.ndim in (1, 3)
            lengths = {other[:1] for other in shapes}  # they are channels only if they all agree
            if lengths == {(4,)}:
                warn(
                    f"each array of shape {shape} in {self.path} is read as one RGBA image: "
                    f"if it is four grey images, save it as {(4, 1, *shape[1:])}"
                )
            return lengths in ({(3,)}, {(4,)})
        if not self.planes and len(self.files) >= FEWEST_IMAGES:
            raise UserError(
                f"an array of shape {shape} in {self.path} could be one image or {shape[0]:,} rows "
                "of features: say which, with --arrays images or --arrays features"
            )
        return self.planes == "images"
