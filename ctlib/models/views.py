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

from ctlib.models.layers import projected, spectral
from ctlib.transport.modes import full_precision

Encoder = Callable[[Tensor], Sequence[Tensor] | Tensor]
LEAST_SIDE = 64  # smaller images are enlarged for the encoder
PLACES, THUMBNAIL = 4, 8  # on a side
SLOPE, MOMENTUM = 0.2, 0.01


def views_of(images: Tensor, encoder: Encoder, dtype: torch.dtype) -> list[Tensor]:
    """Views of shape ``(images, places, features)``, whatever the images' size."""
    images = images.float().expand(-1, 3, -1, -1)
    sides = [max(side, LEAST_SIDE) for side in images.shape[2:]]
    seen = images if [*images.shape[2:]] == sides else interpolate(images, sides, mode="bilinear")
    found = encoder(seen.to(dtype).contiguous(memory_format=torch.channels_last))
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
    """Each 2 by 2 block minus its mean. An encoder is nearly blind to a checkerboard."""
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

    def __init__(self, places: int, features: int, width: int, classes: int = 0) -> None:
        super().__init__()
        self.layers = spectral(
            nn.Linear(features, width),
            nn.Linear(places * width, 2 * width),
            nn.Linear(2 * width, 1 + classes),
        )
        self.register_buffer("mean", torch.zeros(places, features))
        self.register_buffer("variance", torch.ones(features))
        self.register_buffer("batches", torch.zeros(()))

    def forward(self, real: Tensor, fake: Tensor, labels: Sequence[Any]) -> tuple[Tensor, ...]:
        """Both batches' hidden features at unit length, the samples' logits, and the hinge loss.

        The first three pass gradients to the samples alone, and the last to the head alone.
        """
        real = real.detach()
        if self.training:
            self._follow(real)
        sd = self.variance.float().sqrt()
        sd = sd + 0.1 * sd.mean() + 1e-3  # a feature that the data never vary must not explode
        real, fake = ((view - self.mean.float()) / sd for view in (real, fake))
        weights = [own.float() for layer in self.layers for own in _parts(layer)]
        of_both, on_both = _apply(torch.cat([real, fake.detach()]), weights)
        of_fake, on_fake = _apply(fake, [tensor.detach() for tensor in weights])
        on_real, on_copy = map(projected, on_both.split([len(real), len(fake)]), labels)
        hinge = (1 - on_real).relu().mean() + (1 + on_copy).relu().mean()
        hidden = normalize(of_both[: len(real)].detach()), normalize(of_fake)
        return *hidden, projected(on_fake, labels[1]), hinge

    @torch.no_grad()
    def _follow(self, real: Tensor) -> None:
        """Running estimates of the data's mean and variance, which standardise both batches.

        They skip a batch that is not finite, as a gradient scaler does.
        """
        share = (1 / (self.batches.float() + 1)).clamp(min=MOMENTUM)
        mean = self.mean.float().lerp(real.mean(dim=0), share)
        variance = self.variance.float().lerp((real - mean).square().mean(dim=(0, 1)), share)
        finite = variance.sum().isfinite()
        self.mean.copy_(mean.where(finite, self.mean))
        self.variance.copy_(variance.where(finite, self.variance))
        self.batches.add_(finite)


def _parts(layer: Any) -> tuple[Tensor, Tensor, Tensor]:
    """A layer's weight, spectral norm and bias. Dividing its output is the quicker way."""
    held = layer.parametrizations.weight
    return held.original, held[0].norm(held.original), layer.bias


def _apply(view: Tensor, weights: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    def dense(inputs: Tensor, weight: Tensor, norm: Tensor, bias: Tensor) -> Tensor:
        return torch.addcmul(bias, linear(inputs, weight).float(), 1 / norm)

    local = leaky_relu(dense(view, *weights[0:3]), SLOPE)
    whole = leaky_relu(dense(local.flatten(1), *weights[3:6]), SLOPE)
    return whole, dense(whole, *weights[6:9])
