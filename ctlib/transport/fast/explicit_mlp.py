"""An unaltered ``MLPNavigator`` with its derivatives written out, which spares most copies."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu_

from ctlib.transport.navigators import MLPNavigator

LAYERS = [nn.Linear, nn.LeakyReLU, nn.Linear, nn.LeakyReLU, nn.Linear]
NAMES = [f"layers.{index}.{name}" for index in (0, 2, 4) for name in ("weight", "bias")]

# Scales a gradient by the leak where an activation is not positive, in one pass.
through_leak = torch.ops.aten.leaky_relu_backward.grad_input


class ExplicitMLP(NamedTuple):
    """Its methods take squared differences ``(pairs, d)`` and the navigator's six parameters."""

    leak1: float
    leak2: float

    @classmethod
    def of(cls, navigator: nn.Module, dim: int) -> "ExplicitMLP | None":
        """None if calling the navigator might do anything else, or raise an error."""
        if type(navigator) is not MLPNavigator or [*map(type, navigator.layers)] != LAYERS:
            return None
        hooked = any(
            part._forward_hooks or part._forward_pre_hooks or part._backward_hooks
            for part in navigator.modules()
        )
        own = dict(navigator.named_parameters())
        if hooked or [*own] != NAMES or (own[NAMES[0]].shape[1], len(own[NAMES[-1]])) != (dim, 1):
            return None
        leaks = [part.negative_slope for part in navigator.layers if type(part) is nn.LeakyReLU]
        return cls(*leaks) if min(leaks) >= 0 else None

    def constant(self, squared: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        """The distances, without gradients."""
        w3, b3 = parameters[4:]
        second = leaky_relu_(self._layers(squared, parameters)[1], self.leak2)
        return torch.addmv(b3, second, w3[0])

    def pull_back(
        self, squared: Tensor, gradient: Tensor, parameters: Sequence[Tensor]
    ) -> list[Tensor | None]:
        """From the distances' gradient, those of ``squared`` and of each parameter."""
        w1, _, w2, b2, w3, _ = parameters
        first, second = self._layers(squared, parameters)
        # The last layer's weights are the same for every pair, so they are applied to the sums.
        spread = gradient[:, None].expand_as(second)
        d_second = through_leak(spread, second, self.leak2, False, grad_input=second)
        d_first = d_second @ (w3.T * w2)
        through_leak(d_first, first, self.leak1, False, grad_input=d_first)
        d_squared = (w1.T @ d_first.T).T
        if not any(parameter.requires_grad for parameter in parameters):
            return [d_squared, *[None] * len(parameters)]
        outer, total = d_second.T @ first, d_second.sum(dim=0)
        return [
            d_squared,
            (squared.T @ d_first).T,
            d_first.sum(dim=0),
            w3.T * outer,
            w3[0] * total,
            ((w2 * outer).sum(dim=1) + b2 * total)[None],
            gradient.sum(dim=0, keepdim=True),
        ]

    def _layers(self, squared: Tensor, parameters: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The first layer after its activation, and the second before."""
        w1, b1, w2, b2 = parameters[:4]
        first = leaky_relu_((squared @ w1.T).add_(b1), self.leak1)
        return first, (first @ w2.T).add_(b2)
