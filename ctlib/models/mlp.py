"""Networks for toy data."""

from itertools import pairwise

import torch
from torch import Tensor, nn


class Generator(nn.Sequential):
    """Layers that turn standard normal noise of shape ``(n, latent_dim)`` into samples.

    One with classes also takes ``n`` labels, and adds its class's learned vector to each row.
    """

    class_vectors: nn.Parameter | None

    def __init__(self, latent_dim: int, *layers: nn.Module) -> None:
        super().__init__(*layers)
        self.latent_dim = latent_dim
        self.register_parameter("class_vectors", None)

    @property
    def classes(self) -> int:
        return 0 if self.class_vectors is None else len(self.class_vectors)

    def forward(self, noise: Tensor, labels: Tensor | None = None) -> Tensor:
        return super().forward(self.with_classes(noise, labels))

    def with_classes(self, noise: Tensor, labels: Tensor | None) -> Tensor:
        if self.class_vectors is None and labels is None:
            return noise
        if self.class_vectors is None or labels is None:
            fix = "give a label for each row of noise" if self.classes else "give it noise alone"
            raise TypeError(f"this generator has {self.classes or 'no'} classes: {fix}")
        return noise + nn.functional.embedding(labels, self.class_vectors)


def line_layers(inputs: int, outputs: int, slope: float) -> nn.Sequential:
    """The networks of the authors' 1-D study, whose batch norm comes after the activation."""
    dense = [nn.Linear(*pair) for pair in pairwise([inputs, 100, 50, outputs])]
    layers = nn.Sequential()
    for layer in dense:
        nn.init.xavier_normal_(layer.weight)
        nn.init.constant_(layer.bias, 0.01)
        layers.extend([layer, nn.LeakyReLU(slope), nn.BatchNorm1d(layer.out_features)])
    return layers[:-2]  # type: ignore[return-value]


class Scale(nn.Module):
    """Multiplies by ``e^(theta / 2)``, which turns noise into the ``N(0, e^theta)`` of eq. (6)."""

    def __init__(self, theta: float) -> None:
        super().__init__()
        self.theta = nn.Parameter(torch.tensor(float(theta)))

    def forward(self, noise: Tensor) -> Tensor:
        return noise * torch.exp(self.theta / 2)
