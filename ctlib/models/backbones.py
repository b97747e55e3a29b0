"""Named pairs of a generator and an encoder."""

import math
from dataclasses import dataclass
from typing import Literal

from torch import nn

from ctlib.models import dcgan, mlp

BackboneName = Literal["scale", "mlp", "deep_mlp", "small_dcgan", "dcgan"]
IMAGE_BACKBONES = ("small_dcgan", "dcgan")


@dataclass(frozen=True)
class Backbone:
    """Makes the networks for samples of one shape, so that an objective builds only its own."""

    name: BackboneName
    shape: tuple[int, ...]
    features: int
    slope: float = 0.1
    theta: float = 0.0

    @property
    def dim(self) -> int:
        return math.prod(self.shape)

    def generator(self) -> mlp.Generator:
        match self.name:
            case "scale":
                return mlp.Generator(self.dim, mlp.Scale(self.theta))
            case "mlp":
                return mlp.mlp_generator(self.dim, slope=self.slope)
            case "deep_mlp":
                return mlp.mlp_generator(self.dim, 2, (64, 64, 64, 32), False, self.slope)
            case "small_dcgan":
                return dcgan.small_generator(self.shape[0])
            case "dcgan":
                return dcgan.dcgan_generator(self.shape[0])

    def encoder(self) -> nn.Sequential:
        match self.name:
            case "small_dcgan":
                return dcgan.small_encoder(self.shape[0], self.features, self.slope)
            case "dcgan":
                return dcgan.dcgan_encoder(self.shape[0], self.features, self.slope)
            case _:
                return mlp.mlp_encoder(self.dim, self.features, slope=self.slope)
