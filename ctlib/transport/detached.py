"""Debiased CT with nothing to learn and no unit. It is ours, not the paper's.

The cost is the distance over its mean. Each plan is a softmax of that cost, and is detached, so a
sample is pulled toward its partners in the data and pushed from its partners among the samples.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ctlib.transport.costs import CTCosts, balance
from ctlib.transport.modes import traced
from ctlib.transport.plain import mask_diagonal, plan

TILE_PAIRS = 2**21  # held at one time
MAX_SPREAD = 4.0  # of the samples' self term, over the data's
Weighted = tuple[Tensor, Tensor | None]  # points, and weights that sum to 1 or None


def detached_loss(
    real: Weighted, fake: Weighted, rho: float, temperatures: Sequence[float], debias: float
) -> Tensor:
    """``CT(X, Y) - debias * (CT(X, X) + CT(Y, Y))``, for each set."""
    (x, of_x), (y, of_y) = real, fake
    centre = _mean(x.mT, of_x).detach()[..., None, :]  # cdist rounds badly far from the origin
    x, y = x - centre, y - centre
    with torch.no_grad():
        unit = _over_pairs(lambda distance, _: _mean(distance, of_y), x, y, of_x)
        unit = unit.where(unit > 0, 1.0)[..., None, None]
    x, y = x / unit, y / unit

    def cost(points: Weighted, partners: Weighted, itself: bool = False) -> Tensor:
        per_point = partial(
            _point_costs, weights=partners[1], temperatures=temperatures, itself=itself
        )
        return _over_pairs(per_point, points[0], partners[0], points[1])

    def within(points: Tensor, weights: Tensor | None, choosing: float) -> Tensor:
        # Between the batches a point chooses in a share `choosing` of the loss, and is chosen in
        # the rest. With the same shares here, the gradients cancel between equal distributions.
        chooser, chosen = (points.detach().lerp(points, 2 * s) for s in (choosing, 1 - choosing))
        return cost((chooser, weights), (chosen, weights), itself=True)

    between = CTCosts(cost((x, of_x), (y, of_y)), cost((y, of_y), (x, of_x)))
    return balance(between, rho) - debias * self_terms(
        within(x, of_x, rho), within(y, of_y, 1 - rho)
    )


def self_terms(of_real: Tensor, of_fake: Tensor) -> Tensor:
    """Their sum. Samples that are far sparser than the data gain nothing by spreading further."""
    return of_real + of_fake.where(of_fake <= MAX_SPREAD * of_real.abs(), of_fake.detach())


def detached_plan(
    distance: Tensor, weights: Tensor | None, temperatures: Sequence[float]
) -> Tensor:
    """Each row's choice of partner, averaged over the temperatures."""
    plans = [plan(distance.detach() / temperature, weights) for temperature in temperatures]
    return sum(plans[1:], plans[0]) / len(plans)


def _point_costs(
    distance: Tensor,
    first_row: int,
    weights: Tensor | None,
    temperatures: Sequence[float],
    itself: bool,
) -> Tensor:
    choices = mask_diagonal(distance.detach(), first_row if itself else None)
    return (distance * detached_plan(choices, weights, temperatures)).sum(dim=-1)


def _mean(values: Tensor, weights: Tensor | None) -> Tensor:
    return values.mean(dim=-1) if weights is None else (values @ weights[..., None])[..., 0]


def _over_pairs(
    per_row: Callable[[Tensor, int], Tensor], points: Tensor, partners: Tensor, mass: Tensor | None
) -> Tensor:
    """The mean of a function of each point's distances, a tile of rows at a time."""
    count, rows = points.shape[-2], max(TILE_PAIRS // partners[..., 0].numel(), 1)

    def tile(first: int) -> Tensor:
        return per_row(torch.cdist(points[..., first : first + rows, :], partners), first)

    if rows < count and not traced(points, partners):
        tile = partial(checkpoint, tile, use_reentrant=False, preserve_rng_state=False)
    values = torch.cat([tile(first) for first in range(0, count, rows)], dim=-1)
    return _mean(values[..., None, :], mass)[..., 0]
