"""The ResNets of Tables 9 to 12. The tables name the blocks, which are those of SNGAN."""

from itertools import pairwise
from typing import Any, cast

from torch import Tensor, nn
from torch.nn.utils.parametrize import is_parametrized

from ctlib.models.layers import LATENT, scaled, spectral
from ctlib.models.mlp import Generator

# By image size: the dense layer's channels, then each block's.
GENERATORS = {
    32: (256, 256, 256, 256),
    64: (1024, 512, 256, 128, 64),
    128: (1024, 1024, 512, 256, 128, 64),
    256: (1024, 1024, 512, 512, 256, 128, 64),
}
# By image size: the blocks that halve the image, then those that keep its size.
ENCODERS = {
    32: ((128, 128), (128, 128)),
    64: ((128, 256, 512, 1024), ()),
    128: ((128, 256, 512, 1024), (1024,)),
    256: ((128, 256, 512, 512, 1024), (1024,)),
}


class Residual(nn.Module):
    def __init__(self, main: list[nn.Module], shortcut: list[nn.Module]) -> None:
        super().__init__()
        self.main, self.shortcut = nn.Sequential(*main), nn.Sequential(*shortcut)

    def forward(self, images: Tensor) -> Tensor:
        return self.main(images) + self.shortcut(images)


class SumPool(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.sum(dim=(2, 3))


def generator(channels: int, size: int, width: float) -> Generator:
    widths = scaled(width, *GENERATORS[size])
    return Generator(
        LATENT,
        nn.Linear(LATENT, widths[0] * 4 * 4),
        nn.Unflatten(1, (widths[0], 4, 4)),
        *(_up(*pair) for pair in pairwise(widths)),
        nn.BatchNorm2d(widths[-1]),
        nn.ReLU(),
        _convolution(widths[-1], channels),
        nn.Tanh(),
    )


def encoder(channels: int, size: int, width: float, features: int, _slope: float) -> nn.Sequential:
    halving, keeping = ENCODERS[size]
    widths = scaled(width, *halving, *keeping)
    blocks = [
        _block(*pair, halves=i < len(halving), first=i == 0)
        for i, pair in enumerate(pairwise([channels, *widths]))
    ]
    return spectral(*blocks, nn.ReLU(), SumPool(), nn.Linear(widths[-1], features))


def start_xavier(network: nn.Module, shortcut_gain: float) -> None:
    """The first weights of the authors' ResNets."""
    blocks = [block for block in network.modules() if isinstance(block, Residual)]
    shortcuts = {layer for block in blocks for layer in block.shortcut}
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            spectral_norm = is_parametrized(layer) and cast(Any, layer).parametrizations.weight
            weight = spectral_norm.original if spectral_norm else layer.weight
            nn.init.xavier_uniform_(weight, shortcut_gain if layer in shortcuts else 1.0)
            if spectral_norm:
                spectral_norm[0].iterate(weight)


def _up(inputs: int, outputs: int) -> Residual:
    main = [nn.BatchNorm2d(inputs), nn.ReLU(), nn.Upsample(scale_factor=2)]
    main += [_convolution(inputs, outputs), nn.BatchNorm2d(outputs), nn.ReLU()]
    # A 1 x 1 convolution commutes with resampling, so it runs on the smaller image.
    shortcut = [nn.Conv2d(inputs, outputs, 1), nn.Upsample(scale_factor=2)]
    return Residual([*main, _convolution(outputs, outputs)], shortcut)


def _block(inputs: int, outputs: int, halves: bool, first: bool) -> Residual:
    main: list[nn.Module] = [] if first else [nn.ReLU()]  # pixels keep their sign
    main += [_convolution(inputs, outputs), nn.ReLU(), _convolution(outputs, outputs)]
    if not halves:
        return Residual(main, [])
    return Residual([*main, nn.AvgPool2d(2)], [nn.AvgPool2d(2), nn.Conv2d(inputs, outputs, 1)])


def _convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 3, padding=1)
