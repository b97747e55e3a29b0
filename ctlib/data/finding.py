"""From a path or a built-in name to the reader for what it holds."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from tqdm import tqdm

from ctlib.data import cifar, idx, named
from ctlib.data.arrays import ARRAY_SUFFIXES, ArrayFile, Arrays
from ctlib.data.folders import Folder, Lmdb, Zip
from ctlib.data.listing import data_files, walk
from ctlib.data.parquet import Parquet
from ctlib.data.pictures import picture_suffixes
from ctlib.data.shards import Shards
from ctlib.data.source import Source
from ctlib.data.tars import Tars
from ctlib.errors import UserError
from ctlib.files import plain_name

# In order of trust: WebDataset's tars often have tables and arrays beside them.
SHARDED: dict[tuple[str, ...], Callable[[Path, list[Path]], Source | Arrays]] = {
    cifar.TAR_SUFFIXES: Tars,
    (".parquet",): Parquet,
    ARRAY_SUFFIXES: Shards,
}


def find_set(
    path: str | os.PathLike[str], apart: Sequence[Path] = ()
) -> tuple[str, Source | Arrays]:
    """A set and its name, which holds no local path. A file comes before a built-in name."""
    place, name = Path(path).expanduser(), named.known_name(str(path))
    if place.exists() and str(path):
        return plain_name(place), _open(place.absolute(), apart)
    if name in named.EMBEDDED:
        return name, named.embedded_digits() if name == "mnist5k" else named.Photos()
    if name:
        return name, _open(named.download(name))
    raise UserError(
        f"there is no file or folder {str(path)!r}: "
        f"give a path, or one of {', '.join([*named.EMBEDDED, *named.DOWNLOADS])}"
    )


def _open(folder: Path, apart: Sequence[Path] = ()) -> Source | Arrays:
    if not folder.is_dir():
        return _open_file(folder)
    if (folder / "data.mdb").is_file():
        return Lmdb(folder)
    if batches := cifar.find_batches(folder):
        return cifar.open_batches(batches)
    if (packed := folder / "cifar-10-python.tar.gz").is_file():
        return _open_file(packed)
    if found := idx.find_idx(folder, "train-images", 3) or idx.find_idx(folder, "t10k-images", 3):
        return idx.open_idx(found)
    listed = list(tqdm(walk(folder, apart), desc="listing files", unit="", delay=3, leave=False))
    names = data_files(folder, listed, SHARDED)
    for suffixes, reader in SHARDED.items():
        if names[0].lower().endswith(suffixes):
            files = [folder / name for name in names]
            return reader(folder, files) if len(files) > 1 else _open_file(files[0])
    return Folder(folder, names, listed)


def _open_file(path: Path) -> Source | Arrays:
    name = path.name.lower()
    if name.endswith(ARRAY_SUFFIXES):
        return ArrayFile(path)
    if name.endswith(".zip"):
        return Zip(path)
    if name.endswith(".parquet"):
        return Parquet(path, [path])
    if name.endswith(cifar.TAR_SUFFIXES):
        return cifar.open_tar(path) or Tars(path, [path])
    if name == "data.mdb":
        return Lmdb(path.parent)
    if cifar.BATCH.fullmatch(name):
        return cifar.open_batches([path])
    if idx.IMAGES.search(name):
        return idx.open_idx(path)
    if name.endswith(picture_suffixes()):
        if len(pages := Folder(path.parent, [path.name], [])) > 1:
            return pages
        raise UserError(f"{path} is a single image: give the folder that holds the whole set")
    raise UserError(
        f"{path} is of no known kind: give a folder, zip or tar of images, a .npy, .npz, .pt or "
        ".parquet file, an LMDB folder, an IDX file or CIFAR-10's archive"
    )
