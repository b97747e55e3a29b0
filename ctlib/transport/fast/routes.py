"""Whether the matrices of pairs are held whole, streamed, or split among ranks."""

from torch import Tensor, nn

from ctlib.transport import shared
from ctlib.transport.fast import sparse
from ctlib.transport.fast.pairs import Pairs
from ctlib.transport.fast.streamed import StreamedTrips
from ctlib.transport.plain import whole_trips
from ctlib.transport.shared import Group

Extras = tuple[Tensor | None, Tensor | None, Tensor | None]  # both weights, and a cost matrix


def quickest_trips(
    navigator: nn.Module, real: Tensor, fake: Tensor, extras: Extras, group: Group
) -> tuple[Tensor, Tensor]:
    """The result of :func:`plain.whole_trips` for two batches."""
    pairs = Pairs(navigator, real, fake, *extras)
    parameters = pairs.navigator.parameters
    if group is not None:
        parameters = shared.replicated(parameters, group)
    if group is not None and not pairs.obstacle:
        return _shared_trips(pairs, real, fake, parameters, extras, group)
    network = pairs.mlp if all(extra is None for extra in extras) else None
    if network and (kept := sparse.near_pairs(network, real, fake, parameters)) is not None:
        return sparse.ListedTrips.apply(pairs, kept, real, fake, *parameters)
    if pairs.streamed:
        return StreamedTrips.apply(pairs, real, fake, *parameters, *extras)
    return whole_trips(*pairs(real, fake, *parameters), *extras)


def _shared_trips(
    pairs: Pairs, real: Tensor, fake: Tensor, parameters: list[Tensor], extras: Extras, group: Group
) -> tuple[Tensor, Tensor]:
    """Each rank runs the navigator on its own rows of the pairs."""
    i, j = (shared.own_rows(len(points), group) for points in (real, fake))
    if not pairs.streamed:
        block = torch.stack(pairs(real[i], fake, *parameters), dim=-1)
        squared, distance = shared.join(block, i.start, len(real), group).unbind(dim=-1)
        return whole_trips(squared, distance, *extras)
    # The matrices are too large to exchange, so a rank visits its own columns too.
    real_weights, fake_weights, given = extras
    across, down = (None, None) if given is None else (given[i], given[:, j])
    rows, _ = StreamedTrips.apply(pairs, real[i], fake, *parameters, None, fake_weights, across)
    _, columns = StreamedTrips.apply(pairs, real, fake[j], *parameters, real_weights, None, down)
    return (
        shared.join(rows, i.start, len(real), group),
        shared.join(columns, j.start, len(fake), group),
    )
