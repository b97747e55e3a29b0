"""How a run of ``ctlib train`` is going: on the terminal, in its log, and in pictures."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from ctlib.display import page, plots
from ctlib.errors import warn
from ctlib.files import atomic_write
from ctlib.records import progress
from ctlib.study.measuring import image_distance, spread
from ctlib.study.parameters import Parameters
from ctlib.training.folder import RunFolder
from ctlib.training.loop import Trainer

GRID_COLUMNS = 8
COLLAPSED = 0.2  # of the data's spread
SETTLED_STEPS, NEAR_CHANCE = 500, 0.002  # healthy discriminators have come within 0.004
FRAMES, FRAME_SIDE = 40, 512  # of the animation, at most


@dataclass
class Reporter:
    p: Parameters
    trainer: Trainer
    folder: RunFolder
    board: Any
    say: Callable[[str], None]
    _bar: tqdm | None = None

    def bar(self, **options: Any) -> tqdm:
        self._bar = tqdm(mininterval=1, unit=options.pop("unit", "step"), **options)
        return self._bar

    def on_log(self) -> None:
        p, trainer, folder = self.p, self.trainer, self.folder
        step, entry = trainer.step, dict(trainer.history[-1])
        before = trainer.history[-2]["step"] if len(trainer.history) > 1 else 0

        def due(every: int) -> bool:
            return bool(every) and (step // every > before // every or step == trainer.spec.steps)

        if due(p.grid_every):
            grid = trainer.restored_sample(GRID_COLUMNS**2)
            folder.save_grid(step, grid, GRID_COLUMNS)
            if step >= SETTLED_STEPS and spread(grid, trainer.data.sample(len(grid))) < COLLAPSED:
                warn(f"at step {step:,} the samples are nearly one picture: lower encoder_rate")
        if scored := due(p.evaluate_every) and (step == trainer.spec.steps or not trainer.stopping):
            distance = image_distance(trainer.restored_sample(p.samples), trainer.data, p)
            entry[f"{p.extractor}/frechet_distance"] = distance
        folder.append_log(entry | {"seconds": round(trainer.seconds, 1)})
        progress.note(folder.path, state="running")
        for name in entry.keys() - {"step"} if self.board else ():
            self.board.add_scalar(name, entry[name], step)
        shown = ", ".join(f"{name} {value:.4g}" for name, value in progress.watched(entry).items())
        if self._bar is not None:
            self._bar.set_postfix_str(shown.partition(",")[0], refresh=False)
        if scored:
            with tqdm.external_write_mode():
                self.say(f"Step {step:,}: {shown}")
            self.draw()

    def at_chance(self) -> bool:
        """Whether the discriminator has only guessed, through all the latest steps."""
        chance, step = self.trainer.objective.chance, self.trainer.step
        latest = [entry for entry in self.trainer.history if entry["step"] > step - SETTLED_STEPS]
        losses = [entry["critic_loss"] for entry in latest if "critic_loss" in entry]
        if not (chance and losses and step >= SETTLED_STEPS):
            return False
        return bool(np.mean(losses) > chance - NEAR_CHANCE)

    def draw(self) -> None:
        """A plot of the loss and the score, and an animation of the grids."""
        curves: dict[str, dict[int, float]] = {}
        for entry in progress.read_log(self.folder.log):
            for name, value in progress.watched(entry).items():
                curves.setdefault(name, {})[entry["step"]] = value
        if curves:
            figure, axes = plots.panels(len(curves))
            for ax, (name, curve) in zip(axes, curves.items(), strict=True):
                ax.plot(list(curve), list(curve.values()), color=plots.FAKE, marker=".")
                ax.set(xlabel="step", ylabel=name.replace("_", " "))
            with atomic_write(self.folder.path / "training.png") as file:
                file.write(page.render(figure))
        if grids := sorted(self.folder.path.glob("grids/step-*.png")):
            chosen = np.unique(np.linspace(0, len(grids) - 1, FRAMES).round().astype(int))
            first, *others = (_frame(grids[index]) for index in chosen)
            with atomic_write(self.folder.path / "training.gif") as file:
                first.save(file, "gif", save_all=True, append_images=others, duration=400, loop=0)


def _frame(file: Path) -> Image.Image:
    with Image.open(file) as grid:
        grid.thumbnail((FRAME_SIDE, FRAME_SIDE))
        return grid.convert("RGB")


@contextmanager
def tensorboard(out: Path, step: int) -> Iterator[Any]:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        yield None
        return
    with SummaryWriter(out / "tensorboard", purge_step=step + 1) as writer:
        yield writer
