"""Debiased CT, which is ours and not the paper's: CT, less each batch's CT with itself."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import torch
from torch import Tensor, nn

from ctlib.transport.costs import balance, join_ranks, joined_costs
from ctlib.transport.detached import Plans, Points, detached_loss, lies_wider, self_terms
from ctlib.transport.fast.distances import euclidean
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
from ctlib.transport.shared import Group, join_batches

TEMPERATURES, DEBIAS = (0.04, 0.3), 0.45
SINKHORN_STEPS, MAX_STEPS = 3, 10_000
Labels = Tensor | Sequence[int] | None
Temperature = float | Sequence[float]


def debiased_ct_loss(
    real: Tensor,
    fake: Tensor,
    navigator: Navigator | None = None,
    rho: float = 0.5,
    *,
    temperature: Temperature | None = None,
    debias: float | None = None,
    sinkhorn_steps: int | None = None,
    real_weights: Weights = None,
    fake_weights: Weights = None,
    real_labels: Labels = None,
    fake_labels: Labels = None,
    cost: PairFunction | None = None,
    distance: PairFunction | None = None,
    group: Group = None,
) -> Tensor:
    """``CT(real, fake) - debias * (CT(real, real) + CT(fake, fake))``. It is ours, not the paper's.

    CT is not zero between equal distributions, so a generator can lower it by crowding its samples
    together. Subtracting the two *self terms*, which compare each batch with itself, removes that
    gain. In them a point chooses among the other points of its batch, never itself. The result can
    be negative.

    **To train a generator, give the two batches and nothing else.** The cost is then the distance
    divided by the mean distance between the batches, so the data's unit does not matter, as long as
    all features share one. The plans are softmaxes of that cost, and pass no gradient. There is
    nothing to learn but the generator.

    The two batches must be independent draws. Given the same points twice, each finds itself in the
    other batch at no cost, and the result is far below zero.

    Give a ``navigator``, or a ``distance``, if you need the pairing to be learned,
    or a value in the data's units. The terms are then those of :func:`ct_loss`, and keep
    the modes' weights less well. What pairs the points learns from the first term alone, since it
    could lower the difference just by making the self terms large. Above a ``rho`` of 0.5 the
    gradient of the samples' self term fades, to none at 1, since it would fling stray samples away.

    In either form that gradient stops while the samples are both much sparser than the data and
    further from the data's mean.

    Shapes, sets, weights, ``group``, precision and memory are as in :func:`ct_costs`.

    Args:
        real: Data, shape ``(N, d)``; or ``B`` sets of points, ``(B, N, d)``.
        fake: Generated samples, shape ``(M, d)``; or ``(B, M, d)``.
        navigator: As in :func:`ct_loss`.
        rho: At 1 the generator only covers modes, and at 0 it only seeks them.
        temperature: Without a navigator, the softmaxes' temperature, as a fraction of the mean
            distance. Near 0 a point sees only its nearest partner, which resolves detail. At 1 it
            sees nearly all, which moves mass between distant clusters. Several are averaged. Unset,
            it is 0.04; with no Sinkhorn steps, it is 0.04 and 0.3.
        debias: At 0 this is plain CT, and at 0.5 it is about zero between equal distributions.
            Unset, it is 0.45, which also draws in stray points; with a navigator it is 0.5.
        sinkhorn_steps: Without a navigator, how often each plan is balanced, so that every point is
            chosen about in proportion to its weight. That keeps the modes' weights. At 0 the plans
            are CT's; with many they are those of entropic optimal transport, and ``rho`` no longer
            matters. Unset, it is 3.
        real_labels: Without a navigator, each real point's class number, shape ``(N,)``. The result
            is then the mean of this loss and of the same within each class. A class counts in the
            second only if both batches hold two or more of it, so draw several of each together.
        fake_labels: Likewise, shape ``(M,)``: the class that each sample was asked to have.
        cost: As in :func:`ct_costs`, but a function, since it also meets each batch twice. Its
            gradient must be finite between equal points, as that of ``torch.cdist`` is. With a
            ``temperature`` and no navigator it takes the distance's place, and always gets sets.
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
    check_shares(rho, debias)
    for name, given in (("cost", cost), ("distance", distance)):
        if given is not None and not callable(given):
            raise TypeError(
                f"{name} must be a function of two batches here, not a {type(given).__name__}, "
                "since each batch is also compared with itself: pass one such as torch.cdist"
            )
    real, fake = as_batches(real, fake)
    labels = as_labels(real, fake, real_labels, fake_labels, group)
    navigator, real, fake, *weights = join_ranks(
        navigator, real, fake, real_weights, fake_weights, group=group
    )
    require_partners("real", real, weights[0])
    require_partners("fake", fake, weights[1])
    sides = (
        as_points("real", real, weights[0], labels[0]),
        as_points("fake", fake, weights[1], labels[1]),
    )
    if navigator is None and distance is None and (cost is None or temperature is not None):
        with full_precision(real.device):
            plans = as_plans(temperature, sinkhorn_steps)
            share = DEBIAS if debias is None else debias
            loss = detached_loss(*sides, rho, share, plans, cost or euclidean, centred=not cost)
        return loss.reshape(real.shape[:-2])
    unread = {
        "temperature": temperature,
        "sinkhorn_steps": sinkhorn_steps,
        "real_labels": labels[0],
    }
    for name in (name for name, given in unread.items() if given is not None):
        if navigator is None and distance is None:
            raise TypeError(f"with a cost and no navigator, {name} needs a temperature: give one")
        raise TypeError(f"{name} is for a call with no navigator or distance: drop one")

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
    with full_precision(real.device):
        wider = lies_wider(*sides).reshape(between.shape)
    return between - (0.5 if debias is None else debias) * self_terms(of_real, of_fake, wider)


