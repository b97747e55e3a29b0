"""The kernels of the MMD GAN, and the cost that a kernel gives to CT."""

from typing import Literal

import torch
from torch import Tensor

from ctlib.settings import Declared

KernelName = Literal["rational_quadratic", "distance"]
SHAPES = (0.1, 1.0, 10.0)


class KernelSettings(Declared):
    kernel: KernelName = "rational_quadratic"
    """the MMD's kernel: rational_quadratic or distance"""


def kernel(a: Tensor, b: Tensor, name: KernelName = "rational_quadratic") -> Tensor:
    """Rational quadratic kernels of three shapes plus the dot product, or the distance kernel."""
    dots, left, right = a @ b.T, a.square().sum(dim=1, keepdim=True), b.square().sum(dim=1)
    squared = (left + right - 2 * dots).relu()
    if name == "distance":
        return _root(left) + _root(right) - _root(squared)
    return sum((torch.exp(-shape * torch.log(1 + squared / (2 * shape))) for shape in SHAPES), dots)


def kernel_cost(a: Tensor, b: Tensor, name: KernelName) -> Tensor:
    """Squared distances in the kernel's own feature space: k(a, a) + k(b, b) - 2 k(a, b)."""
    k_aa, k_bb = (kernel(points, points, name).diagonal() for points in (a, b))
    return k_aa[:, None] + k_bb - 2 * kernel(a, b, name)


def squared_mmd(real: Tensor, fake: Tensor, name: KernelName = "rational_quadratic") -> Tensor:
    """The unbiased estimate, which leaves out each point's pair with itself."""

    def within(points: Tensor) -> Tensor:
        values = kernel(points, points, name)
        return (values.sum() - values.trace()) / (len(points) * (len(points) - 1))

    return within(real) + within(fake) - 2 * kernel(real, fake, name).mean()


def _root(squared: Tensor) -> Tensor:
    return (squared + 1e-8).sqrt()  # its slope at 0 would be infinite
