"""PresGAN (Dieng et al., 2019): a GAN with noisy outputs, whose entropy is rewarded."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from ctlib.models import rows
from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Batch, Loss, PenaltySettings, logged
from ctlib.objectives.gan import GAN

BURN_IN, KEPT, LEAPFROGS, ACCEPTANCE = 2, 2, 5, 0.67
SIGMAS = (0.01, 0.3)  # our bounds: entropy alone would raise sigma without end


class PresGAN(GAN):
    """Noise is added to both batches, and the generator gains by its samples' entropy."""

    class Settings(GAN.Settings, PenaltySettings):
        pass

    step_size: Tensor

    def build(self, backbone: Backbone) -> None:
        super().build(backbone)
        self.log_sigma = nn.Parameter(torch.full(backbone.shape, math.log(0.1)))
        self.register_buffer("step_size", torch.tensor(0.03))

    def with_generator(self) -> list[tuple[nn.Module, float]]:
        return [(nn.ParameterList([self.log_sigma]), self.settings.learning_rate)]

    @property
    def sigma(self) -> Tensor:
        low, high = map(math.log, SIGMAS)
        return self.log_sigma.clamp(low, high).exp()

    def critic_features(self, real: Tensor, fake: Tensor) -> tuple[Tensor, ...]:
        real, fake = (x + self.sigma.detach() * rows.normal_like(x) for x in (real, fake))
        return super().critic_features(real, fake)

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        mean, sigma = self.generator(batch.noise).float(), self.sigma
        jitter = sigma * rows.normal_like(mean)
        sample, variance = (mean + jitter).detach(), sigma.detach().square()
        typical, accepted = posterior_mean(
            self.generator, sample, variance, batch.noise, self.step_size
        )
        # Its gradient is the entropy's: (x - E[G(z) | x]) / sigma^2, times that of x. The jitter's
        # share in the generator's part has expectation zero, and is left out as pure noise.
        entropy = ((mean.detach() - typical) * mean + (sample - typical) * jitter) / variance
        return self.critic(mean + jitter), entropy.flatten(1).sum(dim=1), accepted

    def loss(self, logits: Tensor, entropy: Tensor, accepted: Tensor) -> Loss:
        self.step_size.mul_((0.1 * (accepted.mean() - ACCEPTANCE)).exp())
        loss = logged(super().loss(logits))[0] - self.settings.penalty * entropy.mean()
        return loss, {"acceptance": accepted.mean()}


def posterior_mean(
    generator: Callable[[Tensor], Tensor], x: Tensor, variance: Tensor, z: Tensor, step: Tensor
) -> tuple[Tensor, Tensor]:
    """``E[G(z) | x]`` by Hamiltonian Monte Carlo from ``z``, and each chain's acceptance rate."""

    def evaluate(at: Tensor) -> list[Tensor]:
        at = at.detach().requires_grad_()
        mean = generator(at)
        energy = (((x - mean).square() / variance).flatten(1).sum(1) + at.square().sum(1)) / 2
        (slope,) = torch.autograd.grad(energy.sum(), at)
        return [part.detach() for part in (at, slope, energy, mean.float())]

    state, means, accepted = evaluate(z), [], []
    for _ in range(BURN_IN + KEPT):
        start = momentum = rows.normal_like(z)
        moved = state
        for _ in range(LEAPFROGS):
            momentum = momentum - step / 2 * moved[1]
            moved = evaluate(moved[0] + step * momentum)
            momentum = momentum - step / 2 * moved[1]
        fall = state[2] - moved[2] + (start.square() - momentum.square()).sum(dim=1) / 2
        accept = rows.draw(torch.rand, (len(z),), z.device).log() < fall
        state = [
            torch.where(accept.view(-1, *[1] * (new.ndim - 1)), new, old)
            for new, old in zip(moved, state, strict=True)
        ]
        means.append(state[3])
        accepted.append(accept.float())
    return torch.stack(means[BURN_IN:]).mean(dim=0), torch.stack(accepted).mean(dim=0)
