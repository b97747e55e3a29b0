"""A run's own folder, as ``ctlib train`` keeps it and ``ctlib sample`` reads it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, ValidationError
from tqdm import tqdm

from ctlib.data.dataset import Dataset
from ctlib.data.pictures import tile
from ctlib.errors import UserError, memory_advice
from ctlib.files import atomic_write
from ctlib.training.checkpoint import load_latest
from ctlib.training.sampling import generate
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

    def write_samples(
        self, out: Path, count: int, seed: int, device: str, truncation: float = 1.0
    ) -> int:
        """Write PNGs from the averaged generator. Returns the step that it was saved at."""
        settings = self.settings()
        if not (state := load_latest(self.checkpoint)):
            raise UserError(f"{self.path} holds no checkpoint: give the --out of ctlib train")
        if not settings:
            raise UserError(
                f"{self.path} has lost its settings.json: give its ctlib train command again"
            )
        options = {} if truncation == 1 else {"truncation": truncation}
        if options and settings.spec.backbone != "stylegan2":
            raise UserError(
                f"only StyleGAN2 has truncation, not {settings.spec.backbone}: leave it out"
            )
        shape = tuple(settings.data["shape"][1:])
        generator = settings.spec.networks(shape).generator()
        own = {k.removeprefix("generator."): v for k, v in state["networks"].items()}
        try:
            weights = state["average"] or {key: own[key] for key in generator.state_dict()}
            generator.load_state_dict(weights)
        except (RuntimeError, KeyError):
            raise UserError(f"{self.checkpoint} is of another run: put its own back") from None
        units = Dataset("", np.empty(0, np.uint8), centre=127.5, scale=127.5)
        batches = generate(
            generator.to(device), shape, count, seed, torch.device(device), **options
        )
        images = (image for batch in batches for image in units.restore(batch))
        advice = memory_advice("sample on the CPU, with --device cpu")
        with RunFolder(out).locked("sampling"), advice:
            if any(not file.name.startswith(".") for file in out.iterdir()):
                raise UserError(f"{out} is not empty, and old files would mix in: change --out")
            for i, image in enumerate(tqdm(images, "sampling", count, delay=1, leave=False)):
                save_png(image, out / f"{i:06d}.png", durable=False)
        return state["step"]


def save_png(image: NDArray[np.uint8], path: Path, durable: bool = True) -> None:
    with atomic_write(path, durable=durable) as file:
        Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0)).save(file, "png")


def _step_of(line: bytes) -> float:
    try:
        return json.loads(line)["step"] if line.endswith(b"\n") else np.inf
    except (ValueError, KeyError):
        return np.inf
