"""Tar archives of image files, such as WebDataset's shards."""

import gzip
import json
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ctlib.data.cifar import TAR_SUFFIXES
from ctlib.data.folders import Files, check_file_size
from ctlib.data.listing import data_files, stem
from ctlib.data.source import damaged, file_stamp
from ctlib.files import atomic_write, cache_subfolder

# A file's name, the start and length of its bytes, and the class number that it holds, if any.
Member = tuple[str, int, int, int | None]


class Tars(Files):
    """Each image is read from its place in an archive."""

    def __init__(self, path: Path, archives: list[Path]) -> None:
        self._stamp = file_stamp(archives)
        self._places: dict[str, tuple[Path, int, int]] = {}
        classes = {}
        for archive in tqdm(archives, "opening shards", delay=3, leave=False):
            home = "" if archive == path else f"{archive.relative_to(path).as_posix()}/"
            plain = archive if archive.suffix.lower() == ".tar" else _inflated(archive)
            for name, start, size, number in _index(archive, plain):
                self._places[home + name] = plain, start, size
                if number is not None:
                    classes[stem(home + name)] = number
        super().__init__(path, data_files(path, self._places))
        if all(stem(name) in classes for name in self.names):
            self.labels = np.array([classes[stem(name)] for name in self.names], dtype=np.int64)
        else:
            self.label(self._places)
        self._places = {name: self._places[name] for name in self.names}

    def read(self, name: str) -> bytes:
        archive, start, size = self._places[name]
        check_file_size(self.path / name, size)
        with archive.open("rb") as file:
            file.seek(start)
            return file.read(size)

    def folders_of(self, name: str) -> list[str]:
        return [
            part for part in super().folders_of(name) if not part.lower().endswith(TAR_SUFFIXES)
        ]


def _inflated(path: Path) -> Path:
    """A gzip stream cannot be read from the middle, so the tar in it is kept in the cache."""
    if not (plain := cache_subfolder("images") / f"{file_stamp([path])}.tar").exists():
        try:
            with (
                gzip.open(path) as packed,
                atomic_write(plain) as out,
                tqdm.wrapattr(out, "write", desc="unpacking", delay=3, leave=False) as watched,
            ):
                shutil.copyfileobj(packed, watched)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise damaged(path, error) from error
    return plain


def _index(path: Path, plain: Path) -> list[Member]:
    """A tar has no index of its own, so one is kept in the cache."""
    file = cache_subfolder("images") / f"{file_stamp([path])}.json"
    with suppress(OSError, ValueError):  # it is missing or damaged
        return json.loads(file.read_bytes())
    members = list(tqdm(_members(path, plain), "listing files", unit="", delay=3, leave=False))
    with atomic_write(file, durable=False) as out:
        out.write(json.dumps(members).encode())
    return members


def _members(path: Path, plain: Path) -> Iterator[Member]:
    try:
        with tarfile.open(plain, "r:") as archive:
            for member in archive:
                if not member.isdir():
                    stored = archive.getmember(member.linkname) if member.islnk() else member
                    number = _class_in(archive, stored) if member.name.endswith(".cls") else None
                    yield member.name.removeprefix("./"), stored.offset_data, stored.size, number
            # tarfile takes a cut between two files, or a broken header, for the end.
            archive.fileobj.seek(archive.offset)
            if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise damaged(path, "it is cut short")
    except (tarfile.TarError, KeyError) as error:
        raise damaged(path, error) from error


def _class_in(archive: tarfile.TarFile, member: tarfile.TarInfo) -> int | None:
    text = file.read(16).strip() if (file := archive.extractfile(member)) else b""
    return int(text) if text.isdigit() else None
