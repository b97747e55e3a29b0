"""The MLP navigator once it is sharp, when most pairs have no weight in either plan.

A cheap bound under each distance shows which pairs those are, and the loss is computed on a list
of the rest. A pair is left out only if its weight is under the square of the rounding error.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, leaky_relu_, pad, threshold

from ctlib.transport.fast.explicit_mlp import ExplicitMLP, through_leak
from ctlib.transport.fast.pairs import Pairs, differences
from ctlib.transport.fast.tiles import is_plain_backward, pull_back_whole
from ctlib.transport.modes import full_precision
from ctlib.transport.plain import exp, whole_costs

MOST_FEATURES = 16  # beyond, the bounds cost too large a part of the distances themselves
LINEAR_FEATURES = 2  # up to here, bounds that are linear in the squared differences are tight
FEWEST_PAIRS = 4000
MOST_ACTIVATIONS = 2**23  # of the first layer, over all pairs
CHUNK = 2000  # pairs whose first layer is held at one time


@torch.inference_mode()
def near_pairs(
    network: ExplicitMLP, real: Tensor, fake: Tensor, parameters: Sequence[Tensor]
) -> Tensor | None:
    """The row and column of each pair that may have weight, or None if a list would not pay."""
    (n, dim), m = real.shape, len(fake)
    fits = FEWEST_PAIRS <= n * m <= MOST_ACTIVATIONS / len(parameters[0])
    if not (fits and dim <= MOST_FEATURES and real.is_cpu):
        return None
    reach = -2 * math.log(torch.finfo(real.dtype).eps)  # 32 in float32
    squared = differences(real, fake).square_().flatten(1)
    mean = squared.mean(dim=1)
    typical, closest = network.distances(pad(mean[:, None], (0, 1)), parameters).tolist()
    if abs(typical - closest) < reach:
        return None
    low = _lower_bounds(squared, mean, network, parameters).view(n, m)
    # A point's nearest partner is no farther than the one that has the lowest bound.
    in_rows, in_columns = low.min(dim=1).indices, low.min(dim=0).indices
    likeliest = torch.cat([in_rows + torch.arange(0, n * m, m), in_columns * m + torch.arange(m)])
    limit = network.distances(squared.index_select(1, likeliest), parameters).add_(reach)
    far = low > torch.maximum(limit[:n, None], limit[n:])  # never true of a NaN
    near = far.logical_not_().put_(likeliest, torch.ones_like(likeliest, dtype=torch.bool))
    kept = near.nonzero()
    return kept if len(kept) <= n * m / 2 else None


class ListedCosts(torch.autograd.Function):
    """:func:`plain.whole_costs` without weights, from the pairs that are ``kept``."""

    @staticmethod
    def forward(ctx: Any, pairs: Pairs, kept: Tensor, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        (real, fake, *parameters), network = inputs, pairs.mlp
        assert network
        n, m = len(real), len(fake)
        # Each pair belongs to two points: its real one, and its generated one.
        owners = torch.stack([kept[:, 0], kept[:, 1] + n])
        points = torch.cat([real.T, fake.T], dim=1)
        ends = points.gather(1, owners.view(1, -1).expand(pairs.dim, -1))
        difference = torch.sub(*ends.chunk(2, dim=1))
        squared = difference.square()
        layers = network.layers(squared, parameters)
        cost, distance = squared.sum(dim=0), network.last(layers, parameters)

        def each_point(values: Tensor, how: str) -> Tensor:
            blank = values.new_empty(n + m)
            return blank.scatter_reduce_(
                0, owners.view(-1), values.view(-1), how, include_self=False
            )

        lead = each_point(torch.cat([distance, distance]), "amin").take(owners).sub_(distance)
        base, shares = each_point(cost.add(lead, alpha=-1e30), "amin"), exp(lead)
        shares /= each_point(shares, "sum").take(owners)
        # Smaller shares would give subnormal gradients, which some CPUs multiply very slowly.
        threshold(shares, torch.finfo(shares.dtype).eps ** 2, 0, inplace=True)
        over = cost - base.take(owners)  # from the nearest partner's cost, as in plain.py
        excess = each_point(over * shares, "sum")
        ctx.pairs, ctx.owners, ctx.difference, ctx.layers = pairs, owners, difference, layers
        ctx.shares, ctx.gain = shares, excess.take(owners).sub_(over)
        ctx.save_for_backward(*inputs)
        return base[:n] + excess[:n], base[n:] + excess[n:]

    @staticmethod
    def backward(ctx: Any, d_rows: Tensor, d_columns: Tensor) -> tuple[Tensor | None, ...]:
        pairs, inputs, owners = ctx.pairs, ctx.saved_tensors, ctx.owners

        def whole(*inputs: Tensor) -> tuple[Tensor, Tensor]:
            squared, distance = pairs.whole(*inputs)
            return whole_costs(squared, distance, None, None, None)

        with full_precision(d_rows.device):
            if not is_plain_backward(d_rows, d_columns):
                return None, None, *pull_back_whole(whole, inputs, (d_rows, d_columns))
            seeds = torch.cat([d_rows, d_columns])
            difference, layers = ctx.difference, ctx.layers
            shares = seeds.take(owners).mul_(ctx.shares)
            d_cost, d_distance = torch.add(*shares), torch.add(*shares.mul_(ctx.gain))
            live = ctx.shares.amax(dim=0).nonzero()[:, 0]
            if 2 * len(live) < len(d_cost):  # the bounds were loose
                parts = (d_cost, d_distance, owners, difference)
                d_cost, d_distance, owners, difference = (p.index_select(-1, live) for p in parts)
                layers = None
            squared = difference.square()
            d_squared, *rest = pairs.mlp.pull_back(squared, d_distance, inputs[2:], layers)
            pull = d_squared.add_(d_cost).mul_(difference)
            d_real, d_fake = (
                pull.new_zeros(pairs.dim, len(seeds)).scatter_add_(1, side.expand_as(pull), pull).T
                for side in owners
            )
        return None, None, 2 * d_real[: len(d_rows)], -2 * d_fake[-len(d_columns) :], *rest


def _lower_bounds(
    squared: Tensor, mean: Tensor, network: ExplicitMLP, parameters: Sequence[Tensor]
) -> Tensor:
    """A bound under each distance, from the first layer at most.

    A leaky ReLU lies above its tangent at the mean pair. It also lies below the sum of its values
    on each term of its input, which is linear, since squared differences are never negative.
    """
    (leak1, leak2), (w1, b1, w2, b2, (w3,), b3) = network, parameters
    points, first = pad(squared, (0, 0, 0, 1), value=1), torch.cat([w1, b1[:, None]], dim=1)
    middle = torch.addmv(b1, w1, mean)
    below = first * _times_slope(torch.ones_like(middle), middle, leak1)[:, None]
    slack = leaky_relu(first, leak1).sub_(below)
    above_second = torch.addmm(w2 @ below, w2.relu(), slack)
    above_second[:, -1].add_(b2)
    # Units that raise the distance are replaced by their tangent, and the rest by their ceiling.
    tangent = _times_slope(w3.relu(), torch.addmv(b2, w2, leaky_relu_(middle, leak1)), leak2)
    on_first, on_points = tangent @ w2, w3.clamp(max=0) @ leaky_relu_(above_second, leak2)
    on_points[-1:].add_(tangent @ b2 + b3)
    if len(squared) <= LINEAR_FEATURES:
        return (on_points + on_first @ below + on_first.clamp(max=0) @ slack) @ points
    parts = [on_first @ leaky_relu_(first @ part, leak1) for part in points.split(CHUNK, dim=1)]
    return torch.cat(parts).addmv_(points.T, on_points)


def _times_slope(values: Tensor, inputs: Tensor, leak: float) -> Tensor:
    return through_leak(values, inputs, leak, False, grad_input=values)
