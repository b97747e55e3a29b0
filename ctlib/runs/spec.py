"""The specification of one run: the settings of its data, networks, loop and method."""

import math
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PositiveInt,
    field_serializer,
)
from pydantic_core import to_jsonable_python
from torch import Tensor

from ctlib.data.dataset import Dataset
from ctlib.data.digits import load_digits
from ctlib.data.images import load_images
from ctlib.data.points import load_points, load_toy
from ctlib.data.prepared import STACKS, prepare, stacked
from ctlib.data.toy import MIXTURES, TOYS_2D
from ctlib.errors import UserError
from ctlib.models.backbones import BACKBONES, MAX_WIDTH, Backbone
from ctlib.models.mlp import Generator
from ctlib.models.pretrained import ResNet18
from ctlib.objectives import OBJECTIVES
from ctlib.objectives.base import Batch, Objective
from ctlib.objectives.distances import Sinkhorn, samples_loss
from ctlib.settings import Declared, Share, checked, unknown_name
from ctlib.training.settings import LoopSettings
from ctlib.training.split_batch import Ranks, SplitBatch

IN_NOTEBOOK = "notebook:"  # begins the name of an objective that is not ctlib's
DIVISION = {"gpus", "micro_batch"}


class OfFunction(Objective):
    """The generator descends a function of the two batches, which keep their shapes."""

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        return batch.real, self.generator(batch.noise)


class DataSettings(Declared):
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
    classes: bool = False
    """learn the data's labels, so that a class can be asked for"""
    stacked: bool = False
    """put three random digits in each image"""
    stacks: PositiveInt = STACKS
    """size of the stacked set"""


class NetworkSettings(Declared):
    backbone: Literal[*BACKBONES] = "mlp"  # type: ignore[valid-type]
    """the networks: mlp or deep_mlp; for images dcgan, resnet, stylegan2 or small_dcgan"""
    width: float = Field(1.0, gt=0, le=MAX_WIDTH)
    """factor on the networks' channels; 1 is the paper's"""
    slope: Share = 0.1
    """slope of the leaky ReLUs"""
    even_start: bool = False
    """start with orthogonal weights, and deconvolutions that enlarge smoothly"""
    xavier_start: bool = False
    """start a ResNet from Xavier's uniform weights"""
    theta: float = Field(0.0, ge=-10, le=10)
    """the scale generator's starting log variance, -10 to 10"""


class BatchSettings(Declared):
    batch_size: int = Field(100, ge=1, le=5000)
    """points or images on each side of a mini-batch"""
    flip: bool = False
    """mirror half the images from left to right"""
    gpus: int = Field(1, ge=1, le=4096)
    """ranks that share an image run: one for each GPU, or processes on a CPU"""


