"""Training a run into its folder, with its log, grids, score and pictures."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from ctlib import provenance
from ctlib.display import plots
from ctlib.errors import Caution
from ctlib.files import atomic_write
from ctlib.metrics.distances import frechet_distance
from ctlib.metrics.features import Extractor
from ctlib.metrics.toy import sliced_wasserstein
from ctlib.runs import status
from ctlib.runs.folder import MEASURED_ON, RunFolder
from ctlib.runs.identity import Code
from ctlib.runs.stopping import on_signals
from ctlib.runs.trainer import RunTrainer

SCORED, PIXELS = 500, 8  # by the rough score
FRAMES, FRAME_SIDE = 40, 512  # of the animation, at most


def rough_score(trainer: RunTrainer) -> dict[str, float]:
    """One that needs no network."""
    data, images = trainer.data, trainer.spec.on_images
    may_be_slow = images and (data.items.shape[-1] > 64 or trainer.spec.generator is not None)
    count = 64 if may_be_slow else SCORED
    real, fake = data.sample(count), trainer.restored_sample(count)
    if not images:
        distance = sliced_wasserstein(data.standardise(real), data.standardise(fake))
        return {"points/sliced_wasserstein": distance}
    features = Extractor("pixels", None, PIXELS, "cpu").of_pixels
    real = np.resize(real, fake.shape)  # a set may hold a single image
    with warnings.catch_warnings(action="ignore", category=Caution):  # of so few samples
        return {"pixels/frechet_distance": frechet_distance(features(real), features(fake))}


@dataclass
class Logger:
    """Keeps a folder up to date with its trainer. The rank that writes holds the folder's lock."""

    trainer: RunTrainer
    folder: RunFolder
    grid_every: int
    evaluate_every: int
    score: Callable[[RunTrainer], dict[str, float]] = rough_score
    on_entry: Callable[[dict[str, Any]], None] = lambda _entry: None
    _scored_with: dict[str, Any] | None = None

    def train(
        self, signals: Iterable[int], bar: Callable[..., tqdm], title: str, **options: Any
    ) -> list[int]:
        """To the last step, or until one of ``signals``, which are returned, has it save."""
        trainer, folder, ranks = self.trainer, self.folder, self.trainer.ranks
        with on_signals(signals, trainer.stop) as caught:
            ranks.agree(True)  # from here on, every rank answers a signal by saving
            with status.running(folder.path, ranks.index):
                with ranks.writer_first():
                    if ranks.writes:
                        self._begin(options)
                trainer.train(bar, title, self.log)
        return caught

    def _begin(self, options: dict[str, Any]) -> None:
        trainer, spec, stored = self.trainer, self.trainer.spec, self.folder.settings()
        status.note(self.folder.path, error=None)
        self._scored_with = {key: options[key] for key in MEASURED_ON if key in options} or None
        if trainer.step < spec.steps:
            hardware = provenance.hardware(str(trainer.device), trainer.ranks.count)
            name = code.name if (code := Code.read(self.folder.path)) else ""
            made = {"code": name, "commit": provenance.commit(), "hardware": hardware}
            self.folder.describe(spec, trainer.data, options=options, made_by=made)
        else:
            earlier = {"made_by": stored.made_by} if stored else {}
            self.folder.describe(spec, trainer.data, options=options, **earlier)
        last = self.folder.cut_log(trainer.step)
        score_is_due = trainer.step == spec.steps and self.evaluate_every
        stopped_before_entry = last.get("step", 0) < trainer.step
        if stopped_before_entry or (score_is_due and last.get("scored_with") != self._scored_with):
            self.log()

    def log(self) -> None:
        trainer, step, history = self.trainer, self.trainer.step, self.trainer.history
        before, last = history[-2]["step"] if history[1:] else 0, step == trainer.spec.steps

        def due(every: int) -> bool:
            return bool(every) and (step // every > before // every or last)

        entry = history[-1] | {"seconds": round(trainer.seconds, 3)}
        if due(self.grid_every) and trainer.spec.on_images:
            save_grid(trainer, self.folder)
        if scored := due(self.evaluate_every) and (last or not trainer.stopping):
            entry |= self.score(trainer)
        how = {"scored_with": self._scored_with} if scored and self._scored_with else {}
        self.folder.append_log(entry | how)
        self.on_entry(entry)
        if trainer.spec.on_images and (scored or last or trainer.stopping):
            plot(self.folder.path)
        if trainer.spec.on_images and (last or trainer.stopping):
            animate(self.folder.path)  # too slow to repeat at every score


def save_grid(trainer: RunTrainer, folder: RunFolder) -> None:
    columns = 8 if trainer.data.items.shape[-1] <= 256 else 2
    folder.save_grid(trainer.step, trainer.restored_sample(columns**2), columns)


def plot(folder: Path) -> None:
    curves: dict[str, dict[int, float]] = {}
    for entry in status.read_log(folder):
        for name, value in status.watched(entry).items():
            curves.setdefault(name, {})[entry["step"]] = value
    if curves:
        figure, axes = plots.panels(len(curves))
        for ax, (name, curve) in zip(axes, curves.items(), strict=True):
            ax.plot(list(curve), list(curve.values()), color=plots.FAKE, marker=".")
            ax.set(xlabel="step", ylabel=name.replace("_", " "))
        with atomic_write(folder / "training.png", durable=False) as file:
            file.write(plots.render(figure))


def animate(folder: Path) -> None:
    if grids := sorted(folder.glob("grids/step-*.png")):
        chosen = np.unique(np.linspace(0, len(grids) - 1, FRAMES).round().astype(int))
        first, *others = (_frame(grids[index]) for index in chosen)
        with atomic_write(folder / "training.gif", durable=False) as file:
            first.save(file, "gif", save_all=True, append_images=others, duration=400, loop=0)


def _frame(file: Path) -> Image.Image:
    with Image.open(file) as grid:
        grid.thumbnail((FRAME_SIDE, FRAME_SIDE))
        return grid.convert("RGB")
