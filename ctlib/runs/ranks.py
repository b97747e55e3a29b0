"""Joining the ranks that a launcher has started, and stopping them together."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import distributed as dist

from ctlib.errors import UserError
from ctlib.training.split_batch import Ranks

# Ranks wait while the first prepares data or evaluates. One that dies is noticed at once.
PATIENCE = timedelta(hours=6)
VOTE_SECONDS = 1.0


class RunRanks(Ranks):
    """They share a run's folder, into which the first writes."""

    @property
    def writes(self) -> bool:
        return self.index == 0

    def agree(self, wish: bool) -> bool:
        """Whether any rank has that wish. The hosts meet, and no GPU is waited for."""
        if self.count == 1:
            return wish
        wishes = torch.tensor(int(wish))
        dist.all_reduce(wishes, group=self.group)
        return bool(wishes)

    @contextmanager
    def writer_first(self) -> Iterator[None]:
        """The others enter the block once the writer has left it, and find its files."""
        if not self.writes:
            self.agree(True)
        yield
        if self.writes:
            self.agree(True)


ONE_RANK = RunRanks()


class StopVote:
    """Called after each step, it tells every rank at the same step that one wishes to stop.

    ``all_reduce`` waits for the slowest rank, so they vote only about once a second.
    """

    def __init__(self, ranks: RunRanks) -> None:
        self.ranks, self.gap, self.steps, self.since = ranks, 1, 0, time.monotonic()

    def __call__(self, wish: bool) -> bool:
        if self.ranks.count == 1:
            return wish
        self.steps += 1
        if self.steps < self.gap:
            return False
        ballot = torch.tensor([wish, (time.monotonic() - self.since) / self.steps])
        dist.all_reduce(ballot, dist.ReduceOp.MAX, self.ranks.group)
        stop, seconds = ballot.tolist()
        # A host runs ahead of its GPU at first, so the gap may only double.
        self.gap = max(min(int(VOTE_SECONDS / (seconds + 1e-6)), 2 * self.gap), 1)
        self.steps, self.since = 0, time.monotonic()
        return bool(stop)


@contextmanager
def joined(device: str) -> Iterator[tuple[RunRanks, str]]:
    """The ranks that ``torchrun``'s variables describe, and this one's device."""
    count, index = int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("RANK", 0))
    if count == 1 or "LOCAL_RANK" not in os.environ:
        yield ONE_RANK, device
        return
    check_ranks(device, int(os.environ.get("LOCAL_WORLD_SIZE", 2)))
    backend = "gloo"
    if device == "cuda":
        device, backend = f"cuda:{os.environ['LOCAL_RANK']}", "cpu:gloo,cuda:nccl"
        torch.cuda.set_device(device)
    try:
        dist.init_process_group(backend, None, PATIENCE, count, index)
        yield RunRanks(index, count, dist.group.WORLD), device
    except RuntimeError as error:
        if isinstance(error, dist.DistError) or "gloo" in str(error):  # it has no class of its own
            raise UserError(
                f"rank {index} cannot reach the others ({' '.join(str(error).split())}): "
                "fix that, or the error of a rank that ended before it, and run this again"
            ) from error
        raise
    dist.destroy_process_group()  # after an error, this could wait for the others


def check_ranks(device: str, on_this_machine: int) -> None:
    if device not in ("cpu", "cuda"):
        raise UserError(f"several ranks cannot share {device}: set the device to cuda or cpu")
    if device == "cuda" and on_this_machine > (gpus := torch.cuda.device_count()):
        raise UserError(f"{on_this_machine} ranks need a GPU each, but there are {gpus}: use fewer")


def visible_gpus() -> list[str]:
    """As ``CUDA_VISIBLE_DEVICES`` names them."""
    count, listed = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return listed.split(",")[:count] if listed else list(map(str, range(count)))
