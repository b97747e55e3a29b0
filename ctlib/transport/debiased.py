"""Debiased CT, which is ours and not the paper's: ``CT(X, Y) - CT(X, X) / 2 - CT(Y, Y) / 2``."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ctlib.transport.costs import CTCosts, balance, join_ranks, joined_costs
from ctlib.transport.fast.tiles import pull_back
from ctlib.transport.inputs import (
    Navigator,
    PairFunction,
    Weights,
    as_batches,
    as_navigator,
    check_rho,
    require_partners,
)
from ctlib.transport.modes import traced
from ctlib.transport.shared import Group


def debiased_ct_loss(
    real: Tensor,
    fake: Tensor,
    navigator: Navigator | None,
    rho: float = 0.5,
    *,
    real_weights: Weights = None,
    fake_weights: Weights = None,
    cost: PairFunction | None = None,
    distance: PairFunction | None = None,
    group: Group = None,
) -> Tensor:
    """``CT(real, fake) - CT(real, real) / 2 - CT(fake, fake) / 2``. It is ours, not the paper's.

    CT is not zero between equal distributions, so a generator gains by huddling its samples, and
    an encoder by spreading all points apart. The two self terms take that gain away, as in the
    Sinkhorn divergence. In them a point chooses among the other points of its batch, never
    itself. The result can be negative.

    The navigator, or whatever ``distance`` has to learn, gets the gradient of :func:`ct_loss`
    alone: it could lower the whole difference just by making the self terms large. The points,
    the weights and ``cost`` get the gradient of all three terms.

    The arguments, the precision and the memory are those of :func:`ct_loss`. But ``cost`` and
    ``distance`` must be functions, since they are also called with each batch twice. Their
    gradient must be finite between equal points, as that of ``torch.cdist`` is.

    Raises:
        ValueError: A batch has fewer than two points of positive weight.

    Example:
        >>> import torch, ctlib
        >>> real, fake = torch.tensor([[0.0], [2.0]]), torch.tensor([[1.0], [1.0]])
        >>> ctlib.debiased_ct_loss(real, fake, ctlib.GaussianNavigator()).item()  # 1 - 4/2 - 0/2
        -1.0
    """
    check_rho(rho)
    for name, given in (("cost", cost), ("distance", distance)):
        if given is not None and not callable(given):
            raise TypeError(
                f"{name} must be a function of two batches here, not a {type(given).__name__}, "
                "since each batch is also compared with itself: pass one such as torch.cdist"
            )
    real, fake = as_batches(real, fake)
    navigator, *batches = join_ranks(navigator, real, fake, real_weights, fake_weights, group)
    return joined_debiased(navigator, rho, *batches, cost=cost, distance=distance, group=group)[0]


def joined_debiased(
    navigator: Navigator | None,
    rho: float,
    real: Tensor,
    fake: Tensor,
    real_weights: Weights = None,
    fake_weights: Weights = None,
    *,
    cost: PairFunction | None = None,
    distance: PairFunction | None = None,
    group: Group = None,
) -> tuple[Tensor, CTCosts[Tensor]]:
    """The loss of batches that every rank of ``group`` holds whole, and its first term's costs."""
    batches = {"real": (real, real_weights), "fake": (fake, fake_weights)}
    for name, (points, weights) in batches.items():
        require_partners(name, points, weights)
    terms = partial(joined_costs, cost=cost, group=group)
    learning = fixed = as_navigator(navigator, distance, real.dtype)  # one state for all terms
    if learning and not isinstance(navigator, nn.Module):
        fixed = as_navigator(_held(navigator), None, real.dtype)
    between = terms(real, fake, learning, real_weights, fake_weights, distance=distance)
    loss, distance = balance(between, rho), None if distance is None else _held(distance)
    for points, weights in batches.values():
        within = terms(points, points, fixed, weights, weights, distance=distance, itself=True)
        loss = loss - balance(within, rho) / 2
    return loss, between


def _held(function: Any) -> Callable[..., Tensor]:
    """The same function, which passes gradients to its arguments and to nothing that it holds."""

    def call(*inputs: Tensor) -> Tensor:
        if traced(*inputs):
            constant = function(*(tensor.detach() for tensor in inputs))
            return function(*inputs) - (constant - constant.detach()).nan_to_num()
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs):
            return _ThroughInputs.apply(function, *inputs)
        with torch.no_grad():
            return function(*inputs)

    call.independent_pairs = getattr(function, "independent_pairs", False)  # type: ignore[attr-defined]
    return call


class _ThroughInputs(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        with torch.enable_grad():
            ctx.inputs = [tensor.view_as(tensor) for tensor in inputs]
            ctx.output = function(*ctx.inputs)
        return ctx.output.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, *pull_back([ctx.output], [gradient], ctx.inputs, retain_graph=True)
