"""The navigator on all pairs without keeping its activations: the backward pass recomputes them."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ctlib.transport.fast.tiles import (
    Totals,
    is_plain_backward,
    leaves,
    pull_back_whole,
    tiles,
)
from ctlib.transport.modes import full_precision

if TYPE_CHECKING:
    from ctlib.transport.fast.pairs import Pairs


class Recomputed(torch.autograd.Function):
    """:meth:`Pairs.plain`, with the differences in tiles and the activations in smaller chunks."""

    @staticmethod
    def forward(ctx: Any, pairs: "Pairs", *inputs: Tensor) -> tuple[Tensor, Tensor]:
        ctx.pairs = pairs
        ctx.save_for_backward(*inputs)
        real, fake, *parameters = inputs
        cost, distance = (real.new_empty(len(real), len(fake)) for _ in range(2))
        for i, j in tiles(len(real), len(fake), pairs.tile):
            squared = differences(real[i], fake[j]).square_()
            found = pairs.kernel.constant(squared.flatten(1), parameters, pairs.chunk)
            cost[i, j], distance[i, j] = squared.sum(dim=0), found.view(squared.shape[1:])
        return cost, distance

    @staticmethod
    def backward(ctx: Any, d_cost: Tensor, d_distance: Tensor) -> tuple[Tensor | None, ...]:
        pairs, inputs = ctx.pairs, ctx.saved_tensors
        with full_precision(d_cost.device):
            if not is_plain_backward(d_cost, d_distance):
                return None, *pull_back_whole(pairs.second_order, inputs, (d_cost, d_distance))
            real, fake, *parameters = inputs = leaves(inputs, ctx.needs_input_grad[1:])
            totals = Totals(inputs)
            # Together, all the pairs below this weigh less than the rounding of the sum.
            negligible = torch.finfo(real.dtype).eps / 2 * d_distance.abs().mean()
            for i, j in tiles(len(real), len(fake), pairs.tile):
                difference = differences(real[i], fake[j])
                squared, gradient = difference.flatten(1).square(), d_distance[i, j].flatten()
                d_squared = d_cost[i, j].flatten().repeat(pairs.dim, 1)
                for chunk in _chunks(gradient, negligible, pairs.chunk):
                    more, *parts = pairs.kernel.pull_back(
                        squared[:, chunk], gradient[chunk], parameters
                    )
                    if more is not None:
                        d_squared[:, chunk] += more
                    totals.add_parameters(parts)
                difference *= d_squared.view_as(difference)
                totals.add(0, 2 * difference.sum(dim=2).T, i)
                totals.add(1, -2 * difference.sum(dim=1).T, j)
        return None, *totals.sums


def differences(real: Tensor, fake: Tensor) -> Tensor:
    """Shape ``(d, n, m)``: vector instructions want a long last axis."""
    return real.T.contiguous()[:, :, None] - fake.T.contiguous()[:, None]


def _chunks(gradient: Tensor, negligible: Tensor, size: int) -> list[slice] | list[Tensor]:
    """The pairs whose gradient matters. A trained navigator leaves most of them no weight."""
    if gradient.is_cpu:  # elsewhere, counting them would make the host wait
        kept = (~(gradient.abs() < negligible)).nonzero()[:, 0]
        if len(kept) < 0.9 * len(gradient):
            return list(kept.split(size)) if len(kept) else []
    return [slice(start, start + size) for start in range(0, len(gradient), size)]
