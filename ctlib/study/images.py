"""Runs on images, as ``ctlib train`` and the notebooks plan them."""

import re
from typing import Any, Literal

from ctlib.errors import UserError
from ctlib.files import plain_name
from ctlib.models.backbones import BACKBONES, check_image_backbone
from ctlib.runs.renamed import refuse_former
from ctlib.runs.spec import RunSpec
from ctlib.study.methods import IMAGE_METHODS, Method
from ctlib.study.parameters import Parameters, between

PAPER_STEPS = 5 * (500 * 50_000 // 256)  # five on each batch of 500 CIFAR-10 epochs
AVERAGED_IMAGES = 10_000  # the half-life of StyleGAN2's averaged generator
ACCEPTS = {
    "batch_size": between(4, 4096),
    "backbone": Literal[*(name for name, networks in BACKBONES.items() if networks.sizes)],
    "navigator": Literal["gaussian", "mlp"],
}
STYLEGAN2_MICRO_BATCH = {128: 16, 256: 8, 512: 4, 1024: 4}


def _published_size(dataset: str) -> int:
    """The paper has CelebA and LSUN at 64 pixels, and they go by their files' names."""
    return 64 if re.search("celeba|lsun|lmdb", plain_name(dataset).lower()) else 32


_EMBEDDED = {"dataset": "photos", "extractor": "pixels", "resolution": 8, "batch_size": 32}
_EMBEDDED |= {"pretrained": False}  # so that nothing is downloaded
_REAL = {"dataset": "cifar10", "extractor": "dinov2", "precision": "auto"}
_FULL = {"width": 1, "size": _published_size}
_PUBLISHED = {"dataset": "cifar10", "extractor": "inception", "samples": 50_000, "repeats": 3}
PHOTO_PRESETS: dict[str, dict[str, Any]] = {
    "all": {"rho": 0.5, "size": 32, "channels": 3, "precision": "float32"},
    "smoke": _EMBEDDED | {"steps": 2, "width": 1 / 32, "samples": 32},
    "quick": _EMBEDDED | {"steps": 150, "width": 1 / 8, "samples": 300},
    "cpu": _REAL | {"steps": 4000, "width": 1 / 4, "samples": 2000, "resolution": 112},
    "gpu": _REAL | _FULL | {"steps": 50_000, "samples": 10_000},
    "paper": _FULL | _PUBLISHED,
}


def photo_presets(**changes: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The presets of ``ctlib train``, with these changes to each."""
    return {name: values | changes.get(name, {}) for name, values in PHOTO_PRESETS.items()}


def image_method(name: str) -> Method:
    refuse_former(name, IMAGE_METHODS)
    if name not in IMAGE_METHODS:
        raise UserError(f"objective is {name!r}: it should be one of {', '.join(IMAGE_METHODS)}")
    return IMAGE_METHODS[name]


def image_recipe(method: Method, preset: str, steps: int, digits: bool) -> dict[str, Any]:
    """The fields of one method's run. Only ``paper`` goes without an averaged generator."""
    named = {"label": method.label, "objective": method.objective, "backbone": "dcgan"}
    shared = {**named, "batch_size": 64, "steps": steps, "log_every": 50}
    if preset == "paper" and method.published:
        return {**shared, **method.published}
    if preset == "gpu" and method.published:  # on no schedule, since the run is shorter
        unscheduled = {"steps": steps, "decay_steps": 0, "epoch_decay": 1.0, "half_life": 1000}
        return {**shared, **method.published, **unscheduled}
    ours = {"even_start": True, "half_life": 100, **method.short}
    on_small_networks = digits and preset not in ("gpu", "paper")
    return {**shared, **ours, **(method.digits if on_small_networks else {})}


def usual_micro_batch(spec: RunSpec) -> int | None:
    """What lets StyleGAN2 fit a GPU of 16 GB. Others keep their batch statistics whole."""
    return STYLEGAN2_MICRO_BATCH.get(spec.size or 0) if spec.backbone == "stylegan2" else None


def image_run(p: Parameters, method: str | Method, **given: Any) -> RunSpec:
    """A run on images: the method's recipe, then the parameters that it reads, then ``given``."""
    method = image_method(method) if isinstance(method, str) else method
    fields = image_recipe(method, p.preset, p.steps or PAPER_STEPS, given.get("stacked", False))
    chosen: dict[str, Any] = method.parameters(p) | {"objective": method.objective}
    if "r1" in method.declared:  # StyleGAN2's losses bring its networks
        fields["half_life"] = max(AVERAGED_IMAGES // (p.batch_size or fields["batch_size"]), 1)
        chosen["backbone"] = "stylegan2"
    if p.preset in ("gpu", "paper"):
        fields["xavier_start"] = True
        if method.objective in ("mmd", "mmd_ct") and (chosen | given).get("size", 32) > 32:
            fields["backbone"] = "resnet"  # the paper has its CNN on CIFAR-10 alone
    every = fields | chosen | given
    check_image_backbone(every["backbone"], 32 if every.get("stacked") else every.get("size") or 32)
    return RunSpec(fields | chosen, **given)
