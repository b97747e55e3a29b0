"""Random numbers for the rows of a batch, which do not depend on how the batch is divided."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

from ctlib.devices import send

_PART: ContextVar[tuple[slice, int] | None] = ContextVar("part", default=None)


@contextmanager
def part(rows: slice, count: int) -> Iterator[None]:
    """In this block, networks see only ``rows`` of a batch of ``count``."""
    token = _PART.set((rows, count))
    try:
        yield
    finally:
        _PART.reset(token)


def draw(
    source: Callable[..., Tensor], shape: Sequence[int], to: torch.device, **options: Any
) -> Tensor:
    """``source(shape, **options)``, as it would be if the whole batch drew at once."""
    rows, count = _PART.get() or (slice(0, 1), 1)
    start, total = (row * shape[0] // (rows.stop - rows.start) for row in (rows.start, count))
    whole = source((total, *shape[1:]), **options)
    own = whole[start : start + shape[0]]
    return send(own if len(own) == len(whole) else own.clone(), to)  # a view would keep the rest


def normal_like(values: Tensor) -> Tensor:
    return draw(torch.randn, values.shape, values.device)
