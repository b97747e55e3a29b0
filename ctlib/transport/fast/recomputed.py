"""The navigator on all pairs without keeping its activations: the backward pass recomputes them."""

from typing import Any

import torch
from torch import Tensor

from ctlib.transport.fast.pairs import Pairs, differences
from ctlib.transport.fast.tiles import Totals, is_plain_backward, leaves, pull_back_whole, tiles
from ctlib.transport.modes import full_precision


class Recomputed(torch.autograd.Function):
    """:meth:`Pairs.plain`, with the differences in tiles and the activations in smaller chunks."""

    @staticmethod
    def forward(ctx: Any, pairs: Pairs, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        real, fake, *parameters = inputs
        ctx.pairs, ctx.tiles = pairs, _tiles(real, fake, pairs.tile)
        ctx.save_for_backward(*inputs)
        cost, distance = (real.new_empty(*real.shape[:-1], fake.shape[-2]) for _ in range(2))
        for rows, columns, block in ctx.tiles:
            squared = differences(real[rows], fake[columns]).square_()
            found = pairs.kernel.constant(squared.flatten(1), parameters, pairs.chunk)
            cost[block], distance[block] = squared.sum(dim=0), found.view(squared.shape[1:])
        return cost, distance

    @staticmethod
    def backward(ctx: Any, d_cost: Tensor, d_distance: Tensor) -> tuple[Tensor | None, ...]:
        pairs, inputs = ctx.pairs, ctx.saved_tensors
        with full_precision(d_cost.device):
            if not is_plain_backward(d_cost, d_distance):
                return None, *pull_back_whole(pairs.whole, inputs, (d_cost, d_distance))
            real, fake, *parameters = inputs = leaves(inputs, ctx.needs_input_grad[1:])
            totals = Totals(inputs)
            # Together, all the pairs of a set below this weigh less than the rounding of its sum.
            sizes, rounding = d_distance.abs(), torch.finfo(real.dtype).eps / 2
            negligible = sizes < rounding * sizes.mean(dim=(-2, -1), keepdim=True)
            for rows, columns, block in ctx.tiles:
                difference = differences(real[rows], fake[columns])
                squared, gradient = difference.flatten(1).square(), d_distance[block].flatten()
                d_squared = d_cost[block].flatten().repeat(pairs.dim, 1)
                for chunk in _chunks(negligible[block].flatten(), pairs.chunk):
                    more, *parts = pairs.kernel.pull_back(
                        squared[:, chunk], gradient[chunk], parameters
                    )
                    if more is not None:
                        d_squared[:, chunk] += more
                    totals.add_each(parts, first=2)
                difference *= d_squared.view_as(difference)
                totals.add(0, 2 * difference.sum(dim=-1).movedim(0, -1), *rows)
                totals.add(1, -2 * difference.sum(dim=-2).movedim(0, -1), *columns)
        return None, *totals.sums


def _tiles(real: Tensor, fake: Tensor, size: int) -> list[list[tuple[slice, ...]]]:
    """Each tile's place in ``real``, in ``fake`` and in the matrices. Small sets share a tile."""
    n, m = real.shape[-2], fake.shape[-2]
    step = max(size // (n * m), 1)
    sets = [(slice(b, b + step),) for b in range(0, len(real), step)] if real.ndim == 3 else [()]
    return [[(*b, i), (*b, j), (*b, i, j)] for b in sets for i, j in tiles(n, m, size)]


def _chunks(negligible: Tensor, size: int) -> list[slice] | list[Tensor]:
    """The pairs whose gradient matters. A trained navigator leaves most of them no weight."""
    if negligible.is_cpu:  # elsewhere, counting them would make the host wait
        kept = (~negligible).nonzero()[:, 0]
        if len(kept) < 0.9 * len(negligible):
            return list(kept.split(size)) if len(kept) else []
    return [slice(start, start + size) for start in range(0, len(negligible), size)]
