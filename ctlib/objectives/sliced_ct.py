"""CT on random slices: the mean of 1-D CT over fresh directions, with one navigator."""

import torch
from torch import Tensor

from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Loss, Recipe
from ctlib.objectives.ct import CT
from ctlib.objectives.wasserstein import slices
from ctlib.transport.costs import CTCosts, ct_costs


class SlicedCT(CT):
    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        super().__init__(backbone, recipe, dim=1)

    def loss(self, *features: Tensor) -> Loss:
        real, fake = features
        lines = zip(*slices(real, fake, self.recipe.directions), strict=True)
        costs = [torch.stack(ct_costs(x[:, None], y[:, None], self.navigator)) for x, y in lines]
        return self.recipe.balance(CTCosts(*torch.stack(costs).mean(dim=0)))
