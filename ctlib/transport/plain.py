"""Eqs (10) and (11) on whole matrices. Every faster route is tested against this one.

Working on rows gives the forward half of CT. The backward half is the same function of the
transposed matrices. Any axes before the last two count sets.
"""

import math

import torch
from torch import Tensor

# A partner of weight zero can be nearer than every other, and its lead must not overflow.
MAX_LEAD = 30.0


def plan(distance: Tensor, weights: Tensor | None) -> Tensor:
    """Each row's choice of partner: proportional to ``weights * exp(-distance)``."""
    if weights is None:
        return torch.softmax(-distance, dim=-1)
    # Adding log(weights) to the exponent would lose them beside a sharp navigator's distances.
    nearest = reachable(distance.detach(), weights).amin(dim=-1, keepdim=True)
    shares = weights[..., None, :] * exp((nearest - distance).clamp(max=MAX_LEAD))
    return shares / shares.sum(dim=-1, keepdim=True)


def point_costs(cost: Tensor, distance: Tensor, weights: Tensor | None) -> Tensor:
    """Each row's expected cost, ``(cost * plan).sum(-1)``."""
    # Measuring from the likeliest partner's cost changes nothing on paper. In floating point it
    # makes tied partners cancel exactly, where a sharp navigator would magnify their rounding.
    likeliest = reachable(distance.detach(), weights).min(dim=-1, keepdim=True).indices
    base = cost.detach().gather(-1, likeliest)
    return base[..., 0] + ((cost - base) * plan(distance, weights)).sum(dim=-1)


def whole_costs(
    squared: Tensor,
    distance: Tensor,
    real_weights: Tensor | None,
    fake_weights: Tensor | None,
    given: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Each real point's forward cost, and each generated point's backward cost."""
    cost = squared if given is None else allowed(given, distance)
    forward = point_costs(cost, distance, fake_weights)
    return forward, point_costs(cost.mT, distance.mT, real_weights)


def allowed(cost: Tensor, distance: Tensor) -> Tensor:
    """A trip that an infinite distance forbids costs nothing, whatever its price."""
    return cost.masked_fill(distance == math.inf, 0.0)


def counted_pairs(real_weights: Tensor | None, fake_weights: Tensor | None) -> Tensor | None:
    """A mask of the pairs in which both points have weight. None if there are no weights."""
    rows = None if real_weights is None else real_weights[..., :, None] != 0
    columns = None if fake_weights is None else fake_weights[..., None, :] != 0
    return rows if columns is None else columns if rows is None else rows & columns


def reachable(distance: Tensor, weights: Tensor | None) -> Tensor:
    """The distances, with partners of weight zero infinitely far away."""
    if weights is None:
        return distance
    return distance.masked_fill(weights[..., None, :] == 0, math.inf)


def mask_diagonal(distance: Tensor, offset: int | None = 0, fill: float = math.inf) -> Tensor:
    """The distances within a batch, with each point infinitely far from itself.

    Row ``i`` is the point of column ``i + offset``. None means that the batches are different.
    """
    if offset is None:
        return distance
    rows, columns = (torch.arange(size, device=distance.device) for size in distance.shape[-2:])
    return distance.masked_fill(rows[:, None] + offset == columns, fill)


def exp(exponent: Tensor) -> Tensor:
    """``torch.exp`` can be ten times slower where it underflows, as it does for most pairs."""
    return torch.exp2(exponent * math.log2(math.e))
