"""What the training loop needs to know about an objective."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal, NamedTuple, Self

import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn.functional import normalize

from ctlib.devices import Precision
from ctlib.models.backbones import Backbone
from ctlib.objectives.adam import Adam
from ctlib.objectives.embedding import EmbeddingNavigator
from ctlib.objectives.kernels import KernelName, kernel_cost
from ctlib.transport.costs import CTCosts, balance, joined_costs
from ctlib.transport.inputs import PairFunction
from ctlib.transport.navigators import GaussianNavigator, MLPNavigator
from ctlib.transport.shared import Group

Loss = tuple[Tensor, dict[str, Tensor]]  # the value to descend, and named scalars for the log
SHARED_AMONG: ContextVar[Group] = ContextVar(
    "group", default=None
)  # the ranks that split the pairs
Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1e6)]
Temperature = Annotated[float, Field(ge=1e-4, le=1e4)]
LogVariance = Annotated[float, Field(ge=-30, le=30)]


class Recipe(BaseModel):
    """An objective's settings. The defaults are the paper's for toy data."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    rho: Share = 0.5
    """weight of the forward cost, from 0 (seek modes) to 1 (cover them)"""
    navigator: Literal["gaussian", "mlp", "embedding"] = "mlp"
    """gaussian (one variance), mlp (Table 5) or, on a line, embedding"""
    navigator_width: PositiveInt = 100
    """units in the mlp navigator's first layer"""
    navigator_batch_norm: bool = False
    """batch norm in the mlp navigator"""
    log_variance: LogVariance = 0.0
    """the gaussian navigator's starting phi; lower is sharper"""
    min_log_variance: LogVariance | None = None
    """a floor under the gaussian navigator's phi"""
    entropy: bool = False
    """add our entropy term, which keeps the modes' weights; use it with min_log_variance"""
    debias: Share = 0.0
    """share of the samples' CT with themselves to subtract, 0 to 1"""
    temperature: Temperature | tuple[Temperature, Temperature] | None = None
    """of debiased CT's plans, as a share of the mean distance; it takes the navigator's place"""
    pretrained: bool = True
    """whether the frozen encoder has its ImageNet weights, which are a download"""
    gan_weight: Weight = 0.0
    """weight of the GAN's own generator loss beside debiased CT in its discriminator's features"""
    learning_rate: float = Field(2e-4, gt=0, le=1e6)
    """Adam's rate for the generator"""
    navigator_rate: Weight = 4e-5
    """Adam's rate for the navigator; 0 freezes it"""
    encoder_rate: Weight = 2e-4
    """Adam's rate for an encoder or a critic; 0 freezes it"""
    encoder_interval: PositiveInt = 1
    """generator steps per step of CT's encoder"""
    loss_floor: float = Field(0.0, ge=0)
    """the generator waits for CT's encoder while the loss is below this; 0 for never"""
    critic_steps: PositiveInt = 1
    """a critic's updates in one step, each on a batch of its own"""
    logit_scale: float = Field(1.0, gt=0, le=1e6)
    """factor on a GAN's logits, which spectral norm may keep too small to judge by"""
    generator_interval: PositiveInt = 1
    """steps per update of the generator"""
    generator_first: bool = False
    """update the generator before the critic or the encoder"""
    same_noise: bool = False
    """give every phase of a step the same noise"""
    unit_features: bool = True
    """scale the features that CT compares to unit length"""
    reuse_real: bool = False
    """keep the data's features while batch and encoder stay the same"""
    penalty: Weight = 0.1
    """weight of an objective's second term"""
    kernel: KernelName = "rational_quadratic"
    """the MMD's kernel: rational_quadratic or distance"""
    cost: Literal["squared", "kernel"] = "squared"
    """CT's cost: the squared distance, or the one that the kernel induces"""
    pack: PositiveInt = 2
    """samples that PacGAN's discriminator sees at once"""
    directions: PositiveInt = 1000
    """random slices in each step"""
    power: Literal[1, 2] = 1
    """of the distance in the Sinkhorn divergence"""
    blur: PositiveFloat = 0.05
    """the Sinkhorn divergence's length scale"""
    beta1: float = Field(0.5, ge=0, lt=1)
    """Adam's decay for the mean of the gradient"""
    beta2: float = Field(0.99, ge=0, lt=1)
    """Adam's decay for the square of the gradient"""
    slope: Share = 0.1
    """slope of the leaky ReLUs"""
    precision: Precision = "float32"
    """of the networks: float32, bfloat16, or auto, which is bfloat16 on cards that have it"""
    r1: Weight = 10.0
    """gamma, the weight of StyleGAN2's R1 penalty; 0 leaves it out"""
    path_length: Weight = 2.0
    """weight of StyleGAN2's path-length penalty; 0 leaves it out"""
    mixing: Share = 0.9
    """chance that a sample of StyleGAN2 mixes two styles in training"""

    @model_validator(mode="after")
    def _floor_in_reach(self) -> Self:
        """No two features of unit length cost more than opposite ones."""
        most = 7.5 if (self.cost, self.kernel) == ("kernel", "rational_quadratic") else 4
        if self.loss_floor >= most:
            raise ValueError(f"loss_floor is {self.loss_floor:g}: it should be less than {most}")
        return self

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
        costs = joined_costs(real, fake, navigator, cost=self.pair_cost, group=SHARED_AMONG.get())
        return self.balance(costs)

    @property
    def pair_cost(self) -> PairFunction | None:
        return partial(kernel_cost, name=self.kernel) if self.cost == "kernel" else None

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
    chance: float | None = None  # the ``critic_loss`` of a discriminator that can only guess
    encode_data: Callable[[Tensor], Tensor] | None = None  # its result may stand in for the data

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
