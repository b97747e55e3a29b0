"""``.npy`` and ``.npz`` files, mapped from disk and never unpickled."""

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
from ctlib.errors import UserError
from ctlib.files import cache_subfolder

ARRAY_SUFFIXES = (".npy", ".npz")
LABEL_KEYS = ("labels", "label", "arr_1", "y", "targets", "y_train")
MAIN_KEYS = ("arr_0", "images", "samples", "features", "x", "data", "x_train")
IN_MEMORY_BYTES = 200_000_000
SLACK = 0.1  # of the range: a generator with no final clamp overshoots a little


class ArrayFile:
    """The arrays of one file by name, each opened only when it is asked for."""

    def __init__(self, path: Path) -> None:
        self.path, self._members = path, {}
        if path.suffix.lower() == ".npz":
            with self._reading(), zipfile.ZipFile(path) as archive:
                infos = (info for info in archive.infolist() if info.filename.endswith(".npy"))
                self._members = {info.filename[:-4].lower(): info for info in infos}
        self.keys = list(self._members) if path.suffix.lower() == ".npz" else ["arr_0"]

    def __getitem__(self, key: str) -> NDArray[Any]:
        with self._reading(), self.path.open("rb") as file:
            if info := self._members.get(key):
                if info.compress_type != zipfile.ZIP_STORED:
                    return self._unpack(info)
                file.seek(info.header_offset + 26)  # two lengths, then what they measure
                file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
            return self._map(file)

    @cached_property
    def main(self) -> NDArray[Any]:
        """The array of images or features."""
        others = [key for key in self.keys if key not in LABEL_KEYS]
        chosen = others if len(others) == 1 else [key for key in MAIN_KEYS if key in others]
        if not chosen:
            raise UserError(
                f"{self.path} holds {', '.join(self.keys) or 'no arrays'}: "
                "save the images or features under the name arr_0"
            )
        array = self[chosen[0]]
        if array.dtype.kind not in "biuf":
            raise UserError(f"{self.path} holds {array.dtype} values: save real numbers")
        return array

    def labels(self, count: int) -> NDArray[Any] | None:
        for key in (key for key in LABEL_KEYS if key in self.keys):
            labels = np.array(self[key])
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
        npy = np.lib.format
        first = npy.read_magic(file) == (1, 0)
        header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
        shape, fortran, dtype = header(file)
        if dtype.hasobject:
            raise UserError(f"{self.path} holds pickled objects: save a plain array of numbers")
        if 0 in shape:
            return np.empty(shape, dtype)
        return np.memmap(file, dtype, "r", file.tell(), shape, "F" if fortran else "C")


def open_array(file: ArrayFile, value_range: tuple[float, float] | None) -> ArraySource:
    path = file.path
    if value_range and not -np.inf < value_range[0] < value_range[1] < np.inf:
        raise UserError(f"the value range is {value_range}: give black, then a larger white")
    if "sigma" in file.keys:
        raise UserError(f"{path} holds statistics, not images: give the images themselves")
    pixels = _channels_last(file.main, path)
    if pixels.dtype == np.uint8:  # a stated range is for the other sources of a command
        value_range = (0, 255)
    else:
        value_range = _checked_range(pixels, value_range, path)
    return ArraySource(pixels, file_stamp([path]), file.labels(len(pixels)), value_range)


def _channels_last(array: NDArray[Any], path: Path) -> NDArray[Any]:
    counts = (1, 3, 4)
    if array.size and array.ndim == 3 and array.shape[2] not in counts:
        return array[..., None]
    if array.size and array.ndim == 4 and (array.shape[1] in counts) != (array.shape[3] in counts):
        return array if array.shape[3] in counts else array.transpose(0, 2, 3, 1)
    raise UserError(
        f"{path} has shape {array.shape}: save images over 4 pixels wide as (n, height, width), "
        "with any 1, 3 or 4 channels before or after the height and width"
    )


def _checked_range(
    pixels: NDArray[Any], stated: tuple[float, float] | None, path: Path
) -> tuple[float, float]:
    """The values of black and white."""
    low, high, rows = np.inf, -np.inf, max(10**7 // pixels[0].size, 1)
    for start in tqdm(range(0, len(pixels), rows), "reading values", delay=3, leave=False):
        block = pixels[start : start + rows]
        if not (finite := np.isfinite(block).all(axis=(1, 2, 3))).all():
            raise UserError(
                f"image {start + finite.argmin()} of {path} holds NaN or infinity: remove it"
            )
        low, high = min(low, float(block.min())), max(high, float(block.max()))
    if stated:
        return stated
    # A range fits if it holds the values, and they reach where no narrower one does.
    for black, white, reached in (
        (0, 1, low <= 0.25 and high > 0.25),
        (-1, 1, low <= -0.5),
        (0, 255, high >= 16),
        (0, 65535, pixels.dtype == np.uint16),
    ):
        slack = SLACK * (white - black) * (pixels.dtype.kind == "f")
        if reached and black - slack <= low and high <= white + slack:
            return black, white
    raise UserError(
        f"the values of {path} run from {low:.3g} to {high:.3g}, so their range is ambiguous: "
        "state black and white, as in --value-range=-1,1 or value_range=(0, 1), or save as uint8"
    )
