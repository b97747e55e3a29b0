"""A matrix of distances that is held whole if it is small, and else computed a tile at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ctlib.transport.fast.tiles import Totals, pull_back_whole
from ctlib.transport.modes import full_precision, traced

TILE_PAIRS = 2**20  # held at one time
Metric = Callable[[Tensor, Tensor], Tensor]  # from two batches to (sets, rows, columns)
euclidean = partial(torch.cdist, compute_mode="use_mm_for_euclid_dist")  # has second derivatives


@dataclass(frozen=True)
class Distances:
    points: Tensor
    partners: Tensor
    metric: Metric
    sets: int
    whole: Tensor | None

    @staticmethod
    def of(points: Tensor, partners: Tensor, metric: Metric, sets: int) -> "Distances":
        few = sets * points.shape[-2] * partners.shape[-2] <= TILE_PAIRS
        whole = metric(points, partners) if few or traced(points, partners) else None
        return Distances(points, partners, metric, sets, whole)

    def transposed(self) -> "Distances":
        whole = None if self.whole is None else self.whole.mT.contiguous()
        return Distances(self.partners, self.points, self.metric, self.sets, whole)

    def tiles(self) -> Iterator[tuple[slice, Tensor]]:
        """Some rows at a time, with no gradient."""
        if self.whole is not None:
            yield slice(0, None), self.whole.detach()
            return
        for rows in self._rows():
            yield rows, self.metric(self.points.detach()[:, rows], self.partners.detach())

    def total(self, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """The sum over the tiles of ``function(rows, distances, *inputs)``, with gradients."""
        if self.whole is not None:
            return function(slice(0, None), self.whole, *inputs)

        def tile(rows: slice, points: Tensor, partners: Tensor, *inputs: Tensor) -> list[Tensor]:
            with full_precision(points.device):
                return [function(rows, self.metric(points[:, rows], partners), *inputs)]

        parts = [partial(tile, rows) for rows in self._rows()]
        return _Recomputed.apply(parts, self.points, self.partners, *inputs)

    def _rows(self) -> list[slice]:
        count = max(TILE_PAIRS // (self.sets * self.partners.shape[-2]), 1)
        return [slice(first, first + count) for first in range(0, self.points.shape[-2], count)]


class _Recomputed(torch.autograd.Function):
    """Nothing outlives its tile. Even a small graph for each would fragment the heap."""

    @staticmethod
    def forward(ctx: Any, parts: list[Callable[..., list[Tensor]]], *inputs: Tensor) -> Any:
        ctx.parts = parts
        ctx.save_for_backward(*inputs)
        return sum(part(*inputs)[0] for part in parts)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        totals = Totals(inputs := ctx.saved_tensors)
        for part in ctx.parts:
            totals.add_each(pull_back_whole(part, inputs, [gradient]))
        return None, *totals.sums
