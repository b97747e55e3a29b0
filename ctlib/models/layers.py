"""What the image networks share."""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils.parametrize import is_parametrized, register_parametrization

from ctlib.transport.modes import full_precision

LATENT = 128


def scaled(width: float, *channels: int) -> list[int]:
    return [max(round(width * count), 2) for count in channels]


class SpectralNorm(nn.Module):
    """Divides a weight by its largest singular value, with one power iteration per training call.

    It is torch's, but stays in float32 under autocast, where that one is coarse and very slow.
    """

    _u: Tensor
    _v: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        for name, length in zip(("_u", "_v"), weight.flatten(1).shape, strict=True):
            self.register_buffer(name, normalize(torch.randn(length), dim=0))
        self.iterate(weight)

    @torch.no_grad()
    def iterate(self, weight: Tensor, times: int = 15) -> None:
        matrix = weight.flatten(1)
        for _ in range(times):
            self._u = normalize(matrix @ self._v, dim=0)
            self._v = normalize(matrix.T @ self._u, dim=0)

    def norm(self, weight: Tensor) -> Tensor:
        with full_precision(weight.device):
            matrix = weight.flatten(1)
            self.iterate(matrix, times=1 if self.training else 0)
            return self._u.dot(matrix @ self._v)

    def forward(self, weight: Tensor) -> Tensor:
        return weight / self.norm(weight)


def spectral(*layers: nn.Module) -> nn.Sequential:
    """The layers in a row, with spectral norm on every convolution and dense layer."""
    network = nn.Sequential(*layers)
    for layer in list(network.modules()):
        if isinstance(layer, nn.Conv2d | nn.Linear):
            register_parametrization(layer, "weight", SpectralNorm(layer.weight))
    return network


def projected(outputs: Tensor, labels: Tensor | None) -> Tensor:
    """The logit of a projection discriminator, which has one output and then one for each class."""
    if labels is None:
        return outputs[:, :1]
    return outputs[:, :1] + outputs.gather(1, 1 + labels.long()[:, None])


class Normalize(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return normalize(features)


@torch.no_grad()
def start_evenly(network: nn.Module) -> None:
    """Weights that pass on the signal from the first step.

    Spectral norm scales random weights by their strongest direction, so a deep encoder's output
    would be nearly all bias. Orthogonal ones lose nothing. A deconvolution starts as a smooth
    enlargement, so there is no checkerboard to unlearn.
    """
    for layer in network.modules():
        if is_parametrized(layer):
            nn.init.orthogonal_(cast(Any, layer).parametrizations.weight.original)
            nn.init.zeros_(cast(Tensor, layer.bias))
        elif isinstance(layer, nn.ConvTranspose2d):
            taps = torch.tensor([1.0, 3.0, 3.0, 1.0]) / 3
            layer.weight.copy_(layer.weight[..., :1, :1] * taps.outer(taps))
