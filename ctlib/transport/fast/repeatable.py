"""A navigator as a function that can be called again, and what can be known of it beforehand."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.dropout import _DropoutNd
from torch.nn.parameter import is_lazy

from ctlib.transport.fast.tiles import Gradients, pull_back
from ctlib.transport.navigators import GaussianNavigator, MLPNavigator


class RepeatableNavigator:
    """Calls ``module`` in one precision, with parameters that the caller passes in.

    Every call starts from the same buffers, and only the first updates the module's. So spectral
    norm takes one step per loss, and every tile meets the same weights.
    """

    def __init__(self, module: nn.Module, dtype: torch.dtype) -> None:
        def cast(tensor: Tensor) -> Tensor:
            needed = tensor.is_floating_point() and tensor.dtype != dtype
            return tensor.to(dtype) if needed else tensor

        self.module, self.own = module, dict(module.named_parameters())
        self.parameters = [cast(parameter) for parameter in self.own.values()]
        made = ((name, own) for name, own in module.named_buffers() if not is_lazy(own))
        self._buffers = {name: (own, cast(own).clone()) for name, own in made}
        self._called, self._needs_gradients = False, torch.is_grad_enabled()

    def __call__(self, squared: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        """Distances ``(n, m)`` for squared differences ``(n, m, d)``."""
        named = zip(self.own.items(), parameters, strict=True)
        state = {name: given for (name, own), given in named if given is not own}
        for name, (own, start) in self._buffers.items():
            if self._called or start.dtype != own.dtype:
                state[name] = start.clone()
        if state:
            distance = torch.func.functional_call(self.module, state, (squared,))
        else:
            distance = self.module(squared)
        for name, (own, _) in self._buffers.items():
            if name in state and not self._called:
                own.copy_(state[name].detach())
        self._called = True
        expected = (*squared.shape[:-1], 1)
        if (found := getattr(distance, "shape", None)) != expected:
            raise ValueError(
                f"navigator must map shape {tuple(squared.shape)} to {expected}, "
                f"but it returned {type(distance).__name__ if found is None else tuple(found)}: "
                "keep the last axis, as sum(-1, keepdim=True) does"
            )
        return distance.squeeze(-1).to(squared.dtype)

    def constant(self, squared: Tensor, parameters: Sequence[Tensor], chunk: int) -> Tensor:
        """The distances of ``(d, pairs)``, without gradients, from ``chunk`` pairs at a time."""
        parts, fixed = squared.T.contiguous().split(chunk), [p.detach() for p in parameters]
        with torch.set_grad_enabled(self._needs_gradients):
            distance = torch.cat([self(part[None], fixed)[0] for part in parts])
        if distance.requires_grad:  # recomputing would lose that tensor's gradient
            raise ValueError(
                "the navigator uses a tensor that needs a gradient and is not its parameter: "
                "register that tensor as one, or set navigator.independent_pairs = False"
            )
        return distance

    def pull_back(
        self, squared: Tensor, gradient: Tensor, parameters: Sequence[Tensor]
    ) -> Gradients:
        """From the distances' gradient, those of ``squared`` and of each parameter."""
        with torch.enable_grad():
            distance = self(squared.requires_grad_().T.contiguous()[None], parameters)[0]
        return pull_back([distance], [gradient], [squared, *parameters])


def normalises(navigator: nn.Module) -> bool:
    """Whether it takes statistics of the batch of pairs."""
    norms = (part for part in navigator.modules() if isinstance(part, _BatchNorm))
    return any(norm.training or norm.running_mean is None for norm in norms)


def coupling(navigator: nn.Module) -> str:
    """Why the navigator cannot be tiled, and the remedy. Empty if it can."""
    if normalises(navigator):
        return "the navigator's batch norm couples all pairs, so remove it"
    for part in navigator.modules():
        if isinstance(part, _DropoutNd) and part.training and part.p > 0:
            return "the navigator's dropout cannot be recomputed, so remove it"
    # A subclass may do anything in its forward, so it has to speak for itself.
    known = type(navigator) is GaussianNavigator or (
        type(navigator) is MLPNavigator
        and all(isinstance(x, nn.Linear | nn.LeakyReLU | _BatchNorm) for x in navigator.layers)
    )
    if getattr(navigator, "independent_pairs", known):
        return ""
    return "if the navigator treats each pair on its own, set navigator.independent_pairs = True"


def values_per_pair(navigator: nn.Module, dim: int) -> int:
    """About how many numbers the plain formula keeps for each pair."""
    dense = [part.out_features for part in navigator.modules() if isinstance(part, nn.Linear)]
    norms = [part.num_features for part in navigator.modules() if isinstance(part, _BatchNorm)]
    if not torch.is_grad_enabled():
        return dim + 2 * max(dense, default=0) + 5
    return 3 * dim + 2 * sum(dense) + sum(norms) + 10
