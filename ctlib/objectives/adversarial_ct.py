"""CT on the features of an encoder that ascends it."""

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.nn.utils import parametrize

from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Batch, Loss, Phase, Recipe
from ctlib.objectives.ct import CT


class AdversarialCT(CT):
    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        super().__init__(backbone, recipe, dim=backbone.features)
        self.encoder = backbone.encoder()

    def phases(self) -> list[Phase]:
        optimizer = self.recipe.adam((self.encoder, self.recipe.encoder_rate))
        ascent = Phase(
            "encoder", optimizer, self.fixed_features, self.gain, self.recipe.encoder_interval
        )
        return [ascent, *super().phases()]

    def features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.encode(batch.real, self.generator(batch.noise))

    def fixed_features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            fake = self.generator(batch.noise)
        return self.encode(batch.real, fake)

    def encode(self, real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
        """Features of unit length: otherwise the encoder would win by scaling them up."""
        with parametrize.cached():  # both batches meet the same spectrally normalised weights
            return normalize(self.encoder(real)), normalize(self.encoder(fake))

    def gain(self, real: Tensor, fake: Tensor) -> Loss:
        return -self.loss(real, fake)[0], {}
