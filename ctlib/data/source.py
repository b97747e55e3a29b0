"""What every kind of image source offers."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ctlib.data.pictures import describe_stranger, flatten, to_bytes
from ctlib.errors import UserError
from ctlib.files import digest


class Source:
    """Pictures at their own sizes, read one at a time from any thread or process."""

    labels: NDArray[np.int64] | None = None
    classes: tuple[str, ...] = ()
    pads = False  # whether 28 pixels become 32 by a border, as MNIST's do

    def __len__(self) -> int:
        raise NotImplementedError

    def picture(self, index: int) -> Image.Image:
        raise NotImplementedError

    def stamp(self) -> str:
        """Changes whenever the pictures may have, and is much quicker than reading them."""
        raise NotImplementedError

    def name_of(self, index: int) -> str:
        return f"image {index}"


class ArraySource(Source):
    """Pixels of shape ``(n, height, width, channels)``, in memory or mapped from a file."""

    def __init__(
        self,
        pixels: NDArray[Any],
        stamp: str,
        labels: NDArray[Any] | None = None,
        value_range: tuple[float, float] = (0, 255),
        pads: bool = False,
    ) -> None:
        self.pixels, self._stamp, self.value_range, self.pads = pixels, stamp, value_range, pads
        self.labels = None if labels is None else labels.astype(np.int64)

    def __len__(self) -> int:
        return len(self.pixels)

    def picture(self, index: int) -> Image.Image:
        values = to_bytes(self.pixels[index], *self.value_range)
        return flatten(Image.fromarray(values[..., 0] if values.shape[-1] == 1 else values))

    def stamp(self) -> str:
        return digest([self._stamp, self.value_range, self.pads])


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
