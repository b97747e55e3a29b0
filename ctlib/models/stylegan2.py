"""StyleGAN2 (Karras et al., 2020), configuration f. ``width`` also scales the styles."""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ctlib.models import rows
from ctlib.models.layers import scaled
from ctlib.models.mlp import Generator
from ctlib.transport.modes import full_precision

LATENT, MAPPING_LAYERS, MAPPING_RATE, LEAK, GROUP = 512, 8, 0.01, 0.2, 4
MEAN_STYLE_SAMPLES = 10_000


def channels_by_size(size: int, width: float) -> list[int]:
    """At 4, 8, 16, ... pixels."""
    return scaled(width, *(min(512, 32768 >> power) for power in range(2, size.bit_length())))


def activate(values: Tensor) -> Tensor:
    """A leaky ReLU that keeps the variance."""
    return functional.leaky_relu_(values * math.sqrt(2), LEAK)


class Equalised(nn.Module):
    """Weights stored at unit scale and shrunk when used, so Adam moves all layers equally fast."""

    def __init__(self, *shape: int, rate: float = 1.0, bias: float | None = 0.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(shape) / rate)
        self.bias = None if bias is None else nn.Parameter(torch.full(shape[:1], bias))
        self.in_features, self.rate = shape[1], rate
        self.gain = rate / math.sqrt(math.prod(shape[1:]))

    def in_use(self) -> tuple[Tensor, Tensor | None]:
        return self.weight * self.gain, None if self.bias is None else self.bias * self.rate


class Dense(Equalised):
    def forward(self, values: Tensor) -> Tensor:
        return functional.linear(values, *self.in_use())


class Convolution(Equalised):
    def __init__(
        self, inputs: int, outputs: int, side: int, stride: int = 1, bias: float | None = 0.0
    ) -> None:
        super().__init__(outputs, inputs, side, side, bias=bias)
        self.stride, self.padding = stride, side // 2 if stride == 1 else 0

    def forward(self, maps: Tensor) -> Tensor:
        return functional.conv2d(maps, *self.in_use(), self.stride, self.padding)


