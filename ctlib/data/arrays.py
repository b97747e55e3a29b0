"""Files of arrays, mapped from disk and never unpickled."""

import math
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ctlib.data.folders import ZIP_ERRORS
from ctlib.data.source import ArraySource, damaged, file_stamp
from ctlib.data.tensors import TENSOR_SUFFIXES, load_arrays
from ctlib.errors import UserError
from ctlib.files import cache_subfolder

ARRAY_SUFFIXES = (".npy", ".npz", *TENSOR_SUFFIXES)
LABEL_KEYS = ("labels", "label", "arr_1", "y", "targets", "y_train")
MAIN_KEYS = ("arr_0", "images", "samples", "features", "x", "data", "x_train")
IN_MEMORY_BYTES = 200_000_000
CHANNELS = (1, 3, 4)


class Arrays:
    """Images or features, in one file or in several."""

    path: Path
    files: list[Path]
    keys: list[str]
    planes: str | None = None  # what a folder's 2-D arrays are: images, or rows of features

    @cached_property
    def main(self) -> NDArray[Any]:
        """The images, or the features as ``(n, d)``."""
        raise NotImplementedError

    def labels(self) -> NDArray[Any] | None:
        raise NotImplementedError

    def stamp(self) -> str:
        return file_stamp(self.files)

    def images(self) -> ArraySource:
        self.planes = "images"
        pixels = _channels_last(self.main, self.path)
        return ArraySource(pixels, self.stamp(), self.labels(), path=self.path)


class ArrayFile(Arrays):
    """The arrays of one file by name, each opened only when it is asked for."""

    def __init__(self, path: Path) -> None:
        self.path, self.files, self._members, self._tensors = path, [path], {}, {}
        if (suffix := path.suffix.lower()) in TENSOR_SUFFIXES:
            self._tensors = load_arrays(path)
        elif suffix == ".npz":
            with self._reading(), zipfile.ZipFile(path) as archive:
                infos = (info for info in archive.infolist() if info.filename.endswith(".npy"))
                self._members = {info.filename[:-4].lower(): info for info in infos}
        self.keys = ["arr_0"] if suffix == ".npy" else [*self._members, *self._tensors]

    def __getitem__(self, key: str) -> NDArray[Any]:
        if key in self._tensors:
            return self._tensors[key]
        with self._reading(), self.path.open("rb") as file:
            if info := self._members.get(key):
                if info.compress_type != zipfile.ZIP_STORED:
                    return self._unpack(info)
                file.seek(info.header_offset + 26)  # two lengths, then what they measure
                file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
            return self._map(file)

    @property
    def main_key(self) -> str:
        others = [key for key in self.keys if key not in LABEL_KEYS]
        if chosen := others if len(others) == 1 else [key for key in MAIN_KEYS if key in others]:
            return chosen[0]
        if "sigma" in self.keys:
            raise UserError(f"{self.path} holds statistics, not images: give the images themselves")
        raise UserError(
            f"{self.path} holds {', '.join(self.keys[:8]) or 'no arrays'}: "
            "save the images or features under the name arr_0"
        )

    @cached_property
    def stored(self) -> NDArray[Any]:
        """The main array in the shape that it was saved in."""
        if (array := self[self.main_key]).dtype.kind not in "biuf":
            raise UserError(f"{self.path} holds {array.dtype} values: save real numbers")
        return array

    @cached_property
    def main(self) -> NDArray[Any]:
        return arranged(self.stored, self.main_key)

    def header(self) -> tuple[tuple[int, ...], np.dtype[Any]]:
        """The shape and type of ``stored``, without unpacking it."""
        if not (info := self._members.get(self.main_key)):
            return self.stored.shape, self.stored.dtype
        with self._reading(), zipfile.ZipFile(self.path) as archive, archive.open(info) as file:
            return _header(file)[::2]

    def labels(self) -> NDArray[Any] | None:
        for key in (key for key in LABEL_KEYS if key in self.keys):
            labels, count = np.array(self[key]), math.prod(self.header()[0][:1])
            if labels.ndim == 2 and labels.shape[1] > 1:  # one-hot
                labels = labels.argmax(axis=1)
            if labels.size == count and labels.dtype.kind in "iuf" and not (labels % 1).any():
                return labels.reshape(count)
        return None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except (ValueError, struct.error, *ZIP_ERRORS) as error:
            raise damaged(self.path, error) from error

    def _unpack(self, info: zipfile.ZipInfo) -> NDArray[Any]:
        with zipfile.ZipFile(self.path) as archive, archive.open(info) as packed:
            # The system's temporary folder is often held in memory.
            home = cache_subfolder("unpacked") if info.file_size > IN_MEMORY_BYTES else None
            bar = tqdm.wrapattr(packed, "read", info.file_size, desc="unpacking", delay=3)
            with tempfile.TemporaryFile(dir=home) as file, bar as watched:
                shutil.copyfileobj(watched, file)
                file.seek(0)
                return self._map(file)

    def _map(self, file: IO[bytes]) -> NDArray[Any]:
        shape, fortran, dtype = _header(file)
        if dtype.hasobject:
            raise UserError(f"{self.path} holds pickled objects: save a plain array of numbers")
        if 0 in shape:
            return np.empty(shape, dtype)
        return np.memmap(file, dtype, "r", file.tell(), shape, "F" if fortran else "C")


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy = np.lib.format
    first = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)


def as_rows(array: NDArray[Any]) -> NDArray[Any]:
    """Features without the axes of length one that pooling leaves, as in ``(n, 2048, 1, 1)``."""
    width = math.prod(array.shape[1:])
    return (
        array.reshape(len(array), width) if array.ndim > 2 and width in array.shape[1:] else array
    )


def arranged(array: NDArray[Any], key: str) -> NDArray[Any]:
    """Features as rows, and the planar rows of CIFAR and downsampled ImageNet as images."""
    if key == "data" and array.dtype == np.uint8 and array.ndim == 2:
        side = math.isqrt(array.shape[1] // 3)
        if side > max(CHANNELS) and 3 * side**2 == array.shape[1]:
            return array.reshape(-1, 3, side, side)
    return as_rows(array)


def _channels_last(array: NDArray[Any], path: Path) -> NDArray[Any]:
    shape = array.shape
    if array.size and array.ndim == 3 and shape[2] not in CHANNELS:
        return array[..., None]
    if array.size and array.ndim == 4 and (shape[1] in CHANNELS) != (shape[3] in CHANNELS):
        return array if shape[3] in CHANNELS else array.transpose(0, 2, 3, 1)
    raise UserError(
        f"{path} has shape {shape}: save images over 4 pixels wide as (n, height, width), "
        "with any 1, 3 or 4 channels before or after the height and width"
    )
