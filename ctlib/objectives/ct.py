"""CT in the data's own space: generator and navigator descend together."""

from torch import Tensor, nn

from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Batch, Objective, Phase, Recipe
from ctlib.transport.costs import ct_costs
from ctlib.transport.navigators import GaussianNavigator, MLPNavigator


class CT(Objective):
    def __init__(self, backbone: Backbone, recipe: Recipe, dim: int | None = None) -> None:
        super().__init__(backbone, recipe)
        self.navigator: nn.Module
        if recipe.navigator == "gaussian":
            self.navigator = GaussianNavigator(recipe.log_variance)
        else:
            self.navigator = MLPNavigator(
                dim or backbone.dim,
                recipe.navigator_width,
                recipe.navigator_batch_norm,
                slope=recipe.slope,
            )

    def phases(self) -> list[Phase]:
        optimizer = self.recipe.adam(
            (self.generator, self.recipe.learning_rate),
            (self.navigator, self.recipe.navigator_rate),
        )
        return [Phase("generator", optimizer, self.features, self.loss)]

    def features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return batch.real.flatten(1), self.generator(batch.noise).flatten(1)

    def loss(self, real: Tensor, fake: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        forward, backward = ct_costs(real, fake, self.navigator)
        log = {"forward": forward, "backward": backward}
        return self.recipe.rho * forward + (1 - self.recipe.rho) * backward, log
