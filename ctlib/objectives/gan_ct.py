"""CT on the features of a discriminator that is trained as in a GAN."""

from typing import cast

from torch import Tensor, nn

from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Batch, Loss, Recipe
from ctlib.objectives.gan import GAN


class GanCT(GAN):
    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        super().__init__(backbone, recipe)
        self.navigator = recipe.make_navigator(cast(nn.Linear, self.critic[-1]).in_features)

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        """What the discriminator's last layer sees."""
        return tuple(map(self.recipe.scaled, self.hidden_features(batch)))

    def loss(self, *features: Tensor) -> Loss:
        real, fake = features
        return self.recipe.ct(real, fake, self.navigator)
