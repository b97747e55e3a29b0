"""Whether the pairs are held whole, listed, streamed, or split among ranks."""

import torch
from torch import Tensor

from ctlib.transport import shared
from ctlib.transport.fast import sparse
from ctlib.transport.fast.pairs import Pairs
from ctlib.transport.fast.repeatable import RepeatableNavigator
from ctlib.transport.fast.streamed import StreamedTrips
from ctlib.transport.plain import apart, trip_costs, whole_trips
from ctlib.transport.shared import Group

Extras = tuple[Tensor | None, Tensor | None, Tensor | None]  # both weights, and a cost matrix


def quickest_trips(
    navigator: RepeatableNavigator,
    real: Tensor,
    fake: Tensor,
    extras: Extras,
    group: Group,
    itself: bool,
) -> tuple[Tensor, Tensor]:
    """The result of :func:`plain.whole_trips` for two batches, or for one with ``itself``."""
    pairs, parameters = Pairs(navigator, real, fake, *extras), navigator.parameters
    if itself:
        parameters = [parameter.detach() for parameter in parameters]
    if group is not None:
        parameters = shared.replicated(parameters, group)
    if group is not None and not pairs.obstacle:
        return _shared_trips(pairs, real, fake, parameters, extras, group, itself)
    # A cost of the user's own, or a navigator that couples pairs, may not be symmetric.
    offset, same = 0 if itself else None, itself and extras[2] is None and not pairs.obstacle
    if pairs.mlp and real.ndim == 2 and all(extra is None for extra in extras):
        kept = sparse.near_pairs(pairs.mlp, real, fake, parameters, same)
        if kept is not None:
            return sparse.ListedTrips.apply(pairs, kept, same, real, fake, *parameters)
    if pairs.streamed:
        return StreamedTrips.apply(pairs, offset, same, real, fake, *parameters, *extras)
    squared, distance = pairs(real, fake, *parameters, same=same)
    if same:
        return (both := trip_costs(squared, apart(distance), extras[1])), both
    return whole_trips(squared, apart(distance, offset), *extras)


def _shared_trips(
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
        return whole_trips(squared, apart(distance) if itself else distance, *extras)

    def streamed(offset: int, *inputs: Tensor | None) -> tuple[Tensor, Tensor]:
        return StreamedTrips.apply(pairs, offset if itself else None, False, *inputs)

    # The matrices are too large to exchange, so a rank visits its own columns too.
    real_weights, fake_weights, given = extras
    across, down = (None, None) if given is None else (given[i], given[:, j])
    rows, _ = streamed(i.start, real[i], fake, *parameters, None, fake_weights, across)
    rows = shared.join(rows, i.start, len(real), group)
    if itself and given is None:
        return rows, rows
    _, columns = streamed(-j.start, real, fake[j], *parameters, real_weights, None, down)
    return rows, shared.join(columns, j.start, len(fake), group)
