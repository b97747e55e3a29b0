"""What the training loop needs to know about a method."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from ctlib.devices import Precision
from ctlib.models.backbones import Backbone
from ctlib.settings import Declared, Weight, checked
from ctlib.transport.shared import Group

Logged = tuple[Tensor, dict[str, Tensor]]  # what to descend, and named scalars for the log
Loss = Tensor | Logged


class Batch(NamedTuple):
    """Data and generator noise. ``repeated`` says that the previous step had these data too."""

    real: Tensor
    noise: Tensor
    repeated: bool = False
    start: int = 0  # the first of these rows, if they are only part of the batch
    labels: Tensor | None = None  # the class of each row, of the data and of the noise alike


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
    """On each step the generator minimises ``loss`` of ``features``, by default the batches.

    A subclass defines ``loss``, which returns a scalar, or that and a dictionary for the log. It
    declares what it reads from ``self.settings`` in a subclass of its parent's ``Settings``.
    """

    class Settings(Declared):
        learning_rate: float = Field(2e-4, gt=0, le=1e6)
        """Adam's rate for the generator"""
        beta1: float = Field(0.5, ge=0, lt=1)
        """Adam's decay for the mean of the gradient"""
        beta2: float = Field(0.99, ge=0, lt=1)
        """Adam's decay for the square of the gradient"""
        generator_interval: PositiveInt = 1
        """steps per update of the generator"""
        precision: Precision = "float32"
        """of the networks: float32, tf32, bfloat16, or auto: bfloat16 where hardware has it"""

    rows_together = 1  # neighbouring rows that ``features`` cannot treat apart
    takes_classes = False  # whether ``features`` uses a batch's labels
    chance: float | None = None  # the ``critic_loss`` of a discriminator that can only guess
    group: Group = None  # the ranks that may split a loss's pairs, which the trainer sets
    encode_data: Callable[[Tensor], Tensor] | None = None  # its result may stand in for the data

    def __init__(self, backbone: Backbone, **settings: Any) -> None:
        super().__init__()
        self.settings: Any = checked(self.Settings, settings)
        self.generator = backbone.generator()
        self.build(backbone)

    def build(self, backbone: Backbone) -> None:
        """Make any networks beside the generator."""

    def phases(self) -> list[Phase]:
        """The updates of one step, in order."""
        adam = self.adam((self.generator, self.settings.learning_rate), *self.with_generator())
        interval = self.settings.generator_interval
        return [Phase("generator", adam, self.features, self.loss, interval)]

    def with_generator(self) -> list[tuple[nn.Module, float]]:
        """The other networks that minimise ``loss``, each with its learning rate."""
        navigator = getattr(self, "navigator", None)
        return [] if navigator is None else [(navigator, self.settings.navigator_rate)]

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        return batch.real.flatten(1), self.generator(batch.noise).flatten(1)

    def loss(self, *features: Any, **_: Any) -> Loss:
        raise NotImplementedError

    def adam(self, *rates: tuple[nn.Module, float]) -> torch.optim.Optimizer:
        """One optimiser over several networks, each at its own rate."""
        groups = [{"params": network.parameters(), "lr": rate} for network, rate in rates]
        fused = not next(self.parameters()).is_meta  # that kernel needs values
        betas = self.settings.beta1, self.settings.beta2
        return torch.optim.Adam(groups, betas=betas, fused=fused)

    def freeze(self, frozen: bool) -> None:
        """Stop or restart the learning of every network but the generator."""
        self.requires_grad_(not frozen)
        self.generator.requires_grad_(True)


class RateSettings(Declared):
    encoder_rate: Weight = 2e-4
    """Adam's rate for an encoder or a critic; 0 freezes it"""


class GameSettings(Objective.Settings, RateSettings):
    """Of a method whose step has a second phase."""

    generator_first: bool = False
    """update the generator before the critic or the encoder"""
    same_noise: bool = False
    """give every phase of a step the same noise"""


class PenaltySettings(Declared):
    penalty: Weight = 0.1
    """weight of a method's second term"""


def logged(loss: Loss) -> Logged:
    value, scalars = loss if isinstance(loss, tuple) else (loss, {})
    return torch.as_tensor(value), scalars


@contextmanager
def frozen(network: nn.Module) -> Iterator[None]:
    """What is computed in this block passes no gradient to the network's parameters."""
    learning = nn.ParameterList(p for p in network.parameters() if p.requires_grad)
    learning.requires_grad_(False)
    try:
        yield
    finally:
        learning.requires_grad_(True)
