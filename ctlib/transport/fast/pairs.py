"""The squared distance and the navigator's distance of every pair, by the quickest safe route."""

import torch
from torch import Tensor, nn

from ctlib.transport.fast import regions
from ctlib.transport.fast.explicit_mlp import ExplicitMLP
from ctlib.transport.fast.recomputed import Recomputed, differences
from ctlib.transport.fast.repeatable import RepeatableNavigator, coupling, values_per_pair
from ctlib.transport.limits import limits, require_memory
from ctlib.transport.modes import traced
from ctlib.transport.navigators import GaussianNavigator

Matrices = tuple[Tensor, Tensor]
SMALL_DIM = 8  # below this, differences are quicker than a matrix product
GAUSSIAN_VALUES = 10  # numbers kept per pair when no activations are


class Pairs:
    """Call it with two batches and the navigator's parameters, for two ``(n, m)`` matrices."""

    def __init__(
        self, navigator: nn.Module, real: Tensor, fake: Tensor, *others: Tensor | None
    ) -> None:
        self.navigator, self.dim = RepeatableNavigator(navigator, real.dtype), real.shape[1]
        mlp = ExplicitMLP.of(navigator, [*self.navigator.own], self.dim)
        self.obstacle = "" if mlp else coupling(navigator)
        if traced(real, fake, *others, *self.navigator.parameters):
            self.obstacle = "tiles cannot be traced, so call it outside torch.compile or torch.func"
        self.mlp = None if self.obstacle else mlp
        self.kernel = self.mlp or self.navigator
        can_widen = real.dtype == torch.float32 and real.device.type != "mps"
        self.gaussian = type(navigator) is GaussianNavigator and (self.dim < SMALL_DIM or can_widen)
        self.values = GAUSSIAN_VALUES if self.gaussian else values_per_pair(navigator, self.dim)

        most, count = limits(real.device), len(real) * len(fake)
        # Pairs whose activations are held at one time, and pairs whose differences are.
        self.chunk = max(most.activations // self.values, most.fewest_pairs)
        self.tile = max(most.activations // (3 * self.dim), self.chunk)
        # Pairs in a streamed tile, or 0 to hold the matrices whole.
        self.streamed = most.summed_pairs if self.gaussian else most.streamed_pairs
        if self.obstacle or count <= (most.summed_pairs if self.gaussian else most.whole_pairs):
            self.streamed = 0
        # Recomputing through autograd takes a third longer, which only memory can justify.
        self.recompute = count > self.chunk * (1 if self.mlp or not real.is_cpu else 16)

    def __call__(self, real: Tensor, fake: Tensor, *parameters: Tensor) -> Matrices:
        if self.gaussian or self.obstacle:
            return self._whole(real, fake, parameters, self.obstacle or "call ct_costs")
        if self.mlp and real.is_cpu and regions.pays(parameters, len(real) * len(fake)):
            squared = differences(real, fake).square()
            distance = regions.distances(squared.flatten(1), self.mlp, parameters)
            return squared.sum(dim=0), distance.view(len(real), len(fake))
        if self.recompute or self.streamed:
            return Recomputed.apply(self, real, fake, *parameters)
        return self.plain(real, fake, *parameters)

    def plain(self, real: Tensor, fake: Tensor, *parameters: Tensor) -> Matrices:
        """Algorithm 1."""
        squared = (real[:, None] - fake[None]).square()
        return squared.sum(dim=-1), self.navigator(squared, parameters)

    def second_order(self, real: Tensor, fake: Tensor, *parameters: Tensor) -> Matrices:
        remedy = "second derivatives cannot be tiled, so drop create_graph"
        return self._whole(real, fake, parameters, remedy)

    def _whole(
        self, real: Tensor, fake: Tensor, parameters: tuple[Tensor, ...], remedy: str
    ) -> Matrices:
        require_memory(real, fake, self.values, remedy)
        if not self.gaussian:
            return self.plain(real, fake, *parameters)
        cost = _squared_distances(real, fake)  # all that a Gaussian navigator needs
        return cost, self.navigator(cost[..., None], parameters)


def _squared_distances(real: Tensor, fake: Tensor) -> Tensor:
    if real.shape[1] < SMALL_DIM:
        return differences(real, fake).square().sum(dim=0)
    # Centring and float64 absorb the cancellation in |x|^2 + |y|^2 - 2 x.y.
    centre = real.detach().double().mean(dim=0)
    x, y = real.double() - centre, fake.double() - centre
    summed = torch.addmm(x.square().sum(1, keepdim=True) + y.square().sum(1), x, y.T, alpha=-2)
    summed = summed.float()
    return summed - summed.detach().clamp(max=0)  # never negative, and every derivative is kept
