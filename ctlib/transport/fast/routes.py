"""Whether the pairs are held whole, listed, streamed, or split among ranks."""

import torch
from torch import Tensor

from ctlib.transport import shared
from ctlib.transport.fast import sparse
from ctlib.transport.fast.pairs import Pairs
from ctlib.transport.fast.repeatable import RepeatableNavigator
from ctlib.transport.fast.streamed import StreamedCosts
from ctlib.transport.plain import mask_diagonal, whole_costs
from ctlib.transport.shared import Group

Extras = tuple[Tensor | None, Tensor | None, Tensor | None]  # both weights, and a cost matrix


def quickest_costs(
    navigator: RepeatableNavigator,
    real: Tensor,
    fake: Tensor,
    extras: Extras,
    group: Group,
    itself: bool,
) -> tuple[Tensor, Tensor]:
    """The result of :func:`plain.whole_costs` for two batches, or for one with ``itself``."""
    pairs, parameters = Pairs(navigator, real, fake, *extras), navigator.parameters
    if itself:
        parameters = [parameter.detach() for parameter in parameters]
    if group is not None:
        parameters = shared.replicated(parameters, group)
    if group is not None and not pairs.obstacle:
        return _shared_costs(pairs, real, fake, parameters, extras, group, itself)
    if pairs.mlp and real.ndim == 2 and not itself and all(extra is None for extra in extras):
        kept = sparse.near_pairs(pairs.mlp, real, fake, parameters)
        if kept is not None:
            return sparse.ListedCosts.apply(pairs, kept, real, fake, *parameters)
    offset = 0 if itself else None
    if pairs.streamed:
        return StreamedCosts.apply(pairs, offset, real, fake, *parameters, *extras)
    squared, distance = pairs(real, fake, *parameters)
    return whole_costs(squared, mask_diagonal(distance, offset), *extras)


def _shared_costs(
    pairs: Pairs,
    real: Tensor,
    fake: Tensor,
    parameters: list[Tensor],
    extras: Extras,
    group: Group,
    itself: bool,
) -> tuple[Tensor, Tensor]:
    """Each rank runs the navigator on its own rows of the pairs."""
    i, j = (shared.own_rows(len(points), group) for points in (real, fake))
    if not pairs.streamed:
        block = torch.stack(pairs(real[i], fake, *parameters), dim=-1)
        squared, distance = shared.join(block, i.start, len(real), group).unbind(dim=-1)
        return whole_costs(squared, mask_diagonal(distance) if itself else distance, *extras)

    def streamed(offset: int, *inputs: Tensor | None) -> tuple[Tensor, Tensor]:
        return StreamedCosts.apply(pairs, offset if itself else None, *inputs)

    # The matrices are too large to exchange, so a rank visits its own columns too.
    real_weights, fake_weights, given = extras
    across, down = (None, None) if given is None else (given[i], given[:, j])
    rows, _ = streamed(i.start, real[i], fake, *parameters, None, fake_weights, across)
    rows = shared.join(rows, i.start, len(real), group)
    if itself and given is None:
        return rows, rows
    _, columns = streamed(-j.start, real, fake[j], *parameters, real_weights, None, down)
    return rows, shared.join(columns, j.start, len(fake), group)
