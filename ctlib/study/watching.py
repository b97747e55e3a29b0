"""What a run shows while it trains: its state, its log, sample grids and a rough score."""

import re
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ctlib.errors import Caution
from ctlib.files import digest, plain_name
from ctlib.metrics.distances import frechet_distance
from ctlib.metrics.features import Extractor
from ctlib.metrics.toy import sliced_wasserstein
from ctlib.records import progress
from ctlib.training.folder import RunFolder
from ctlib.training.loop import Trainer
from ctlib.training.spec import RunSpec
from ctlib.training.stopping import Stopped

NOTE_SECONDS, LOOK_SECONDS = 2.0, 60.0
LOOKING_SHARE = 0.02  # of the time, at most
SCORED, PIXELS = 500, 8


def title(spec: RunSpec) -> str:
    return f"{spec.title}, {plain_name(spec.dataset)}, seed {spec.seed}"


def folder_of(output_dir: Path, spec: RunSpec) -> Path:
    name = re.sub(r"[^a-z0-9.]+", "-", title(spec).lower())[:80].strip("-.")
    key = digest([spec.settings(), spec.dataset, spec.columns])[:6]
    return output_dir / "progress" / f"{name}-{key}"


def announce(output_dir: Path, runs: Iterable[tuple[Path, RunSpec]]) -> None:
    progress.announce(output_dir, {at: {"run": title(s), "steps": s.steps} for at, s in runs})


@contextmanager
def failures_noted(folder: Path | None) -> Iterator[None]:
    try:
        yield
    except (Stopped, KeyboardInterrupt):
        if folder:
            progress.note(folder, state="waiting")
        raise
    except Exception as error:
        if folder:
            line = " ".join(str(error).split()) or type(error).__name__
            progress.note(folder, state="failed", error=line)
        raise


@contextmanager
def watched(trainer: Trainer, folder: Path | None) -> Iterator[Callable[[], None]]:
    """Gives the trainer's ``on_log``."""
    if folder is None or not trainer.ranks.writes:
        yield lambda: None
        return
    files, note_at, look_at = RunFolder(folder), 0.0, time.monotonic() + LOOK_SECONDS
    logged, noted = files.cut_log(trainer.step), deque([(0, 0.0)], maxlen=20)

    def note(state: str) -> None:
        noted.append((trainer.step, trainer.seconds))  # a shared machine's speed drifts
        steps, seconds = (now - then for now, then in zip(noted[-1], noted[0], strict=True))
        speed = seconds / steps if steps else None
        progress.note(folder, state=state, step=trainer.step, seconds_per_step=speed, error=None)

    def on_log() -> None:
        nonlocal logged, note_at, look_at
        entries, now = [own for own in trainer.history if own["step"] > logged], time.monotonic()
        if entries and (now > look_at or trainer.step == trainer.spec.steps):
            entries[-1] = entries[-1] | (score := look(trainer, files))
            progress.note(folder, score=score)
            look_at = now + max(LOOK_SECONDS, (time.monotonic() - now) / LOOKING_SHARE)
        for entry in entries:
            files.append_log(entry)
        if now > note_at:
            note("running")
            note_at = now + NOTE_SECONDS
        logged = trainer.step

    on_log()  # it may have been trained for another folder
    try:
        yield on_log
    finally:
        note("finished" if trainer.step == trainer.spec.steps else "waiting")


def look(trainer: Trainer, files: RunFolder) -> dict[str, float]:
    """Save a grid of images, and return a score that needs no network."""
    data, images = trainer.data, trainer.spec.on_images
    count = SCORED if not images or data.items.shape[-1] <= 64 else 64
    real, fake = data.sample(count), trainer.restored_sample(count)
    if not images:
        distance = sliced_wasserstein(data.standardise(real), data.standardise(fake))
        return {"sliced_wasserstein": distance}
    columns = 8 if fake.shape[-1] <= 128 else 2
    files.save_grid(trainer.step, fake[: columns**2], columns)
    features = Extractor("pixels", None, PIXELS, "cpu").of_pixels
    if len(real) < 2:
        return {}
    with warnings.catch_warnings(action="ignore", category=Caution):  # of so few samples
        return {"coarse_frechet_distance": frechet_distance(features(real), features(fake))}
