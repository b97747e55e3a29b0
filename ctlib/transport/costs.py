"""The conditional transport costs of two mini-batches. ``plain.py`` has the formula."""

from typing import Any, Generic, NamedTuple, TypeVar

from torch import Tensor, float64, nn

from ctlib.transport import plain, shared
from ctlib.transport.fast.pairs import squared_distances
from ctlib.transport.fast.repeatable import RepeatableNavigator
from ctlib.transport.fast.routes import Route
from ctlib.transport.inputs import (
    Matrix,
    Navigator,
    Weights,
    as_batches,
    as_matrix,
    as_navigator,
    as_weighted,
    check_rho,
    raw_weights,
)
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
    navigator: Navigator | None,
    rho: float = 0.5,
    *,
    real_weights: Weights = None,
    fake_weights: Weights = None,
    cost: Matrix = None,
    distance: Matrix = None,
    group: Group = None,
) -> Tensor:
    """The CT loss, ``rho * forward + (1 - rho) * backward``: a scalar, or one for each set.

    The generator and the navigator both minimise it. :func:`ct_costs` explains the keywords.

    Args:
        real: Data, shape ``(N, d)``; or ``B`` sets of points, ``(B, N, d)``.
        fake: Generated samples, shape ``(M, d)``; or ``(B, M, d)``.
        navigator: A module or a function that maps squared differences ``(..., d)`` to distances
            ``(..., 1)``. None if ``distance`` is given.
        rho: At 1 the generator only covers modes, and at 0 it only seeks them.

    Example:
        >>> import torch, ctlib
        >>> real, fake = torch.tensor([[0.0]]), torch.tensor([[3.0]])
        >>> ctlib.ct_loss(real, fake, ctlib.GaussianNavigator()).item()
        9.0
        >>> ctlib.ct_loss(real, fake, ctlib.GaussianNavigator(), cost=torch.cdist).item()
        3.0
    """
    check_rho(rho)
    costs = ct_costs(
        real,
        fake,
        navigator,
        real_weights=real_weights,
        fake_weights=fake_weights,
        cost=cost,
        distance=distance,
        group=group,
    )
    return balance(costs, rho)


def balance(costs: CTCosts[Any], rho: float) -> Any:
    return rho * costs.forward + (1 - rho) * costs.backward


def ct_costs(
    real: Tensor,
    fake: Tensor,
    navigator: Navigator | None,
    *,
    real_weights: Weights = None,
    fake_weights: Weights = None,
    cost: Matrix = None,
    distance: Matrix = None,
    group: Group = None,
) -> CTCosts[Tensor]:
    """Forward and backward transport costs of two batches, eqs (10) and (11).

    Everything, the navigator included, is computed in float32, also for half-precision inputs
    and under autocast, or in float64 if an input is float64. With a navigator that treats each
    pair on its own, as the built-in ones do without batch norm, memory grows with ``N + M``.

    Given ``B`` sets, it compares each real set with the generated set of the same index, and the
    costs have shape ``(B,)``. Weights, ``cost`` and ``distance`` gain the same first axis. Pad
    sets of unequal size with anything, and give the padding a weight of 0 or False. Memory then
    grows with ``B * N * M``, and a navigator with batch norm normalises over all the sets.

    Args:
        real: Data, shape ``(N, d)``; or ``B`` sets of points, ``(B, N, d)``.
        fake: Generated samples, shape ``(M, d)``; or ``(B, M, d)``.
        navigator: A module or a function that maps squared differences ``(..., d)`` to distances
            ``(..., 1)``. None if ``distance`` is given.
        real_weights: The mass of each real point, shape ``(N,)``, on any scale. A weight of 2
            acts as the point given twice, and 0 as the point left out, whatever it holds.
            Gradients reach the weights that are not 0.
        fake_weights: Likewise, shape ``(M,)``.
        cost: Replaces the squared distance as the cost of a pair: an ``(N, M)`` tensor, or a
            function of ``real`` and ``fake`` that returns one, such as ``torch.cdist``. That matrix
            is held whole. The navigator still sees the squared differences.
        distance: Takes the navigator's place, in either of the forms of ``cost``. A point picks
            its partner by the softmax of ``-distance``, so negate a similarity. An infinite
            distance forbids a pair, whatever its cost.
        group: A ``torch.distributed`` process group, whose ranks all make this call, each with
            its own points and weights. Each gets the costs of the joined batches, to which
            ``cost`` and ``distance`` also refer. The mean of the ranks' gradients, which DDP
            takes, is that of the joined batches. A navigator that is a module gets its whole
            gradient on every rank.

    Raises:
        TypeError: A batch is not a floating-point tensor, or there is not exactly one of
            ``navigator`` and ``distance``.
        ValueError: A batch is empty, a shape is wrong, or the pairs cannot be tiled and cannot
            fit in memory. Also if weights on the CPU are negative, not finite or all zero; on a
            GPU such weights give NaN, since checking them would stall it.
    """
    real, fake = as_batches(real, fake)
    navigator, *joined = join_ranks(navigator, real, fake, real_weights, fake_weights, group=group)
    real, fake, real_weights, fake_weights = joined
    return joined_costs(real, fake, navigator, real_weights, fake_weights, cost, distance, group)


