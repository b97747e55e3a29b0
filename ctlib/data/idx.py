"""The IDX files of MNIST and Fashion-MNIST."""

import gzip
import math
import os
import re
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctlib.data.source import ArraySource, damaged, file_stamp
from ctlib.errors import UserError

IMAGES = re.compile(r"images[-.]idx3-ubyte(\.gz)?$", re.IGNORECASE)
MAX_BYTES = 1_000_000_000


def find_idx(folder: Path, stem: str, ndim: int) -> Path | None:
    """In the folder, or where torchvision or an unpacked archive puts it."""
    if not folder.is_dir():
        return None
    with os.scandir(folder) as entries:
        below = sorted(folder / entry.name for entry in entries if entry.is_dir())
    homes = [folder, folder / "raw", folder / "MNIST/raw", *(p / "raw" for p in below), *below]
    names = [f"{stem}{mark}idx{ndim}-ubyte{end}" for end in ("", ".gz") for mark in "-."]
    # Unlike Path.is_file, this takes a folder that may not be entered for one without the file.
    return next((h / n for h in homes for n in names if os.path.isfile(h / n)), None)  # noqa: PTH113


def read_idx(path: Path, ndim: int) -> NDArray[np.uint8]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            magic, *shape = np.frombuffer(file.read(4 + 4 * ndim), ">u4").tolist()
            if magic != 0x800 + ndim or not 0 < math.prod(shape) <= MAX_BYTES:
                raise ValueError(f"no IDX header for at most {MAX_BYTES / 1e9:g} GB")
            return np.frombuffer(file.read(math.prod(shape)), np.uint8).reshape(shape)
    except (gzip.BadGzipFile, EOFError, ValueError, zlib.error) as error:
        raise damaged(path, error) from error


def open_idx(path: Path) -> ArraySource:
    """A file of images, with the labels that lie beside it or in a sibling folder."""
    images, stem = read_idx(path, 3), IMAGES.sub("labels", path.name)
    # Kaggle's copy puts each file in a folder of the file's own name.
    home = path.parents[1] if IMAGES.search(path.parent.name) else path.parent
    labels = read_idx(found, 1) if (found := find_idx(home, stem, 1)) else None
    if labels is not None and len(labels) != len(images):
        raise UserError(
            f"{path} has {len(images)} images, but {found} has {len(labels)} labels: "
            "get both files again"
        )
    return ArraySource(images[..., None], file_stamp([path]), labels, pads=True, path=path)
