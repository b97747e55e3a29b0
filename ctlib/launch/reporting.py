"""How a run of ``ctlib train`` is going, on the terminal and in TensorBoard."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ctlib.errors import warn
from ctlib.runs.status import watched
from ctlib.runs.trainer import RunTrainer
from ctlib.study.measuring import spread

COLLAPSED = 0.2  # of the data's spread
SETTLED_STEPS, NEAR_CHANCE = 500, 0.002  # healthy discriminators have come within 0.004


@dataclass
class Reporter:
    trainer: RunTrainer
    board: Any
    say: Callable[[str], None]
    _bar: tqdm | None = None

    def bar(self, **options: Any) -> tqdm:
        self._bar = tqdm(mininterval=1, unit=options.pop("unit", "step"), **options)
        return self._bar

    def show(self, entry: dict[str, Any]) -> None:
        trainer, step = self.trainer, entry["step"]
        for name in entry.keys() - {"step", "seconds"} if self.board else ():
            self.board.add_scalar(name, entry[name], step)
        shown = ", ".join(f"{name} {value:.4g}" for name, value in watched(entry).items())
        if self._bar is not None:
            self._bar.set_postfix_str(shown.partition(",")[0], refresh=False)
        if "/" in shown:  # it has a score
            with tqdm.external_write_mode():
                self.say(f"Step {step:,}: {shown}")
        due = step % SETTLED_STEPS == 0
        if due and spread(trainer.restored_sample(64), trainer.data.sample(64)) < COLLAPSED:
            warn(f"at step {step:,} the samples are nearly one picture: lower encoder_rate")

    def at_chance(self) -> bool:
        """Whether the discriminator has only guessed, through all the latest steps."""
        chance, step = self.trainer.objective.chance, self.trainer.step
        latest = [entry for entry in self.trainer.history if entry["step"] > step - SETTLED_STEPS]
        losses = [entry["critic_loss"] for entry in latest if "critic_loss" in entry]
        if not (chance and losses and step >= SETTLED_STEPS):
            return False
        return bool(np.mean(losses) > chance - NEAR_CHANCE)


@contextmanager
def tensorboard(out: Path, step: int) -> Iterator[Any]:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        yield None
        return
    with SummaryWriter(out / "tensorboard", purge_step=step + 1) as writer:
        yield writer
