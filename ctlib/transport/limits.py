"""How much work is held in memory at one time."""

import math
import os
from typing import NamedTuple

import torch
from torch import Tensor


class Limits(NamedTuple):
    activations: int
    """Numbers that a navigator may keep for one tile."""
    fewest_pairs: int
    """Pairs in such a tile, however wide the navigator: fewer make matrix products slow."""
    whole_pairs: int
    """Up to here, the ``(N, M)`` matrices are held whole. Beyond, they are streamed."""
    streamed_pairs: int
    """Pairs in a streamed tile."""
    summed_pairs: int
    """In place of the last two for the Gaussian navigator, which is cheap to recompute."""


CPU = Limits(2**19, 2**10, whole_pairs=2**21, streamed_pairs=2**19, summed_pairs=2**18)
ACCELERATOR = Limits(2**28, 2**12, whole_pairs=2**25, streamed_pairs=2**24, summed_pairs=2**24)


def limits(device: torch.device) -> Limits:
    """On a CPU tiles should fit the caches of the cores in use. Elsewhere they should be few."""
    if device.type != "cpu":
        return ACCELERATOR
    threads = 1 if torch.compiler.is_compiling() else min(torch.get_num_threads(), 8)
    return CPU._replace(
        activations=CPU.activations * threads,
        fewest_pairs=CPU.fewest_pairs * min(threads, 4),
        summed_pairs=CPU.summed_pairs * threads,
    )


def require_memory(real: Tensor, fake: Tensor, values_per_pair: int, remedy: str) -> None:
    """Refuse at once what would end with the process killed."""
    counts = (*real.shape[:-1], fake.shape[-2])
    needed = math.prod(counts) * values_per_pair * real.element_size()
    if torch.compiler.is_compiling() or needed <= (total := total_memory(real.device)):
        return
    size = " x ".join(f"{count:,}" for count in counts)
    raise ValueError(
        f"{size} pairs need about {needed / 1e9:,.0f} GB, and this "
        f"{real.device.type} has {total / 1e9:,.0f} GB: {remedy}, or use smaller batches"
    )


def total_memory(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    if device.type == "meta" or not hasattr(os, "sysconf"):  # Windows fails the allocation itself
        return math.inf
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
