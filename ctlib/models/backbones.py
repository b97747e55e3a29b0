"""The registry of networks: named pairs of a generator and an encoder."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch
from torch import nn

from ctlib.errors import UserError
from ctlib.models import dcgan, mlp, resnet, stacked, stylegan2
from ctlib.models.layers import Normalize, start_evenly
from ctlib.models.mlp import Generator
from ctlib.settings import unknown_name
from ctlib.transport.navigators import dense_layers

MAX_WIDTH, MAX_CLASSES = 8, 100_000
Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class Backbone:
    """Makes the networks ``name`` for samples of one ``shape``, with ``dim`` numbers in each."""

    name: str
    shape: tuple[int, ...]
    slope: float = 0.1
    theta: float = 0.0
    width: float = 1.0
    even_start: bool = False
    xavier_start: bool = False
    classes: int = 0
    own_generator: Callable[["Backbone"], Generator] | None = None  # in place of the named one

    def __post_init__(self) -> None:
        if self.name not in BACKBONES:
            raise unknown_name("backbone", self.name, BACKBONES)

    @property
    def dim(self) -> int:
        return math.prod(self.shape)

    def generator(self) -> Generator:
        if not (own := self.own_generator):
            generator = self._started(BACKBONES[self.name].generator(self), shortcut_gain=1.0)
        elif not isinstance(generator := own(self), Generator):
            found = type(generator).__name__
            raise UserError(f"{own.__name__} gives a {found}: return a ctlib.models.Generator")
        if self.classes:
            generator.class_vectors = nn.Parameter(torch.randn(self.classes, generator.latent_dim))
        if own:
            labels = torch.zeros(2, dtype=torch.long) if self.classes else None
            with torch.no_grad():
                drawn = generator.eval()(torch.zeros(2, generator.latent_dim), labels).shape[1:]
            if drawn != self.shape:
                raise UserError(f"{own.__name__} draws {tuple(drawn)}: make it draw {self.shape}")
        return generator.train()

    def encoder(self, outputs: int) -> nn.Sequential:
        return self._started(BACKBONES[self.name].encoder(self, outputs), math.sqrt(2))

    def _started(self, network: Network, shortcut_gain: float) -> Network:
        if self.xavier_start:
            resnet.start_xavier(network, shortcut_gain)
        if self.even_start:
            start_evenly(network)
        return network


class Networks(NamedTuple):
    generator: Callable[[Backbone], Generator]
    encoder: Callable[[Backbone, int], nn.Sequential]  # with that many outputs
    sizes: tuple[int, ...] = ()  # the sides of its images, or none for points
    reads: tuple[str, ...] = ("slope",)  # which of slope, theta and xavier_start


def _dense(b: Backbone, outputs: int) -> nn.Sequential:
    """The feature encoder of Table 5(b)."""
    return dense_layers([b.dim, 100, 50, outputs], batch_norm=False, slope=b.slope)


def _of_images(generator: Any, encoder: Any, sizes: tuple[int, ...], *reads: str) -> Networks:
    """Both take channels, size and width. The encoder then takes its outputs and the slope."""
    return Networks(
        lambda b: generator(*b.shape[:2], b.width),
        lambda b, outputs: encoder(*b.shape[:2], b.width, outputs, b.slope),
        sizes,
        reads,
    )


def _mlp(b: Backbone, *widths: int, batch_norm: bool = False) -> Generator:
    return Generator(widths[0], *dense_layers([*widths, b.dim], batch_norm, b.slope))


SIZES = (32, 64, 128, 256)
BACKBONES = {
    "scale": Networks(lambda b: Generator(b.dim, mlp.Scale(b.theta)), _dense, reads=("theta",)),
    "mlp": Networks(lambda b: _mlp(b, 50, 100, 50, batch_norm=True), _dense),  # Table 5(a)
    "deep_mlp": Networks(lambda b: _mlp(b, 2, 64, 64, 64, 32), _dense),
    "line": Networks(lambda b: Generator(50, *mlp.line_layers(50, b.dim, b.slope)), _dense),
    "small_dcgan": _of_images(dcgan.small_generator, dcgan.small_encoder, (32,), "slope"),
    "stacked": _of_images(stacked.generator, stacked.encoder, (32,), "slope"),
    "dcgan": _of_images(dcgan.generator, dcgan.encoder, SIZES, "slope"),
    "resnet": _of_images(resnet.generator, resnet.encoder, SIZES, "xavier_start"),
    "stylegan2": _of_images(stylegan2.StyleGenerator, stylegan2.encoder, (*SIZES, 512, 1024)),
}


def build(
    backbone: str,
    size: int,
    channels: int = 3,
    features: int = 256,
    width: float = 1.0,
    classes: int = 0,
) -> tuple[Generator, nn.Sequential]:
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
    networks = Backbone(backbone, (channels, size, size), width=width, classes=classes)
    return networks.generator(), networks.encoder(features).append(Normalize())


def check_image_backbone(backbone: str, size: int) -> None:
    offered = {name: networks.sizes for name, networks in BACKBONES.items() if networks.sizes}
    if backbone not in offered:
        raise UserError(f"backbone is {backbone!r}: choose from {', '.join(offered)}")
    if size not in offered[backbone]:
        sizes = ", ".join(map(str, offered[backbone]))
        raise UserError(f"size is {size}, which {backbone} does not have: choose from {sizes}")
