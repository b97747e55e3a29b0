"""Where ctlib keeps files, and how it writes them."""

import errno
import hashlib
import json
import os
import pickle
import socket
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import platformdirs
import psutil
from numpy.typing import NDArray
from tqdm import tqdm

from ctlib.errors import UserError

OFFLINE = "CTLIB_OFFLINE"  # if this variable is set, nothing is downloaded
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
ABANDONED_SECONDS = 86_400  # after which no process on another machine still writes a file


class Unwritable(OSError):
    def __str__(self) -> str:
        fix = "make room" if self.errno in NO_ROOM else "choose a place that you can write to"
        return f"{self.filename} cannot be written ({self.strerror}): {fix}"

    def _render_traceback_(self) -> list[str]:
        return [f"Error: {self}"]  # as for a UserError


def cache_folder() -> Path:
    """The home of downloads, checkpoints and finished runs."""
    return Path(os.environ.get("CTLIB_CACHE") or platformdirs.user_cache_dir("ctlib")).expanduser()


def cache_subfolder(*parts: str) -> Path:
    folder = cache_folder().joinpath(*parts)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(error) from error
    return folder


def _unwritable(error: OSError) -> UserError:
    return UserError(
        f"the cache {cache_folder()} cannot be written ({error.strerror}): "
        "set CTLIB_CACHE to another folder"
    )


def offline() -> bool:
    return os.environ.get(OFFLINE, "") not in ("", "0")


@contextmanager
def offline_for_now() -> Iterator[None]:
    earlier, os.environ[OFFLINE] = os.environ.get(OFFLINE, ""), "1"
    try:
        yield
    finally:
        os.environ[OFFLINE] = earlier


def not_fetched(what: str) -> UserError:
    return UserError(f"{what} is not downloaded yet: run ctlib fetch where there is a network")


def plain_name(path: str | os.PathLike[str]) -> str:
    """The last part of a path, also of one such as ``.``. A link keeps its own name."""
    return Path(os.path.abspath(Path(path).expanduser())).name  # noqa: PTH100


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def weights_digest(network: Any) -> str:
    """Of a module's parameters and buffers."""
    state = hashlib.sha256()
    for tensor in network.state_dict().values():
        state.update(tensor.cpu().contiguous().numpy().tobytes())
    return state.hexdigest()[:12]


@contextmanager
def atomic_write(
    path: Path, keep_as: Path | None = None, durable: bool = True
) -> Iterator[BinaryIO]:
    """Open a file that replaces ``path`` only once it is completely on disk.

    What it replaces is renamed to ``keep_as``, if that is given.
    """
    host = digest(socket.gethostname())[:8]
    partial = path.with_name(f".{path.name}.{host}.{os.getpid()}.ctlib-partial")
    for other in path.parent.glob(".*.ctlib-partial") if durable else ():  # a kill leaves one
        with suppress(OSError, ValueError):
            _, machine, pid, _ = other.name.rsplit(".", 3)
            ended = machine == host and not psutil.pid_exists(int(pid))
            if ended or time.time() - other.stat().st_mtime > ABANDONED_SECONDS:
                other.unlink()
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            if durable:  # against a power cut, and too slow for many small files
                os.fsync(file.fileno())
        if keep_as and path.exists():
            path.replace(keep_as)
        partial.replace(path)
    except OSError as error:
        if error.errno in NO_ROOM or str(partial) in (error.filename, error.filename2):
            raise Unwritable(error.errno, error.strerror, path) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def load_tensors(path: Path) -> dict[str, Any]:
    """A dictionary that ``torch.save`` wrote. No code in the file runs."""
    import torch  # commands that read no tensors start without it

    broken = (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError, OSError)
    try:
        if zipfile.is_zipfile(path):  # published weights may be older than that format
            with zipfile.ZipFile(path) as archive:
                if archive.testzip():  # torch reads past a wrong checksum
                    raise zipfile.BadZipFile
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except (*broken, LookupError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged or holds no weights: replace it") from error


def cached_array(
    kind: str, key: Any, count: int, rows: int, compute: Callable[[range], NDArray[Any]], title: str
) -> NDArray[Any]:
    """An array of ``count`` rows, mapped from the cache. ``compute`` makes ``rows`` at a time."""
    path = cache_subfolder(kind) / f"{digest(key)}.npy"
    with suppress(OSError, ValueError):  # it is missing or damaged
        return np.lib.format.open_memmap(path, mode="r")
    bar = tqdm(total=count, desc=title, unit="image", delay=1, mininterval=1, leave=False)
    try:
        with atomic_write(path) as file, bar:
            for start in range(0, count, rows):
                block = np.ascontiguousarray(compute(range(count)[start : start + rows]))
                if not start:
                    header = np.lib.format.header_data_from_array_1_0(block)
                    header["shape"] = (count, *block.shape[1:])
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(block.data)
                bar.update(len(block))
    except Unwritable as error:
        raise _unwritable(error) from error
    return np.lib.format.open_memmap(path, mode="r")
