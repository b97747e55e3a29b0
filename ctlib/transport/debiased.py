"""Debiased CT, which is ours and not the paper's: CT, less each batch's CT with itself."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ctlib.transport.costs import balance, join_ranks, joined_costs
from ctlib.transport.detached import detached_loss, self_terms
from ctlib.transport.fast.tiles import pull_back
from ctlib.transport.inputs import (
    Navigator,
    PairFunction,
    Weights,
    as_batches,
    as_navigator,
    as_weighted,
    check_rho,
    require_partners,
)
from ctlib.transport.modes import full_precision, traced
from ctlib.transport.shared import Group

TEMPERATURES, DEBIAS = (0.04, 0.3), 0.45
Temperature = float | Sequence[float]


def debiased_ct_loss(
    real: Tensor,
    fake: Tensor,
    navigator: Navigator | None = None,
    rho: float = 0.5,
    *,
    temperature: Temperature | None = None,
    debias: float | None = None,
    real_weights: Weights = None,
    fake_weights: Weights = None,
    cost: PairFunction | None = None,
    distance: PairFunction | None = None,
    group: Group = None,
) -> Tensor:
    """``CT(real, fake) - debias * (CT(real, real) + CT(fake, fake))``. It is ours, not the paper's.

    CT is not zero between equal distributions, so a generator gains by huddling its samples. The
    two self terms take that gain away, as in the Sinkhorn divergence. In them a point chooses among
    the other points of its batch, never itself. The result can be negative.

    **To train a generator, give the two batches and nothing else.** The cost is then the distance
    over its mean between the batches, so the data's units do not matter. The plans are softmaxes
    of that cost, and pass no gradient. There is nothing to learn but the generator.

    Give a ``navigator``, or a ``distance``, if you need the pairing to be learned, a ``cost`` of
    your own, or a value in the data's units. The terms are then those of :func:`ct_loss`, and keep
    the modes' weights less well. What pairs the points learns from the first term alone, since it
    could lower the difference just by making the self terms large. Above a ``rho`` of 0.5 the
    gradient of the samples' self term fades, to none at 1, since it would fling stray samples away.

    In either form that gradient stops while their self term is over four times the data's.

    Shapes, sets, weights, ``group``, precision and memory are as in :func:`ct_costs`.

    Args:
        real: Data, shape ``(N, d)``; or ``B`` sets of points, ``(B, N, d)``.
        fake: Generated samples, shape ``(M, d)``; or ``(B, M, d)``.
        navigator: As in :func:`ct_loss`.
        rho: At 1 the generator only covers modes, and at 0 it only seeks them.
        temperature: Without a navigator, the plans' reach as a share of the mean distance. Near 0
            a point sees only its nearest partner, which resolves detail. At 1 it sees nearly all,
            which moves mass between distant clusters. Several are averaged: 0.04 and 0.3 if unset.
        debias: At 0 this is plain CT, and at 0.5 it is zero between equal distributions. Unset, it
            is 0.45, which also draws in stray points; with a navigator it is 0.5.
        cost: As in :func:`ct_costs`, but a function, since it also meets each batch twice. Its
            gradient must be finite between equal points, as that of ``torch.cdist`` is.
        distance: Likewise.

    Raises:
        ValueError: A batch has fewer than two points of positive weight.

    Example:
        >>> import torch, ctlib
        >>> real, fake = torch.tensor([[0.0], [2.0]]), torch.tensor([[1.0], [1.0]])
        >>> round(ctlib.debiased_ct_loss(real, fake).item(), 3)  # 1 - 0.45 * (2 + 0)
        0.1
        >>> ctlib.debiased_ct_loss(real, fake, ctlib.GaussianNavigator()).item()  # 1 - (4 + 0) / 2
        -1.0
    """
    check_rho(rho)
    for name, given in (("cost", cost), ("distance", distance)):
        if given is not None and not callable(given):
            raise TypeError(
                f"{name} must be a function of two batches here, not a {type(given).__name__}, "
                "since each batch is also compared with itself: pass one such as torch.cdist"
            )
    if debias is not None and not 0 <= debias <= 1:
        raise ValueError(f"debias must be in [0, 1], not {debias}")
    real, fake = as_batches(real, fake)
    navigator, real, fake, *weights = join_ranks(
        navigator, real, fake, real_weights, fake_weights, group
    )
    require_partners("real", real, weights[0])
    require_partners("fake", fake, weights[1])
    if navigator is None and distance is None and cost is None:
        with full_precision(real.device):
            return detached_loss(
                as_weighted("real_weights", real, weights[0]),
                as_weighted("fake_weights", fake, weights[1]),
                rho,
                as_temperatures(TEMPERATURES if temperature is None else temperature),
                DEBIAS if debias is None else debias,
            )
    if temperature is not None:
        raise TypeError("temperature is for a call with no navigator, cost or distance: drop one")

    terms = partial(joined_costs, cost=cost, group=group)
    learning = fixed = as_navigator(navigator, distance, real.dtype)  # one state for all terms
    if learning and not isinstance(navigator, nn.Module):
        fixed = as_navigator(_frozen(navigator), None, real.dtype)
    between = balance(terms(real, fake, learning, *weights, distance=distance), rho)
    terms = partial(terms, distance=distance and _frozen(distance), itself=True)
    of_real, of_fake = (
        balance(terms(points, points, fixed, mass, mass), rho)
        for points, mass in zip((real, fake), weights, strict=True)
    )
    # Only the backward cost holds a stray sample, so the push on it must not be the stronger.
    of_fake = of_fake.detach().lerp(of_fake, min(2 * (1 - rho), 1.0))
    return between - (0.5 if debias is None else debias) * self_terms(of_real, of_fake)


def as_temperatures(given: Temperature) -> Sequence[float]:
    temperatures = given if isinstance(given, Sequence) else [given]
    if not temperatures or not all(0 < value < math.inf for value in temperatures):
        raise ValueError(f"temperature must be one or more positive numbers, not {given}")
    return temperatures


def _frozen(function: Any) -> Callable[..., Tensor]:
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
