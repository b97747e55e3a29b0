"""CT on the features of an encoder that ascends it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from ctlib.models.backbones import Backbone
from ctlib.models.layers import SpectralNorm
from ctlib.objectives.base import Batch, Loss, Phase, Recipe, held
from ctlib.objectives.ct import CT


class AdversarialCT(CT):
    """Without ``unit_features``, nothing stops the encoder from scaling its features up."""

    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        super().__init__(backbone, recipe, dim=backbone.features)
        self.encoder = backbone.encoder()
        self._real_features: dict[int, Tensor] = {}  # by the first row of each part

    def phases(self) -> list[Phase]:
        optimizer = self.recipe.adam((self.encoder, self.recipe.encoder_rate))
        ascent = Phase(
            "encoder", optimizer, self.fixed_features, self.gain, self.recipe.encoder_interval
        )
        return [ascent, *super().phases()]

    def encode(self, samples: Tensor) -> Tensor:
        return self.recipe.scaled(self.encoder(samples))

    def features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        fake = self.generator(batch.noise)
        reuse = self.recipe.reuse_real and batch.repeated
        with _held_norms(self.encoder, reuse), parametrize.cached():
            if batch.start not in self._real_features or not reuse:
                with torch.no_grad():
                    self._real_features[batch.start] = self.encode(batch.real)
            return self._real_features[batch.start], self.encode(fake)

    def fixed_features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        self._real_features = {}  # the encoder is about to change
        with torch.no_grad():
            fake = self.generator(batch.noise)
        with parametrize.cached():  # both batches meet the same spectrally normalised weights
            return self.encode(batch.real), self.encode(fake)

    def loss(self, *features: Tensor) -> Loss:
        loss, costs = super().loss(*features)
        return self.waiting(loss, ct=loss), costs

    def waiting(self, loss: Tensor, ct: Tensor) -> Tensor:
        """With ``ct`` under the floor there is no gradient: the generator waits for the encoder.

        The encoder earns some cost, at most 2, just by spreading all images apart. Only above that
        has it found a difference between the batches, which the generator can learn from.
        """
        floor = self.recipe.loss_floor
        return torch.where(ct < floor, loss.detach(), loss) if floor else loss

    def gain(self, real: Tensor, fake: Tensor) -> Loss:
        with held(self.navigator):
            return -self.recipe.ct(real, fake, self.navigator)[0], {}


@contextmanager
def _held_norms(encoder: nn.Module, stopped: bool) -> Iterator[None]:
    """Stop spectral norm's power iteration, which would change the features of the same data."""
    norms = [m for m in encoder.modules() if isinstance(m, SpectralNorm)]
    for norm in norms:
        norm.train(not stopped)
    try:
        yield
    finally:
        for norm in norms:
            norm.train()
