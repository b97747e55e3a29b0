"""A folder of array files, read as one array."""

import math
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ctlib.data.arrays import ArrayFile, Arrays, arranged
from ctlib.errors import UserError
from ctlib.files import cached_array

BLOCK_VALUES = 4_000_000


class Shards(Arrays):
    """They are joined once in the cache: a process may not keep thousands of files mapped."""

    def __init__(self, path: Path, files: list[Path]) -> None:
        self.path, self.files, self.keys = path, files, []

    @cached_property
    def main(self) -> NDArray[Any]:
        files = tqdm(self.files, "opening shards", delay=3, leave=False)
        shapes, types = zip(*(ArrayFile(file).header() for file in files), strict=True)
        if one_each := len(set(shapes)) == 1 and self._is_one_sample(shapes[0]):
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
        key, title = ["shards", self.stamp()], f"joining {self.path.name}"
        return cached_array("images", key, int(starts[-1]), rows, join, title)

    def labels(self) -> NDArray[Any] | None:
        found = []
        for file in self.files:
            if (labels := ArrayFile(file).labels()) is None:
                return None
            found.append(labels)
        return np.concatenate(found) if sum(map(len, found)) == len(self.main) else None

    def _is_one_sample(self, shape: tuple[int, ...]) -> bool:
        if len(shape) == 2 and shape[0] == shape[1]:
            raise UserError(
                f"each array in {self.path} has shape {shape}, so it could be one image or many "
                "rows of features: save them as one array"
            )
        if len(shape) == 3:  # channels first or last, and not a shard of grey images or features
            return shape[0] == 3 or shape[2] in (3, 4) or shape == (shape[1], shape[1], 1)
        return len(shape) == 1
