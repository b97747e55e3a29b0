"""An unaltered ``MLPNavigator`` with its derivatives written out, which spares most copies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu_

from ctlib.transport.navigators import MLPNavigator

LAYERS = [nn.Linear, nn.LeakyReLU, nn.Linear, nn.LeakyReLU, nn.Linear]
NAMES = [f"layers.{index}.{name}" for index in (0, 2, 4) for name in ("weight", "bias")]
Layers = tuple[Tensor, Tensor]

# Scales a gradient by the leak where an activation is not positive, in one pass.
through_leak = torch.ops.aten.leaky_relu_backward.grad_input


class ExplicitMLP(NamedTuple):
    """Its methods take squared differences ``(d, pairs)`` and the navigator's six parameters.

    The pairs come last because thin matrix products are several times quicker that way round.
    """

    leak1: float
    leak2: float

    @classmethod
    def of(cls, navigator: nn.Module, names: list[str], dim: int) -> "ExplicitMLP | None":
        """None if calling the navigator, whose parameters have these names, might do otherwise."""
        if type(navigator) is not MLPNavigator or names != NAMES:
            return None
        layers: list[Any] = [*navigator.layers]
        hooked = any(
            part._forward_hooks or part._forward_pre_hooks or part._backward_hooks
            for part in (navigator, navigator.layers, *layers)
        )
        independent = getattr(navigator, "independent_pairs", True)
        if hooked or [*map(type, layers)] != LAYERS or not independent:
            return None
        if (layers[0].weight.shape[1], len(layers[-1].bias)) != (dim, 1):
            return None
        leaks = [layer.negative_slope for layer in layers[1::2]]
        return cls(*leaks) if 0 <= min(leaks) <= max(leaks) <= 1 else None

    def distances(self, squared: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        """The navigator's output, shape ``(pairs,)``."""
        return self.last(self.layers(squared, parameters), parameters)

    def constant(self, squared: Tensor, parameters: Sequence[Tensor], chunk: int) -> Tensor:
        """The same where no gradients are recorded, from ``chunk`` pairs at a time."""
        return torch.cat([self.distances(part, parameters) for part in squared.split(chunk, dim=1)])

    def pull_back(
        self,
        squared: Tensor,
        gradient: Tensor,
        parameters: Sequence[Tensor],
        layers: Layers | None = None,
    ) -> list[Tensor | None]:
        """From the distances' gradient, those of ``squared`` and of each parameter."""
        w1, _, w2, b2, w3, _ = parameters
        first, second = layers or self.layers(squared, parameters)
        # The last layer's weights are the same for every pair, so they are applied to the sums.
        spread, spare = gradient.expand_as(second), torch.empty_like(second) if layers else second
        d_second = through_leak(spread, second, self.leak2, False, grad_input=spare)
        d_first = (w3.T * w2).T @ d_second
        through_leak(d_first, first, self.leak1, False, grad_input=d_first)
        d_squared = w1.T @ d_first
        if not any(parameter.requires_grad for parameter in parameters):
            return [d_squared, *[None] * len(parameters)]
        outer, total = d_second @ first.T, d_second.sum(dim=1)
        return [
            d_squared,
            (squared @ d_first.T).T,
            d_first.sum(dim=1),
            w3.T * outer,
            w3[0] * total,
            (w2 * outer).sum(dim=1).addcmul_(b2, total)[None],
            gradient.sum(dim=0, keepdim=True),
        ]

    def layers(self, squared: Tensor, parameters: Sequence[Tensor]) -> Layers:
        """The activations of both hidden layers."""
        w1, b1, w2, b2 = parameters[:4]
        first = leaky_relu_(torch.addmm(b1[:, None], w1, squared), self.leak1)
        return first, leaky_relu_(torch.addmm(b2[:, None], w2, first), self.leak2)

    def last(self, layers: Layers, parameters: Sequence[Tensor]) -> Tensor:
        return torch.addmm(parameters[5], parameters[4], layers[1])[0]
