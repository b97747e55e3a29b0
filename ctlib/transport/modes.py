"""The modes of torch that the loss must know about: autocast, and tracing."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor
from torch.autograd import forward_ad


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    return nullcontext() if device.type == "meta" else torch.autocast(device.type, enabled=False)


def traced(*tensors: Tensor | None) -> bool:
    """Whether a compiler, ``torch.func`` or forward-mode AD is at work. They need plain code."""
    return (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or any(forward_ad.unpack_dual(t).tangent is not None for t in tensors if t is not None)
    )
