"""The Sinkhorn divergence of Feydy et al. (2019), as geomloss computes it."""

from collections.abc import Callable

from torch import Tensor

from ctlib.errors import missing_extra
from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Loss, Objective, Recipe


class Sinkhorn(Objective):
    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        super().__init__(backbone, recipe)
        self.divergence = samples_loss(recipe.power, recipe.blur)

    def loss(self, *features: Tensor) -> Loss:
        real, fake = features
        return self.divergence(real, fake), {}


def samples_loss(p: int, blur: float) -> Callable[[Tensor, Tensor], Tensor]:
    try:
        from geomloss import SamplesLoss
    except ImportError:
        raise missing_extra("the Sinkhorn baseline", "geomloss") from None
    return SamplesLoss("sinkhorn", p=p, blur=blur, backend="tensorized")
