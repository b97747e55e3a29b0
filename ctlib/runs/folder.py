"""A run's folder: its settings, log, grids and checkpoint, whoever trains it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, ValidationError, model_validator

from ctlib.data.dataset import Dataset
from ctlib.data.pictures import tile
from ctlib.errors import UserError
from ctlib.files import atomic_write
from ctlib.runs.checkpoint import load_latest
from ctlib.runs.renamed import renamed
from ctlib.runs.spec import RunSpec, StoredSpec
from ctlib.runs.status import read_log

MEASURED_ON = ("extractor", "resolution", "weights", "samples")  # these options define a score


class Settings(BaseModel):
    """``settings.json``. The run goes on from ``spec``, so a retuned preset cannot change it."""

    format: Literal[1] = 1
    options: dict[str, Any] = {}
    spec: StoredSpec
    data: dict[str, Any]
    units: dict[str, Any] = {"centre": 127.5, "scale": 127.5}
    made_by: dict[str, str] = {"code": "", "commit": "", "hardware": ""}  # of its latest steps

    @model_validator(mode="after")
    def _with_todays_name(self) -> Self:
        if then := self.options.get("objective"):  # StyleGAN2's losses also went by the others'
            own = self.spec.objective
            self.options["objective"] = own if own.startswith("stylegan2") else renamed(str(then))
        return self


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

    def describe(self, spec: RunSpec, data: Dataset, **more: Any) -> None:
        """Write ``settings.json``, with a name where the data had a path."""
        named = spec.model_copy(update={"dataset": data.name})
        settings = Settings(spec=named, data=data.describe(), units=data.units(), **more)
        with atomic_write(self.path / "settings.json") as file:
            file.write(settings.model_dump_json(indent=1).encode() + b"\n")

    @contextmanager
    def locked(self, doing: str = "training", wait: bool = False) -> Iterator[None]:
        """The system frees the lock however its process ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            if not wait:
                raise UserError(
                    f"another process is {doing} into {self.path}: wait for it, or change --out"
                ) from None
            print(f"Waiting for the process that holds {lock.lock_file}.", flush=True)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def cut_log(self, step: int) -> dict[str, Any]:
        """Drop the lines that are past the checkpoint or half written. Returns the last."""
        kept = [entry for entry in read_log(self.path) if entry["step"] <= step]
        with atomic_write(self.log, durable=False) as file:
            file.writelines(json.dumps(entry).encode() + b"\n" for entry in kept)
        return kept[-1] if kept else {}

    def append_log(self, entry: dict[str, Any]) -> None:
        with self.log.open("a", encoding="utf-8") as file:
            print(json.dumps(entry), file=file)

    def save_grid(self, step: int, images: NDArray[np.uint8], columns: int) -> None:
        (self.path / "grids").mkdir(exist_ok=True)
        save_png(tile(images, columns), self.path / "grids" / f"step-{step:08d}.png")


def save_png(image: NDArray[np.uint8], path: Path, durable: bool = True) -> None:
    with atomic_write(path, durable=durable) as file:
        Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0)).save(file, "png")
