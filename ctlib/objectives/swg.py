"""The sliced Wasserstein generator (Deshpande et al., 2018), with its own loss and with CT.

Both slice the last hidden layer of a discriminator that is trained as in a GAN.
"""

from torch import Tensor

from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Batch, Loss, Recipe
from ctlib.objectives.gan import GAN
from ctlib.objectives.sliced_ct import sliced_costs
from ctlib.objectives.wasserstein import slices, sorted_gap


class SWG(GAN):
    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        return self.hidden_features(batch)

    def loss(self, *features: Tensor) -> Loss:
        return sorted_gap(*self.slices(*features)), {}

    def slices(self, real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
        return slices(real, fake, self.recipe.directions)


class SwgCT(SWG):
    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        super().__init__(backbone, recipe)
        self.navigator = recipe.make_navigator(1)

    def loss(self, *features: Tensor) -> Loss:
        real, fake = self.slices(*features)
        spread = real.std().detach() + 1e-8  # so that one temperature suits the whole run
        return self.recipe.balance(sliced_costs(real / spread, fake / spread, self.navigator))
