"""CT in the data's own space: generator and navigator descend together."""

from torch import Tensor

from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Loss, Objective, Recipe


class CT(Objective):
    def __init__(self, backbone: Backbone, recipe: Recipe, dim: int | None = None) -> None:
        super().__init__(backbone, recipe)
        self.navigator = recipe.make_navigator(dim or backbone.dim)

    def loss(self, *features: Tensor) -> Loss:
        real, fake = features
        return self.recipe.ct(real, fake, self.navigator)
