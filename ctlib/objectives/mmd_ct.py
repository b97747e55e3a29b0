"""CT on the features of a critic that is trained to maximise the MMD."""

from torch import Tensor

from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Loss, Recipe
from ctlib.objectives.mmd import FEATURES, MMD


class MmdCT(MMD):
    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        super().__init__(backbone, recipe)
        self.navigator = recipe.make_navigator(FEATURES)

    def loss(self, *features: Tensor) -> Loss:
        real, fake = features  # the critic's penalties already bound them
        return self.recipe.ct(real, fake, self.navigator)
