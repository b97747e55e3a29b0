"""The MLP navigator once it is sharp, when most pairs have no weight in either plan.

Cheap bounds on the distances show which pairs those are, and Algorithm 1 runs on a list of the
rest. A pair is left out only if its weight is under the square of the rounding error.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, leaky_relu_, pad

from ctlib.transport.fast.explicit_mlp import ExplicitMLP
from ctlib.transport.fast.recomputed import differences

MOST_FEATURES = 16  # beyond, the bounds cost too large a part of the distances themselves
FEWEST_PAIRS, MOST_PAIRS = 4000, 2**16
LINEAR_FEATURES = 2  # up to here, bounds that are linear in the squared differences are tight
MOST_KEPT = 0.35
CHUNK = 2000  # pairs whose activations are held at one time


def pays(real: Tensor, fake: Tensor) -> bool:
    """Whether it is worth looking for pairs to leave out. Counting them would stall a GPU."""
    small = FEWEST_PAIRS <= len(real) * len(fake) <= MOST_PAIRS
    return small and real.is_cpu and real.shape[1] <= MOST_FEATURES


def trips(
    network: ExplicitMLP, real: Tensor, fake: Tensor, parameters: Sequence[Tensor]
) -> tuple[Tensor, Tensor] | None:
    """:func:`plain.whole_trips` without weights, or None if too many pairs may matter."""
    n, m = len(real), len(fake)
    with torch.no_grad():
        squared = differences(real, fake).square_().flatten(1)
        mean = squared.mean(dim=1)
        typical, closest = network.distances(pad(mean[:, None], (0, 1)), parameters).tolist()
        if abs(typical - closest) < _reach(squared):
            return None
        kept = _near(*_bounds(squared, mean, network, parameters).view(2, n, m))
        if len(kept) > MOST_KEPT * n * m:
            return None
        if len(squared) > LINEAR_FEATURES:
            exact = network.constant(squared.index_select(1, kept), parameters, CHUNK)
            exact = exact.new_full((n * m,), math.inf).scatter_(0, kept, exact).view(n, m)
            kept = _near(exact, exact)
    i, j = kept // m, kept % m
    squared = (real.T.index_select(1, i) - fake.T.index_select(1, j)).square()
    # Each pair is listed twice: for its real point, and for its generated one.
    cost, distance = squared.sum(dim=0), network.distances(squared, parameters)
    costs = _listed_trips(cost.repeat(2), distance.repeat(2), torch.cat([i, j + n]), n + m)
    return costs[:n], costs[n:]


def _listed_trips(cost: Tensor, distance: Tensor, owner: Tensor, count: int) -> Tensor:
    """:func:`plain.trip_costs` of ``count`` points, from a list of each one's partners."""
    zeros = cost.new_zeros(count)

    def least(values: Tensor) -> Tensor:
        return zeros.scatter_reduce(0, owner, values.detach(), "amin", include_self=False)

    lead = least(distance).gather(0, owner) - distance
    base, shares = least(cost.detach().add(lead.detach(), alpha=-1e30)), lead.exp()
    excess = zeros.scatter_add(0, owner, (cost - base.gather(0, owner)) * shares)
    return base + excess / zeros.scatter_add(0, owner, shares)


def _reach(like: Tensor) -> float:
    """A partner this much farther than the nearest has no weight: 32 in float32."""
    return -2 * math.log(torch.finfo(like.dtype).eps)


def _near(low: Tensor, high: Tensor) -> Tensor:
    """The flat indices of the pairs that may matter, given bounds on their distances."""
    nearest = torch.maximum(high.amin(dim=1, keepdim=True), high.amin(dim=0))
    far = torch.minimum(low, high) > nearest.add_(_reach(low))  # rounding may swap the two bounds
    return far.logical_not_().flatten().nonzero()[:, 0]


def _bounds(
    squared: Tensor, mean: Tensor, network: ExplicitMLP, parameters: Sequence[Tensor]
) -> Tensor:
    """A lower and an upper bound on each distance less the last bias, shape ``(2, pairs)``.

    A leaky ReLU lies above its tangent at the mean pair. It also lies below the sum of its values
    on each term of its input, which is linear, since squared differences are never negative.
    """
    (leak1, leak2), (w1, b1, w2, b2, w3, _) = network, parameters
    points = torch.cat([squared, torch.ones_like(squared[:1])])
    first = torch.cat([w1, b1[:, None]], dim=1)
    middle = torch.addmv(b1, w1, mean)
    slope1 = torch.where(middle > 0, 1, torch.full_like(middle, leak1))
    slope2 = torch.where(torch.addmv(b2, w2, middle * slope1) > 0, 1, torch.full_like(b2, leak2))
    below, above = first * slope1[:, None], leaky_relu(first, leak1)

    def ceiling(weights: Tensor) -> Tensor:
        """Weights on the points that bound these weights on the first layer from above."""
        return torch.addmm(weights @ below, weights.relu(), above - below)

    second = ceiling(w2)
    second[:, -1] += b2
    # The lower bound is the negated upper bound of the negated distance.
    last = torch.cat([-w3, w3])
    tangent = last.clamp(max=0) * slope2
    on_first, on_points = tangent @ w2, last.relu() @ leaky_relu_(second, leak2)
    on_points[:, -1] += tangent @ b2
    if len(squared) <= LINEAR_FEATURES:
        bounds = (on_points + ceiling(on_first)) @ points
    else:
        parts = [on_first @ leaky_relu_(first @ part, leak1) for part in points.split(CHUNK, dim=1)]
        bounds = torch.cat(parts, dim=1).addmm_(on_points, points)
    bounds[0].neg_()
    return bounds
