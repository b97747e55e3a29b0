"""Where networks run, and in what precision."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cache, partial
from typing import Any, Literal

import torch
from torch import Tensor

from ctlib.errors import UserError

Precision = Literal["float32", "tf32", "bfloat16", "auto"]
OTHER_BUILD = (
    "install a build for your card and driver from pytorch.org/get-started (a V100, or a driver "
    "older than 580, needs one for CUDA 12.6), or set the device to cpu"
)


def available(device: str) -> str:
    """``device`` if this machine has it. ``auto`` is a CUDA card, or else the CPU."""
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    choices = ["cpu", *(["cuda", *cards] if cards else [])]
    choices += ["mps"] if torch.backends.mps.is_available() else []
    if device == "auto":
        device = "cuda" if cards else "cpu"
    if device not in choices:
        here = ", ".join(choices)
        raise UserError(f"device is {device!r}: on this machine it should be one of auto, {here}")
    if device.startswith("cuda"):
        _probe(device)
    return device


@cache
def _probe(device: str) -> None:
    """torch lists a card even if its build has no kernels for it, or needs a newer driver."""
    try:
        rank = os.environ.get("LOCAL_RANK")  # so that every rank does not wake the first card
        card = f"cuda:{int(rank) % torch.cuda.device_count()}" if rank else device
        torch.ones(1, device=card).add(1).item()
    except (RuntimeError, AssertionError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"torch cannot use {device} ({cause}): {OTHER_BUILD}") from error


def has_bfloat16(device: torch.device) -> bool:
    """Whether its hardware has it. A CPU may also emulate it, very slowly."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    return torch.autocast(device.type, torch.bfloat16) if precision == "bfloat16" else nullcontext()


@contextmanager
def plain_modes() -> Iterator[None]:
    """Whatever the caller has set: no autocast, gradients on, and all the bits of float32."""
    with ExitStack() as stack, float32_products():
        stack.enter_context(torch.inference_mode(False))
        for kind in ("cpu", "cuda", "mps"):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


@contextmanager
def float32_products(tf32: bool = False) -> Iterator[None]:
    """Left alone, torch rounds a convolution's inputs to TF32 on an A100 or later."""
    backends: Any = torch.backends
    newer = hasattr(backends, "fp32_precision")  # from torch 2.9 on
    with ExitStack() as stack:

        def change(read: Callable[[], Any], write: Callable[[Any], None], value: Any) -> None:
            with suppress(RuntimeError):  # an older switch cannot be read if a newer one differs
                if (earlier := read()) != value:
                    write(value)
                    stack.callback(write, earlier)

        def switch(level: Any, name: str, value: Any) -> None:
            change(partial(getattr, level, name), partial(setattr, level, name), value)

        for level in (
            (backends.cudnn, backends.cuda.matmul, backends.mkldnn.matmul) if newer else ()
        ):
            if level.fp32_precision == "none":  # other switches would leave it set
                stack.callback(setattr, level, "fp32_precision", "none")
        # The compiler still reads the older switches, so they must agree with the newer ones.
        switch(backends.cudnn, "allow_tf32", tf32)
        products = torch.get_float32_matmul_precision, torch.set_float32_matmul_precision
        change(*products, "high" if tf32 else "highest")
        if newer:  # a level inherits from above
            for level in (backends, backends.mkldnn.matmul, backends.mkldnn.conv):
                switch(level, "fp32_precision", "ieee")
            for level in (backends.cudnn, backends.cuda.matmul, backends.cudnn.conv):
                switch(level, "fp32_precision", "tf32" if tf32 else "ieee")
        yield


@contextmanager
def kernels(tf32: bool, deterministic: bool) -> Iterator[None]:
    """For a block in which every step has the same shapes, so that cuDNN may time its kernels."""
    with ExitStack() as stack, float32_products(tf32):
        stack.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        torch.backends.cudnn.benchmark = not deterministic
        if deterministic and not torch.are_deterministic_algorithms_enabled():
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # which cuBLAS then needs
            torch.use_deterministic_algorithms(True, warn_only=True)  # some operators have none
            stack.callback(torch.use_deterministic_algorithms, False)
        yield


def pinned(values: Tensor, device: torch.device) -> Tensor:
    if device.type != "cuda" or not values.is_cpu:
        return values
    with torch.cuda.device(device):  # a reading thread would otherwise wake the first card
        return values.pin_memory()


def send(values: Tensor, device: torch.device) -> Tensor:
    """Copy to the device without making the host wait for a card."""
    return pinned(values, device).to(device, non_blocking=device.type == "cuda")