class RunSpec(LoopSettings, BatchSettings, NetworkSettings, DataSettings):
    """The settings that one run reads. Those of its method are attributes too.

    Args:
        recipe: Settings of which the run takes those that it reads.
        given: Settings that win over those, and that it must read. ``objective`` is a name, a
            function of ``real`` and ``fake``, or a subclass of :class:`Objective`. ``generator``
            is a function that makes one from a :class:`~ctlib.models.Backbone`.
    """

    model_config = ConfigDict(extra="allow")

    label: str = ""
    """what figures call the run; it decides nothing"""
    objective: str = "ct"
    """the method's loss"""
    loss: Callable[..., Any] | None = Field(None, exclude=True)  # an objective that is not ctlib's
    generator: Callable[[Backbone], Generator] | str | None = None  # a file holds only its name

    @field_serializer("generator")
    def _name_of(self, generator: Any) -> Any:
        return IN_NOTEBOOK + generator.__name__ if callable(generator) else generator

    def __init__(self, recipe: Mapping[str, Any] = {}, /, **given: Any) -> None:
        fields = {**recipe, **given}
        if callable(loss := fields.get("objective")):
            if not hasattr(loss, "__name__"):
                raise UserError(f"a {type(loss).__name__} is no method: call it from a function")
            fields |= {"objective": IN_NOTEBOOK + loss.__name__, "loss": loss}
        if not isinstance(own := fields.get("generator"), FunctionType | type | str | None):
            raise UserError(f"generator is a {type(own).__name__}: give a function that makes it")
        shared = {name: fields.pop(name) for name in RunSpec.model_fields if name in fields}
        if kind := _kind(shared.get("objective", "ct"), shared.get("loss")):
            declared = kind.Settings.model_fields
            for name in fields.keys() - declared.keys() - SETTINGS.keys():
                raise unknown_name("setting", name, [*SETTINGS, *declared])
            method = checked(kind.Settings, {k: v for k, v in fields.items() if k in declared})
            unread = method.unread()
            fields = {name: value for name, value in method if name not in unread}
        checked(super().__init__, shared | fields)
        unread = self.unread()
        for name in sorted(given.keys() - (shared | fields).keys() | given.keys() & unread):
            raise UserError(f"{name} means nothing to this run of {self.title}: leave it out")
        vars(self).update({name: RunSpec.model_fields[name].default for name in unread})

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def unread(self) -> set[str]:
        images, toy = self.on_images, self.dataset in (*MIXTURES, *TOYS_2D)
        pictures = images and bool(self.size) and not self.stacked
        reads, critic = BACKBONES[self.backbone].reads, hasattr(self, "same_noise")
        read = {
            "columns": not images and not toy,
            "points": not images and toy,
            "rare_weight": not images and self.dataset in MIXTURES,
            "size": images and not self.stacked,
            **dict.fromkeys(("channels", "crop", "value_range"), pictures),
            **dict.fromkeys(("stacked", "width", "even_start", "flip", *DIVISION), images),
            "classes": pictures
            and getattr(_kind(self.objective, self.loss), "takes_classes", True),
            "stacks": self.stacked,
            "slope": ("slope" in reads and (critic or not images))
            or hasattr(self, "navigator_width"),
            "xavier_start": "xavier_start" in reads,
            "theta": "theta" in reads,
            "generator": self.generator is not None,
            "decay": self.decay_steps > 0,
        }
        return {name for name, is_read in read.items() if not is_read}

    def values(self) -> dict[str, Any]:
        """All that the run reads."""
        return self.model_dump(mode="json", exclude=self.unread())

    def settings(self) -> dict[str, Any]:
        """Those that are not at their defaults, less the label and the data's location."""
        # Only StyleGAN2's networks, in groups of four, meet a divided batch as they do a whole one.
        parts = SplitBatch(self.batch_size, Ranks(count=self.gpus), self.micro_batch).sizes()
        whole = len(parts) == 1 or (self.backbone == "stylegan2" and math.gcd(*parts) % 4 == 0)
        idle = {"dataset", "columns", "label", *(DIVISION if whole else ())}
        found = self.values().items()
        return {name: v for name, v in found if name not in idle and v != DEFAULTS.get(name, ...)}

    def differences(self, stored: Mapping[str, Any]) -> list[str]:
        """Where these settings differ from those that a checkpoint holds."""
        known = {"dataset": self.dataset} | ({"loss": self.loss} if self.loss else {})
        then, now = RunSpec({**stored, **known}).settings(), self.settings()
        return [name for name in then | now if then.get(name) != now.get(name)]

    def but(self, recipe: Mapping[str, Any] = {}, /, **given: Any) -> "RunSpec":
        """A copy with other values, which are checked."""
        before = self.values() | {"objective": self.loss or self.objective}
        before["generator"] = self.generator
        return RunSpec({**before, **recipe}, **given)

    @property
    def on_images(self) -> bool:
        return bool(BACKBONES[self.backbone].sizes)

    @property
    def title(self) -> str:
        return self.label or self.objective

    @property
    def kind(self) -> type[Objective]:
        if not (kind := _kind(self.objective, self.loss)):
            raise UserError(f"{self.objective} is not ctlib's: train it from its notebook")
        return kind

    @property
    def own(self) -> tuple[Callable[..., Any], ...]:
        """Its method and its generator, if they are not ctlib's."""
        return tuple(part for part in (self.loss, self.generator) if callable(part))

    @property
    def source(self) -> tuple[Any, ...]:
        """Runs with equal sources load the same data."""
        return self.on_images, *(getattr(self, name) for name in DataSettings.model_fields)

    def load_data(self) -> Dataset:
        if self.stacked:
            return stacked(load_digits(self.dataset), self.stacks)
        if self.size:
            shape = (self.size, self.channels, self.crop)
            images = load_images(self.dataset, *shape, value_range=self.value_range)
            return prepare(images).with_classes(images.classes) if self.classes else prepare(images)
        if self.on_images:
            return load_digits(self.dataset)
        if self.dataset in (*MIXTURES, *TOYS_2D):
            return load_toy(self.dataset, self.points, self.rare_weight)
        return load_points(self.dataset, self.columns)

    def networks(self, shape: tuple[int, ...], classes: int = 0) -> Backbone:
        settings = self.model_dump(include=NetworkSettings.model_fields.keys() - {"backbone"})
        if isinstance(self.generator, str):
            raise UserError(
                f"the generator {self.generator} is not ctlib's: use it from its notebook, "
                "where ctlib.load takes the function as generator="
            )
        settings |= {"classes": classes, "own_generator": self.generator}
        return Backbone(self.backbone, shape, **settings)

    def require(self) -> None:
        """Raise if a package or a download is missing."""
        if getattr(self, "pretrained", False):
            ResNet18()
        if issubclass(self.kind, Sinkhorn):
            samples_loss()

    def build(self, shape: tuple[int, ...], classes: int = 0) -> Objective:
        objective = self.kind(self.networks(shape, classes), **self.model_extra or {})
        if type(objective) is OfFunction:
            vars(objective)["loss"] = self.loss
        return objective


def _kind(name: Any, loss: Any) -> type[Objective] | None:
    """None for a notebook's objective of which only the name is stored."""
    if isinstance(loss, type) and not issubclass(loss, Objective):
        raise UserError(f"{loss.__name__} is no method: derive it from ctlib.study.Objective")
    if loss:
        return loss if isinstance(loss, type) else OfFunction
    if name not in OBJECTIVES and not str(name).startswith(IN_NOTEBOOK):
        raise unknown_name("objective", str(name), OBJECTIVES)
    return OBJECTIVES.get(name)


SETTINGS = {k: v for k, v in RunSpec.model_fields.items() if k not in ("loss", "generator")}
SETTINGS |= {k: v for kind in OBJECTIVES.values() for k, v in kind.Settings.model_fields.items()}
DEFAULTS = {k: to_jsonable_python(v.default) for k, v in SETTINGS.items() if not v.is_required()}
# In a file. Earlier releases also stored settings that their run did not read.
StoredSpec = Annotated[
    RunSpec,
    BeforeValidator(lambda stored: RunSpec(stored) if isinstance(stored, dict) else stored),
    PlainSerializer(RunSpec.values),
]