def join_ranks(navigator: Any, real: Tensor, fake: Tensor, *given: Weights, group: Group) -> Any:
    """The navigator, both batches and both batches' weights, with the points of all ranks."""
    if group is None:
        return [navigator, real, fake, *given]
    if real.ndim == 3:
        raise ValueError("sets cannot be spread over ranks: give each rank whole sets and no group")
    own = map(raw_weights, ("real_weights", "fake_weights"), given, (real, fake))
    weights = [None if w is None else w.to(real.device, float64) for w in own]
    if isinstance(navigator, nn.parallel.DistributedDataParallel):
        navigator = navigator.module  # it is called once per tile, which DDP cannot follow
    return [navigator, *shared.join_batches((real, fake), weights, group)]


def joined_costs(
    real: Tensor,
    fake: Tensor,
    navigator: Navigator | RepeatableNavigator | None,
    real_weights: Weights = None,
    fake_weights: Weights = None,
    cost: Matrix = None,
    distance: Matrix = None,
    group: Group = None,
    itself: bool = False,
) -> CTCosts[Tensor]:
    """:func:`ct_costs` of batches that every rank of ``group`` holds whole.

    With ``itself`` they are one batch, no point picks itself, and a module does not learn.
    """
    with full_precision(real.device):
        real, of_real = as_weighted("real_weights", real, real_weights)
        fake, of_fake = as_weighted("fake_weights", fake, fake_weights)
        module = as_navigator(navigator, distance, real.dtype)
        extras = (of_real, of_fake, as_matrix("cost", cost, real, fake, of_real, of_fake))
        if module:
            per_point = Route(module, real, fake, *extras).costs(group, itself)
        else:
            require_memory(real, fake, 10, "a distance is held whole, so give a navigator instead")
            squared = squared_distances(real, fake) if extras[2] is None else extras[2]
            given: Any = as_matrix("distance", distance, real, fake, of_real, of_fake)
            given = plain.mask_diagonal(given, 0 if itself else None)
            per_point = plain.whole_costs(squared, given, *extras)
        weighted = zip(per_point, (of_real, of_fake), strict=True)
        return CTCosts(*(t.mean(-1) if w is None else (t * w).sum(-1) for t, w in weighted))


def ct_plans(
    real: Tensor,
    fake: Tensor,
    navigator: Navigator | None,
    *,
    real_weights: Weights = None,
    fake_weights: Weights = None,
    cost: Matrix = None,
    distance: Matrix = None,
) -> CTPlans:
    """The two conditional distributions that :func:`ct_costs` averages over.

    It takes the same arguments, except ``group``. The distances and the weights alone decide the
    plans, so ``cost`` has no effect. They are differentiable, and their memory grows with
    ``N * M``. Sets give plans of shape ``(B, N, M)``.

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
        real, of_real = as_weighted("real_weights", real, real_weights)
        fake, of_fake = as_weighted("fake_weights", fake, fake_weights)
        if module := as_navigator(navigator, distance, real.dtype):
            route = Route(module, real, fake, of_real, of_fake)
            _, distance = route.matrices(real, fake, *module.parameters)
        given: Any = as_matrix("distance", distance, real, fake, of_real, of_fake)
        return CTPlans(plain.plan(given, of_fake), plain.plan(given.mT, of_real).mT)
