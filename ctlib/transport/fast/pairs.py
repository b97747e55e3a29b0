"""The pairs of two batches: what a navigator allows on them, and their plain formula."""

import torch
from torch import Tensor

from ctlib.transport.fast.explicit_mlp import ExplicitMLP
from ctlib.transport.fast.repeatable import (
    RepeatableNavigator,
    coupling,
    normalises,
    values_per_pair,
)
from ctlib.transport.limits import limits, require_memory
from ctlib.transport.modes import traced
from ctlib.transport.navigators import GaussianNavigator
from ctlib.transport.plain import counted_pairs

Matrices = tuple[Tensor, Tensor]
SMALL_DIM = 8  # below this, differences are quicker than a matrix product
NO_SECOND_ORDER = "second derivatives cannot be tiled, so drop create_graph"
GAUSSIAN_VALUES = 10  # numbers kept per pair when no activations are


class Pairs:
    """``obstacle`` says why they cannot be tiled, and ``mlp`` has written-out derivatives."""

    def __init__(
        self, navigator: RepeatableNavigator, real: Tensor, fake: Tensor, *others: Tensor | None
    ) -> None:
        self.navigator, self.dim, module = navigator, real.shape[-1], navigator.module
        mlp = ExplicitMLP.of(module, [*navigator.own], self.dim)
        self.obstacle = "" if mlp else coupling(module)
        # Points of weight 0 must stay out of a batch norm's statistics.
        self.counted = counted_pairs(*others[:2]) if self.obstacle and normalises(module) else None
        if traced(real, fake, *others, *navigator.parameters):
            self.obstacle = "tiles cannot be traced, so call it outside torch.compile or torch.func"
        self.mlp = None if self.obstacle else mlp
        self.kernel = self.mlp or self.navigator
        self.gaussian = type(module) is GaussianNavigator and (
            self.dim < SMALL_DIM or _can_widen(real)
        )
        self.values = GAUSSIAN_VALUES if self.gaussian else values_per_pair(module, self.dim)
        most = limits(real.device)
        # Pairs whose activations are held at one time, and pairs whose differences are.
        self.chunk = max(most.activations // self.values, most.fewest_pairs)
        self.tile = max(most.activations // (3 * self.dim), self.chunk)
        if real.ndim == 3:
            require_memory(real, fake, GAUSSIAN_VALUES, "sets are held whole, so loop over them")

    def plain(self, real: Tensor, fake: Tensor, *parameters: Tensor) -> Matrices:
        """Algorithm 1."""
        squared = (real[..., None, :] - fake[..., None, :, :]).square()
        cost = squared.sum(dim=-1)
        if self.counted is None:
            return cost, self.navigator(squared, parameters)
        distance = self.navigator(squared[counted := self.counted.expand_as(cost)], parameters)
        return cost, torch.zeros_like(cost).masked_scatter(counted, distance)

    def whole(
        self, real: Tensor, fake: Tensor, *parameters: Tensor, remedy: str = NO_SECOND_ORDER
    ) -> Matrices:
        """Both matrices at once, with derivatives of every order."""
        require_memory(real, fake, self.values, remedy)
        if not self.gaussian:
            return self.plain(real, fake, *parameters)
        cost = squared_distances(real, fake)  # all that a Gaussian navigator needs
        return cost, self.navigator(cost[..., None], parameters)


def differences(real: Tensor, fake: Tensor) -> Tensor:
    """Shape ``(d, ..., n, m)``: vector instructions want a long last axis."""
    x, y = real.movedim(-1, 0).contiguous(), fake.movedim(-1, 0).contiguous()
    return x[..., None] - y[..., None, :]


def squared_distances(real: Tensor, fake: Tensor) -> Tensor:
    if real.shape[-1] < SMALL_DIM or not _can_widen(real):
        require_memory(real, fake, real.shape[-1], "their differences are held, so use float32")
        return differences(real, fake).square().sum(dim=0)
    # Centring and float64 absorb the cancellation in |x|^2 + |y|^2 - 2 x.y.
    centre = real.detach().mean(dim=-2, keepdim=True).double()
    x, y = real.double() - centre, fake.double() - centre
    lengths = x.square().sum(-1, keepdim=True) + y.square().sum(-1)[..., None, :]
    summed = (torch.addmm if x.ndim == 2 else torch.baddbmm)(lengths, x, y.mT, alpha=-2).float()
    return summed - summed.detach().clamp(max=0)  # never negative, and every derivative is kept


def _can_widen(points: Tensor) -> bool:
    return points.dtype == torch.float32 and points.device.type != "mps"
