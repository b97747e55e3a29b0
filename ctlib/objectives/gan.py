"""Methods in which the generator learns from a critic's outputs."""

import math
from dataclasses import replace
from typing import Any

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import softplus

from ctlib.models import rows
from ctlib.models.backbones import Backbone
from ctlib.models.layers import projected
from ctlib.models.mlp import Generator
from ctlib.models.stylegan2 import BatchDeviation
from ctlib.objectives.base import Batch, GameSettings, Loss, Objective, PenaltySettings, Phase


class CriticObjective(Objective):
    """The critic minimises ``critic_loss``, ``critic_steps`` times, and the generator ``loss``.

    The first gets the critic's outputs on the real batch and on the generated one, and the second
    gets those on a fresh generated batch. Each has shape ``(n, 1)``.
    """

    class Settings(GameSettings):
        critic_steps: PositiveInt = 1
        """a critic's updates in one step, each on a batch of its own"""

    outputs = 1

    def build(self, backbone: Backbone) -> None:
        self.critic = backbone.encoder(self.outputs)

    def phases(self) -> list[Phase]:
        adam = self.adam((self.critic, self.settings.encoder_rate))
        own = Phase("critic", adam, self.judged, self.critic_loss, 1, self.settings.critic_steps)
        return [own, *super().phases()]

    def judged(self, batch: Batch) -> tuple[Tensor, ...]:
        with torch.no_grad():
            fake = self.generator(batch.noise, batch.labels)
        return self.critic_features(batch.real, fake)

    def critic_features(self, real: Tensor, fake: Tensor) -> tuple[Tensor, ...]:
        return on_both(self.critic, real, fake)

    def critic_loss(self, *features: Any, **_: Any) -> Loss:
        raise NotImplementedError

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        return (self.critic(self.generator(batch.noise, batch.labels)),)

    def loss(self, *features: Any, **_: Any) -> Loss:
        return -features[0].mean()  # by default, the generator raises the critic's output


class GAN(CriticObjective):
    """Goodfellow et al. (2014), with the non-saturating generator loss."""

    class Settings(CriticObjective.Settings):
        logit_scale: float = Field(1.0, gt=0, le=1e6)
        """factor on a GAN's logits, which spectral norm may keep too small to judge by"""

    chance = 2 * math.log(2)

    def critic_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        scale = self.settings.logit_scale
        return softplus(-scale * real).mean() + softplus(scale * fake).mean()

    def loss(self, fake: Tensor) -> Loss:
        return softplus(-self.settings.logit_scale * fake).mean()


class ConditionalGAN(GAN):
    """The GAN with a projection discriminator (Miyato and Koyama, 2018), if there are classes."""

    takes_classes = True

    def build(self, backbone: Backbone) -> None:
        self.critic = backbone.encoder(1 + backbone.classes)
        start_classes_close(self.generator)

    def judged(self, batch: Batch) -> tuple[Tensor, ...]:
        return tuple(projected(outputs, batch.labels) for outputs in super().judged(batch))

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        return tuple(projected(outputs, batch.labels) for outputs in super().features(batch))


class Hinge(CriticObjective):
    """The hinge loss of SNGAN (Miyato et al., 2018), whose generator takes a double batch."""

    chance = 2.0

    def phases(self) -> list[Phase]:
        critic, generator = super().phases()
        return [critic, replace(generator, noise_rows=2)]

    def critic_loss(self, real: Tensor, fake: Tensor) -> Loss:
        return (1 - real).relu().mean() + (1 + fake).relu().mean()


class WGANGP(CriticObjective):
    """The Wasserstein GAN with a gradient penalty (Gulrajani et al., 2017)."""

    class Settings(CriticObjective.Settings, PenaltySettings):
        pass

    def critic_features(self, real: Tensor, fake: Tensor) -> tuple[Tensor, ...]:
        points = interpolate(real, fake)
        return *on_both(self.critic, real, fake), gradient_penalty(self.critic(points), points)

    def critic_loss(self, real: Tensor, fake: Tensor, penalties: Tensor) -> Loss:
        return fake.mean() - real.mean() + self.settings.penalty * penalties.mean()


class PacGAN(GAN):
    """The discriminator sees several samples of one kind at once (Lin et al., 2018)."""

    class Settings(GAN.Settings):
        pack: PositiveInt = 2
        """samples that PacGAN's discriminator sees at once"""

    def build(self, backbone: Backbone) -> None:
        super().build(backbone)  # it is replaced, but a seed's weights follow its draws
        self.rows_together, (channels, *rest) = self.settings.pack, backbone.shape
        super().build(replace(backbone, shape=(self.settings.pack * channels, *rest)))

    def critic_features(self, real: Tensor, fake: Tensor) -> tuple[Tensor, ...]:
        return on_both(self.critic, self.packed(real), self.packed(fake))

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        return (self.critic(self.packed(self.generator(batch.noise))),)

    def packed(self, samples: Tensor) -> Tensor:
        """Neighbours joined along their channels. Samples short of a pack are left out."""
        packs = len(samples) // self.settings.pack
        return samples[: packs * self.settings.pack].reshape(packs, -1, *samples.shape[2:])


def start_classes_close(generator: Generator) -> None:
    """With class vectors as large as the noise, a GAN collapses to an image for each class."""
    if generator.class_vectors is not None:
        generator.class_vectors.data *= 0.2


def on_both(network: nn.Module, real: Tensor, fake: Tensor) -> tuple[Tensor, ...]:
    # Batch statistics must meet generated samples as in the generator's phase: on their own.
    if any(isinstance(layer, nn.BatchNorm2d | BatchDeviation) for layer in network.children()):
        return network(real), network(fake)
    return network(torch.cat([real, fake])).chunk(2)


def interpolate(real: Tensor, fake: Tensor) -> Tensor:
    """A random point on the line from each real sample to a generated one."""
    share = rows.draw(torch.rand, (len(real), *[1] * (real.ndim - 1)), real.device)
    return torch.lerp(real, fake.to(real), share).requires_grad_()


def gradient_penalty(values: Tensor, points: Tensor) -> Tensor:
    """For each point, the squared gap between 1 and the slope of its value."""
    (gradient,) = torch.autograd.grad(values.sum(), points, create_graph=True)
    return (gradient.flatten(1).norm(dim=1) - 1).square()
