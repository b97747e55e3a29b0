"""Training in a frozen encoder: our ``PerceptualCT``, and the GAN that reads the same features."""

import torch
from torch import Tensor

from ctlib.errors import UserError
from ctlib.models.backbones import Backbone
from ctlib.models.perceptual import HEAD_WIDTH, PerceptualCT
from ctlib.models.pretrained import ResNet18
from ctlib.objectives.base import Batch, Loss, Objective, Phase, Recipe
from ctlib.transport.debiased import TEMPERATURES


class FixedCT(Objective):
    """The generator descends the fixed loss, and nothing else learns."""

    learned, head_width = False, HEAD_WIDTH

    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        if len(backbone.shape) != 3:
            raise UserError("a frozen encoder compares images: for points, use debiased_ct")
        super().__init__(backbone, recipe)
        self.perceptual = PerceptualCT(
            self.learned,
            rho=recipe.rho,
            temperature=recipe.temperature or TEMPERATURES,
            debias=recipe.debias,
            head_width=self.head_width,
            encoder=ResNet18(recipe.pretrained),
        )
        self.encode_data = self.perceptual.encode

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        return tuple(map(self.perceptual.encode, (batch.real, self.generator(batch.noise))))

    def loss(self, *features: Tensor) -> Loss:
        fixed = self.perceptual.fixed(*features)
        return fixed, {"fixed_loss": fixed}


class LearnedCT(FixedCT):
    """It also descends CT in the heads. They learn in the same step, from the same features."""

    learned, chance = True, 2.0

    def phases(self) -> list[Phase]:
        rates = self.recipe.learning_rate, self.recipe.encoder_rate
        optimizer = self.recipe.adam(*zip((self.generator, self.perceptual), rates, strict=True))
        return [Phase("generator", optimizer, self.features, self.loss)]

    def loss(self, *features: Tensor) -> Loss:
        fixed, heads = self.perceptual.fixed(*features), self.perceptual.in_heads(*features)
        return _with_heads(fixed + heads.ct, heads.hinge, fixed)


class FeatureGAN(LearnedCT):
    """The generator raises the heads' logits, as in Projected GAN (Sauer et al., 2021)."""

    # Its best try had narrower heads, and four real images for each sample.
    head_width, rows_together = 64, 4

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        return super().features(batch._replace(noise=batch.noise[:: self.rows_together]))

    def loss(self, *features: Tensor) -> Loss:
        real, fake = features
        if len(fake) < 2:
            raise UserError("feature_gan draws a sample for four images: set batch_size 8 or more")
        heads = self.perceptual.in_heads(real, fake)
        with torch.no_grad():  # for the log alone
            fixed = self.perceptual.fixed(real[: len(fake)], fake)
        return _with_heads(-heads.logit, heads.hinge, fixed)


def _with_heads(loss: Tensor, hinge: Tensor, fixed: Tensor) -> Loss:
    """The value is the generator's, and the gradient reaches the heads too."""
    return loss + (hinge - hinge.detach()), {"fixed_loss": fixed, "critic_loss": hinge}
