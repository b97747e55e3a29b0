"""CT on random slices: the mean of 1-D CT over fresh directions, with one navigator."""

import torch
from torch import Tensor, nn

from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Loss, Recipe
from ctlib.objectives.ct import CT
from ctlib.objectives.wasserstein import slices
from ctlib.transport.costs import CTCosts, ct_costs

LOOPED_SLICES = 16  # vmap pays off only beyond this, and gives up the loss's own fast path


class SlicedCT(CT):
    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        super().__init__(backbone, recipe, dim=1)

    def loss(self, *features: Tensor) -> Loss:
        real, fake = features
        lines = slices(real, fake, self.recipe.directions)
        return self.recipe.balance(sliced_costs(*lines, self.navigator))


def sliced_costs(real: Tensor, fake: Tensor, navigator: nn.Module) -> CTCosts[Tensor]:
    """The mean costs over the rows of two ``(slices, points)`` arrays."""

    def costs(x: Tensor, y: Tensor) -> Tensor:
        return torch.stack(ct_costs(x[:, None], y[:, None], navigator))

    if len(real) > LOOPED_SLICES:
        return CTCosts(*torch.vmap(costs)(real, fake).mean(dim=0))
    return CTCosts(*torch.stack(list(map(costs, real, fake))).mean(dim=0))
