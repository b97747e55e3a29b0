"""Training in a frozen encoder: our ``PerceptualCT``, and the GAN that reads the same features."""

import torch
from pydantic import Field
from torch import Tensor, nn

from ctlib.devices import autocast
from ctlib.errors import UserError
from ctlib.models.backbones import Backbone
from ctlib.models.perceptual import HEAD_WIDTH, PerceptualCT, Terms
from ctlib.models.pretrained import ResNet18
from ctlib.objectives.base import Batch, Loss, Objective, RateSettings
from ctlib.objectives.ct import TemperatureSettings
from ctlib.objectives.gan import start_classes_close
from ctlib.transport.detached import Points


class FixedCT(Objective):
    """The generator descends the fixed loss, and nothing else learns."""

    class Settings(Objective.Settings, TemperatureSettings):
        pretrained: bool = True
        """whether the frozen encoder has its ImageNet weights, which are a download"""
        downsample: int = Field(1, ge=1, le=8)
        """the frozen encoder sees images this many times smaller, which is faster"""

    takes_classes = True

    def build(self, backbone: Backbone) -> None:
        if len(backbone.shape) != 3:
            raise UserError("a frozen encoder compares images: for points, use debiased_ct")
        encoder = nn.Sequential(ResNet18(self.settings.pretrained))
        if self.settings.downsample > 1:
            encoder.insert(0, nn.AvgPool2d(self.settings.downsample))
        self.perceptual = PerceptualCT(**self.settings.of_plans, encoder=encoder)
        self.encode_data = self.perceptual.encode

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        """With classes, the labels follow the two batches' features."""
        every = slice(None, None, self.rows_together)
        labels = () if batch.labels is None else (batch.labels, batch.labels[every])
        fake = self.generator(batch.noise[every], *labels[1:])
        return *map(self.perceptual.encode, (batch.real, fake)), *labels

    def loss(self, real: Tensor, fake: Tensor, *labels: Tensor) -> Loss:
        fixed = self.perceptual.in_views(*self.perceptual.joined(real, fake, *labels))
        return fixed, {"fixed_loss": fixed}


class LearnedCT(FixedCT):
    """It also descends CT in the heads. They learn in the same step, from the same features."""

    class Settings(FixedCT.Settings, RateSettings):
        pass

    chance = 2.0

    def build(self, backbone: Backbone) -> None:
        super().build(backbone)
        self.perceptual.heads = self.perceptual.new_heads(HEAD_WIDTH)

    def with_generator(self) -> list[tuple[nn.Module, float]]:
        return [(self.perceptual, self.settings.encoder_rate)]

    def loss(self, real: Tensor, fake: Tensor, *labels: Tensor) -> Loss:
        sides = self.perceptual.joined(real, fake, *labels)
        fixed, heads = self.perceptual.in_views(*sides), self.in_heads(*sides)
        return with_heads(fixed + heads.ct, heads.hinge, fixed)

    def in_heads(self, real: Points, fake: Points, conditional: bool = False) -> Terms:
        with autocast(fake.values.device, self.settings.precision):
            return self.perceptual.in_heads(real, fake, conditional)


class FeatureGAN(LearnedCT):
    """The generator raises the heads' logits, as in Projected GAN (Sauer et al., 2021)."""

    class Settings(LearnedCT.Settings):
        def unread(self) -> set[str]:
            return {"rho"}  # `temperature` and `debias` set the fixed loss in its log

    # Its best try had narrower heads, and four real images for each sample.
    rows_together = 4

    def build(self, backbone: Backbone) -> None:
        FixedCT.build(self, backbone)
        self.perceptual.heads = self.perceptual.new_heads(64, backbone.classes)
        start_classes_close(self.generator)

    def loss(self, real: Tensor, fake: Tensor, *labels: Tensor) -> Loss:
        if len(fake) < 2:
            raise UserError("feature_gan draws a sample for four images: set batch_size 8 or more")
        heads = self.in_heads(*self.perceptual.joined(real, fake, *labels), conditional=True)
        with torch.no_grad():  # for the log alone
            fixed = self.perceptual.fixed(real[: len(fake)], fake)
        return with_heads(-heads.logit, heads.hinge, fixed)


def with_heads(loss: Tensor, hinge: Tensor, fixed: Tensor) -> Loss:
    """The value is the generator's, and the gradient reaches the heads too."""
    return loss + (hinge - hinge.detach()), {"fixed_loss": fixed, "critic_loss": hinge}
