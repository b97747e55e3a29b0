"""Both softmaxes in memory that is linear in the points, for batches of any size.

The forward pass visits each tile of pairs once, and updates a running softmax for its rows and
another for its columns. The backward pass computes the tile again.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ctlib.transport.fast.tiles import (
    Totals,
    is_plain_backward,
    leaves,
    pull_back,
    pull_back_whole,
    tiles,
)
from ctlib.transport.modes import full_precision
from ctlib.transport.plain import MAX_LEAD, allowed, exp, mask_diagonal, reachable, whole_costs


class Stream(NamedTuple):
    tile: int  # pairs
    matrices: Callable[..., tuple[Tensor, Tensor]]  # of a tile
    whole: Callable[..., tuple[Tensor, Tensor]]  # for second derivatives


class RunningCosts:
    """:func:`plain.point_costs` of some points, whose partners arrive a tile at a time."""

    def __init__(self, points: Tensor, partner_weights: Tensor | None) -> None:
        self.weights = partner_weights
        # The nearest partner so far, its cost, and sums that are measured from those two.
        self.nearest = points.new_full((len(points), 1), torch.finfo(points.dtype).max)
        self.base, self.total, self.excess = points.new_zeros(3, len(points), 1)

    def add(self, cost: Tensor, distance: Tensor, own: slice, partners: slice) -> None:
        weights = None if self.weights is None else self.weights[partners]
        old, total, excess = self.nearest[own], self.total[own], self.excess[own]
        open_distance = reachable(distance, weights)
        nearest = torch.minimum(old, open_distance.amin(dim=1, keepdim=True))
        # The least of these is the nearest partner's cost. It is much quicker than argmin.
        lead = nearest - open_distance
        base = torch.add(cost, lead, alpha=-1e30).amin(dim=1, keepdim=True)
        base = torch.where(nearest < old, base, self.base[own])
        shares, fade = exp(lead), exp(nearest - old)
        if weights is not None:
            shares *= weights
        excess.addcmul_(self.base[own] - base, total).mul_(fade)
        excess += (cost - base).mul_(shares).sum(dim=1, keepdim=True)
        total.mul_(fade).add_(shares.sum(dim=1, keepdim=True))
        self.nearest[own], self.base[own] = nearest, base

    def costs(self) -> Tensor:
        return (self.base + self.excess / self.total)[:, 0]

    def pull_back(
        self, gradient: Tensor, cost: Tensor, distance: Tensor, own: slice, partners: slice
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """The gradients of a tile's costs, its negated distances and its partners' weights."""
        total = self.total[own].clamp(min=torch.finfo(cost.dtype).tiny)  # 0 without any partner
        shares = exp((self.nearest[own] - distance).clamp_(max=MAX_LEAD))
        shares *= gradient[own, None] / total
        grad_logits = (cost - self.base[own]).sub_(self.excess[own] / total).mul_(shares)
        if self.weights is None:
            return shares, grad_logits, None
        weights = self.weights[partners]
        return shares.mul_(weights), grad_logits * weights, grad_logits.sum(dim=0)


class StreamedCosts(torch.autograd.Function):
    """:func:`plain.whole_costs`, a tile at a time.

    The inputs are real, fake, the navigator's parameters, and last the real weights, the fake
    weights and a cost matrix, each of which may be None. ``offset`` is that of
    :func:`plain.mask_diagonal`.
    """

    @staticmethod
    def forward(
        ctx: Any, stream: Stream, offset: int | None, *inputs: Any
    ) -> tuple[Tensor, Tensor]:
        real, fake, *parameters, real_weights, fake_weights, given = inputs
        rows, columns = RunningCosts(real, fake_weights), RunningCosts(fake, real_weights)
        for i, j in tiles(len(real), len(fake), stream.tile):
            squared, distance = stream.matrices(real[i], fake[j], *parameters)
            distance = _masked(distance, i, j, offset)
            cost = squared if given is None else allowed(given[i, j], distance)
            rows.add(cost, distance, i, j)
            columns.add(cost.T, distance.T, j, i)
        ctx.stream, ctx.running, ctx.offset = stream, (rows, columns), offset
        ctx.save_for_backward(*inputs)
        return rows.costs(), columns.costs()

    @staticmethod
    def backward(ctx: Any, d_rows: Tensor, d_columns: Tensor) -> tuple[Tensor | None, ...]:
        stream, inputs, (rows, columns) = ctx.stream, ctx.saved_tensors, ctx.running
        real, fake, *parameters, _, _, given = inputs
        needed, offset = ctx.needs_input_grad[2:], ctx.offset

        def whole(*inputs: Any) -> tuple[Tensor, Tensor]:
            squared, distance = stream.whole(*inputs[:-3])
            return whole_costs(squared, mask_diagonal(distance, offset), *inputs[-3:])

        with full_precision(real.device):
            if not is_plain_backward(d_rows, d_columns):
                return None, None, *pull_back_whole(whole, inputs, (d_rows, d_columns))
            totals = Totals(leaves(inputs, needed))
            for i, j in tiles(len(real), len(fake), stream.tile):
                tile = leaves([real[i], fake[j], *parameters], needed[:-3])
                with torch.enable_grad():
                    squared, distance = stream.matrices(*tile)
                far = _masked(distance, i, j, offset)
                cost = squared if given is None else allowed(given[i, j], far)
                d_cost, grad_logits, d_fake_weights = rows.pull_back(d_rows, cost, far, i, j)
                more, other, d_real_weights = columns.pull_back(d_columns, cost.T, far.T, j, i)
                d_cost, d_distance = d_cost.add_(more.T), grad_logits.add_(other.T).neg_()
                if given is None:
                    parts = pull_back((squared, distance), (d_cost, d_distance), tile)
                else:
                    parts = pull_back((distance,), (d_distance,), tile)
                totals.add(0, parts[0], i)
                totals.add(1, parts[1], j)
                totals.add_each(parts[2:], first=2)
                totals.add(-3, d_real_weights, i)
                totals.add(-2, d_fake_weights, j)
                totals.add(-1, d_cost, i, j)
        return None, None, *totals.sums


def _masked(distance: Tensor, i: slice, j: slice, offset: int | None) -> Tensor:
    """A tile's distances, which are infinite for a point with itself."""
    return mask_diagonal(distance, None if offset is None else offset + i.start - j.start)
