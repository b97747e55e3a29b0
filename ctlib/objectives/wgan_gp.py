"""The Wasserstein GAN with a gradient penalty, of Gulrajani et al. (2017)."""

from torch import Tensor

from ctlib.objectives.base import Loss
from ctlib.objectives.critic import CriticObjective, between, slope_error


class WGANGP(CriticObjective):
    def critic_features(self, real: Tensor, fake: Tensor) -> tuple[Tensor, ...]:
        points = between(real, fake)
        return *super().critic_features(real, fake), slope_error(self.critic(points), points)

    def critic_loss(self, *features: Tensor) -> Loss:
        real, fake, error = features
        return fake.mean() - real.mean() + self.recipe.penalty * error.mean(), {}

    def loss(self, *features: Tensor) -> Loss:
        (fake,) = features
        return -fake.mean(), {}
