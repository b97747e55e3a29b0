"""The conditional transport costs of two mini-batches. ``plain.py`` has the formula."""

from numbers import Real
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from ctlib.transport import plain, shared
from ctlib.transport.fast.pairs import Pairs
from ctlib.transport.fast.routes import quickest_trips
from ctlib.transport.inputs import Cost, Weights, as_batches, as_cost, as_weights, raw_weights
from ctlib.transport.limits import require_memory
from ctlib.transport.modes import full_precision
from ctlib.transport.shared import Group

Value = TypeVar("Value", float, Tensor)


class CTCosts(NamedTuple, Generic[Value]):
    """The two halves of conditional transport."""

    forward: Value
    """Cost of carrying data to generated points. Lowering it covers modes."""
    backward: Value
    """Cost of carrying generated points to data. Lowering it seeks modes."""


class CTPlans(NamedTuple):
    """Where the navigators send each point. Both have a row per real point, shape ``(N, M)``."""

    forward: Tensor
    """The chance that real point ``i`` goes to generated point ``j``. Rows sum to 1."""
    backward: Tensor
    """The chance that generated point ``j`` goes to real point ``i``. Columns sum to 1."""


def ct_loss(
    real: Tensor,
    fake: Tensor,
    navigator: nn.Module,
    rho: float = 0.5,
    *,
    real_weights: Weights = None,
    fake_weights: Weights = None,
    cost: Cost = None,
    group: Group = None,
) -> Tensor:
    """The CT loss, ``rho * forward + (1 - rho) * backward``, as a scalar.

    The generator and the navigator both descend it. :func:`ct_costs` explains the keywords.

    Args:
        real: Data, shape ``(N, d)``.
        fake: Generated samples, shape ``(M, d)``.
        navigator: Maps squared differences ``(..., d)`` to distances ``(..., 1)``.
        rho: At 1 the generator only covers modes, and at 0 it only seeks them.

    Example:
        >>> import torch, ctlib
        >>> real, fake = torch.tensor([[0.0]]), torch.tensor([[3.0]])
        >>> ctlib.ct_loss(real, fake, ctlib.GaussianNavigator()).item()
        9.0
        >>> ctlib.ct_loss(real, fake, ctlib.GaussianNavigator(), cost=torch.cdist).item()
        3.0
    """
    if not isinstance(rho, Real | Tensor):
        raise TypeError(f"rho must be a number in [0, 1], not {rho!r}")
    if not 0 <= rho <= 1:
        raise ValueError(f"rho must be in [0, 1], not {rho}")
    forward, backward = ct_costs(
        real,
        fake,
        navigator,
        real_weights=real_weights,
        fake_weights=fake_weights,
        cost=cost,
        group=group,
    )
    return rho * forward + (1 - rho) * backward


def ct_costs(
    real: Tensor,
    fake: Tensor,
    navigator: nn.Module,
    *,
    real_weights: Weights = None,
    fake_weights: Weights = None,
    cost: Cost = None,
    group: Group = None,
) -> CTCosts[Tensor]:
    """Forward and backward transport costs of two batches, eqs (10) and (11).

    Everything, the navigator included, is computed in float32, also for half-precision inputs
    and under autocast, or in float64 if an input is float64. With a navigator that treats each
    pair on its own, as the built-in ones do without batch norm, memory grows with ``N + M``.

    Args:
        real: Data, shape ``(N, d)``.
        fake: Generated samples, shape ``(M, d)``.
        navigator: Maps squared differences ``(..., d)`` to distances ``(..., 1)``.
        real_weights: The mass of each real point, shape ``(N,)``, on any scale. A weight of 2
            acts as the point given twice, and 0 as the point left out. Gradients reach them.
        fake_weights: Likewise, shape ``(M,)``.
        cost: Replaces the squared distance as the price of a trip: an ``(N, M)`` tensor, or a
            function of ``real`` and ``fake`` that returns one, such as ``torch.cdist``. That
            matrix is held whole. The navigator still sees the squared differences.
        group: A ``torch.distributed`` process group, whose ranks all make this call, each with
            its own points and weights. Each gets the costs of the joined batches, to which
            ``cost`` also refers. The mean of the ranks' gradients, which DDP takes, is that of
            the joined batches. The navigator's gradient is whole on every rank.

    Raises:
        TypeError: A batch is not a floating-point tensor.
        ValueError: A batch is empty, a shape is wrong, or the pairs cannot be tiled and cannot
            fit in memory. Also if weights on the CPU are negative, not finite or all zero; on a
            GPU such weights give NaN, since checking them would stall it.
    """
    real, fake = as_batches(real, fake)
    if group is not None:
        own = (
            raw_weights("real_weights", real_weights, real),
            raw_weights("fake_weights", fake_weights, fake),
        )
        weights = [None if w is None else w.to(real.device, torch.float64) for w in own]
        real, fake, real_weights, fake_weights = shared.join_batches((real, fake), weights, group)
        if isinstance(navigator, nn.parallel.DistributedDataParallel):
            navigator = navigator.module  # it is called once per tile, which DDP cannot follow
    return joined_costs(real, fake, navigator, real_weights, fake_weights, cost, group)


def joined_costs(
    real: Tensor,
    fake: Tensor,
    navigator: nn.Module,
    real_weights: Weights = None,
    fake_weights: Weights = None,
    cost: Cost = None,
    group: Group = None,
) -> CTCosts[Tensor]:
    """:func:`ct_costs` of batches that every rank of ``group`` holds whole."""
    with full_precision(real.device):
        weights = _both_weights(real, fake, real_weights, fake_weights)
        extras = (*weights, as_cost(cost, real, fake))
        trips = quickest_trips(navigator, real, fake, extras, group)
        means = (t.mean() if w is None else t @ w for t, w in zip(trips, weights, strict=True))
        return CTCosts(*means)


def ct_plans(
    real: Tensor,
    fake: Tensor,
    navigator: nn.Module,
    *,
    real_weights: Weights = None,
    fake_weights: Weights = None,
    cost: Cost = None,
) -> CTPlans:
    """The two conditional distributions that :func:`ct_costs` averages over.

    It takes the same arguments but ``group``. The navigator and the weights alone decide the plans,
    so ``cost`` has no effect. They are differentiable, and their memory grows with ``N * M``.

    Example:
        >>> import torch, ctlib
        >>> real, fake = torch.tensor([[0.0]]), torch.tensor([[-1.0], [1.0]])
        >>> plans = ctlib.ct_plans(real, fake, ctlib.GaussianNavigator(), fake_weights=[3, 1])
        >>> plans.forward.tolist(), plans.backward.tolist()
        ([[0.75, 0.25]], [[1.0, 1.0]])
    """
    real, fake = as_batches(real, fake)
    require_memory(real, fake, 6, "the plans are whole matrices, so call ct_costs instead")
    with full_precision(real.device):
        weights = _both_weights(real, fake, real_weights, fake_weights)
        pairs = Pairs(navigator, real, fake, *weights)
        _, distance = pairs(real, fake, *pairs.navigator.parameters)
        return CTPlans(plain.plan(distance, weights[1]), plain.plan(distance.T, weights[0]).T)


def _both_weights(
    real: Tensor, fake: Tensor, real_weights: Weights, fake_weights: Weights
) -> tuple[Tensor | None, Tensor | None]:
    return (
        as_weights("real_weights", real_weights, real),
        as_weights("fake_weights", fake_weights, fake),
    )
