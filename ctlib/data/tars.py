"""Uncompressed tar archives of image files, such as WebDataset's shards."""

import tarfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ctlib.data.folders import Files, check_file_size
from ctlib.data.listing import data_files, stem
from ctlib.data.source import damaged, file_stamp


class Tars(Files):
    """The archives are listed once, and then each image is read from its place."""

    def __init__(self, path: Path, archives: list[Path]) -> None:
        self._stamp = file_stamp(archives)
        self._places: dict[str, tuple[Path, int, int]] = {}
        classes: dict[str, int] = {}
        with tqdm(desc="listing files", unit="", delay=3, leave=False) as bar:
            for archive in archives:
                home = "" if archive == path else f"{archive.relative_to(path).as_posix()}/"
                for name, start, size in _members(archive):
                    self._places[home + name] = archive, start, size
                    bar.update()
        super().__init__(path, data_files(path, self._places))
        with suppress(KeyError, ValueError):  # unless every image has a class number beside it
            classes = {name: int(self.read(f"{stem(name)}.cls")) for name in self.names}
        if classes:
            self.labels = np.array(list(classes.values()), dtype=np.int64)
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
        return [part for part in super().folders_of(name) if not part.lower().endswith(".tar")]

    def files_stamp(self) -> str:
        return self._stamp


def _members(path: Path) -> Iterator[tuple[str, int, int]]:
    """Each file's name, and the start and length of its bytes."""
    try:
        with tarfile.open(path, "r:") as archive:
            for member in archive:
                if not member.isdir():
                    stored = archive.getmember(member.linkname) if member.islnk() else member
                    yield member.name.removeprefix("./"), stored.offset_data, stored.size
            # tarfile takes a cut between two files, or a broken header, for the end.
            archive.fileobj.seek(archive.offset)
            if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise damaged(path, "it is cut short")
    except (tarfile.TarError, KeyError) as error:
        raise damaged(path, error) from error
