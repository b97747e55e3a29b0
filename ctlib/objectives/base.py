"""What the training loop needs to know about an objective."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from ctlib.models.backbones import Backbone


class Recipe(BaseModel):
    """An objective's settings. The defaults are the paper's for toy data."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    rho: float = 0.5
    navigator: Literal["gaussian", "mlp"] = "mlp"
    navigator_width: int = 100
    navigator_batch_norm: bool = False
    log_variance: float = 0.0
    learning_rate: float = 2e-4
    navigator_rate: float = 4e-5
    encoder_rate: float = 2e-4
    encoder_interval: int = 1
    beta1: float = 0.5
    beta2: float = 0.99
    slope: float = 0.1

    def adam(self, *groups: tuple[nn.Module, float]) -> torch.optim.Optimizer:
        """One optimiser over several networks, each at its own rate."""
        params = [{"params": network.parameters(), "lr": rate} for network, rate in groups]
        return torch.optim.Adam(params, betas=(self.beta1, self.beta2), fused=True)


class Batch(NamedTuple):
    """Data, and as many rows of generator noise."""

    real: Tensor
    noise: Tensor


@dataclass(frozen=True)
class Phase:
    """One update of some networks.

    ``features`` treats each row of the batch alone, and ``loss`` sees the whole batch's features.
    That split is what lets a loop divide a batch although the loss couples all its rows.
    ``loss`` returns the value to descend, and named scalars for the log.
    """

    name: str
    optimizer: torch.optim.Optimizer
    features: Callable[[Batch], tuple[Tensor, ...]]
    loss: Callable[..., tuple[Tensor, dict[str, Tensor]]]
    interval: int = 1

    @property
    def parameters(self) -> list[Tensor]:
        return [tensor for group in self.optimizer.param_groups for tensor in group["params"]]


class Objective(nn.Module):
    """A generator, the auxiliary networks that train it, and the phases of one step."""

    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        super().__init__()
        self.generator = backbone.generator()
        self.recipe = recipe

    def phases(self) -> list[Phase]:
        """Called once, when the networks are on their device."""
        raise NotImplementedError
