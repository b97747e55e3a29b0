"""Debiased CT in the data's own space. It is ours, not the paper's."""

from torch import Tensor

from ctlib.errors import UserError
from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Loss, Recipe
from ctlib.objectives.ct import CT


class DebiasedCT(CT):
    """The generator descends the debiased loss, and the navigator CT as published."""

    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        if recipe.navigator == "embedding":
            raise UserError("debiased_ct has no embedding navigator: use gaussian or mlp")
        super().__init__(backbone, recipe)

    def loss(self, *features: Tensor) -> Loss:
        real, fake = features
        if len(real) < 2:
            raise UserError("debiased_ct compares a batch with itself: give batch_size 2 or more")
        return self.recipe.debiased_ct(real, fake, self.navigator)
