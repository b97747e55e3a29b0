"""The hinge loss of SNGAN (Miyato et al., 2018)."""

from dataclasses import replace

from torch import Tensor

from ctlib.objectives.base import Loss, Phase
from ctlib.objectives.critic import CriticObjective


class Hinge(CriticObjective):
    chance = 2.0

    def phases(self) -> list[Phase]:
        critic, generator = super().phases()
        return [critic, replace(generator, noise_rows=2)]

    def critic_loss(self, *features: Tensor) -> Loss:
        real, fake = features
        return (1 - real).relu().mean() + (1 + fake).relu().mean(), {}

    def loss(self, *features: Tensor) -> Loss:
        (fake,) = features
        return -fake.mean(), {}
