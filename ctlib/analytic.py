"""Closed forms for eq. (6), from Appendix C.

The data are ``N(0, 1)``, the generator is ``N(0, e^theta)``, the cost is ``(x - y)^2`` and the
navigator's distance is ``(x - y)^2 / (2 e^phi)``. Every function takes floats or tensors.
Floats give floats; tensors broadcast, and the result is differentiable.
"""

from functools import reduce
from typing import Any, Generic, NamedTuple

import torch
from torch import Tensor

from ctlib.transport.costs import CTCosts, Value, balance
from ctlib.transport.inputs import check_rho


class Normal(NamedTuple, Generic[Value]):
    """A normal distribution on the line."""

    mean: Value
    """Its mean."""
    variance: Value
    """Its variance."""


def normal_costs(theta: float | Tensor, phi: float | Tensor) -> CTCosts[Any]:
    """The exact forward and backward costs, eqs (2) and (4).

    Args:
        theta: Log variance of the generator. At 0 it equals the data.
        phi: Log variance of the navigator.

    Example:
        >>> normal_costs(0.0, 0.0)
        CTCosts(forward=0.75, backward=0.75)
    """
    t, p = _tensors(theta, phi)
    # The share e^phi / (e^theta + e^phi) is a sigmoid, which cannot overflow.
    forward = _product_variance(t, p) + torch.sigmoid(p - t).square()
    backward = torch.sigmoid(p) + torch.exp(t + 2 * torch.nn.functional.logsigmoid(p))
    return CTCosts(*_like((theta, phi), forward, backward))


def normal_debiased(theta: float | Tensor, phi: float | Tensor, rho: float = 0.5) -> Any:
    """The exact value of our :func:`ctlib.debiased_ct_loss` with a Gaussian navigator.

    Args:
        theta: Log variance of the generator. At 0 it equals the data, and the result is 0.
        phi: Log variance of the navigator.
        rho: The forward cost's share.

    Example:
        >>> normal_debiased(0.0, 1.0), round(normal_debiased(-1.0, 0.0), 3)
        (0.0, 0.09)
    """
    check_rho(rho)
    t, p = _tensors(theta, phi)
    zero = torch.zeros_like(t)
    # The generator with itself is the data with itself, in units that are e^(theta / 2) as long.
    within = balance(normal_costs(zero, p), rho) + t.exp() * balance(normal_costs(zero, p - t), rho)
    return _like((theta, phi), balance(normal_costs(t, p), rho) - within / 2)[0]


def forward_conditional(
    x: float | Tensor, theta: float | Tensor, phi: float | Tensor
) -> Normal[Any]:
    """Where the forward navigator sends the data point ``x``: the distribution ``pi(y | x)``."""
    point, t, p = _tensors(x, theta, phi)
    return Normal(*_like((x, theta, phi), torch.sigmoid(t - p) * point, _product_variance(t, p)))


def backward_conditional(y: float | Tensor, phi: float | Tensor) -> Normal[Any]:
    """Where the backward navigator sends the generated point ``y``: ``pi(x | y)``."""
    return forward_conditional(y, 0.0, phi)  # the same update, with the data as the prior


def _product_variance(theta: Tensor, phi: Tensor) -> Tensor:
    """``e^theta e^phi / (e^theta + e^phi)``."""
    return torch.exp(-torch.logaddexp(-theta, -phi))


def _tensors(*values: float | Tensor) -> tuple[Tensor, ...]:
    given = [value for value in values if isinstance(value, Tensor)]
    floating = [tensor.dtype for tensor in given if tensor.is_floating_point()]
    dtype = reduce(torch.promote_types, floating) if floating else torch.float64
    device = given[0].device if given else None
    tensors = (torch.as_tensor(value, dtype=dtype, device=device) for value in values)
    return torch.broadcast_tensors(*tensors)


def _like(inputs: tuple[float | Tensor, ...], *results: Tensor) -> tuple[Any, ...]:
    if results[0].ndim or any(isinstance(value, Tensor) for value in inputs):
        return results
    return tuple(result.item() for result in results)