def check_shares(rho: float, debias: float | None) -> None:
    check_rho(rho)
    if debias is not None and not 0 <= debias <= 1:
        raise ValueError(f"debias must be in [0, 1], not {debias}")


def as_plans(temperature: Temperature | None, steps: int | None) -> Plans:
    usual = TEMPERATURES if steps == 0 else TEMPERATURES[0]  # either moves mass between modes
    given = usual if temperature is None else temperature
    temperatures = given if isinstance(given, Sequence) else [given]
    if not temperatures or not all(0 < value < math.inf for value in temperatures):
        raise ValueError(f"temperature must be one or more positive numbers, not {given}")
    steps = SINKHORN_STEPS if steps is None else steps
    if not isinstance(steps, Integral) or not 0 <= steps <= MAX_STEPS:
        raise ValueError(f"sinkhorn_steps must be a whole number, 0 to {MAX_STEPS:,}, not {steps}")
    return Plans(temperatures, steps)


def as_points(name: str, points: Tensor, weights: Weights, labels: Tensor | None) -> Points:
    points, mass = as_weighted(f"{name}_weights", points, weights)
    sets = points.reshape(-1, *points.shape[-2:])
    return Points(sets, None if mass is None else mass.reshape(sets.shape[:2]), labels)


def as_labels(
    real: Tensor, fake: Tensor, real_labels: Labels, fake_labels: Labels, group: Group
) -> list[Any]:
    """Both batches' class numbers, of all ranks; or None for both."""
    if real_labels is None and fake_labels is None:
        return [None, None]
    found = []
    for name, points, given in (("real", real, real_labels), ("fake", fake, fake_labels)):
        if given is None:
            raise TypeError(f"{name}_labels is missing: give the labels of both batches, or none")
        labels = torch.as_tensor(given).to(points.device, non_blocking=points.is_cuda)
        if labels.is_floating_point() or labels.shape != points.shape[-2:-1]:
            raise ValueError(
                f"{name}_labels must be {points.shape[-2]} integers, one class number per point, "
                f"not {labels.dtype} of shape {tuple(labels.shape)}"
            )
        found.append(labels.long().contiguous())
    if group is None:
        return found
    *columns, _, _ = join_batches([labels[:, None] for labels in found], (None, None), group)
    return [column[:, 0] for column in columns]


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
