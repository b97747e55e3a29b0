"""What ``ctlib train`` and the notebooks that train on images share."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from ctlib.files import plain_name
from ctlib.models.backbones import MAX_WIDTH, ImageBackboneName, check_image_backbone
from ctlib.suite.claims import Claim, span
from ctlib.suite.image_methods import ALIASES, IMAGE_METHODS, PAPER_STEPS, image_recipe
from ctlib.suite.measuring import DataParameters, MeasuringParameters
from ctlib.suite.parameters import (
    Beta,
    LogVariance,
    MethodParameters,
    Preset,
    RankParameters,
    Rate,
    Steps,
)
from ctlib.suite.runs import Measure, Run
from ctlib.suite.study import Study
from ctlib.training.spec import RunSpec

_EMBEDDED = {"dataset": "photos", "extractor": "pixels", "resolution": 8, "batch_size": 32}
_REAL = {"dataset": "cifar10", "extractor": "dinov2", "batch_size": None, "precision": "auto"}
NATURAL_PRESETS: dict[Preset, dict[str, Any]] = {
    "smoke": _EMBEDDED | {"steps": 2, "width": 1 / 32, "samples": 32},
    "quick": _EMBEDDED | {"steps": 150, "width": 1 / 8, "samples": 300},
    "cpu": _REAL | {"steps": 4000, "width": 1 / 4, "samples": 2000, "resolution": 112},
    "gpu": _REAL | {"steps": 50_000, "width": 1, "samples": 10_000},
    "paper": {"dataset": "cifar10", "extractor": "inception", "steps": None}
    | {"width": 1, "samples": 50_000, "batch_size": None},
}
SHAPE = {"dataset", "size", "channels", "crop", "value_range", "backbone", "width", "precision"}
TUNING = {"learning_rate", "encoder_rate", "decay_steps", "half_life", "beta1", "beta2", "kernel"}
CT_TUNING = {"rho", "features", "navigator", "navigator_rate", "log_variance", "encoder_interval"}
CT_TUNING |= {"loss_floor"}
STYLE_TUNING = {"r1", "path_length", "mixing"}
AVERAGED_IMAGES = 10_000  # the half-life of StyleGAN2's averaged generator


class ImageParameters(MethodParameters, DataParameters, RankParameters):
    """A setting that is left at None comes from each method's own recipe."""

    steps: Steps | None = Field(ge=1)  # type: ignore[assignment]
    batch_size: int | None = Field(ge=4, le=4096)  # type: ignore[assignment]
    backbone: ImageBackboneName | None = None
    width: float = Field(gt=0, le=MAX_WIDTH)
    learning_rate: Rate | None = None
    encoder_rate: float | None = Field(None, ge=0, le=1e6)
    encoder_interval: int | None = Field(None, ge=1)
    loss_floor: float | None = Field(None, ge=0, lt=4)
    features: int | None = Field(None, ge=2, le=4096)
    navigator: Literal["gaussian", "mlp"] | None = None
    navigator_rate: float | None = Field(None, ge=0, le=1e6)
    log_variance: LogVariance | None = None
    decay_steps: Steps | None = Field(None, ge=0)
    half_life: Steps | None = Field(None, ge=0)
    beta1: Beta | None = None
    beta2: Beta | None = None

    aliases: ClassVar = ALIASES
    digits: ClassVar[bool] = False  # which of our short recipes apply

    def spec(self, method: str, seed: int, **own: Any) -> RunSpec:
        """The run of one method. ``own`` overrides its recipe and these parameters."""
        uses_ct = IMAGE_METHODS[method].uses_ct
        fields = image_recipe(method, self.preset, self.steps or PAPER_STEPS, self.digits)
        names = SHAPE | TUNING | {"steps", "batch_size"} | (CT_TUNING if uses_ct else set())
        if IMAGE_METHODS[method].is_stylegan2:
            names = (names | STYLE_TUNING) - {"backbone"}
            fields["half_life"] = max(
                AVERAGED_IMAGES // (self.batch_size or fields["batch_size"]), 1
            )
        chosen = self.model_dump(include=names, exclude_none=True) | own
        if self.preset in ("gpu", "paper"):
            if method in ("mmd", "mmd_ct") and chosen.get("size", 32) > 32:
                fields["backbone"] = "resnet"  # the paper has its CNN on CIFAR-10 alone
            fields["xavier_start"] = (fields | chosen)["backbone"] == "resnet"
        fields |= chosen
        check_image_backbone(fields["backbone"], fields.get("size", 32))
        return RunSpec(**fields, seed=seed)


class NaturalParameters(ImageParameters, MeasuringParameters):
    """For images from any source."""

    size: int = 32
    channels: Literal[1, 3] = 3
    crop: int | None = Field(None, ge=1)
    value_range: tuple[float, float] | None = None

    @classmethod
    def preset_values(cls, preset: Preset, dataset: str | None) -> dict[str, Any]:
        """The paper has CelebA and LSUN at 64 pixels, and they go by their files' names."""
        larger = re.search("celeba|lsun|lmdb", plain_name(str(dataset or "cifar10")).lower())
        return NATURAL_PRESETS[preset] | (
            {"size": 64} if larger and preset in ("gpu", "paper") else {}
        )

    @field_validator("channels", "value_range", mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return re.findall(r"[^\s,()\[\]]+", value) if "," in value else int(value)


class StyleParameters(NaturalParameters):
    """Adds the weights of StyleGAN2's two penalties, and its chance of mixing styles."""

    r1: float | None = Field(None, ge=0, le=1e6)
    path_length: float | None = Field(None, ge=0, le=1e6)
    mixing: float | None = Field(None, ge=0, le=1)


Q = TypeVar("Q", bound=ImageParameters)


class ImageStudy(Study[Q]):
    kept_samples = 32

    def arms(self, parameters: Q) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each method to train, and what the study sets for it."""
        raise NotImplementedError

    def plan(self, parameters: Q) -> list[RunSpec]:
        arms = list(self.arms(parameters))
        return [parameters.spec(name, s, **own) for s in parameters.seeds for name, own in arms]

    def measurement(self, parameters: Q) -> tuple[Measure, int]:
        return parameters.measure, parameters.samples


def by_label(runs: list[Run], metric: str) -> dict[str, NDArray[np.float64]]:
    """Each arm's values, one for each seed."""
    labels = dict.fromkeys(run.spec.label for run in runs)
    return {k: np.array([r.metrics[metric] for r in runs if r.spec.label == k]) for k in labels}


def lowest(claim: Claim, p: ImageParameters, runs: list[Run], winner: str, *rivals: str) -> Claim:
    """Judge whether ``winner`` has a lower Frechet distance than each rival."""
    found = by_label(runs, "frechet_distance")
    if not {winner, *rivals} <= found.keys():
        return claim
    passes = found[winner] < np.min([found[rival] for rival in rivals], axis=0)
    evidence = "; ".join(f"{name}: {span(found[name], '.4g')}" for name in (winner, *rivals))
    return verdict(claim, p, passes, evidence)


def verdict(claim: Claim, p: ImageParameters, passes: Any, evidence: str) -> Claim:
    """Embedded data only stand in, and a run cut short of its preset can only confirm."""
    if p.preset in ("smoke", "quick") or p.rho != 0.5:
        return claim.judge([], f"{evidence}; at preset {p.preset}, rho {p.rho:g}")
    usual = p.preset_values(p.preset, p.dataset)["steps"] or PAPER_STEPS
    short = (p.steps or usual) < usual and not all(passes)
    return claim.judge([bool(passed) for passed in passes], evidence, short)
