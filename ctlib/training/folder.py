"""A run's own folder, as ``ctlib train`` keeps it and ``ctlib sample`` reads it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, ValidationError

from ctlib.data.pictures import tile
from ctlib.errors import UserError
from ctlib.files import atomic_write
from ctlib.training.checkpoint import load_latest
from ctlib.training.spec import RunSpec


class Settings(BaseModel):
    """``settings.json``. The run goes on from ``spec``, so a retuned preset cannot change it."""

    format: Literal[1] = 1
    options: dict[str, Any]
    spec: RunSpec
    data: dict[str, Any]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint, self.log = path / "checkpoint.pt", path / "metrics.jsonl"

    def settings(self) -> Settings | None:
        """None for a new folder, and for one whose checkpoint has outlived its settings."""
        file = self.path / "settings.json"
        try:
            return Settings.model_validate_json(file.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            foreign = self.checkpoint.exists() or self.log.exists()
        except ValidationError as error:
            first, foreign = error.errors()[0], True
            if first["loc"] == ("format",):
                raise UserError(f"{file} has format {first['input']}: upgrade ctlib") from None
        with suppress(UserError):
            foreign = foreign and not load_latest(self.checkpoint)
        if foreign:
            raise UserError(f"{self.path} holds another program's run: choose another --out")
        return None

    def steps_done(self) -> int:
        return (load_latest(self.checkpoint) or {}).get("step", 0)

    def save_settings(self, settings: Settings) -> None:
        with atomic_write(self.path / "settings.json") as file:
            file.write(settings.model_dump_json(indent=1).encode() + b"\n")

    @contextmanager
    def locked(self, doing: str = "training") -> Iterator[None]:
        """The system frees the lock however its process ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise UserError(
                f"another process is {doing} into {self.path}: wait for it, or change --out"
            ) from None
        try:
            for partial in self.path.rglob(".*.partial"):  # of a process that was killed
                partial.unlink()
            yield
        finally:
            lock.release()

    def cut_log(self, step: int) -> int:
        """Drop the lines that are past the checkpoint or half written. Returns the last step."""
        lines = self.log.read_bytes().splitlines(keepends=True) if self.log.exists() else []
        kept = [line for line in lines if _step_of(line) <= step]
        with atomic_write(self.log) as file:
            file.writelines(kept)
        return int(_step_of(kept[-1])) if kept else 0

    def append_log(self, entry: dict[str, Any]) -> None:
        with self.log.open("a", encoding="utf-8") as file:
            print(json.dumps(entry), file=file)

    def save_grid(self, step: int, images: NDArray[np.uint8], columns: int) -> None:
        (self.path / "grids").mkdir(exist_ok=True)
        save_png(tile(images, columns), self.path / "grids" / f"step-{step:08d}.png")


def save_png(image: NDArray[np.uint8], path: Path, durable: bool = True) -> None:
    with atomic_write(path, durable=durable) as file:
        Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0)).save(file, "png")


def _step_of(line: bytes) -> float:
    try:
        return json.loads(line)["step"] if line.endswith(b"\n") else np.inf
    except (ValueError, KeyError):
        return np.inf
