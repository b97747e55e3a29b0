"""Convolutional networks for square images with values in [-1, 1].

``width`` scales every hidden layer's channels.
"""

from itertools import pairwise
from typing import cast

from torch import Tensor, nn

from ctlib.models.layers import LATENT, scaled, spectral
from ctlib.models.mlp import Generator


def generator(channels: int, size: int, width: float) -> Generator:
    """Table 7(a) at 32 pixels and Table 8(a) at 64. Each further doubling adds a layer."""
    tabled = (512, 256, 128, 64) if size == 32 else (1024, 512, 256, 128, 64, 32, 16)
    widths = scaled(width, *tabled[: size.bit_length() - 2])
    return Generator(
        LATENT,
        nn.Linear(LATENT, widths[0] * 4 * 4),
        nn.Unflatten(1, (widths[0], 4, 4)),
        *(layer for pair in pairwise(widths) for layer in _up(*pair)),
        nn.Conv2d(widths[-1], channels, 3, padding=1),
        nn.Tanh(),
    )


def encoder(channels: int, size: int, width: float, features: int, slope: float) -> nn.Sequential:
    """Table 7(b) at 32 pixels and Table 8(b) at 64. Each further doubling adds a layer."""
    layers: list[nn.Module] = []
    if size == 32:
        *widths, last = scaled(width, 64, 128, 256, 512)
        for inputs, outputs in pairwise([channels, *widths]):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.LeakyReLU(slope)]
            layers += _down(outputs, outputs, slope)
        layers += [nn.Conv2d(widths[-1], last, 3, padding=1), nn.LeakyReLU(slope)]
    else:
        *widths, last = scaled(width, *(16, 32, 64, 128, 256, 512)[3 - size.bit_length() :])
        layers += _down(channels, widths[0], slope)
        for inputs, outputs in pairwise(widths):
            convolution, activation = _down(inputs, outputs, slope)
            layers += [convolution, nn.BatchNorm2d(outputs), activation]
        layers += [nn.Conv2d(widths[-1], last, 3, padding=1), nn.BatchNorm2d(last)]
        layers += [nn.LeakyReLU(slope)]
    side = 4 if size == 32 else 8
    return spectral(*layers, nn.Flatten(), nn.Linear(last * side * side, features))


def small_generator(channels: int, _: int, width: float) -> Generator:
    """Two dense layers and two deconvolutions: enough for digits, and quick on a CPU."""
    dense, coarse, fine = scaled(width, 128, 32, 16)
    last = nn.ConvTranspose2d(fine, channels, 4, stride=2, padding=1)
    # Start from a nearly blank page, so that a short run need not learn to erase noise.
    nn.init.normal_(last.weight, std=0.04)
    nn.init.constant_(cast(Tensor, last.bias), -1.0)
    return Generator(
        8 * channels,
        nn.Linear(8 * channels, dense),
        nn.BatchNorm1d(dense),
        nn.ReLU(),
        nn.Linear(dense, coarse * 8 * 8),
        nn.Unflatten(1, (coarse, 8, 8)),
        nn.BatchNorm2d(coarse),
        nn.ReLU(),
        *_up(coarse, fine),
        last,
        nn.Hardtanh(),  # unlike tanh, it reaches the background's exact -1
    )


def small_encoder(channels: int, _: int, width: float, outputs: int, slope: float) -> nn.Sequential:
    """The mirror image of :func:`small_generator`."""
    (dense,) = scaled(width, 128)
    return spectral(*small_trunk(channels, slope, width), nn.Linear(dense, outputs))


def small_trunk(channels: int, slope: float, width: float) -> list[nn.Module]:
    dense, coarse, fine = scaled(width, 128, 32, 16)
    convolutions = [*_down(channels, fine, slope), *_down(fine, coarse, slope)]
    return [*convolutions, nn.Flatten(), nn.Linear(coarse * 8 * 8, dense), nn.LeakyReLU(slope)]


def _up(inputs: int, outputs: int) -> list[nn.Module]:
    deconvolution = nn.ConvTranspose2d(inputs, outputs, 4, stride=2, padding=1)
    return [deconvolution, nn.BatchNorm2d(outputs), nn.ReLU()]


def _down(inputs: int, outputs: int, slope: float) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 4, stride=2, padding=1), nn.LeakyReLU(slope)]
