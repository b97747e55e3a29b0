"""CT of a batch that is spread over the ranks of a process group.

Every rank computes the same loss and calls ``backward``. Gradients are summed wherever ranks
meet, so each rank's is such that their mean, which DDP takes, is that of the joined batch.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist
from torch.nn.functional import pad

Group = Any  # a torch.distributed.ProcessGroup, which some builds of torch lack


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, group: Group) -> Tensor:
        ctx.group, total = group, values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Sum.apply(gradient, ctx.group), None


def shares(count: int, ranks: int) -> list[slice]:
    """``count`` rows in nearly equal runs, one for each rank."""
    return [slice(count * rank // ranks, count * (rank + 1) // ranks) for rank in range(ranks)]


def own_rows(count: int, group: Group) -> slice:
    return shares(count, dist.get_world_size(group))[dist.get_rank(group)]


def join(part: Tensor, start: int, count: int, group: Group) -> Tensor:
    """All ``count`` rows, of which this rank has those from ``start`` on. It has gradients."""
    others = (0, 0) * (part.ndim - 1) + (start, count - start - len(part))
    return _Sum.apply(pad(part, others), group)


def replicated(parameters: Sequence[Tensor], group: Group) -> list[Tensor]:
    """Stand-ins that leave the mean gradient on every rank. Averaging again changes nothing."""
    if not any(parameter.requires_grad for parameter in parameters):
        return list(parameters)
    flat = torch.cat([parameter.flatten() for parameter in parameters])
    flat = flat.detach() + _Sum.apply(flat - flat.detach(), group) / dist.get_world_size(group)
    parts = flat.split([parameter.numel() for parameter in parameters])
    return [part.view_as(parameter) for part, parameter in zip(parts, parameters, strict=True)]


@torch.no_grad()
def copy_first_rank(tensors: Sequence[Tensor], group: Group) -> None:
    for tensor in tensors:
        dist.broadcast(tensor, group=group, group_src=0)


def join_batches(
    batches: Sequence[Tensor], weights: Sequence[Tensor | None], group: Group
) -> list[Any]:
    """The two batches and then their weights, joined in the order of the ranks."""
    real, fake = batches
    given = [own is not None for own in weights]
    facts = [len(real), len(fake), real.shape[1], real.element_size(), *given]
    rank, ranks = dist.get_rank(group), dist.get_world_size(group)
    table = join(torch.tensor([facts], device=real.device), rank, ranks, group).T.tolist()
    names = ("the number of features", "the dtype", "real_weights", "fake_weights")
    for name, values in zip(names, table[2:], strict=True):
        if len(set(values)) > 1:
            raise ValueError(f"the ranks differ in {name}: make the same call on every rank")
    return [
        None if part is None else join(part, sum(counts[:rank]), sum(counts), group)
        for part, counts in zip([*batches, *weights], table[:2] * 2, strict=True)
    ]
