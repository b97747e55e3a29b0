"""VEEGAN (Srivastava et al., 2017): a reconstructor ties each sample to the noise that made it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ctlib.models import rows
from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Batch, GameSettings, Loss, Objective, PenaltySettings, Phase

HIDDEN = 128


class PairCritic(nn.Module):
    """A logit that is high for noise with its sample, and low for data with their guessed noise."""

    def __init__(self, backbone: Backbone, latent_dim: int) -> None:
        super().__init__()
        self.samples = backbone.encoder(HIDDEN)
        self.noise = nn.Linear(latent_dim, HIDDEN, bias=False)
        nn.init.zeros_(self.noise.weight)  # it would drown the samples' first small features
        self.head = nn.Sequential(nn.LeakyReLU(backbone.slope), nn.Linear(HIDDEN, 1))

    def forward(self, noise: Tensor, samples: Tensor) -> Tensor:
        return self.head(self.noise(noise) + self.samples(samples))


class VEEGAN(Objective):
    """The critic steps, and then the generator and the reconstructor step together."""

    class Settings(GameSettings, PenaltySettings):
        pass

    error: Tensor

    def build(self, backbone: Backbone) -> None:
        self.critic = PairCritic(backbone, self.generator.latent_dim)
        self.reconstructor = backbone.encoder(self.generator.latent_dim)
        self.register_buffer("error", torch.tensor(1.0))

    def phases(self) -> list[Phase]:
        adam = self.adam((self.critic, self.settings.encoder_rate))
        return [Phase("critic", adam, self.critic_features, self.critic_loss), *super().phases()]

    def with_generator(self) -> list[tuple[nn.Module, float]]:
        return [(self.reconstructor, self.settings.encoder_rate)]

    def critic_features(self, batch: Batch) -> tuple[Tensor, ...]:
        with torch.no_grad():
            fake, guess = self.generator(batch.noise), self.reconstructor(batch.real)
            # A squared error makes the guess a Gaussian's mean. Means alone are too small to
            # pass for noise, and the critic would win without looking at the images.
            guess = guess + self.error.sqrt() * rows.normal_like(guess).to(guess)
        return self.critic(guess, batch.real), self.critic(batch.noise, fake)

    def critic_loss(self, real: Tensor, fake: Tensor) -> Loss:
        return softplus(real).mean() + softplus(-fake).mean()

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        fake = self.generator(batch.noise)
        errors = (self.reconstructor(fake) - batch.noise).square().mean(dim=1)
        return self.critic(batch.noise, fake), errors

    def loss(self, logits: Tensor, errors: Tensor) -> Loss:
        self.error.copy_(errors.mean().detach())
        return logits.mean() + self.settings.penalty * errors.mean(), {"error": errors.mean()}
