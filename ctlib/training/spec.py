"""The specification of one training run."""

import math
from typing import Any, Literal

from ctlib.data.dataset import Dataset
from ctlib.data.digits import load_digits
from ctlib.data.images import load_images
from ctlib.data.points import load_points, load_toy
from ctlib.data.prepared import STACKS, prepare, stacked
from ctlib.data.toy import MIXTURES, TOYS_2D
from ctlib.models.backbones import IMAGE_BACKBONES, Backbone, BackboneName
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
    size: int | None = None  # of images from any source; without it, an image backbone reads MNIST
    channels: int = 3
    crop: int | None = None
    value_range: tuple[float, float] | None = None
    stacked: bool = False
    stacks: int = STACKS
    label: str = ""  # what figures call the run; it decides nothing
    objective: str = "ct"
    backbone: BackboneName = "mlp"
    features: int = 10
    width: float = 1.0
    even_start: bool = False
    xavier_start: bool = False
    theta: float = 0.0
    seed: int = 0
    steps: int
    batch_size: int = 100
    steps_per_batch: int = 1
    decay_steps: int = 0
    decay: Literal["cosine", "linear"] = "cosine"
    epoch_decay: float = 1.0
    freeze_step: int | None = None  # from here on, only the generator learns
    half_life: int = 0  # steps after which weights count half in the averaged generator; 0 for none
    log_every: int = 100
    snapshot_steps: tuple[int, ...] = ()
    snapshot_size: int = 0

    @property
    def on_images(self) -> bool:
        return self.backbone in IMAGE_BACKBONES

    @property
    def title(self) -> str:
        return self.label or f"rho {self.rho:g}, batch {self.batch_size}"

    def load_data(self) -> Dataset:
        if self.stacked:
            return stacked(load_digits(self.dataset), self.stacks)
        if self.size:
            shape = (self.size, self.channels, self.crop)
            return prepare(load_images(self.dataset, *shape, value_range=self.value_range))
        if self.on_images:
            return load_digits(self.dataset)
        if self.dataset in (*MIXTURES, *TOYS_2D):
            return load_toy(self.dataset, self.points, self.rare_weight)
        return load_points(self.dataset, self.columns)

    def networks(self, shape: tuple[int, ...]) -> Backbone:
        names = {"features", "slope", "theta", "width", "even_start", "xavier_start"}
        return Backbone(self.backbone, shape, **self.model_dump(include=names))

    def settings(self) -> dict[str, Any]:
        """The fields that are not at their defaults, less the label and the data's location."""
        names = {"dataset", "columns", "label"}
        return self.model_dump(mode="json", exclude_defaults=True, exclude=names)

    def rate_factor(self, step: int, epoch: int) -> float:
        """Scales every rate. It ignores ``steps``, so a longer run has the same beginning."""
        progress = min(step / self.decay_steps, 1.0) if self.decay_steps else 0.0
        cosine = FINAL_RATE + (1 - FINAL_RATE) * (1 + math.cos(math.pi * progress)) / 2
        return (cosine if self.decay == "cosine" else 1 - progress) * self.epoch_decay**epoch
