"""Convolutional networks for images of 32 pixels, with values in [-1, 1]."""

from typing import cast

from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from ctlib.models.mlp import Generator


def dcgan_generator(channels: int) -> Generator:
    """Table 7(a)."""
    return Generator(
        128,
        nn.Linear(128, 512 * 4 * 4),
        nn.Unflatten(1, (512, 4, 4)),
        *_up(512, 256),
        *_up(256, 128),
        *_up(128, 64),
        nn.Conv2d(64, channels, 3, padding=1),
        nn.Tanh(),
    )


def dcgan_encoder(channels: int, features: int, slope: float) -> nn.Sequential:
    """Table 7(b), with spectral norm."""
    layers: list[nn.Module] = []
    for inputs, width in ((channels, 64), (64, 128), (128, 256)):
        layers += [nn.Conv2d(inputs, width, 3, padding=1), nn.LeakyReLU(slope)]
        layers += _down(width, width, slope)
    layers += [nn.Conv2d(256, 512, 3, padding=1), nn.LeakyReLU(slope)]
    return _spectral(*layers, nn.Flatten(), nn.Linear(512 * 4 * 4, features))


def small_generator(channels: int) -> Generator:
    """Two dense layers and two deconvolutions: enough for digits, and quick on a CPU."""
    last = nn.ConvTranspose2d(16, channels, 4, stride=2, padding=1)
    # Start from a nearly blank page, so that a short run need not learn to erase noise.
    nn.init.normal_(last.weight, std=0.04)
    nn.init.constant_(cast(Tensor, last.bias), -1.0)
    return Generator(
        8,
        nn.Linear(8, 128),
        nn.BatchNorm1d(128),
        nn.ReLU(),
        nn.Linear(128, 32 * 8 * 8),
        nn.Unflatten(1, (32, 8, 8)),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        *_up(32, 16),
        last,
        nn.Hardtanh(),  # unlike tanh, it reaches the background's exact -1
    )


def small_encoder(channels: int, features: int, slope: float) -> nn.Sequential:
    """The mirror image of :func:`small_generator`, with spectral norm."""
    return _spectral(
        *_down(channels, 16, slope),
        *_down(16, 32, slope),
        nn.Flatten(),
        nn.Linear(32 * 8 * 8, 128),
        nn.LeakyReLU(slope),
        nn.Linear(128, features),
    )


def _up(inputs: int, outputs: int) -> list[nn.Module]:
    deconvolution = nn.ConvTranspose2d(inputs, outputs, 4, stride=2, padding=1)
    return [deconvolution, nn.BatchNorm2d(outputs), nn.ReLU()]


def _down(inputs: int, outputs: int, slope: float) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 4, stride=2, padding=1), nn.LeakyReLU(slope)]


def _spectral(*layers: nn.Module) -> nn.Sequential:
    weighted = nn.Conv2d | nn.Linear
    return nn.Sequential(*(spectral_norm(x) if isinstance(x, weighted) else x for x in layers))
