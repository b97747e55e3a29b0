"""The specification of one training run."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from ctlib.data.dataset import Dataset
from ctlib.data.digits import load_digits
from ctlib.data.images import load_images
from ctlib.data.points import load_points, load_toy
from ctlib.data.prepared import STACKS, prepare, stacked
from ctlib.data.toy import MIXTURES, TOYS_2D
from ctlib.models.backbones import IMAGE_BACKBONES, MAX_WIDTH, Backbone, BackboneName
from ctlib.objectives.base import Recipe

FINAL_RATE = 0.01
Steps = Annotated[int, Field(ge=0, le=10**8)]


class RunSpec(Recipe):
    """Everything that decides a run's result. Each setting's type, range and help stand here.

    Stored runs leave out the fields that were added after them, so a new field needs a default
    that keeps the old behaviour, and no default may change.
    """

    dataset: str
    """the name of a data set, or a path"""
    columns: str | None = None
    """two columns of a wider file, by name or number: height,weight or 2,3"""
    points: int = Field(2000, ge=2, le=10**6)
    """size of a toy data set"""
    rare_weight: float | None = Field(None, gt=0, lt=1)
    """weight of a mixture's first mode"""
    size: PositiveInt | None = None
    """pixels that images are read at; without it, an image backbone reads MNIST"""
    channels: Literal[1, 3] = 3
    """3 for colour, 1 for grey"""
    crop: PositiveInt | None = None
    """side of the central square kept of each image; unset, the shorter side"""
    value_range: tuple[float, float] | None = None
    """the values of black and white, such as -1,1"""
    stacked: bool = False
    """put three random digits in each image"""
    stacks: PositiveInt = STACKS
    """size of the stacked set"""
    label: str = ""
    """what figures call the run; it decides nothing"""
    objective: str = "ct"
    """what is descended"""
    backbone: BackboneName = "mlp"
    """the networks: mlp or deep_mlp; for images dcgan, resnet, stylegan2 or small_dcgan"""
    features: int = Field(10, ge=2, le=4096)
    """length of the output of CT's encoder"""
    width: float = Field(1.0, gt=0, le=MAX_WIDTH)
    """factor on the networks' channels; 1 is the paper's"""
    even_start: bool = False
    """start with orthogonal weights, and deconvolutions that enlarge smoothly"""
    xavier_start: bool = False
    """start a ResNet from Xavier's uniform weights"""
    theta: float = Field(0.0, ge=-10, le=10)
    """the scale generator's starting log variance, -10 to 10"""
    seed: int = Field(0, ge=0)
    """fixes everything that is random"""
    steps: int = Field(ge=1, le=10**8)
    """training steps in each run"""
    batch_size: int = Field(100, ge=1, le=5000)
    """points or images on each side of a mini-batch"""
    steps_per_batch: PositiveInt = 1
    """generator steps on each batch of data"""
    decay_steps: Steps = 0
    """steps over which the rates fall; 0 holds them"""
    decay: Literal["cosine", "linear"] = "cosine"
    """how they fall: along a cosine to 1%, or in a line to 0"""
    epoch_decay: float = Field(1.0, gt=0, le=1)
    """factor on the rates after each epoch; 1 holds them"""
    freeze_step: NonNegativeInt | None = None
    """from this step on, only the generator learns"""
    half_life: Steps = 0
    """steps after which weights count half in the averaged generator; 0 for none"""
    log_every: PositiveInt = 100
    """steps per entry of the history"""
    snapshot_steps: tuple[int, ...] = ()
    """steps at which samples are kept"""
    snapshot_size: NonNegativeInt = 0
    """how many are kept each time"""

    def but(self, **fields: Any) -> "RunSpec":
        """A copy with other values, which are checked."""
        return RunSpec(**dict(self) | fields)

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
