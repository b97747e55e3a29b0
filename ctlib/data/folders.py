"""Collections of image files: a folder, a zip archive, or an LMDB database."""

import json
import os
import re
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from ctlib.data.pictures import SUFFIXES, decode
from ctlib.data.source import Source, damaged, file_stamp
from ctlib.errors import UserError, missing_extra

MANIFEST = "dataset.json"  # StyleGAN's list of labels
MAX_FILE_BYTES = 1_000_000_000
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
_OPENING = threading.Lock()


class Files(Source):
    """The image files among ``names``, labelled by a manifest or else by their folders."""

    def __init__(self, path: Path, names: Iterable[str], read: Callable[[str], bytes]) -> None:
        self.path, listed = path, set(names)
        self.names = sorted(filter(_is_image, listed), key=_name_order)
        if not self.names:
            raise UserError(f"{path} holds no images: give a folder or zip of PNG or JPEG files")
        if MANIFEST in listed:
            self._label_by_manifest(read(MANIFEST))
        if self.labels is None:
            self._label_by_folder()

    def __len__(self) -> int:
        return len(self.names)

    def name_of(self, index: int) -> str:
        return str(self.path / self.names[index])

    def _label_by_manifest(self, content: bytes) -> None:
        try:
            listed = dict(json.loads(content)["labels"])
            self.labels = np.array([int(listed[name]) for name in self.names], dtype=np.int64)
        except (ValueError, LookupError, TypeError):
            return  # it lists no labels, or is another program's file

    def _label_by_folder(self) -> None:
        folders = [name.split("/")[:-1] for name in self.names]
        depth = len(os.path.commonprefix(folders))  # noqa: RUF071 (lists of parts, not text)
        if any(len(folder) == depth for folder in folders):
            return
        classes = tuple(dict.fromkeys(folder[depth] for folder in folders))
        if all(re.fullmatch(r"\d{5}", name) for name in classes):  # FFHQ's shards
            return
        number = {name: i for i, name in enumerate(classes)}
        self.labels = np.array([number[folder[depth]] for folder in folders], dtype=np.int64)
        self.classes = classes


class Folder(Files):
    def __init__(self, path: Path) -> None:
        names = tqdm(_walk(path), desc="listing files", unit="", delay=3, leave=False)
        super().__init__(path, names, lambda name: (path / name).read_bytes())

    def picture(self, index: int) -> Image.Image:
        try:
            content = (self.path / self.names[index]).read_bytes()
        except OSError as error:
            name = self.name_of(index)
            raise UserError(f"{name} cannot be read ({error.strerror}): remove it") from error
        return decode(content, self.name_of(index))

    def stamp(self) -> str:
        return file_stamp(self.path / name for name in self.names)


class Zip(Files):
    def __init__(self, path: Path) -> None:
        self._stamp = file_stamp([path])
        try:
            names = _archive(path, self._stamp, os.getpid()).namelist()
        except ZIP_ERRORS as error:
            raise damaged(path, error) from error
        super().__init__(path, names, self._read)

    def _read(self, name: str) -> bytes:
        archive = _archive(self.path, self._stamp, os.getpid())
        if archive.getinfo(name).file_size > MAX_FILE_BYTES:
            raise UserError(f"{self.path / name} is over {MAX_FILE_BYTES / 1e9:g} GB: remove it")
        try:
            return archive.read(name)
        except ZIP_ERRORS as error:
            raise damaged(self.path, f"at {name}: {error}") from error

    def picture(self, index: int) -> Image.Image:
        return decode(self._read(self.names[index]), self.name_of(index))

    def stamp(self) -> str:
        return self._stamp


class Lmdb(Source):
    """LSUN's form: each value is an image file. They come in the order of their keys."""

    def __init__(self, path: Path) -> None:
        self.path, self._stamp = path, file_stamp([path / "data.mdb"])
        with self._begin() as reader:
            keys = reader.cursor().iternext(values=False)
            self.keys = list(tqdm(keys, desc="listing keys", unit="", delay=3, leave=False))
        if not self.keys:
            raise UserError(f"{path} holds no images: give the folder of one LSUN category")

    def __len__(self) -> int:
        return len(self.keys)

    def _begin(self) -> Any:
        with _OPENING:  # a process may open a database only once
            return _database(self.path.resolve(), self._stamp).begin()

    def picture(self, index: int) -> Image.Image:
        with self._begin() as reader:
            return decode(reader.get(self.keys[index]), self.name_of(index))

    def stamp(self) -> str:
        return self._stamp

    def name_of(self, index: int) -> str:
        return f"key {self.keys[index].decode(errors='replace')!r} of {self.path}"


@lru_cache(maxsize=16)
def _archive(path: Path, stamp: str, process: int) -> zipfile.ZipFile:
    """Each process opens its own, since a forked one would share the position in the file."""
    return zipfile.ZipFile(path)


@lru_cache(maxsize=64)
def _database(path: Path, stamp: str) -> Any:
    try:
        import lmdb
    except ImportError:
        raise missing_extra("an LMDB folder", "lmdb") from None
    try:
        database = lmdb.open(str(path), readonly=True, lock=False, readahead=False)
    except lmdb.Error as error:
        raise damaged(path / "data.mdb", error) from error
    # Reading past the end of a mapped file would kill the process.
    pages, page_size = database.info()["last_pgno"] + 1, database.stat()["psize"]
    if (path / "data.mdb").stat().st_size < pages * page_size:
        raise damaged(path / "data.mdb", "it is cut short")
    return database


def _walk(root: Path, under: str = "", above: tuple[Path, ...] = ()) -> Iterator[str]:
    """Every file's path from ``root``. Links are followed, but not round in a circle."""
    if (place := (root / under).resolve()) in above:
        return
    with os.scandir(place) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield under + entry.name
            elif not _is_hidden(entry.name):
                yield from _walk(root, f"{under}{entry.name}/", (*above, place))


def _is_hidden(part: str) -> bool:
    return (part.startswith(".") and part != ".") or part in ("__MACOSX", "@eaDir")


def _is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and not any(map(_is_hidden, name.split("/")))


def _name_order(name: str) -> tuple[str, str]:
    """As a file manager sorts: without regard to case, and 2 before 10."""
    padded = re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name.casefold())
    return padded.replace("/", "\0"), name
