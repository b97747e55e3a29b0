"""Where networks run, and in what precision."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import torch

from ctlib.errors import UserError

Precision = Literal["float32", "bfloat16"]


def available(device: str) -> str:
    """``device`` if this machine has it. ``auto`` is a CUDA card if there is one."""
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    choices = ["cpu", *(["cuda", *cards] if cards else [])]
    choices += ["mps"] if torch.backends.mps.is_available() else []
    if device == "auto":
        return "cuda" if cards else "cpu"
    if device not in choices:
        raise UserError(f"on this machine the device should be one of auto, {', '.join(choices)}")
    return device


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, torch.bfloat16) if precision == "bfloat16" else nullcontext()
