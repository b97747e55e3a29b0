"""What the training loop needs to know about an objective."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn
from torch.nn.functional import normalize

from ctlib.devices import Precision
from ctlib.models.backbones import Backbone
from ctlib.objectives.adam import Adam
from ctlib.objectives.embedding import EmbeddingNavigator
from ctlib.objectives.kernels import KernelName, kernel_cost
from ctlib.transport.costs import CTCosts, balance, joined_costs
from ctlib.transport.debiased import joined_debiased
from ctlib.transport.navigators import GaussianNavigator, MLPNavigator
from ctlib.transport.shared import Group

Loss = tuple[Tensor, dict[str, Tensor]]  # the value to descend, and named scalars for the log
SHARED_AMONG: ContextVar[Group] = ContextVar(
    "group", default=None
)  # the ranks that split the pairs


class Recipe(BaseModel):
    """An objective's settings. The defaults are the paper's for toy data."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    rho: float = 0.5
    navigator: Literal["gaussian", "mlp", "embedding"] = "mlp"
    navigator_width: int = 100
    navigator_batch_norm: bool = False
    log_variance: float = 0.0
    min_log_variance: float | None = None
    entropy: bool = False
    debias: float = 0.0
    learning_rate: float = 2e-4
    navigator_rate: float = 4e-5
    encoder_rate: float = 2e-4  # also a critic's
    encoder_interval: int = 1
    loss_floor: float = 0.0  # below this CT, only its encoder learns
    critic_steps: int = 1
    generator_interval: int = 1
    generator_first: bool = False  # before the critic or the encoder
    same_noise: bool = False  # in every phase of a step
    unit_features: bool = True
    reuse_real: bool = False  # keep the data's features while batch and encoder stay the same
    penalty: float = 0.1  # the weight of an objective's second term
    kernel: KernelName = "rational_quadratic"
    cost: Literal["squared", "kernel"] = "squared"
    pack: int = 2
    directions: int = 1000
    power: Literal[1, 2] = 1
    blur: float = 0.05
    beta1: float = 0.5
    beta2: float = 0.99
    slope: float = 0.1
    precision: Precision = "float32"  # of the networks, and never of the loss
    r1: float = 10.0
    path_length: float = 2.0
    mixing: float = 0.9

    def adam(self, *groups: tuple[nn.Module, float]) -> torch.optim.Optimizer:
        """One optimiser over several networks, each at its own rate."""
        params = [{"params": network.parameters(), "lr": rate} for network, rate in groups]
        return Adam(params, (self.beta1, self.beta2))

    def make_navigator(self, dim: int) -> nn.Module:
        if self.navigator == "gaussian":
            return GaussianNavigator(self.log_variance)
        if self.navigator == "embedding":
            return EmbeddingNavigator(dim, self.slope)
        return MLPNavigator(dim, self.navigator_width, self.navigator_batch_norm, slope=self.slope)

    def scaled(self, features: Tensor) -> Tensor:
        return normalize(features) if self.unit_features else features

    def ct(self, real: Tensor, fake: Tensor, navigator: nn.Module) -> Loss:
        if isinstance(navigator, EmbeddingNavigator):
            return self.balance(navigator.costs(real, fake))
        return self.balance(joined_costs(real, fake, navigator, **self._ct_options()))

    def debiased_ct(self, real: Tensor, fake: Tensor, navigator: nn.Module) -> Loss:
        """The log gets the costs between the batches, as from :meth:`ct`."""
        loss, between = joined_debiased(navigator, self.rho, real, fake, **self._ct_options())
        return loss, between._asdict()

    def _ct_options(self) -> dict[str, Any]:
        cost = partial(kernel_cost, name=self.kernel) if self.cost == "kernel" else None
        return {"cost": cost, "group": SHARED_AMONG.get()}

    def balance(self, costs: CTCosts[Tensor]) -> Loss:
        return balance(costs, self.rho), costs._asdict()


@contextmanager
def held(network: nn.Module) -> Iterator[None]:
    """What is computed in this block passes no gradient to the network's parameters."""
    learning = [parameter for parameter in network.parameters() if parameter.requires_grad]
    for parameter in learning:
        parameter.requires_grad_(False)
    try:
        yield
    finally:
        for parameter in learning:
            parameter.requires_grad_()


class Batch(NamedTuple):
    """Data and generator noise. ``repeated`` says that the previous step had these data too."""

    real: Tensor
    noise: Tensor
    repeated: bool = False
    start: int = 0  # the first of these rows, if they are only part of the batch


@dataclass(frozen=True)
class Phase:
    """One update of some networks.

    ``features`` treats each row of the batch alone, and ``loss`` sees the whole batch's features.
    That split is what lets a loop divide a batch although the loss couples all its rows.
    So ``features`` may be called twice on the same rows, and draws through ``rows.draw``.
    A phase runs on every ``interval``-th step, ``repeats`` times, each time on another batch.
    """

    name: str
    optimizer: torch.optim.Optimizer
    features: Callable[[Batch], tuple[Tensor, ...]]
    loss: Callable[..., Loss]
    interval: int = 1
    repeats: int = 1
    noise_rows: int = 1  # for each row of data
    half_batch: bool = False  # half the rows of noise, and no data

    @property
    def parameters(self) -> list[Tensor]:
        """Those that are not frozen."""
        groups = self.optimizer.param_groups
        return [tensor for group in groups for tensor in group["params"] if tensor.requires_grad]


class Objective(nn.Module):
    """A generator, the auxiliary networks that train it, and the phases of one step."""

    rows_together = 1  # neighbouring rows that ``features`` cannot treat apart

    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        super().__init__()
        self.generator = backbone.generator()
        self.recipe = recipe

    def phases(self) -> list[Phase]:
        """Called once, when the networks are on their device. A navigator descends too."""
        groups: list[tuple[nn.Module, float]] = [(self.generator, self.recipe.learning_rate)]
        if navigator := getattr(self, "navigator", None):
            groups.append((navigator, self.recipe.navigator_rate))
        optimizer, interval = self.recipe.adam(*groups), self.recipe.generator_interval
        return [Phase("generator", optimizer, self.features, self.loss, interval)]

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        return batch.real.flatten(1), self.generator(batch.noise).flatten(1)

    def loss(self, *features: Tensor) -> Loss:
        raise NotImplementedError

    def freeze(self, frozen: bool) -> None:
        """Stop or restart the learning of every network but the generator."""
        self.requires_grad_(not frozen)
        self.generator.requires_grad_(True)
