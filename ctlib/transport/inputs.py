"""Checking the loss's arguments, and bringing them to one form."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ctlib.transport.limits import require_memory
from ctlib.transport.modes import traced

Weights = Tensor | Sequence[float] | None
Cost = Tensor | Callable[[Tensor, Tensor], Tensor] | None


def as_batches(real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
    """Both in float32, or in float64 if either is."""
    _check_batches(real, fake)
    dtype = torch.float64 if torch.float64 in (real.dtype, fake.dtype) else torch.float32
    return real.to(dtype), fake.to(dtype)


def raw_weights(name: str, weights: Weights, points: Tensor) -> Tensor | None:
    if weights is None:
        return None
    if not isinstance(weights, Tensor):
        weights = torch.tensor(weights, dtype=torch.float64)
    if weights.shape != points.shape[:1]:
        raise ValueError(
            f"{name} must have shape ({len(points)},), one weight per point, "
            f"not {tuple(weights.shape)}"
        )
    return weights.to(torch.promote_types(weights.dtype, points.dtype))


def as_weights(name: str, given: Weights, points: Tensor) -> Tensor | None:
    """One weight per point, scaled to sum to 1."""
    if (weights := raw_weights(name, given, points)) is None:
        return None
    least, most = weights.detach().amin(), weights.detach().amax()
    valid = (least >= 0) & (most > 0) & (most < math.inf)
    # Reading the answer would make the host wait for a GPU, so there bad weights give NaN.
    if weights.is_cpu and not traced(weights) and not valid:
        raise ValueError(
            f"{name} must be finite, not negative and not all zero, "
            f"but they range from {least.item():g} to {most.item():g}"
        )
    weights = (weights / most.where(valid, math.nan)).to(points)
    return weights / weights.sum()


def as_cost(cost: Cost, real: Tensor, fake: Tensor) -> Tensor | None:
    """The ``(N, M)`` matrix of the user's own cost."""
    if cost is None:
        return None
    if callable(cost):
        require_memory(real, fake, 3, "a cost of your own is held whole, so leave cost unset")
        cost = cost(real, fake)
    shape = (len(real), len(fake))
    if not isinstance(cost, Tensor):
        raise TypeError(
            f"cost must be a tensor of shape {shape}, or a function of real and fake that "
            f"returns one, such as torch.cdist; not {type(cost).__name__}"
        )
    if cost.shape != shape:
        raise ValueError(
            f"cost must have shape {shape}, one row per real point, not {tuple(cost.shape)}"
        )
    return cost.to(real)


def _check_batches(real: Tensor, fake: Tensor) -> None:
    for name, batch in (("real", real), ("fake", fake)):
        if not isinstance(batch, Tensor):
            raise TypeError(f"{name} must be a tensor, not {type(batch).__name__}: use as_tensor")
        if not batch.is_floating_point():
            raise TypeError(
                f"{name} must have a floating-point dtype, not {batch.dtype}: "
                f"convert integer or other input with {name}.float()"
            )
        if batch.ndim != 2:
            raise ValueError(
                f"{name} must have shape (points, features), not {tuple(batch.shape)}: "
                f"use {name}.reshape(len({name}), -1)"
            )
        if batch.numel() == 0:
            raise ValueError(
                f"{name} is empty, with shape {tuple(batch.shape)}: "
                "it needs at least one point and one feature"
            )
    if real.shape[1] != fake.shape[1]:
        raise ValueError(
            "real and fake must have the same number of features, "
            f"but their shapes are {tuple(real.shape)} and {tuple(fake.shape)}"
        )
    if real.device != fake.device:
        raise ValueError(f"real is on {real.device} and fake on {fake.device}: use one device")
