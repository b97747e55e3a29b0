"""Named pairs of a generator and an encoder."""

import math
from dataclasses import dataclass
from typing import Literal, TypeVar, cast

import torch
from torch import nn

from ctlib.errors import UserError
from ctlib.models import dcgan, mlp, resnet, stacked, stylegan2
from ctlib.models.layers import Normalize, start_evenly

ImageBackboneName = Literal["small_dcgan", "stacked", "dcgan", "resnet", "stylegan2"]
BackboneName = Literal["scale", "mlp", "deep_mlp", "line", ImageBackboneName]
IMAGE_BACKBONES = {
    "small_dcgan": (32,),
    "stacked": (32,),
    "dcgan": (32, 64, 128, 256),
    "resnet": (32, 64, 128, 256),
    "stylegan2": (32, 64, 128, 256, 512, 1024),
}
MAX_WIDTH, MAX_CLASSES = 8, 100_000
Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class Backbone:
    """Makes the networks for samples of one shape, so that an objective builds only its own."""

    name: BackboneName
    shape: tuple[int, ...]
    slope: float = 0.1
    theta: float = 0.0
    width: float = 1.0
    even_start: bool = False
    xavier_start: bool = False  # for the ResNets alone
    classes: int = 0

    @property
    def dim(self) -> int:
        return math.prod(self.shape)

    def generator(self) -> mlp.Generator:
        generator = self._started(self._generator(), shortcut_gain=1.0)
        if self.classes:
            generator.class_vectors = nn.Parameter(torch.randn(self.classes, generator.latent_dim))
        return generator

    def encoder(self, outputs: int) -> nn.Sequential:
        return self._started(self._encoder(outputs), shortcut_gain=math.sqrt(2))

    def _started(self, network: Network, shortcut_gain: float) -> Network:
        if self.xavier_start and self.name == "resnet":
            resnet.start_xavier(network, shortcut_gain)
        if self.even_start:
            start_evenly(network)
        return network

    def _generator(self) -> mlp.Generator:
        match self.name:
            case "scale":
                return mlp.Generator(self.dim, mlp.Scale(self.theta))
            case "mlp":
                return mlp.mlp_generator(self.dim, slope=self.slope)
            case "deep_mlp":
                return mlp.mlp_generator(self.dim, 2, (64, 64, 64, 32), False, self.slope)
            case "line":
                return mlp.Generator(50, *mlp.line_layers(50, self.dim, self.slope))
            case "small_dcgan":
                return dcgan.small_generator(self.shape[0], self.width)
            case "stacked":
                return stacked.stacked_generator(self.shape[0], self.width)
            case "dcgan":
                return dcgan.dcgan_generator(self.shape[0], self.shape[1], self.width)
            case "resnet":
                return resnet.resnet_generator(self.shape[0], self.shape[1], self.width)
            case "stylegan2":
                return stylegan2.StyleGenerator(self.shape[0], self.shape[1], self.width)

    def _encoder(self, outputs: int) -> nn.Sequential:
        channels, size = self.shape[0], self.shape[-1]
        match self.name:
            case "small_dcgan":
                return dcgan.small_encoder(channels, outputs, self.slope, self.width)
            case "stacked":
                return stacked.stacked_encoder(channels, outputs, self.slope, self.width)
            case "dcgan":
                return dcgan.dcgan_encoder(channels, outputs, self.slope, size, self.width)
            case "resnet":
                return resnet.resnet_encoder(channels, outputs, size, self.width)
            case "stylegan2":
                return stylegan2.discriminator(channels, outputs, size, self.width)
            case _:
                return mlp.mlp_encoder(self.dim, outputs, slope=self.slope)


def build(
    backbone: str,
    size: int,
    channels: int = 3,
    features: int = 256,
    width: float = 1.0,
    classes: int = 0,
) -> tuple[mlp.Generator, nn.Sequential]:
    """The paper's generator and encoder for square images: Tables 7 to 12, and StyleGAN2.

    The generator turns noise ``(n, generator.latent_dim)`` into images in [-1, 1]. The encoder has
    spectral norm, and turns images into ``(n, features)`` vectors of unit length.

    StyleGAN2 has neither spectral norm nor a bound on its pixels. Its generator also takes
    ``truncation``, from 1 (none) to 0 (always the mean style).

    Args:
        backbone: ``dcgan``, ``resnet`` or ``stylegan2``; or ``small_dcgan``, our own for digits.
        size: 32, 64, 128 or 256 pixels. ``stylegan2`` also has 512 and 1024, and ``small_dcgan``
            only 32.
        channels: 3 for colour, 1 for grey.
        features: Length of the encoder's output, 2 or more.
        width: Scales the channels of every hidden layer. Half the width is a quarter of the work.
        classes: With one or more, call ``generator(noise, labels)``, with a class number for each
            row. The encoder takes no labels.

    Example:
        >>> import torch
        >>> generator, encoder = build("resnet", size=32, width=0.25)
        >>> encoder(generator(torch.randn(4, generator.latent_dim))).shape
        torch.Size([4, 256])
    """
    check_image_backbone(backbone, size)
    if channels < 1 or features < 2 or not 0 < width <= MAX_WIDTH:
        raise UserError(
            f"channels, features and width are {channels}, {features} and {width}: "
            f"give 1 or more channels, 2 or more features, and a width above 0, up to {MAX_WIDTH}"
        )
    if not 0 <= classes <= MAX_CLASSES:
        raise UserError(f"classes is {classes}: give 0 to {MAX_CLASSES:,}")
    shape = (channels, size, size)
    networks = Backbone(cast(BackboneName, backbone), shape, width=width, classes=classes)
    return networks.generator(), networks.encoder(features).append(Normalize())


def check_image_backbone(backbone: str, size: int) -> None:
    if backbone not in IMAGE_BACKBONES:
        raise UserError(f"backbone is {backbone!r}: choose from {', '.join(IMAGE_BACKBONES)}")
    if size not in IMAGE_BACKBONES[backbone]:
        sizes = ", ".join(map(str, IMAGE_BACKBONES[backbone]))
        raise UserError(f"size is {size}, which {backbone} does not have: choose from {sizes}")
