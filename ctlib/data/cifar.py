"""CIFAR-10's Python batches, read without calling anything that a pickle names."""

import io
import pickle
import re
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlib.data.source import ArraySource, damaged, file_stamp

TRAINING = r"data_batch_\d"
BATCH = re.compile(rf"{TRAINING}|test_batch")
TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
CLASSES = "airplane automobile bird cat deer dog frog horse ship truck"
MAX_BATCH_BYTES = 200_000_000
MAX_MEMBERS = 100  # before the first batch
MALFORMED = (pickle.UnpicklingError, EOFError, AttributeError, LookupError, TypeError, ValueError)


class _Inert:
    """Stands in for NumPy's constructors, and only keeps what they would have been given."""

    def __init__(self, *arguments: Any) -> None:
        self.parts = arguments

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.parts += state


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes for Python 2
            return lambda text, _encoding: str.encode(text, "latin1")
        if module.partition(".")[0] == "numpy" and name in (
            "_reconstruct",
            "_frombuffer",
            "ndarray",
            "dtype",
        ):
            return _Inert
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which was refused")


def find_batches(folder: Path) -> list[Path]:
    for home in (folder, folder / "cifar-10-batches-py"):
        if found := sorted(p for p in home.glob("data_batch_*") if BATCH.fullmatch(p.name)):
            return found
    return []


def open_batches(paths: list[Path]) -> ArraySource:
    return _source([_batch(path.read_bytes(), path) for path in paths], paths)


def open_tar(path: Path) -> ArraySource | None:
    """The training split, or None if the archive holds something else."""
    batches = {}
    try:
        with tarfile.open(path) as archive:
            for count, member in enumerate(archive):
                name = PurePosixPath(member.name).name
                if re.fullmatch(TRAINING, name) and member.isfile():
                    file = archive.extractfile(member) or io.BytesIO()
                    batches[name] = _batch(file.read(MAX_BATCH_BYTES), path)
                elif not batches and (member.offset > MAX_BATCH_BYTES or count > MAX_MEMBERS):
                    break
    except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
        raise damaged(path, " ".join(str(error).split())) from error
    return _source([batches[name] for name in sorted(batches)], [path]) if batches else None


def _batch(content: bytes, path: Path) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    try:
        loaded = _Reader(io.BytesIO(content), encoding="bytes").load()
        entries = {k.decode() if isinstance(k, bytes) else k: v for k, v in loaded.items()}
        raw = max((p for p in entries["data"].parts if isinstance(p, bytes | bytearray)), key=len)
        labels = np.array(entries["labels"], dtype=np.int64)
        return np.frombuffer(raw, np.uint8).reshape(len(labels), 3, 32, 32), labels
    except MALFORMED as e:
        raise damaged(path, f"no CIFAR-10 batch: {e}") from e


def _source(batches: list[tuple[NDArray[Any], NDArray[Any]]], paths: list[Path]) -> ArraySource:
    pixels, labels = map(np.concatenate, zip(*batches, strict=True))
    source = ArraySource(pixels.transpose(0, 2, 3, 1), file_stamp(paths), labels, path=paths[0])
    source.classes = tuple(CLASSES.split())
    return source
