"""CT on the points themselves."""

from functools import partial
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from ctlib.errors import UserError
from ctlib.models import rows
from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Batch, Logged, Loss, Objective, frozen
from ctlib.objectives.distances import SliceSettings, projections
from ctlib.objectives.embedding import EmbeddingNavigator
from ctlib.objectives.kernels import KernelSettings, kernel_cost
from ctlib.settings import Declared, Share, Weight
from ctlib.transport.costs import CTCosts, balance, ct_costs, joined_costs
from ctlib.transport.debiased import MAX_STEPS, debiased_ct_loss
from ctlib.transport.inputs import PairFunction
from ctlib.transport.navigators import GaussianNavigator, MLPNavigator

Temperature = Annotated[float, Field(ge=1e-4, le=1e4)]
LogVariance = Annotated[float, Field(ge=-30, le=30)]


class RhoSettings(Declared):
    rho: Share = 0.5
    """weight of the forward cost, from 0 (seek modes) to 1 (cover them)"""


class NavigatorSettings(RhoSettings):
    navigator: Literal["gaussian", "mlp", "embedding"] = "mlp"
    """gaussian (one variance), mlp (Table 5) or, on a line, embedding"""
    navigator_rate: Weight = 4e-5
    """Adam's rate for the navigator; 0 freezes it"""
    navigator_width: PositiveInt = 100
    """units in the mlp navigator's first layer"""
    navigator_batch_norm: bool = False
    """batch norm in the mlp navigator"""
    log_variance: LogVariance = 0.0
    """the gaussian navigator's starting phi; lower is sharper"""

    def unread(self) -> set[str]:
        readers = {"mlp": {"navigator_width", "navigator_batch_norm"}, "gaussian": {"log_variance"}}
        return super().unread().union(*(v for k, v in readers.items() if k != self.navigator))

    def make_navigator(self, dim: int, slope: float) -> nn.Module:
        if self.navigator == "gaussian":
            return GaussianNavigator(self.log_variance)
        if self.navigator == "embedding":
            return EmbeddingNavigator(dim, slope)
        return MLPNavigator(dim, self.navigator_width, self.navigator_batch_norm, slope=slope)


class CostSettings(NavigatorSettings, KernelSettings):
    cost: Literal["squared", "kernel"] = "squared"
    """CT's cost: the squared distance, or the one that the kernel induces"""

    def unread(self) -> set[str]:
        if self.navigator == "embedding":
            return super().unread() | {"cost", "kernel"}
        return super().unread() | ({"kernel"} if self.cost == "squared" else set())

    @property
    def pair_cost(self) -> PairFunction | None:
        return partial(kernel_cost, name=self.kernel) if self.cost == "kernel" else None


class DebiasSettings(Declared):
    debias: Share = 0.0
    """share of the samples' CT with themselves to subtract, 0 to 1"""


class TemperatureSettings(RhoSettings, DebiasSettings):
    temperature: Temperature | tuple[Temperature, Temperature] | None = None
    """of debiased CT's plans, as a share of the mean distance; it takes the navigator's place"""
    sinkhorn_steps: int = Field(0, ge=0, le=MAX_STEPS)
    """how often those plans are balanced, so that every point is chosen about equally"""

    @property
    def of_plans(self) -> dict[str, Any]:
        return self.model_dump(include=set(TemperatureSettings.model_fields))


class NavigatorObjective(Objective):
    """The generator and ``self.navigator`` descend ``loss`` together, in one step of Adam."""

    class Settings(Objective.Settings, NavigatorSettings):
        pass

    def build(self, backbone: Backbone) -> None:
        self.navigator = self.settings.make_navigator(backbone.dim, backbone.slope)


class CTLoss(Objective):
    """Gives a method that has a navigator ``ctlib.ct_loss``, with its two costs for the log."""

    navigator: nn.Module

    def loss(self, real: Tensor, fake: Tensor) -> Loss:
        if isinstance(self.navigator, EmbeddingNavigator):
            return balanced(self.navigator.costs(real, fake), self.settings.rho)
        cost, rho = self.settings.pair_cost, self.settings.rho
        return balanced(joined_costs(real, fake, self.navigator, cost=cost, group=self.group), rho)


