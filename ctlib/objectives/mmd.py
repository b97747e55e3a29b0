"""The MMD GAN of Binkowski et al. (2018): a kernel two-sample statistic on a critic's features."""

import torch
from torch import Tensor

from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Batch, Loss, Recipe
from ctlib.objectives.critic import CriticObjective, between, slope_error

FEATURES = 16
SHAPES = (0.1, 1.0, 10.0)


class MMD(CriticObjective):
    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        super().__init__(backbone, recipe, FEATURES)

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        return super().critic_features(batch.real, self.generator(batch.noise))

    def loss(self, *features: Tensor) -> Loss:
        real, fake = features
        return squared_mmd(real, fake), {}

    def critic_features(self, real: Tensor, fake: Tensor) -> tuple[Tensor, ...]:
        points = between(real, fake)
        return *super().critic_features(real, fake), self.critic(points), points

    def critic_loss(self, *features: Tensor) -> Loss:
        real, fake, middle, points = features
        witness = kernel(middle, real).mean(dim=1) - kernel(middle, fake).mean(dim=1)
        size = torch.cat([real, fake]).square().mean()
        penalties = slope_error(witness, points).mean() + size
        return self.recipe.penalty * penalties - squared_mmd(real, fake), {}


def kernel(a: Tensor, b: Tensor) -> Tensor:
    """Rational quadratic kernels of three shapes, plus the dot product."""
    dots = a @ b.T
    squared = (a.square().sum(dim=1, keepdim=True) + b.square().sum(dim=1) - 2 * dots).relu()
    return sum((torch.exp(-shape * torch.log(1 + squared / (2 * shape))) for shape in SHAPES), dots)


def squared_mmd(real: Tensor, fake: Tensor) -> Tensor:
    """The unbiased estimate, which leaves out each point's pair with itself."""

    def within(points: Tensor) -> Tensor:
        values = kernel(points, points)
        return (values.sum() - values.trace()) / (len(points) * (len(points) - 1))

    return within(real) + within(fake) - 2 * kernel(real, fake).mean()
