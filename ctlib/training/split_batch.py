"""The exact gradient of a phase's loss, from a batch divided among ranks and into micro-batches.

The loss couples all rows, so the parts' features are joined before it. With micro-batches they are
first computed without their graphs, and then again, one at a time, to carry the gradient back.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.nn.modules.batchnorm import _BatchNorm

from ctlib.devices import autocast
from ctlib.errors import UserError
from ctlib.models import rows
from ctlib.objectives.base import Batch, Logged, Objective, Phase, logged
from ctlib.training.randomness import RandomState
from ctlib.transport.shared import Group, join, shares


@dataclass(frozen=True)
class Ranks:
    """The processes that train one run together, and this one's place among them."""

    index: int = 0
    count: int = 1
    group: Group = None

    def average(self, tensors: list[Tensor]) -> None:
        """Replace each by its mean over the ranks, in one exchange."""
        if not tensors:
            return
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        dist.all_reduce(flat, group=self.group)
        means = flat.div_(self.count).split([tensor.numel() for tensor in tensors])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view_as(tensor))


ALONE = Ranks()


@dataclass(frozen=True)
class SplitBatch:
    """``count`` rows, of which a rank computes at most ``micro`` at one time."""

    count: int
    ranks: Ranks
    micro: int | None = None

    def of(self, phase: Phase) -> "SplitBatch":
        count, micro = max(self.count // 2, 1), self.micro and max(self.micro // 2, 1)
        return SplitBatch(count, self.ranks, micro) if phase.half_batch else self

    @property
    def share(self) -> slice:
        return shares(self.count, self.ranks.count)[self.ranks.index]

    def parts(self, share: slice) -> list[slice]:
        starts = range(share.start, share.stop, self.micro or self.count)
        return [slice(start, min(start + starts.step, share.stop)) for start in starts]

    def sizes(self) -> list[int]:
        """Of every rank's parts."""
        every = shares(self.count, self.ranks.count)
        return [part.stop - part.start for share in every for part in self.parts(share)]

    def check(self, objective: Objective, phases: list[Phase]) -> None:
        """Refuse a split that the networks cannot work with."""
        ranks, together = self.ranks.count, objective.rows_together
        needed = ranks * (2 if any(phase.half_batch for phase in phases) else 1)
        if ranks > 1 and self.count < needed:
            raise UserError(
                f"batch_size is {self.count}, too few for {ranks} ranks: give {needed} or more"
            )
        normed = any(isinstance(layer, _BatchNorm) for layer in objective.modules())
        sizes, least = self.sizes(), max(together, 2 if normed else 1)
        if len(sizes) > 1 and (min(sizes) < least or any(n % together for n in sizes[:-1])):
            raise UserError(
                f"these networks cannot take parts of {', '.join(map(str, sizes[:8]))}: "
                f"make micro_batch, and each rank's share of batch_size, multiples of {least}"
            )


def backward(objective: Objective, phase: Phase, batch: Batch, split: SplitBatch) -> Logged:
    """Leave the whole batch's gradient on the phase's parameters. ``batch`` is this rank's part."""
    share, ranks, device = split.share, split.ranks, batch.noise.device
    parameters = phase.parameters

    def features_of(part: slice) -> list[Tensor]:
        start, stop, each = part.start - share.start, part.stop - share.start, phase.noise_rows
        real, noise = batch.real[start:stop], batch.noise[each * start : each * stop]
        labels = None if batch.labels is None else batch.labels[start:stop]
        with rows.part(part, split.count), autocast(device, objective.settings.precision):
            found = phase.features(Batch(real, noise, batch.repeated, part.start, labels))
        return [each if each.dtype == torch.long else each.float() for each in found]

    def descend(features: list[Tensor], inputs: list[Tensor]) -> Logged:
        if ranks.count > 1:
            features = [_joined(part, objective, split) for part in features]
        loss, scalars = logged(phase.loss(*features))
        if loss.ndim or not loss.requires_grad:
            raise UserError(
                f"the {phase.name}'s loss has shape {tuple(loss.shape)}, and must be one number "
                "with a gradient: return a mean, and do not detach it"
            )
        loss.backward(inputs=inputs)
        return loss, scalars

    parts = split.parts(share)
    if len(parts) == 1:
        result = descend(features_of(share), parameters)
    else:
        result = _in_two_passes(objective, parts, features_of, descend, parameters, device)
    if ranks.count > 1:
        buffers = [buffer for buffer in objective.buffers() if buffer.is_floating_point()]
        ranks.average([p.grad for p in parameters if p.grad is not None] + buffers)
    return result


def _joined(part: Tensor, objective: Objective, split: SplitBatch) -> Tensor:
    """A feature has a row for each row of data or of noise, or for each pack."""
    share, together = split.share, objective.rows_together
    each = len(part) // ((share.stop - share.start) // together)
    start, count = (each * (row // together) for row in (share.start, split.count))
    return join(part, start, count, split.ranks.group)


def _in_two_passes(
    networks: nn.Module,
    parts: list[slice],
    features_of: Callable[[slice], list[Tensor]],
    descend: Callable[[list[Tensor], list[Tensor]], Logged],
    parameters: list[Tensor],
    device: torch.device,
) -> Logged:
    """Every part meets the same buffers and random state, so spectral norm takes one step."""
    before, random = _buffers(networks), RandomState(device)

    def afresh(part: slice) -> list[Tensor]:
        _put_back(networks, before)
        random.rewind()
        return features_of(part)

    def carry_back(part: slice, known: list[Tensor]) -> None:
        pairs = zip(afresh(part), known, strict=True)
        ends = {end: leaf.grad for end, leaf in pairs if leaf.grad is not None}
        torch.autograd.backward([*ends], [*ends.values()], inputs=parameters)

    # No name outlives a part's graph, so that only one is in memory at a time.
    leaves = [[x.detach().requires_grad_(x.requires_grad) for x in afresh(part)] for part in parts]
    learning = [leaf for part in leaves for leaf in part if leaf.requires_grad]
    result = descend([torch.cat(kind) for kind in zip(*leaves, strict=True)], parameters + learning)
    after, random_after = _buffers(networks), RandomState(device)
    for part, known in zip(parts, leaves, strict=True):
        carry_back(part, known)
    _put_back(networks, after)
    random_after.rewind()
    return result


def _buffers(networks: nn.Module) -> list[Tensor]:
    return [buffer.clone() for buffer in networks.buffers()]


def _put_back(networks: nn.Module, values: list[Tensor]) -> None:
    for buffer, value in zip(networks.buffers(), values, strict=True):
        buffer.copy_(value)
