"""Methods in which the generator descends a distance between the two batches."""

import math
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import mse_loss, normalize

from ctlib.devices import autocast
from ctlib.errors import UserError, missing_extra
from ctlib.objectives.base import Batch, Loss, Objective, PenaltySettings
from ctlib.objectives.gan import GAN, CriticObjective, gradient_penalty, interpolate, on_both
from ctlib.objectives.kernels import KernelSettings, kernel, squared_mmd
from ctlib.settings import Declared


class SliceSettings(Declared):
    directions: PositiveInt = 1000
    """random slices in each step"""


class Wasserstein1d(Objective):
    """The squared 2-Wasserstein distance on a line, where it is exact."""

    def loss(self, real: Tensor, fake: Tensor) -> Loss:
        if real.shape[1] != 1:
            raise UserError(f"wasserstein_1d needs 1-D data, not {real.shape[1]}-D: use swd")
        return sorted_gap(real.T, fake.T)


class SlicedWasserstein(Objective):
    """The mean of the squared 2-Wasserstein distance over fresh random directions."""

    class Settings(Objective.Settings, SliceSettings):
        pass

    def loss(self, real: Tensor, fake: Tensor) -> Loss:
        return sorted_gap(*projections(real, fake, self.settings.directions))


class SWG(SlicedWasserstein, GAN):  # type: ignore[misc]
    """It slices a discriminator's last hidden layer (Deshpande et al., 2018)."""

    class Settings(GAN.Settings, SliceSettings):
        pass

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        return on_both(self.critic[:-1], batch.real, self.generator(batch.noise))


class Sinkhorn(Objective):
    """The Sinkhorn divergence of Feydy et al. (2019), as geomloss computes it."""

    class Settings(Objective.Settings):
        power: Literal[1, 2] = 1
        """of the distance in the Sinkhorn divergence"""
        blur: PositiveFloat = 0.05
        """the Sinkhorn divergence's length scale"""

    def loss(self, real: Tensor, fake: Tensor) -> Loss:
        # Measuring it would make the host wait for a GPU. Standardised data lie within about 3.
        diameter = None if real.is_cpu else 6 * math.sqrt(real.shape[1])
        options = {"p": self.settings.power, "blur": self.settings.blur, "diameter": diameter}
        masses = [x.new_full((len(x),), 1 / len(x)) for x in (real, fake)]  # it would upload them
        return samples_loss(**options)(masses[0], real, masses[1], fake)


class MMD(CriticObjective):
    """A kernel two-sample statistic on a critic's outputs (Binkowski et al., 2018)."""

    class Settings(CriticObjective.Settings, PenaltySettings, KernelSettings):
        pass

    outputs = 16

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        return on_both(self.critic, batch.real, self.generator(batch.noise))

    def loss(self, real: Tensor, fake: Tensor) -> Loss:
        return squared_mmd(real, fake, self.settings.kernel)

    def critic_features(self, real: Tensor, fake: Tensor) -> tuple[Tensor, ...]:
        points = interpolate(real, fake).detach()
        return *on_both(self.critic, real, fake), points

    def critic_loss(self, real: Tensor, fake: Tensor, points: Tensor) -> Loss:
        # The witness's slope depends on the whole batch, so this pass cannot be divided.
        points, name = points.detach().requires_grad_(), self.settings.kernel
        with autocast(points.device, self.settings.precision):
            middle = self.critic(points).float()
        witness = kernel(middle, real, name).mean(dim=1) - kernel(middle, fake, name).mean(dim=1)
        size = torch.cat([real, fake]).square().mean()
        penalties = gradient_penalty(witness, points).mean() + size
        return self.settings.penalty * penalties - squared_mmd(real, fake, name)


def projections(real: Tensor, fake: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Both batches along the same fresh unit directions: shape ``(count, points)``."""
    directions = normalize(torch.randn(count, real.shape[1], device=real.device)).to(real)
    return directions @ real.T, directions @ fake.T


def sorted_gap(real: Tensor, fake: Tensor) -> Tensor:
    """On a line, the cheapest plan pairs the points in sorted order."""
    return mse_loss(_sorted(fake), _sorted(real))


def _sorted(rows: Tensor) -> Tensor:
    if not rows.is_cpu:
        return rows.gather(1, rows.argsort())
    # NumPy sorts with vector instructions, and values several times faster than indices.
    if not rows.requires_grad:
        return torch.from_numpy(np.sort(rows.numpy()))
    return rows.gather(1, torch.from_numpy(rows.detach().numpy().argsort()))


def samples_loss(**options: Any) -> Any:
    try:
        from geomloss import SamplesLoss
    except ImportError:
        raise missing_extra("the Sinkhorn baseline", "geomloss") from None
    return SamplesLoss("sinkhorn", backend="tensorized", **options)
