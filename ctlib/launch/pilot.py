"""A minute of each kind of run on the real device and data, before hours are spent on it."""

import json
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path

import psutil
import torch
from pydantic import BaseModel, ValidationError
from tqdm import tqdm

from ctlib.devices import available
from ctlib.files import atomic_write
from ctlib.launch.preflight import Training
from ctlib.records import provenance
from ctlib.study.watching import look
from ctlib.training.folder import RunFolder
from ctlib.training.loop import Trainer

SECONDS = 60.0


class Flight(BaseModel):
    """``pilot.json``."""

    format: int = 1
    hardware: str
    steps: int
    seconds_per_step: float
    peak_bytes: int  # of the card, or else of the process
    waiting_share: float  # of the time, for data


def folder_of(training: Training, out: Path) -> Path:
    return out / "pilot" / training.kind


def flown(training: Training, out: Path) -> Flight | None:
    try:
        return Flight.model_validate_json((folder_of(training, out) / "pilot.json").read_bytes())
    except (OSError, ValidationError):
        return None


def fly(training: Training, out: Path) -> Flight:
    """On one card, however many ranks the run will have. Nothing of it goes into the cache."""
    spec, device = training.spec.but(snapshot_steps=()), available(training.device)
    folder, process, peak = folder_of(training, out), psutil.Process(), 0
    folder.mkdir(parents=True, exist_ok=True)

    def on_log() -> None:
        nonlocal peak
        peak = max(peak, process.memory_info().rss)

    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        checkpoint = Path(scratch, "run.pt")
        warm_up = spec.but(steps=1)
        trainer = Trainer(
            warm_up, spec.load_data(), checkpoint, device, micro_batch=training.micro_batch
        )
        if on_card := trainer.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
        trainer.train(partial(tqdm, disable=True))
        before, trainer.spec = (
            (trainer.seconds, trainer.batches.waited),
            spec.but(steps=spec.steps + 1),
        )
        timer = threading.Timer(SECONDS, trainer.stop)
        timer.start()
        try:
            trainer.train(partial(tqdm, mininterval=5, file=sys.stderr), spec.title, on_log)
        finally:
            timer.cancel()
    seconds, steps = trainer.seconds - before[0], trainer.step - 1
    flight = Flight(
        hardware=provenance.hardware(device),
        steps=steps,
        seconds_per_step=seconds / steps,
        peak_bytes=torch.cuda.max_memory_allocated(device) if on_card else peak,
        waiting_share=(trainer.batches.waited - before[1]) / seconds,
    )
    look(trainer, RunFolder(folder))
    with atomic_write(folder / "pilot.json") as file:
        file.write(json.dumps(flight.model_dump(), indent=1).encode())
    return flight
