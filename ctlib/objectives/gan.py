"""The GAN of Goodfellow et al. (2014), with the non-saturating generator loss."""

import math

from torch import Tensor
from torch.nn.functional import softplus

from ctlib.objectives.base import Loss
from ctlib.objectives.critic import CriticObjective


class GAN(CriticObjective):
    chance = 2 * math.log(2)

    def critic_loss(self, *features: Tensor) -> Loss:
        real, fake = (self.recipe.logit_scale * logits for logits in features)
        return softplus(-real).mean() + softplus(fake).mean(), {}

    def loss(self, *features: Tensor) -> Loss:
        (fake,) = features
        return softplus(-self.recipe.logit_scale * fake).mean(), {}
