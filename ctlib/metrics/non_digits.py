"""Pictures that are no digit, made to resemble the ways in which a generator fails."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate


def spoiled(digits: Tensor) -> Tensor:
    """One non-digit for each of ``(n, 1, 32, 32)`` digits in [0, 1], of a kind chosen at random."""
    count = len(digits)

    def uniform(low: float, high: float) -> Tensor:
        return torch.empty(count, 1, 1, 1).uniform_(low, high)

    def field(cells: int) -> Tensor:
        return interpolate(torch.randn(count, 1, cells, cells), 32, mode="bicubic")

    other, third = digits.roll(1, 0).mT, digits.roll(2, 0)
    page = blurred(digits.amax(0, keepdim=True), 5)  # where digits are written
    kinds = [
        uniform(-0.5, 1.5) + uniform(-0.5, 0.5).relu() * torch.randn_like(digits),  # blank or noise
        page * (uniform(1, 4) * field(8) + uniform(-2, 2)),  # blobs
        page * (2 - uniform(4, 9) * field(5).abs()),  # scribbles
        digits.maximum(other * (field(4) > -0.3)),  # stray strokes
        digits * (3 * field(10) - 0.3).clamp(0, 1),  # fragments
        blurred(digits + third + digits.roll(3, 0), 3) * uniform(0.3, 0.8),  # several at once
        blurred(blurred(digits, 7), 5) * uniform(0.5, 3) + uniform(-0.4, 0.4).relu(),  # a smudge
        digits * uniform(0.2, 1) + uniform(0.25, 0.6) * field(16),  # lost in noise
    ]
    return torch.stack(kinds)[torch.randint(len(kinds), (count,)), torch.arange(count)].clamp(0, 1)


def worn(digits: Tensor) -> Tensor:
    """Digits that are a little soft, faint or grainy, and still plain to read."""
    softness, ink, grain = torch.rand(3, len(digits), 1, 1, 1)
    soft = torch.lerp(digits, blurred(digits, 3), softness)
    return (soft * (1.1 - 0.3 * ink) + 0.06 * grain * torch.randn_like(digits)).clamp(0, 1)


def blurred(images: Tensor, side: int) -> Tensor:
    return avg_pool2d(images, side, stride=1, padding=side // 2)
