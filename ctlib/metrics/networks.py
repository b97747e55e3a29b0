"""The networks that turn ``uint8`` images into features. No file of weights runs code."""

import io
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from ctlib.data.digits import load_digits
from ctlib.encoder_file import LOCAL_COPY
from ctlib.errors import UserError, missing_extra
from ctlib.files import cache_folder, load_tensors, not_fetched, offline
from ctlib.metrics.digit_classifier import DIGIT_FEATURES, digit_classifier, digit_network
from ctlib.models.pretrained import IMAGENET, ResNet18

DINOV2, REVISION = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"


class Network(nn.Module):
    head: nn.Module  # if it has one, it turns features into class logits


class Pixels(Network):
    def __init__(self, weights: str | None, resolution: int) -> None:
        if weights:
            raise UserError("pixels take no weights: choose other features, or leave them out")
        super().__init__()
        self.resolution = resolution

    def forward(self, images: Tensor) -> Tensor:
        side = min(self.resolution, images.shape[-1])
        return interpolate(images / 255, side, mode="area").flatten(1)


class Digits(Network):
    """Each channel is read as a digit of its own, as in Stacked-MNIST."""

    def __init__(self, weights: str | None, resolution: int) -> None:
        super().__init__()
        if weights and Path(weights).is_file():
            classifier = digit_network()
            try:
                classifier.load_state_dict(load_tensors(Path(weights)))
            except RuntimeError as error:
                raise UserError(f"{weights} is no digit classifier: give MNIST's folder") from error
        else:
            classifier = digit_classifier(load_digits(weights or "mnist5k"))
        self.body, last = classifier[:-1], classifier[-1]
        self.head = nn.Sequential(nn.Unflatten(1, (-1, DIGIT_FEATURES)), last)

    def forward(self, images: Tensor) -> Tensor:
        digits = images.flatten(0, 1)[:, None] / 255
        if digits.shape[-1] == 28:
            digits = pad(digits, (2, 2, 2, 2))
        if digits.shape[-1] != 32:
            digits = interpolate(digits, 32, mode="bilinear", antialias=True)
        return self.body(digits).reshape(len(images), -1)


class Resnet18(Network):
    """The mean of the last map of ``PerceptualCT``'s encoder: quick, but kind to that loss."""

    def __init__(self, weights: str | None, resolution: int) -> None:
        if weights:
            raise UserError(f"resnet18 takes no weights: name a local copy in {LOCAL_COPY}")
        super().__init__()
        self.encoder, self.resolution = ResNet18(), resolution

    def forward(self, images: Tensor) -> Tensor:
        colour = images.expand(-1, 3, -1, -1) / 127.5 - 1
        resized = interpolate(colour, self.resolution, mode="bilinear", antialias=True)
        return self.encoder(resized)[-1].mean(dim=(2, 3))


class Dinov2(Network):
    """The class token of the whole image, resized bicubically."""

    def __init__(self, weights: str | None, resolution: int) -> None:
        super().__init__()
        try:
            import transformers
        except ImportError:
            raise missing_extra("dinov2", "transformers") from None
        if weights and not (Path(weights) / "config.json").is_file():
            raise UserError(f"{weights} has no config.json: give a folder that holds {DINOV2}")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            loaded: Any = transformers.Dinov2Model.from_pretrained(
                weights or DINOV2,
                revision=REVISION,
                torch_dtype=torch.float32,
                use_safetensors=True,
                local_files_only=offline(),
                output_loading_info=True,
            )
        except Exception as error:  # the hub, the network and the file each have their own
            if offline() and not weights:
                raise not_fetched(DINOV2) from error
            raise UserError(
                f"could not load {weights or DINOV2} ({type(error).__name__}): "
                "give weights, a folder with its config.json and model.safetensors"
            ) from error
        self.model, self.resolution = loaded[0], resolution
        if loaded[1]["missing_keys"]:
            raise UserError(f"{weights} does not hold DINOv2's weights: give a folder of {DINOV2}")

    def forward(self, images: Tensor) -> Tensor:
        colour = images.expand(-1, 3, -1, -1) / 255
        resized = interpolate(colour, self.resolution, mode="bicubic", antialias=True).clamp(0, 1)
        mean, sd = torch.tensor(IMAGENET, device=images.device)[..., None, None]
        return self.model((resized - mean) / sd).pooler_output


def installed_inception() -> Any:
    """torch-fidelity's module of it, or None."""
    if not (package := find_spec("torch_fidelity")):
        return None
    # The package's own first lines import torchvision, which is tied to one build of torch.
    with patch.dict(sys.modules, torch_fidelity=module_from_spec(package)):
        return import_module("torch_fidelity.feature_extractor_inceptionv3")


class Inception(Network):
    """The 2015 TensorFlow network of published FIDs, which resizes to 299 pixels itself."""

    def __init__(self, weights: str | None, resolution: int) -> None:
        super().__init__()
        if not (inception := installed_inception()):
            raise UserError(
                "inception needs torch-fidelity: pip install --no-deps torch-fidelity, "
                "or choose the features dinov2 or pixels"
            )
        url, checked = inception.URL_INCEPTION_V3, io.BytesIO()
        homes = [cache_folder() / "weights", Path(torch.hub.get_dir(), "checkpoints")]
        places = [home / url.rpartition("/")[2] for home in homes]
        kept = next((place for place in places if place.exists()), places[0])
        if offline() and not weights and not kept.exists():
            raise not_fetched("Inception")
        try:
            state = (
                load_tensors(Path(weights))
                if weights
                else torch.hub.load_state_dict_from_url(
                    url, str(kept.parent), check_hash=True, weights_only=True
                )
            )
        except (OSError, RuntimeError) as error:
            raise UserError(
                f"could not download {url} ({type(error).__name__}): "
                "give weights, the path of that file, or choose the features dinov2 or pixels"
            ) from error
        torch.save(state, checked)  # torch-fidelity would unpickle whatever the user's file holds
        checked.seek(0)
        try:
            self.model = inception.FeatureExtractorInceptionV3("inception", ["2048"], checked)
        except RuntimeError as error:
            raise UserError(f"{weights} does not hold Inception's weights: get {url}") from error
        self.head = nn.Linear(2048, 1008, bias=False)  # the published score leaves out the bias
        self.head.weight = self.model.fc.weight

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images.expand(-1, 3, -1, -1).contiguous())[0]
