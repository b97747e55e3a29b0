"""The processes that train one run together. A lone process is a group of one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor
from torch import distributed as dist

from ctlib.transport.shared import Group


@dataclass(frozen=True)
class Ranks:
    index: int = 0
    count: int = 1
    group: Group = None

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

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace each by its mean over the ranks, in one exchange."""
        if self.count == 1 or not tensors:
            return
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        dist.all_reduce(flat, group=self.group)
        means = flat.div_(self.count).split([tensor.numel() for tensor in tensors])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view_as(tensor))

    @contextmanager
    def writer_first(self) -> Iterator[None]:
        """The others enter the block once the writer has left it, and find its files."""
        if not self.writes:
            self.agree(True)
        yield
        if self.writes:
            self.agree(True)


ALONE = Ranks()
