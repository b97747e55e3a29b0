"""Finding, downloading and reading the weights of the frozen encoder."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ctlib.errors import UserError
from ctlib.files import offline

RESNET18, REVISION = "timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"
LOCAL_COPY = "CTLIB_ENCODER"  # this variable names a copy of the weights


def weights_file() -> Path:
    """The local copy if one is named, and else the download, which is made once."""
    if local := os.environ.get(LOCAL_COPY):
        return Path(local).expanduser()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    file = RESNET18, "model.safetensors"
    if isinstance(kept := try_to_load_from_cache(*file, revision=REVISION), str):
        return Path(kept)
    try:
        return Path(hf_hub_download(*file, revision=REVISION, local_files_only=offline()))
    except Exception as error:  # the hub, the network and the disk each have their own
        raise UserError(
            f"could not download the encoder {RESNET18} ({type(error).__name__}): run ctlib fetch "
            f"where there is a network, or set {LOCAL_COPY} to a copy of its model.safetensors"
        ) from error


def load_weights(into: Callable[[dict[str, Any]], None]) -> None:
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    file = weights_file()
    try:
        into(load_file(file))
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise UserError(
            f"{file} is missing or holds no ResNet-18: give the model.safetensors of {RESNET18}"
        ) from error
