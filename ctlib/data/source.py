"""What every kind of image source offers."""

import copy
import threading
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm, trange

from ctlib.data.pictures import PictureFile, describe_stranger, flatten
from ctlib.data.ranges import BYTES, OVER_14_BITS, WORDS, Extent, Range, to_bytes
from ctlib.errors import UserError, warn
from ctlib.files import digest

PROBES = 16
_MEASURING = threading.Lock()


class Source:
    """Pictures at their own sizes, read one at a time from any thread or process."""

    path = Path("the images")
    labels: NDArray[np.int64] | None = None
    classes: tuple[str, ...] = ()
    pads = False  # whether 28 pixels become 32 by a border, as MNIST's do
    value_range: Range | None = None  # as the user stated it
    _stamp: str  # of its files, as they were when it was opened
    _extents: tuple[Extent | None, Extent | None] = (None, None)  # of integers, and of floats

    def __len__(self) -> int:
        raise NotImplementedError

    def values(self, index: int) -> NDArray[Any]:
        """One picture as it is stored."""
        raise NotImplementedError

    def files_stamp(self) -> str:
        return self._stamp

    def stamp(self) -> str:
        """Changes whenever the pictures may have, and is much quicker than reading them."""
        return digest([self.files_stamp(), self.value_range, self.pads])

    def name_of(self, index: int) -> str:
        return f"image {index} of {self.path}"

    def picture(self, index: int) -> Image.Image:
        values = self.values(index)
        values = to_bytes(values, *self._range_of(index, values.dtype))
        return flatten(Image.fromarray(values[..., 0] if values.shape[-1] == 1 else values))

    def probes(self) -> list[int]:
        """Some indices from all over the set."""
        return np.unique(np.linspace(0, len(self) - 1, PROBES).astype(int)).tolist()

    def with_range(self, stated: Range | None, shared: bool = False) -> Self:
        """The set with black and white settled, or an error that asks for them.

        A range that is ``shared`` by several sets spares an 8-bit set that it cannot describe.
        """
        if stated and not -np.inf < stated[0] < stated[1] < np.inf:
            raise UserError(f"the value range is {stated}: give black, then a larger white")
        seen, dtype = Extent(), self.values(0).dtype
        for index in self.probes():
            seen = seen.including(self.values(index))
            if not stated and seen.high > 1:
                break
        if not stated:
            if dtype == np.uint8 and seen.high == 1:  # masks, or a very dark night
                raise seen.ambiguous(str(self.path))
            self._range_of(0, dtype)
            return self
        black, white = stated
        seen, words = (
            self._extent(0, True) if dtype.kind == "f" else seen,
            f"{black:g} to {white:g}",
        )
        if (
            shared
            and dtype == np.uint8
            and not (black >= 0 and white <= 255 and seen.fits(*stated))
        ):
            warn(f"{self.path} is read as 0 to 255, since {words} does not fit its 8-bit values")
            return self
        if not seen.fits(*stated):
            warn(
                f"the values of {self.path} reach from {seen.low:.5g} to {seen.high:.5g}, "
                f"and are clipped to the stated range of {words}"
            )
        source = copy.copy(self)  # an embedded set is opened only once
        source.value_range = float(black), float(white)
        return source

    def _range_of(self, index: int, dtype: np.dtype[Any]) -> Range:
        if self.value_range or dtype == np.uint8:
            return self.value_range or BYTES
        floats = dtype.kind == "f"
        return self._extent(index, floats).usual_range(floats, str(self.path))

    def _extent(self, first: int, floats: bool) -> Extent:
        """Of all the set's floats, or of its deep integers. Picture ``first`` has such values."""
        with _MEASURING:
            if (extent := self._extents[floats]) is None:
                extent = Extent()
                for start, block in chain(
                    [(first, self.values(first)[None])], self._blocks(floats)
                ):
                    if not (finite := np.isfinite(block).reshape(len(block), -1).all(axis=1)).all():
                        name = self.name_of(start + int(finite.argmin()))
                        raise UserError(f"{name} holds NaN or infinity: remove it")
                    extent = extent.including(block)
                    if block.dtype.name == "uint16" and extent.high >= OVER_14_BITS:
                        break  # no further value can change the range
                self._extents = (self._extents[0], extent) if floats else (extent, self._extents[1])
            return extent

    def _blocks(self, floats: bool) -> Iterator[tuple[int, NDArray[Any]]]:
        """The pictures of one kind in batches, each with the index of its first."""
        raise NotImplementedError


class ArraySource(Source):
    """Pixels of shape ``(n, height, width, channels)``, in memory or mapped from a file."""

    def __init__(
        self,
        pixels: NDArray[Any],
        stamp: str,
        labels: NDArray[Any] | None = None,
        pads: bool = False,
        path: Path = Source.path,
    ) -> None:
        self.pixels, self._stamp, self.pads, self.path = pixels, stamp, pads, path
        self.labels = None if labels is None else labels.astype(np.int64)

    def __len__(self) -> int:
        return len(self.pixels)

    def values(self, index: int) -> NDArray[Any]:
        return self.pixels[index]

    def _blocks(self, floats: bool) -> Iterator[tuple[int, NDArray[Any]]]:
        rows = max(10**7 // self.pixels[0].size, 1)
        for start in tqdm(range(0, len(self), rows), "reading values", delay=3, leave=False):
            yield start, self.pixels[start : start + rows]


class Encoded(Source):
    """Each picture is the bytes of an image file."""

    def content(self, index: int) -> bytes:
        raise NotImplementedError

    def values(self, index: int) -> NDArray[Any]:
        return self._file(index).values()

    def picture(self, index: int) -> Image.Image:
        file = self._file(index)
        return file.shown(self._range_of(index, file.dtype))

    def _file(self, index: int) -> PictureFile:
        name = self.name_of(index)
        try:
            return PictureFile(self.content(index), name)
        except OSError as error:
            raise UserError(f"{name} cannot be read ({error.strerror}): restore it") from error

    def _blocks(self, floats: bool) -> Iterator[tuple[int, NDArray[Any]]]:
        for index in trange(len(self), desc="reading values", delay=3, leave=False):
            file = self._file(index)
            if file.dtype == np.uint8:
                if not floats:  # among ordinary pictures, a 16-bit one is an ordinary picture too
                    yield index, np.array(WORDS, np.uint16)
            elif (file.dtype.kind == "f") == floats:
                yield index, file.values()[None]


def file_stamp(paths: Iterable[Path]) -> str:
    states = ((str(path.absolute()), path.stat()) for path in paths)
    return digest([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in states])


def damaged(path: Path, cause: object) -> UserError:
    """The error for an archive that does not open."""
    with path.open("rb") as file:
        stranger = describe_stranger(file.read(200))
    return UserError(
        f"{path} is damaged ({f'it is {stranger}' if stranger else cause}): get it again"
    )
