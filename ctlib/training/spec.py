"""The specification of one training run."""

import math
from typing import Any

from ctlib.data.dataset import Dataset
from ctlib.data.digits import load_digits
from ctlib.data.points import load_points, load_toy
from ctlib.data.toy import MIXTURES, TOYS_2D
from ctlib.models.backbones import IMAGE_BACKBONES, BackboneName
from ctlib.objectives.base import Recipe

FINAL_RATE = 0.01


class RunSpec(Recipe):
    """Everything that decides a run's result.

    Stored runs leave out the fields that were added after them, so a new field needs a default
    that keeps the old behaviour, and no default may change.
    """

    dataset: str
    columns: str | None = None
    points: int = 2000
    rare_weight: float | None = None
    label: str = ""  # what figures call the run; it decides nothing
    objective: str = "ct"
    backbone: BackboneName = "mlp"
    features: int = 10
    theta: float = 0.0
    seed: int = 0
    steps: int
    batch_size: int = 100
    steps_per_batch: int = 1
    decay_steps: int = 0
    epoch_decay: float = 1.0
    freeze_step: int | None = None  # from here on, only the generator learns
    log_every: int = 100
    snapshot_steps: tuple[int, ...] = ()
    snapshot_size: int = 0

    def load_data(self) -> Dataset:
        if self.backbone in IMAGE_BACKBONES:
            return load_digits(self.dataset)
        if self.dataset in (*MIXTURES, *TOYS_2D):
            return load_toy(self.dataset, self.points, self.rare_weight)
        return load_points(self.dataset, self.columns)

    def settings(self) -> dict[str, Any]:
        """The fields that are not at their defaults, less the label and the data's location."""
        names = {"dataset", "columns", "label"}
        return self.model_dump(mode="json", exclude_defaults=True, exclude=names)

    def rate_factor(self, step: int, epoch: int) -> float:
        """Scales every rate. It ignores ``steps``, so a longer run has the same beginning."""
        progress = min(step / self.decay_steps, 1.0) if self.decay_steps else 0.0
        cosine = FINAL_RATE + (1 - FINAL_RATE) * (1 + math.cos(math.pi * progress)) / 2
        return cosine * self.epoch_decay**epoch
