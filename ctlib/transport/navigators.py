"""Navigators: modules from squared differences ``(..., d)`` to distances ``(..., 1)``."""

from itertools import pairwise

import torch
from torch import Tensor, nn

# Keeps distances finite in float32. By then each point goes to its nearest partner alone.
MIN_LOG_VARIANCE = -60.0


class GaussianNavigator(nn.Module):
    """The distance ``|x - y|^2 / (2 e^phi)`` of eq. (6), with ``phi`` learned.

    Args:
        log_variance: The starting ``phi``. When it is large, a point picks its partner at
            random; when it is very negative, a point picks its nearest partner.
    """

    def __init__(self, log_variance: float = 0.0) -> None:
        super().__init__()
        self.log_variance = nn.Parameter(torch.tensor(float(log_variance)))

    def forward(self, squared: Tensor) -> Tensor:
        precision = torch.exp(-self.log_variance.clamp(min=MIN_LOG_VARIANCE))
        return squared.sum(dim=-1, keepdim=True) * (precision / 2)


class MLPNavigator(nn.Module):
    """The navigator of Table 5: dense layers of widths ``dim, hidden, hidden // 2, 1``.

    Args:
        dim: Features per point.
        hidden: Width of the first layer. The paper uses 100 for toy data and 512 for images.
        batch_norm: Normalise over all pairs, as Table 5 does and the authors' code does not.
            Each pair's distance then depends on the rest of the batch.
        slope: Of the leaky ReLUs: 0.1 in the paper, 0.01 in the authors' released navigator.
    """

    def __init__(
        self, dim: int, hidden: int = 100, batch_norm: bool = False, *, slope: float = 0.1
    ) -> None:
        super().__init__()
        if dim < 1 or hidden < 2:
            raise ValueError(f"dim must be at least 1 and hidden at least 2, not {dim}, {hidden}")
        self.dim = dim
        self.layers = dense_layers([dim, hidden, hidden // 2, 1], batch_norm, slope)

    def forward(self, squared: Tensor) -> Tensor:
        if squared.shape[-1] != self.dim:
            raise ValueError(
                f"this navigator has dim={self.dim}, but its input has shape "
                f"{tuple(squared.shape)}: use MLPNavigator({squared.shape[-1]})"
            )
        pairs = squared.reshape(-1, self.dim)
        # Batch norm refuses a single row, and a repeated row has the same statistics.
        distance = self.layers(pairs.expand(2, -1))[:1] if len(pairs) == 1 else self.layers(pairs)
        return distance.reshape(*squared.shape[:-1], 1)


def dense_layers(widths: list[int], batch_norm: bool, slope: float) -> nn.Sequential:
    """Table 5's pattern: dense, batch norm and leaky ReLU, then a linear last layer."""
    layers = nn.Sequential()
    for inputs, outputs in pairwise(widths[:-1]):
        layers.append(nn.Linear(inputs, outputs))
        if batch_norm:
            layers.append(nn.BatchNorm1d(outputs))
        layers.append(nn.LeakyReLU(slope))
    return layers.append(nn.Linear(widths[-2], widths[-1]))
