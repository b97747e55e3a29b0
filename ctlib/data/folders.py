"""Collections of image files: a folder, a zip archive, or an LMDB database."""

import io
import json
import os
import re
import threading
import zipfile
import zlib
from collections.abc import Container
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from tqdm import tqdm

from ctlib.data.listing import MANIFEST, data_files
from ctlib.data.pictures import DAMAGE, TIFFS, tiff_pages, turned_to
from ctlib.data.source import Encoded, damaged, file_stamp
from ctlib.errors import UserError, missing_extra, warn

MAX_FILE_BYTES = 1_000_000_000
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
_OPENING = threading.Lock()


class Files(Encoded):
    """Image files that have names below ``path``. A TIFF is listed once for each of its pages."""

    def __init__(self, path: Path, names: list[str]) -> None:
        self.path, self.names = path, []
        self._pages: dict[int, int] = {}  # by index, but for each file's first
        for name in tqdm(names, "counting pages", delay=3, leave=False):
            pages = self._further_pages(name) if name.lower().endswith(TIFFS) else []
            self._pages.update(enumerate(pages, len(self) + 1))
            self.names += [name] * (1 + len(pages))

    def __len__(self) -> int:
        return len(self.names)

    def open(self, name: str) -> IO[bytes]:
        return io.BytesIO(self.read(name))

    def read(self, name: str) -> bytes:
        raise NotImplementedError

    def content(self, index: int) -> bytes:
        content, page = self.read(self.names[index]), self._pages.get(index)
        return turned_to(content, page) if page else content

    def _further_pages(self, name: str) -> list[int]:
        try:
            with self.open(name) as file:
                return tiff_pages(file)
        except (*DAMAGE, *ZIP_ERRORS, TypeError) as error:
            raise UserError(f"{self.path}/{name} is damaged ({error}): replace it") from error

    def name_of(self, index: int) -> str:
        return f"{self.path}/{self.names[index]}"

    def folders_of(self, name: str) -> list[str]:
        return name.split("/")[:-1]

    def label(self, listed: Container[str]) -> None:
        """By a manifest among the ``listed`` files, or else by folders."""
        for home in ("", self.names[0].partition("/")[0] + "/"):  # an archive may hold a folder
            if self.labels is None and home + MANIFEST in listed:
                self._label_by_manifest(home)
        if self.labels is None:
            self._label_by_folder()

    def _label_by_manifest(self, home: str) -> None:
        file, content = f"{self.path}/{home}{MANIFEST}", self.read(home + MANIFEST)
        try:
            manifest = json.loads(content)
        except ValueError as error:
            raise UserError(f"{file} is not valid JSON ({error}): correct or remove it") from error
        if not isinstance(manifest, dict) or not manifest.get("labels"):
            return  # it lists no labels, or is another program's file
        try:
            listed = {home + name: label for name, label in dict(manifest["labels"]).items()}
            self.labels = np.array([int(listed[name]) for name in self.names], dtype=np.int64)
        except (ValueError, LookupError, TypeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            warn(f"{file} is not used ({cause}): list [name, class number] for every image")

    def _label_by_folder(self) -> None:
        folders = list(map(self.folders_of, self.names))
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
    def __init__(self, path: Path, names: list[str], listed: list[str]) -> None:
        super().__init__(path, names)
        self.label(listed)

    def open(self, name: str) -> IO[bytes]:
        return (self.path / name).open("rb")

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def files_stamp(self) -> str:
        return file_stamp(self.path / name for name in self.names)


class Zip(Files):
    def __init__(self, path: Path) -> None:
        self._stamp = file_stamp([path])
        try:
            listed = set(_archive(path, self._stamp, os.getpid()).namelist())
        except ZIP_ERRORS as error:
            raise damaged(path, error) from error
        super().__init__(path, data_files(path, listed))
        self.label(listed)

    def open(self, name: str) -> IO[bytes]:
        archive = _archive(self.path, self._stamp, os.getpid())
        check_file_size(self.path / name, archive.getinfo(name).file_size)
        return archive.open(name)

    def read(self, name: str) -> bytes:
        try:
            with self.open(name) as file:
                return file.read()
        except ZIP_ERRORS as error:
            raise damaged(self.path, f"at {name}: {error}") from error


class Lmdb(Encoded):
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

    def content(self, index: int) -> bytes:
        with self._begin() as reader:
            return reader.get(self.keys[index])

    def name_of(self, index: int) -> str:
        return f"key {self.keys[index].decode(errors='replace')!r} of {self.path}"


def check_file_size(file: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UserError(f"{file} is over {MAX_FILE_BYTES / 1e9:g} GB: remove it")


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
