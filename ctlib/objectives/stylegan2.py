"""StyleGAN2's training, with its own loss and with CT: style mixing and two lazy penalties."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ctlib.errors import UserError
from ctlib.models import rows
from ctlib.models.backbones import Backbone
from ctlib.models.stylegan2 import StyleGenerator
from ctlib.objectives.base import Batch, Loss, Objective, Phase
from ctlib.objectives.feature_ct import AdversarialCT, GanDebiasedCT
from ctlib.objectives.gan import GAN
from ctlib.settings import Share, Weight

R1_INTERVAL, PATH_INTERVAL, PATH_DECAY = 16, 4, 0.01


class Regularised(Objective):
    """Adds the penalties to an objective with a judge's phase and then the generator's."""

    class Settings(Objective.Settings):
        r1: Weight = 10.0
        """gamma, the weight of StyleGAN2's R1 penalty; 0 leaves it out"""
        path_length: Weight = 2.0
        """weight of StyleGAN2's path-length penalty; 0 leaves it out"""
        mixing: Share = 0.9
        """chance that a sample of StyleGAN2 mixes two styles in training"""

    generator: StyleGenerator
    mean_length: Tensor

    def build(self, backbone: Backbone) -> None:
        if backbone.name != "stylegan2" or backbone.own_generator:
            raise UserError("StyleGAN2's losses need its own backbone and generator: drop yours")
        super().build(backbone)
        self.generator.mixing = self.settings.mixing
        self.register_buffer("mean_length", torch.tensor(0.0))

    def penalised(self, images: Tensor) -> Tensor:
        """One number for each image, whose slope R1 penalises."""
        raise NotImplementedError

    def phases(self) -> list[Phase]:
        judge, generator = super().phases()
        phases = [judge]
        if self.settings.r1:
            optimizer, interval = _lazily(judge, R1_INTERVAL)
            phases.append(Phase("r1", optimizer, self.slopes, self.r1_loss, interval))
        phases.append(generator)
        if self.settings.path_length:
            optimizer, interval = _lazily(generator, PATH_INTERVAL)
            path = (self.lengths, self.path_loss)
            phases.append(Phase("path", optimizer, *path, interval, half_batch=True))
        return phases

    def slopes(self, batch: Batch) -> tuple[Tensor]:
        real = batch.real.detach().requires_grad_()
        (slope,) = torch.autograd.grad(self.penalised(real).sum(), real, create_graph=True)
        return (slope.square().sum(dim=(1, 2, 3)),)

    def r1_loss(self, slopes: Tensor) -> Loss:
        return R1_INTERVAL * self.settings.r1 / 2 * slopes.mean()

    def lengths(self, batch: Batch) -> tuple[Tensor]:
        """How far a step in style moves each image along a random direction."""
        styles = self.generator.styles(batch.noise)
        images = self.generator.draw(styles)
        direction = rows.draw(torch.randn, images.shape, images.device, device=images.device)
        moved = (images * direction).sum() / math.sqrt(images[0, 0].numel())
        (slope,) = torch.autograd.grad(moved, styles, create_graph=True)
        return (slope.square().sum(dim=2).mean(dim=1).sqrt(),)

    def path_loss(self, lengths: Tensor) -> Loss:
        self.mean_length.lerp_(lengths.detach().mean(), PATH_DECAY)
        penalty = (lengths - self.mean_length).square().mean()
        return PATH_INTERVAL * self.settings.path_length * penalty


class StyleGAN2(Regularised, GAN):
    """The GAN's loss, with R1 on its logit."""

    class Settings(Regularised.Settings, GAN.Settings):
        pass

    def penalised(self, images: Tensor) -> Tensor:
        return self.critic(images)


class StyleGAN2DebiasedCT(StyleGAN2, GanDebiasedCT):
    """StyleGAN2 with our debiased CT added."""

    class Settings(StyleGAN2.Settings, GanDebiasedCT.Settings):
        pass


class StyleGAN2CT(Regularised, AdversarialCT):
    """CT, with R1 on all its encoder's features."""

    class Settings(Regularised.Settings, AdversarialCT.Settings):
        pass

    def penalised(self, images: Tensor) -> Tensor:
        """The features along a random direction.

        On average, its squared slope is the sum of every feature's, for the price of one.
        """
        features = normalize(self.encoder(images).float())
        return (features * rows.normal_like(features)).sum(dim=1)


def _lazily(phase: Phase, interval: int) -> tuple[torch.optim.Optimizer, int]:
    """Slow a phase's optimiser to make up for one more step in every ``interval`` of its own."""
    share = interval / (interval + 1)
    group = phase.optimizer.param_groups[0]  # a navigator's is second, and takes no such step
    group["lr"] *= share
    group["betas"] = tuple(float(beta) ** share for beta in group["betas"])
    return phase.optimizer, interval * phase.interval
