"""Runs on images, as ``ctlib train`` and the notebooks plan them."""

import re
from typing import Any, Literal

from ctlib.files import plain_name
from ctlib.models.backbones import ImageBackboneName, check_image_backbone
from ctlib.study.methods import IMAGE_METHODS, Method
from ctlib.study.parameters import Parameters, between, checked
from ctlib.training.spec import RunSpec

PAPER_STEPS = 5 * (500 * 50_000 // 256)  # five on each batch of 500 CIFAR-10 epochs
AVERAGED_IMAGES = 10_000  # the half-life of StyleGAN2's averaged generator
ALIASES = {"gan": "dcgan", "mmd_gan": "mmd", "adversarial_ct": "ct", "hinge": "sngan"}
ACCEPTS = {
    "batch_size": between(4, 4096),
    "backbone": ImageBackboneName,
    "navigator": Literal["gaussian", "mlp"],
}
FOR_PLAIN_CT = {"features", "encoder_interval", "loss_floor"}
FOR_PLAIN_CT |= {"navigator", "navigator_rate", "log_variance"}
FOR_DEBIASED_CT = {"temperature", "debias", "gan_weight"}
FOR_CT = {"rho"} | FOR_PLAIN_CT | FOR_DEBIASED_CT
FOR_STYLEGAN2 = {"r1", "path_length", "mixing"}


def _published_size(dataset: str) -> int:
    """The paper has CelebA and LSUN at 64 pixels, and they go by their files' names."""
    return 64 if re.search("celeba|lsun|lmdb", plain_name(dataset).lower()) else 32


_EMBEDDED = {"dataset": "photos", "extractor": "pixels", "resolution": 8, "batch_size": 32}
_EMBEDDED |= {"pretrained": False}  # so that nothing is downloaded
_REAL = {"dataset": "cifar10", "extractor": "dinov2", "precision": "auto"}
_FULL = {"width": 1, "size": _published_size}
PHOTO_PRESETS: dict[str, dict[str, Any]] = {
    "all": {"rho": 0.5, "size": 32, "channels": 3, "precision": "float32"},
    "smoke": _EMBEDDED | {"steps": 2, "width": 1 / 32, "samples": 32},
    "quick": _EMBEDDED | {"steps": 150, "width": 1 / 8, "samples": 300},
    "cpu": _REAL | {"steps": 4000, "width": 1 / 4, "samples": 2000, "resolution": 112},
    "gpu": _REAL | _FULL | {"steps": 50_000, "samples": 10_000},
    "paper": _FULL | {"dataset": "cifar10", "extractor": "inception", "samples": 50_000},
}


def photo_presets(**changes: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The presets of ``ctlib train``, with these changes to each."""
    return {name: values | changes.get(name, {}) for name, values in PHOTO_PRESETS.items()}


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


def not_for(method: Method) -> set[str]:
    """The settings that mean nothing to this method."""
    if method.in_frozen_encoder:
        return FOR_PLAIN_CT | {"gan_weight"} if method.uses_ct else FOR_CT
    unread = FOR_PLAIN_CT if "debiased" in method.objective else FOR_DEBIASED_CT
    return {"pretrained"} | (unread if method.uses_ct else FOR_CT)


def image_run(p: Parameters, method: str | Method, **own: Any) -> RunSpec:
    """A run on images: the method's recipe, then the parameters that apply, then ``own``."""
    method = IMAGE_METHODS[method] if isinstance(method, str) else method
    fields = image_recipe(method, p.preset, p.steps or PAPER_STEPS, own.get("stacked", False))
    foreign = {"objective"} | not_for(method)
    foreign |= {"backbone"} if method.is_stylegan2 else FOR_STYLEGAN2
    given = {name: value for name, value in p.settings.items() if name not in foreign} | own
    if method.is_stylegan2:
        fields["half_life"] = max(AVERAGED_IMAGES // (p.batch_size or fields["batch_size"]), 1)
    if p.preset in ("gpu", "paper"):
        if method.objective in ("mmd", "mmd_ct") and given.get("size", 32) > 32:
            fields["backbone"] = "resnet"  # the paper has its CNN on CIFAR-10 alone
        fields["xavier_start"] = (fields | given)["backbone"] == "resnet"
    fields |= given
    check_image_backbone(fields["backbone"], fields.get("size", 32))
    return checked(RunSpec, fields)