class Activation(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return activate(values)


class _Blur(torch.autograd.Function):
    """A symmetric filter is its own transpose, so no derivative of any order keeps a map."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, padding: int) -> Tensor:
        ctx.padding, count = padding, maps.shape[1]
        taps = maps.new_full((4,), 1 / 8)  # made in place, since a copy would stall a GPU
        taps[1:3] *= 3
        with full_precision(maps.device):
            weight = taps.outer(taps).expand(count, 1, 4, 4)
            return functional.conv2d(maps, weight, padding=padding, groups=count)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return blur(gradient, 3 - ctx.padding), None


def blur(maps: Tensor, padding: int) -> Tensor:
    """The filter [1, 3, 3, 1] on both axes."""
    return _Blur.apply(maps, padding)


def enlarge(images: Tensor) -> Tensor:
    """Twice the size: zeros go between the pixels, and are filtered out."""
    spaced = functional.pad(images[:, :, :, None, :, None], (0, 1, 0, 0, 0, 1))
    return 4 * blur(spaced.flatten(4).flatten(2, 3), 2)[..., :-1, :-1]


class Modulated(Equalised):
    """A convolution whose inputs a style scales. Scaling the maps equals scaling the weights."""

    def __init__(self, inputs: int, outputs: int, side: int, style: int) -> None:
        super().__init__(outputs, inputs, side, side)
        self.affine = Dense(inputs, style, bias=1.0)

    def scales(self, style: Tensor) -> Tensor:
        with full_precision(style.device):
            return self.affine(style)


class ToImage(Modulated):
    def forward(self, maps: Tensor, style: Tensor) -> Tensor:
        return functional.conv2d(maps * _by_channel(self.scales(style), maps), *self.in_use())


class StyleLayer(Modulated):
    """Modulation, a convolution that may double the size, demodulation, noise and bias."""

    def __init__(self, inputs: int, outputs: int, style: int, doubles: bool = False) -> None:
        super().__init__(inputs, outputs, 3, style)
        self.doubles, self.noise = doubles, nn.Parameter(torch.zeros(1))

    def forward(self, maps: Tensor, style: Tensor) -> Tensor:
        (weight, bias), scales = self.in_use(), self.scales(style)
        assert bias is not None
        with full_precision(style.device):
            restore = (scales.square() @ weight.square().sum(dim=(2, 3)).T + 1e-8).rsqrt()
        maps = maps * _by_channel(scales, maps)
        if self.doubles:
            maps = blur(functional.conv_transpose2d(maps, weight.transpose(0, 1), stride=2), 1)
            restore = 4 * restore  # three quarters of the enlarged input are zeros
        else:
            maps = functional.conv2d(maps, weight, padding=1)
        shape = (len(maps), 1, *maps.shape[2:])
        noise = self.noise * rows.draw(torch.randn, shape, maps.device, device=maps.device)
        maps = torch.addcmul(noise.to(maps), maps, _by_channel(restore, maps))
        return activate(maps + _by_channel(bias[None], maps))


class StyleGenerator(Generator):
    """Noise becomes a style, which steers each layer. Each size adds to the image below it.

    ``mixing`` is the chance, in training mode, that a sample's later layers get a second style.
    """

    def __init__(self, channels: int, size: int, width: float) -> None:
        (latent,), widths = scaled(width, LATENT), channels_by_size(size, width)
        super().__init__(latent)
        self.mixing = 0.0
        self.mapping = nn.Sequential()
        for _ in range(MAPPING_LAYERS):
            self.mapping.extend([Dense(latent, latent, rate=MAPPING_RATE), Activation()])
        self.constant = nn.Parameter(torch.randn(1, widths[0], 4, 4))
        self.layers = nn.ModuleList([StyleLayer(widths[0], widths[0], latent)])
        for inputs, outputs in pairwise(widths):
            self.layers.append(StyleLayer(inputs, outputs, latent, doubles=True))
            self.layers.append(StyleLayer(outputs, outputs, latent))
        self.to_images = nn.ModuleList(ToImage(inputs, channels, 1, latent) for inputs in widths)

    def forward(
        self, noise: Tensor, labels: Tensor | None = None, truncation: float = 1.0
    ) -> Tensor:
        styles = self.styles(self.with_classes(noise, labels))
        if truncation == 1:
            return self.draw(styles)
        if labels is None:
            return self.draw(self.mean_style().lerp(styles, truncation))
        present, rows = labels.unique(return_inverse=True)
        means = torch.stack([self.mean_style(label) for label in present])
        return self.draw(means[rows, None].lerp(styles, truncation))

    def style(self, noise: Tensor) -> Tensor:
        with full_precision(noise.device):
            return self.mapping(functional.normalize(noise) * math.sqrt(self.latent_dim))

    def mean_style(self, label: Tensor | None = None) -> Tensor:
        """From fixed noise, so that it suits any copy of the weights and needs no state."""
        source = torch.Generator().manual_seed(0)
        noise = torch.randn(MEAN_STYLE_SAMPLES, self.latent_dim, generator=source)
        return self.style(self.with_classes(noise.to(self.constant), label)).mean(dim=0)

    def styles(self, noise: Tensor) -> Tensor:
        """Shape ``(n, layers + 1, latent_dim)``. The last is for the last image layer alone."""
        count = len(self.layers) + 1
        styles = self.style(noise)[:, None].expand(-1, count, -1)
        if not (self.training and self.mixing):
            return styles
        chance, place = rows.draw(torch.rand, (len(noise), 2), noise.device).split(1, dim=1)
        later = torch.arange(count, device=noise.device) > place * (count - 1)
        other = self.style(rows.normal_like(noise).to(noise))[:, None]
        return torch.where((later & (chance < self.mixing))[..., None], other, styles)

    def draw(self, styles: Tensor) -> Tensor:
        maps = self.layers[0](self.constant, styles[:, 0])
        images = self.to_images[0](maps, styles[:, 1]).to(styles)
        for index in range(1, len(self.layers)):
            maps = self.layers[index](maps, styles[:, index])
            if index % 2 == 0:
                images = enlarge(images) + self.to_images[index // 2](maps, styles[:, index + 1])
        return images


class Halving(nn.Module):
    """The discriminator's residual block."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = Convolution(inputs, inputs, 3), Convolution(inputs, outputs, 3, 2)
        self.shortcut = Convolution(inputs, outputs, 1, bias=None)

    def forward(self, maps: Tensor) -> Tensor:
        main = activate(self.second(blur(activate(self.first(maps)), 2)))
        return (main + self.shortcut(blur(maps, 1)[..., ::2, ::2].clone())) / math.sqrt(2)


class BatchDeviation(nn.Module):
    """One more channel: how much each four neighbouring samples differ. The last may be fewer."""

    def forward(self, maps: Tensor) -> Tensor:
        wide, whole = maps.to(torch.promote_types(maps.dtype, torch.float32)), len(maps) // GROUP
        groups = [wide[: whole * GROUP].unflatten(0, (whole, GROUP)), wide[None, whole * GROUP :]]
        parts = [
            (group.var(dim=1, correction=0) + 1e-8)
            .sqrt()
            .mean(dim=(1, 2, 3))[:, None]
            .expand(group.shape[:2])
            .flatten()
            for group in groups
            if group.numel()
        ]
        extra = _by_channel(torch.cat(parts)[:, None], maps).expand(-1, 1, *maps.shape[2:])
        return torch.cat([maps, extra], dim=1)


def encoder(channels: int, size: int, width: float, features: int, _slope: float) -> nn.Sequential:
    widths = channels_by_size(size, width)[::-1]
    last = widths[-1]
    return nn.Sequential(
        Convolution(channels, widths[0], 1),
        Activation(),
        *(Halving(*pair) for pair in pairwise(widths)),
        BatchDeviation(),
        Convolution(last + 1, last, 3),
        Activation(),
        nn.Flatten(),
        Dense(last, last * 4 * 4),
        Activation(),
        Dense(features, last),
    )


def _by_channel(values: Tensor, maps: Tensor) -> Tensor:
    """In the maps' type, or under autocast they would be widened to float32."""
    return values.to(maps)[:, :, None, None]
