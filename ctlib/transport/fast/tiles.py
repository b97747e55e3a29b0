"""Cutting a matrix of pairs into tiles, and differentiating what was computed tile by tile."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import torch
from torch import Tensor

from ctlib.transport.modes import traced

Gradients = list[Tensor | None]


def tiles(n: int, m: int, pairs: int) -> list[tuple[slice, slice]]:
    """Rows and columns of nearly equal, nearly square tiles of at most ``pairs`` entries."""

    def cut(count: int, most: int) -> list[slice]:
        size = math.ceil(count / math.ceil(count / most))
        return [slice(start, start + size) for start in range(0, count, size)]

    rows = cut(n, max(math.isqrt(pairs), pairs // m))
    return list(product(rows, cut(m, pairs // rows[0].stop)))


def is_plain_backward(*gradients: Tensor) -> bool:
    """False under ``create_graph`` and ``is_grads_batched``, which need whole matrices."""
    batched = any(map(torch._C._functorch.is_legacy_batchedtensor, gradients))
    return not (torch.is_grad_enabled() or batched or traced(*gradients))


def leaves(tensors: Sequence[Any], needed: Sequence[bool]) -> list[Any]:
    """Stand-ins at which a recomputed graph ends. None stays None."""
    pairs = zip(tensors, needed, strict=True)
    return [None if t is None else t.detach().requires_grad_(need) for t, need in pairs]


def pull_back(
    outputs: Sequence[Tensor],
    gradients: Sequence[Tensor],
    inputs: Sequence[Tensor | None],
    retain_graph: bool | None = None,
) -> Gradients:
    """The gradient of each input, or None if it needs none or has none."""
    wanted = [t for t in inputs if t is not None and t.requires_grad]
    live = [pair for pair in zip(outputs, gradients, strict=True) if pair[0].requires_grad]
    if not wanted or not live:
        return [None] * len(inputs)
    ends, seeds = zip(*live, strict=True)
    options = {"retain_graph": retain_graph, "create_graph": torch.is_grad_enabled()}
    found = iter(torch.autograd.grad(ends, wanted, seeds, allow_unused=True, **options))  # type: ignore[arg-type]
    return [next(found) if t is not None and t.requires_grad else None for t in inputs]


def pull_back_whole(
    function: Callable[..., Sequence[Tensor]],
    inputs: Sequence[Tensor | None],
    gradients: Sequence[Tensor],
) -> Gradients:
    """Gradients that can be differentiated again."""
    with torch.enable_grad():
        # Views keep the inputs apart, even if one was computed from another.
        views = [None if t is None else t.view_as(t) for t in inputs]
        outputs = function(*views)
    return pull_back(outputs, gradients, views)


class Totals:
    """Gradients added up over tiles, for real, fake, the navigator's parameters and any others."""

    def __init__(self, inputs: Sequence[Tensor | None]) -> None:
        self.sums: Gradients = [
            torch.zeros_like(t) if t is not None and t.requires_grad else None for t in inputs
        ]

    def add(self, index: int, part: Tensor | None, *where: slice) -> None:
        if part is not None and (total := self.sums[index]) is not None:
            (total[where] if where else total).add_(part)

    def add_each(self, parts: Gradients, first: int = 0) -> None:
        for index, part in enumerate(parts, first):
            self.add(index, part)
