"""Training in a frozen encoder: our ``PerceptualCT``, and the GAN that reads the same features."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from ctlib.errors import UserError
from ctlib.models.backbones import Backbone
from ctlib.models.perceptual import HEAD_WIDTH, PerceptualCT
from ctlib.models.pretrained import ResNet18
from ctlib.objectives.base import Batch, Loss, Objective, Phase, RateSettings
from ctlib.objectives.ct import TemperatureSettings
from ctlib.transport.debiased import TEMPERATURES


class FixedCT(Objective):
    """The generator descends the fixed loss, and nothing else learns."""

    class Settings(Objective.Settings, TemperatureSettings):
        pretrained: bool = True
        """whether the frozen encoder has its ImageNet weights, which are a download"""
        downsample: int = Field(1, ge=1, le=8)
        """the frozen encoder sees images this many times smaller, which is faster"""

    learned, head_width = False, HEAD_WIDTH

    @classmethod
    def require(cls, settings: Any) -> None:
        ResNet18(settings.pretrained)

    def build(self, backbone: Backbone) -> None:
        if len(backbone.shape) != 3:
            raise UserError("a frozen encoder compares images: for points, use debiased_ct")
        self.perceptual = PerceptualCT(
            self.learned,
            rho=self.settings.rho,
            temperature=self.settings.temperature or TEMPERATURES,
            debias=self.settings.debias,
            head_width=self.head_width,
            encoder=nn.Sequential(
                nn.AvgPool2d(self.settings.downsample), ResNet18(self.settings.pretrained)
            ),
        )
        self.encode_data = self.perceptual.encode

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        return tuple(map(self.perceptual.encode, (batch.real, self.generator(batch.noise))))

    def loss(self, real: Tensor, fake: Tensor) -> Loss:
        fixed = self.perceptual.fixed(real, fake)
        return fixed, {"fixed_loss": fixed}


class LearnedCT(FixedCT):
    """It also descends CT in the heads. They learn in the same step, from the same features."""

    class Settings(FixedCT.Settings, RateSettings):
        pass

    learned, chance = True, 2.0

    def phases(self) -> list[Phase]:
        rates = self.settings.learning_rate, self.settings.encoder_rate
        adam = self.adam(*zip((self.generator, self.perceptual), rates, strict=True))
        return [
            Phase("generator", adam, self.features, self.loss, self.settings.generator_interval)
        ]

    def loss(self, real: Tensor, fake: Tensor) -> Loss:
        fixed, heads = self.perceptual.fixed(real, fake), self.perceptual.in_heads(real, fake)
        return with_heads(fixed + heads.ct, heads.hinge, fixed)


class FeatureGAN(LearnedCT):
    """The generator raises the heads' logits, as in Projected GAN (Sauer et al., 2021)."""

    class Settings(LearnedCT.Settings):
        def unread(self) -> set[str]:
            return {"rho"}  # `temperature` and `debias` set the fixed loss in its log

    # Its best try had narrower heads, and four real images for each sample.
    head_width, rows_together = 64, 4

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        return super().features(batch._replace(noise=batch.noise[:: self.rows_together]))

    def loss(self, real: Tensor, fake: Tensor) -> Loss:
        if len(fake) < 2:
            raise UserError("feature_gan draws a sample for four images: set batch_size 8 or more")
        heads = self.perceptual.in_heads(real, fake)
        with torch.no_grad():  # for the log alone
            fixed = self.perceptual.fixed(real[: len(fake)], fake)
        return with_heads(-heads.logit, heads.hinge, fixed)


def with_heads(loss: Tensor, hinge: Tensor, fixed: Tensor) -> Loss:
    """The value is the generator's, and the gradient reaches the heads too."""
    return loss + (hinge - hinge.detach()), {"fixed_loss": fixed, "critic_loss": hinge}
