"""Checking the loss's arguments, and bringing them to one form."""

import math
from collections.abc import Callable, Sequence
from numbers import Real

import torch
from torch import Tensor, nn

from ctlib.transport.fast.repeatable import RepeatableNavigator
from ctlib.transport.limits import require_memory
from ctlib.transport.modes import traced
from ctlib.transport.plain import counted_pairs

Weights = Tensor | Sequence[float] | Sequence[Sequence[float]] | None
PairFunction = Callable[[Tensor, Tensor], Tensor]
Matrix = Tensor | PairFunction | None
Navigator = Callable[[Tensor], Tensor]  # a module, or a plain function


class _Function(nn.Module):
    def __init__(self, function: Navigator) -> None:
        super().__init__()
        self.forward = function
        self.independent_pairs = getattr(function, "independent_pairs", False)


def as_navigator(
    navigator: Navigator | RepeatableNavigator | None, distance: Matrix, dtype: torch.dtype
) -> RepeatableNavigator | None:
    """None if ``distance`` takes its place."""
    if navigator is None and distance is None:
        raise TypeError("navigator is None: give one, such as GaussianNavigator(), or a distance")
    if navigator is not None and distance is not None:
        raise TypeError("distance takes the navigator's place: pass None as the navigator")
    if navigator is None or isinstance(navigator, RepeatableNavigator):
        return navigator
    if isinstance(navigator, type):
        raise TypeError(f"navigator is a class: make one with {navigator.__name__}(...)")
    if not callable(navigator):
        raise TypeError(
            f"navigator must be a module or a function, not {type(navigator).__name__}: "
            "a matrix of distances goes in distance=, with None as the navigator"
        )
    module = navigator if isinstance(navigator, nn.Module) else _Function(navigator)
    return RepeatableNavigator(module, dtype)


def check_rho(rho: float) -> None:
    if not isinstance(rho, Real | Tensor):
        raise TypeError(f"rho must be a number in [0, 1], not {rho!r}")
    if not 0 <= rho <= 1:
        raise ValueError(f"rho must be in [0, 1], not {rho}")


def as_batches(real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
    """Both in float32, or in float64 if either is."""
    for name, batch in (("real", real), ("fake", fake)):
        if not isinstance(batch, Tensor):
            raise TypeError(f"{name} must be a tensor, not {type(batch).__name__}: use as_tensor")
        if not batch.is_floating_point():
            raise TypeError(
                f"{name} must have a floating-point dtype, not {batch.dtype}: "
                f"convert integer or other input with {name}.float()"
            )
        if batch.ndim not in (2, 3):
            raise ValueError(
                f"{name} must have shape (points, features) or (sets, points, features), not "
                f"{tuple(batch.shape)}: if each row is a point, use {name}.reshape(len({name}), -1)"
            )
        if batch.numel() == 0:
            raise ValueError(
                f"{name} is empty, with shape {tuple(batch.shape)}: "
                "it needs at least one point and one feature"
            )
    if real.shape[:-2] != fake.shape[:-2]:
        raise ValueError(
            f"real and fake must have the same number of sets, but their shapes are "
            f"{tuple(real.shape)} and {tuple(fake.shape)}: to compare every set with the same "
            "points, use points.expand(sets, -1, -1)"
        )
    if real.shape[-1] != fake.shape[-1]:
        raise ValueError(
            "real and fake must have the same number of features, "
            f"but their shapes are {tuple(real.shape)} and {tuple(fake.shape)}"
        )
    if real.device != fake.device:
        raise ValueError(f"real is on {real.device} and fake on {fake.device}: use one device")
    dtype = torch.float64 if torch.float64 in (real.dtype, fake.dtype) else torch.float32
    return real.to(dtype), fake.to(dtype)


def raw_weights(name: str, weights: Weights, points: Tensor) -> Tensor | None:
    if weights is None:
        return None
    if not isinstance(weights, Tensor):
        weights = torch.tensor(weights, dtype=torch.float64)
    if weights.shape != points.shape[:-1]:
        raise ValueError(
            f"{name} must have shape {tuple(points.shape[:-1])}, one weight per point, "
            f"not {tuple(weights.shape)}"
        )
    return weights.to(torch.promote_types(weights.dtype, points.dtype))


def as_weighted(name: str, points: Tensor, given: Weights) -> tuple[Tensor, Tensor | None]:
    """The points, and one weight for each, scaled to sum to 1 in each set.

    A point of weight 0 may hold anything, even NaN, so a copy of the heaviest takes its place.
    """
    if (weights := raw_weights(name, given, points)) is None:
        return points, None
    least, most = weights.detach().aminmax(dim=-1, keepdim=True)
    valid = (least >= 0) & (most > 0) & (most < math.inf)
    if _readable(weights) and not valid.all():
        bad = int(valid.flatten().int().argmin())
        raise ValueError(
            f"{name} must be finite, not negative and not all zero, but "
            f"{f'in set {bad} ' if points.ndim == 3 else ''}they range from "
            f"{least.flatten()[bad].item():g} to {most.flatten()[bad].item():g}"
        )
    weights = (weights / most.where(valid, math.nan)).to(points)
    heaviest = points.detach().take_along_dim(weights.argmax(dim=-1)[..., None, None], dim=-2)
    weights = weights.masked_fill(left_out := weights == 0, 0.0)  # nor does its weight learn
    points = torch.where(left_out[..., None], heaviest, points)
    return points, weights / weights.sum(dim=-1, keepdim=True)


def require_partners(name: str, points: Tensor, given: Weights) -> None:
    """Refuse a batch in which some point has no other to choose."""
    count, weights = points.shape[-2], raw_weights(f"{name}_weights", given, points)
    if weights is not None and _readable(weights):
        count = int((weights != 0).sum(dim=-1).min())
    if count < 2:
        raise ValueError(
            f"{name} has {'one point' if count else 'no points'}"
            f"{'' if weights is None else ' of positive weight'}, but debiased CT compares each "
            "with the others of its batch: give two or more"
        )


def as_matrix(
    name: str, given: Matrix, real: Tensor, fake: Tensor, *weights: Tensor | None
) -> Tensor | None:
    """The ``(N, M)`` matrix of the user's own cost or distance, and 0 where a point is left out."""
    if given is None:
        return None
    if callable(given):
        require_memory(real, fake, 3, f"a {name} of your own is held whole, so leave {name} unset")
        given = given(real, fake)
    shape = (*real.shape[:-1], fake.shape[-2])
    if not isinstance(given, Tensor):
        raise TypeError(
            f"{name} must be a tensor of shape {shape}, or a function of real and fake that "
            f"returns one, such as torch.cdist; not {type(given).__name__}"
        )
    if given.shape != shape:
        raise ValueError(
            f"{name} must have shape {shape}, one row per real point, not {tuple(given.shape)}"
        )
    counted = counted_pairs(*weights)
    return given.to(real) if counted is None else given.to(real).where(counted, 0.0)


def _readable(weights: Tensor) -> bool:
    """Reading a value would make the host wait for a GPU, so there bad weights give NaN."""
    return weights.is_cpu and not traced(weights)