class CT(CTLoss, NavigatorObjective):
    """The paper's loss, between the points themselves."""

    class Settings(NavigatorObjective.Settings, CostSettings):
        pass


class SlicedCT(NavigatorObjective):
    """The mean of 1-D CT over fresh random directions, with one navigator."""

    class Settings(NavigatorObjective.Settings, SliceSettings):
        pass

    def build(self, backbone: Backbone) -> None:
        self.navigator = self.settings.make_navigator(1, backbone.slope)

    def loss(self, real: Tensor, fake: Tensor) -> Loss:
        lines = projections(real, fake, self.settings.directions)
        return on_lines(*lines, self.navigator, self.settings.rho)


class CorrectedCT(NavigatorObjective):
    """CT with our own remedies for its bias. None of them is in the paper.

    ``entropy`` adds each plan's KL divergence from its prior, times ``2 e^phi``, to what the
    generator descends. A Gaussian navigator's plan is the one that minimises that sum, so the
    gradient is that of the cost alone with the plan detached.

    ``debias`` subtracts that share of the CT between two generated batches, which stops the
    samples from gaining by huddling. The Sinkhorn divergence subtracts a half.
    """

    class Settings(NavigatorObjective.Settings, DebiasSettings):
        min_log_variance: LogVariance | None = None
        """a lower bound on the gaussian navigator's phi"""
        entropy: bool = False
        """add our entropy term, which keeps the modes' weights; use it with min_log_variance"""

        def unread(self) -> set[str]:
            gaussian = self.navigator == "gaussian"
            return super().unread() | (set() if gaussian else {"min_log_variance", "entropy"})

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        if not self.settings.debias:
            return super().features(batch)
        noise = torch.cat([batch.noise, rows.normal_like(batch.noise)])
        return batch.real.flatten(1), *self.generator(noise).flatten(1).chunk(2)

    def loss(self, real: Tensor, fake: Tensor, other: Tensor | None = None) -> Loss:
        if (floor := self.settings.min_log_variance) is not None:
            self.navigator.log_variance.data.clamp_(min=floor)
        loss, log = balanced(self.costs(real, fake), self.settings.rho)
        if other is not None:
            with frozen(self.navigator):  # it would learn to raise this term
                loss = loss - self.settings.debias * torch.stack(self.costs(other, fake)).mean()
        return loss, log

    def costs(self, real: Tensor, fake: Tensor) -> CTCosts[Tensor]:
        if not self.settings.entropy:
            return ct_costs(real, fake, self.navigator)
        cost = real.square().sum(1, keepdim=True) + fake.square().sum(1) - 2 * real @ fake.T
        return ct_costs(real.detach(), fake.detach(), self.navigator, cost=cost)


class DebiasedCT(CT):
    """Our ``debiased_ct_loss``: with a navigator, unless there is a ``temperature``."""

    class Settings(CT.Settings, TemperatureSettings):
        def unread(self) -> set[str]:
            if self.temperature:
                return CostSettings.model_fields.keys() - {"rho"}
            return super().unread() | {"debias", "sinkhorn_steps"}

    def build(self, backbone: Backbone) -> None:
        if self.settings.navigator == "embedding":
            raise UserError("debiased_ct has no embedding navigator: use gaussian or mlp")
        if not self.settings.temperature:
            super().build(backbone)

    def loss(self, real: Tensor, fake: Tensor) -> Loss:
        return debiased(real, fake, getattr(self, "navigator", None), self.settings)


def balanced(costs: CTCosts[Tensor], rho: float) -> Logged:
    return balance(costs, rho), costs._asdict()


def on_lines(real: Tensor, fake: Tensor, navigator: nn.Module, rho: float) -> Logged:
    """The mean CT over the rows of two ``(slices, points)`` arrays."""
    forward, backward = ct_costs(real[..., None], fake[..., None], navigator)
    return balanced(CTCosts(forward.mean(), backward.mean()), rho)


def debiased(real: Tensor, fake: Tensor, navigator: nn.Module | None, settings: Any) -> Tensor:
    if real.shape[-2] < 2:
        raise UserError("debiased_ct compares a batch with itself: give batch_size 2 or more")
    if navigator:
        return debiased_ct_loss(real, fake, navigator, settings.rho, cost=settings.pair_cost)
    return debiased_ct_loss(real, fake, **settings.of_plans).mean()
