"""StyleGAN2's training, with its own loss and with CT: style mixing and two lazy penalties."""

import math
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ctlib.errors import UserError
from ctlib.models import rows
from ctlib.models.backbones import Backbone
from ctlib.models.stylegan2 import StyleGenerator
from ctlib.objectives.adversarial_ct import AdversarialCT
from ctlib.objectives.base import Batch, Loss, Objective, Phase, Recipe
from ctlib.objectives.debiased_ct import GanDebiasedCT
from ctlib.objectives.gan import GAN

R1_INTERVAL, PATH_INTERVAL, PATH_DECAY = 16, 4, 0.01


class Regularised(Objective):
    """Adds the penalties to an objective with a judge's phase and then the generator's."""

    generator: StyleGenerator
    mean_length: Tensor

    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        if backbone.name != "stylegan2":
            raise UserError(f"StyleGAN2's losses need its own backbone, not {backbone.name}")
        super().__init__(backbone, recipe)
        self.generator.mixing = recipe.mixing
        self.register_buffer("mean_length", torch.tensor(0.0))

    def judged(self, images: Tensor) -> Tensor:
        """One number for each image, whose slope R1 penalises."""
        raise NotImplementedError

    def phases(self) -> list[Phase]:
        judge, generator = super().phases()
        phases = [judge]
        if self.recipe.r1:
            optimizer, interval = _lazily(judge, R1_INTERVAL)
            phases.append(Phase("r1", optimizer, self.slopes, self.r1_loss, interval))
        phases.append(generator)
        if self.recipe.path_length:
            optimizer, interval = _lazily(generator, PATH_INTERVAL)
            path = (self.lengths, self.path_loss)
            phases.append(Phase("path", optimizer, *path, interval, half_batch=True))
        return phases

    def slopes(self, batch: Batch) -> tuple[Tensor]:
        real = batch.real.detach().requires_grad_()
        (slope,) = torch.autograd.grad(self.judged(real).sum(), real, create_graph=True)
        return (slope.square().sum(dim=(1, 2, 3)),)

    def r1_loss(self, slopes: Tensor) -> Loss:
        return R1_INTERVAL * self.recipe.r1 / 2 * slopes.mean(), {}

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
        return PATH_INTERVAL * self.recipe.path_length * penalty, {}


class StyleGAN2(Regularised, GAN):
    def judged(self, images: Tensor) -> Tensor:
        return self.critic(images)


class StyleGAN2DebiasedCT(StyleGAN2, GanDebiasedCT):
    pass


class StyleGAN2CT(Regularised, AdversarialCT):
    def judged(self, images: Tensor) -> Tensor:
        """The features along a random direction.

        On average, its squared slope is the sum of every feature's, for the price of one.
        """
        features = normalize(cast(nn.Module, self.encoder)(images).float())
        return (features * rows.normal_like(features)).sum(dim=1)


def _lazily(phase: Phase, interval: int) -> tuple[torch.optim.Optimizer, int]:
    """Slow a phase's optimiser to make up for one more step in every ``interval`` of its own."""
    share = interval / (interval + 1)
    group = phase.optimizer.param_groups[0]  # a navigator's is second, and takes no such step
    group["lr"] *= share
    group["betas"] = tuple(float(beta) ** share for beta in group["betas"])
    return phase.optimizer, interval * phase.interval
