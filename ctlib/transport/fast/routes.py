"""Every choice between ``ct_loss`` and its value. The other files here are the routes.

``Route.costs`` decides whether the pairs are split among ranks, listed, streamed or held whole.
``Route.matrices`` decides how the navigator runs on those that are held at one time.
"""

import torch
from torch import Tensor

from ctlib.transport import shared
from ctlib.transport.fast import regions, sparse
from ctlib.transport.fast.pairs import Matrices, Pairs, differences
from ctlib.transport.fast.recomputed import Recomputed
from ctlib.transport.fast.repeatable import RepeatableNavigator
from ctlib.transport.fast.streamed import Stream, StreamedCosts
from ctlib.transport.limits import limits
from ctlib.transport.plain import mask_diagonal, whole_costs
from ctlib.transport.shared import Group


class Route:
    """The quickest safe one for two batches. ``extras`` are both weights and a cost matrix."""

    def __init__(
        self, navigator: RepeatableNavigator, real: Tensor, fake: Tensor, *extras: Tensor | None
    ) -> None:
        self.real, self.fake, self.extras = real, fake, extras
        self.pairs = pairs = Pairs(navigator, real, fake, *extras)
        most, count = limits(real.device), real.shape[:-1].numel() * fake.shape[-2]
        self.tile = most.summed_pairs if pairs.gaussian else most.streamed_pairs
        few = count <= (most.summed_pairs if pairs.gaussian else most.whole_pairs)
        self.streamed = not (few or pairs.obstacle or real.ndim == 3)
        # Recomputing through autograd takes a third longer, which only memory can justify.
        self.recomputed = count > pairs.chunk * (1 if pairs.mlp or not real.is_cpu else 16)

    def costs(self, group: Group, itself: bool) -> Matrices:
        """The result of :func:`plain.whole_costs` for two batches, or for one with ``itself``."""
        real, fake, extras, pairs = self.real, self.fake, self.extras, self.pairs
        parameters, offset = pairs.navigator.parameters, 0 if itself else None
        if itself:
            parameters = [parameter.detach() for parameter in parameters]
        if group is not None:
            parameters = shared.replicated(parameters, group)
        if group is not None and not pairs.obstacle:
            return self._on_ranks(parameters, group, itself)
        if pairs.mlp and real.ndim == 2 and not itself and all(extra is None for extra in extras):
            kept = sparse.near_pairs(pairs.mlp, real, fake, parameters)
            if kept is not None:
                return sparse.ListedCosts.apply(pairs, kept, real, fake, *parameters)
        if self.streamed:
            return self._stream(offset, real, fake, *parameters, *extras)
        squared, distance = self.matrices(real, fake, *parameters)
        return whole_costs(squared, mask_diagonal(distance, offset), *extras)

    def matrices(self, real: Tensor, fake: Tensor, *parameters: Tensor) -> Matrices:
        """The squared distances and the navigator's, of the batches or of a tile of them."""
        pairs, count = self.pairs, real.shape[:-1].numel() * fake.shape[-2]
        if pairs.gaussian or pairs.obstacle:
            return pairs.whole(real, fake, *parameters, remedy=pairs.obstacle or "call ct_costs")
        if pairs.mlp and real.is_cpu and regions.pays(parameters, count):
            squared = differences(real, fake).square()
            distance = regions.distances(squared.flatten(1), pairs.mlp, parameters)
            return squared.sum(dim=0), distance.view(squared.shape[1:])
        if self.recomputed or self.streamed:
            return Recomputed.apply(pairs, real, fake, *parameters)
        return pairs.plain(real, fake, *parameters)

    def _stream(self, offset: int | None, *inputs: Tensor | None) -> Matrices:
        stream = Stream(self.tile, self.matrices, self.pairs.whole)
        return StreamedCosts.apply(stream, offset, *inputs)

    def _on_ranks(self, parameters: list[Tensor], group: Group, itself: bool) -> Matrices:
        """Each rank runs the navigator on its own rows of the pairs."""
        real, fake, extras = self.real, self.fake, self.extras
        i, j = (shared.own_rows(len(points), group) for points in (real, fake))
        if not self.streamed:
            block = torch.stack(self.matrices(real[i], fake, *parameters), dim=-1)
            squared, distance = shared.join(block, i.start, len(real), group).unbind(dim=-1)
            return whole_costs(squared, mask_diagonal(distance, 0 if itself else None), *extras)
        # The matrices are too large to exchange, so a rank visits its own columns too.
        real_weights, fake_weights, given = extras
        across, down = (None, None) if given is None else (given[i], given[:, j])
        above, left = (i.start, -j.start) if itself else (None, None)
        rows, _ = self._stream(above, real[i], fake, *parameters, None, fake_weights, across)
        rows = shared.join(rows, i.start, len(real), group)
        if itself and given is None:
            return rows, rows
        _, columns = self._stream(left, real, fake[j], *parameters, real_weights, None, down)
        return rows, shared.join(columns, j.start, len(fake), group)
