"""What ``PerceptualCT`` compares: views of an image in a frozen encoder, and heads on them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import (
    adaptive_avg_pool2d,
    avg_pool2d,
    interpolate,
    leaky_relu,
    linear,
    normalize,
    pixel_unshuffle,
)

from ctlib.models.layers import spectral
from ctlib.transport.modes import full_precision

Encoder = Callable[[Tensor], Sequence[Tensor] | Tensor]
LEAST_SIDE = 64  # smaller images are enlarged for the encoder
PLACES, THUMBNAIL = 4, 8  # on a side
SLOPE, MOMENTUM = 0.2, 0.01


def views_of(images: Tensor, encoder: Encoder) -> list[Tensor]:
    """Views of shape ``(images, places, features)``, whatever the images' size."""
    images = images.float().expand(-1, 3, -1, -1)
    sides = [max(side, LEAST_SIDE) for side in images.shape[2:]]
    seen = images if [*images.shape[2:]] == sides else interpolate(images, sides, mode="bilinear")
    found = encoder(seen.contiguous(memory_format=torch.channels_last))
    maps = [found] if isinstance(found, Tensor) else list(found)
    if not maps or not all(isinstance(each, Tensor) and each.ndim == 4 for each in maps):
        raise TypeError(
            "encoder must return a list of maps, each (images, channels, rows, columns)"
        )
    with full_precision(images.device):
        maps = [each.float() for each in maps]
        return [
            *(_places(adaptive_avg_pool2d(each, PLACES)) for each in maps),
            *(_moments(_places(each)) for each in maps),
            adaptive_avg_pool2d(images, THUMBNAIL).flatten(1)[:, None],
            _places(_finest_detail(images)),
        ]


def _places(maps: Tensor) -> Tensor:
    return maps.flatten(2).mT


def _moments(places: Tensor) -> Tensor:
    mean = places.mean(dim=1, keepdim=True)
    return torch.cat([mean, _root((places - mean).square().mean(dim=1, keepdim=True))], dim=2)


def _finest_detail(images: Tensor) -> Tensor:
    """Each 2 by 2 block less its mean. An encoder is nearly blind to a checkerboard."""
    rows, columns = (side // 2 * 2 for side in images.shape[2:])
    images = images[..., :rows, :columns]
    detail = pixel_unshuffle(images, 2) - avg_pool2d(images, 2).repeat_interleave(4, dim=1)
    mean, square = (adaptive_avg_pool2d(each, PLACES) for each in (detail, detail.square()))
    return torch.cat([mean, _root(square)], dim=1)


def _root(square: Tensor) -> Tensor:
    return (square + 1e-6).sqrt()  # a flat image must have a finite gradient


class Head(nn.Module):
    """A small discriminator of one view: a layer on each place, one on all places, and a logit."""

    mean: Tensor
    variance: Tensor
    batches: Tensor

    def __init__(self, places: int, features: int, width: int) -> None:
        super().__init__()
        self.layers = spectral(
            nn.Linear(features, width),
            nn.Linear(places * width, 2 * width),
            nn.Linear(2 * width, 1),
        )
        self.register_buffer("mean", torch.zeros(places, features))
        self.register_buffer("variance", torch.ones(features))
        self.register_buffer("batches", torch.zeros(()))

    def forward(self, real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Both batches' hidden features at unit length, the samples' logits, and the hinge loss.

        The first three pass gradients to the samples alone, and the last to the head alone.
        """
        real = real.detach()
        if self.training:
            self._follow(real)
        sd = self.variance.sqrt()
        sd = sd + 0.1 * sd.mean() + 1e-3  # a feature that the data never vary must not explode
        real, fake = (real - self.mean) / sd, (fake - self.mean) / sd
        weights = [tensor for layer in self.layers for tensor in (layer.weight, layer.bias)]
        of_both, on_both = _apply(torch.cat([real, fake.detach()]), weights)
        of_fake, on_fake = _apply(fake, [tensor.detach() for tensor in weights])  # type: ignore[operator]
        hinge = (1 - on_both[: len(real)]).relu().mean() + (1 + on_both[len(real) :]).relu().mean()
        return normalize(of_both[: len(real)].detach()), normalize(of_fake), on_fake, hinge

    @torch.no_grad()
    def _follow(self, real: Tensor) -> None:
        """Running estimates of the data's mean and variance, which standardise both batches."""
        share = (1 / self.batches.add_(1)).clamp(min=MOMENTUM)
        self.mean.lerp_(real.mean(dim=0), share)
        self.variance.lerp_((real - self.mean).square().mean(dim=(0, 1)), share)


def _apply(view: Tensor, weights: Sequence[Any]) -> tuple[Tensor, Tensor]:
    local = leaky_relu(linear(view, *weights[0:2]), SLOPE)
    whole = leaky_relu(linear(local.flatten(1), *weights[2:4]), SLOPE)
    return whole, linear(whole, *weights[4:6])
