"""The conditional transport costs of two mini-batches."""

from numbers import Real
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from ctlib.transport.navigators import GaussianNavigator

Value = TypeVar("Value", float, Tensor)


class CTCosts(NamedTuple, Generic[Value]):
    """The two halves of conditional transport."""

    forward: Value
    """Cost of carrying data to generated points. Lowering it covers modes."""
    backward: Value
    """Cost of carrying generated points to data. Lowering it seeks modes."""


def ct_loss(real: Tensor, fake: Tensor, navigator: nn.Module, rho: float = 0.5) -> Tensor:
    """The CT loss, ``rho * forward + (1 - rho) * backward``, as a scalar.

    The generator and the navigator both descend it.

    Args:
        real: Data, shape ``(N, d)``.
        fake: Generated samples, shape ``(M, d)``.
        navigator: Maps squared differences ``(..., d)`` to distances ``(..., 1)``.
        rho: At 1 the generator only covers modes, and at 0 it only seeks them.

    Example:
        >>> import torch, ctlib
        >>> real, fake = torch.tensor([[0.0]]), torch.tensor([[3.0]])
        >>> ctlib.ct_loss(real, fake, ctlib.GaussianNavigator()).item()
        9.0
    """
    if not isinstance(rho, Real | Tensor):
        raise TypeError(f"rho must be a number in [0, 1], not {rho!r}")
    if not 0 <= rho <= 1:
        raise ValueError(f"rho must be in [0, 1], not {rho}")
    forward, backward = ct_costs(real, fake, navigator)
    return rho * forward + (1 - rho) * backward


def ct_costs(real: Tensor, fake: Tensor, navigator: nn.Module) -> CTCosts[Tensor]:
    """Forward and backward transport costs of two batches, eqs (10) and (11).

    The cost of a pair is its squared Euclidean distance. Everything, the navigator included,
    is computed in float32, also for half-precision inputs and under autocast, or in float64
    if an input is float64. Memory grows with ``N * M``.

    Args:
        real: Data, shape ``(N, d)``.
        fake: Generated samples, shape ``(M, d)``.
        navigator: Maps squared differences ``(..., d)`` to distances ``(..., 1)``.

    Raises:
        TypeError: A batch is not a floating-point tensor.
        ValueError: A batch is empty, or it or the navigator's output has the wrong shape.
    """
    _check_batches(real, fake)
    dtype = torch.float64 if torch.float64 in (real.dtype, fake.dtype) else torch.float32
    with torch.autocast(real.device.type, enabled=False):
        squared = _squared_differences(real.to(dtype), fake.to(dtype), navigator)
        cost = squared.sum(dim=-1)
        distance = _navigate(navigator, squared)
        return CTCosts(_expected(cost, distance, dim=1), _expected(cost, distance, dim=0))


def _squared_differences(real: Tensor, fake: Tensor, navigator: nn.Module) -> Tensor:
    """Shape ``(N, M, d)``; or already summed to ``(N, M, 1)`` if the navigator only sums them."""
    has_wider_dtype = real.dtype == torch.float32 and real.device.type != "mps"
    if type(navigator) is not GaussianNavigator or real.shape[1] < 8 or not has_wider_dtype:
        return (real[:, None] - fake[None]).square()
    # A matrix product is far quicker. Centring and float64 absorb its cancellation.
    centre = real.detach().double().mean(dim=0)
    x, y = real.double() - centre, fake.double() - centre
    summed = x.square().sum(dim=1, keepdim=True) + y.square().sum(dim=1) - 2 * x @ y.T
    summed = summed - summed.detach().clamp(max=0)  # never negative, and every derivative is kept
    return summed.float()[..., None]


def _expected(cost: Tensor, distance: Tensor, dim: int) -> Tensor:
    """Mean cost when each point picks its partner along ``dim`` by ``softmax(-distance)``."""
    # Measuring from the likeliest partner's cost changes nothing on paper. In floating point it
    # makes tied partners cancel exactly, where a sharp navigator would magnify their rounding.
    likeliest = distance.detach().min(dim, keepdim=True).indices
    base = cost.detach().gather(dim, likeliest)
    plan = torch.softmax(-distance, dim)
    return (base + ((cost - base) * plan).sum(dim, keepdim=True)).mean()


def _navigate(navigator: nn.Module, squared: Tensor) -> Tensor:
    """The navigator's ``(N, M)`` distances, computed in the precision of ``squared``."""
    state = dict(navigator.named_parameters()) | dict(navigator.named_buffers())
    cast = {
        name: tensor.to(squared.dtype)
        for name, tensor in state.items()
        if tensor.is_floating_point() and tensor.dtype != squared.dtype
    }
    if cast:
        distance = torch.func.functional_call(navigator, cast, (squared,))
        for name, buffer in navigator.named_buffers():
            if name in cast:  # running statistics were updated in the copy
                buffer.copy_(cast[name].detach())
    else:
        distance = navigator(squared)
    expected = (*squared.shape[:2], 1)
    if distance.shape != expected:
        raise ValueError(
            f"navigator must map shape {tuple(squared.shape)} to {expected}, "
            f"but it returned {tuple(distance.shape)}"
        )
    return distance[..., 0].to(squared.dtype)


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
