"""The squared 2-Wasserstein distance of two batches: exact on a line, and sliced elsewhere."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss, normalize

from ctlib.devices import send
from ctlib.errors import UserError
from ctlib.objectives.base import Loss, Objective


class Wasserstein1d(Objective):
    def loss(self, *features: Tensor) -> Loss:
        real, fake = features
        if real.shape[1] != 1:
            raise UserError(f"wasserstein_1d needs 1-D data, not {real.shape[1]}-D: use swd")
        return sorted_gap(real.T, fake.T), {}


class SlicedWasserstein(Objective):
    def loss(self, *features: Tensor) -> Loss:
        real, fake = features
        return sorted_gap(*slices(real, fake, self.recipe.directions)), {}


def slices(real: Tensor, fake: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Both batches projected on the same fresh unit directions: shape ``(count, points)``."""
    directions = send(normalize(torch.randn(count, real.shape[1])), real.device).to(real)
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
