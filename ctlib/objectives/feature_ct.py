"""CT between features: those of an encoder that ascends it, or of another method's critic."""

from typing import Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus
from torch.nn.utils import parametrize

from ctlib.errors import UserError
from ctlib.models.backbones import Backbone
from ctlib.models.layers import SpectralNorm
from ctlib.models.resnet import SumPool
from ctlib.objectives.base import Batch, GameSettings, Loss, Phase, frozen, logged
from ctlib.objectives.ct import (
    CostSettings,
    CTLoss,
    NavigatorObjective,
    NavigatorSettings,
    TemperatureSettings,
    debiased,
    on_lines,
)
from ctlib.objectives.distances import MMD, SWG, projections
from ctlib.objectives.gan import GAN, on_both
from ctlib.objectives.kernels import squared_mmd
from ctlib.settings import Declared, Weight


class UnitSettings(Declared):
    unit_features: bool = True
    """scale the features that CT compares to unit length"""


class EncoderObjective(NavigatorObjective):
    """Both losses get an encoder's features of the two batches.

    On every ``encoder_interval``-th step the encoder descends ``encoder_loss``. On each step the
    generator and the navigator descend ``loss``.
    """

    class Settings(GameSettings, NavigatorObjective.Settings, UnitSettings):
        features: int = Field(10, ge=2, le=4096)
        """length of the output of CT's encoder"""
        encoder_interval: PositiveInt = 1
        """generator steps per step of CT's encoder"""
        reuse_real: bool = False
        """keep the data's features while batch and encoder stay the same"""

    def build(self, backbone: Backbone) -> None:
        self.navigator = self.settings.make_navigator(self.settings.features, backbone.slope)
        self.encoder = backbone.encoder(self.settings.features)
        self._real_features: dict[int, Tensor] = {}  # by the first row of each part

    def phases(self) -> list[Phase]:
        adam = self.adam((self.encoder, self.settings.encoder_rate))
        every = self.settings.encoder_interval
        ascent = Phase("encoder", adam, self.encoder_features, self.encoder_loss, every)
        return [ascent, *super().phases()]

    def encode(self, samples: Tensor) -> Tensor:
        """Without ``unit_features``, nothing stops the encoder from scaling its features up."""
        features = self.encoder(samples)
        return normalize(features) if self.settings.unit_features else features

    def features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        fake = self.generator(batch.noise)
        reuse = self.settings.reuse_real and batch.repeated
        self._iterate_norms(not reuse)
        with parametrize.cached():
            if batch.start not in self._real_features or not reuse:
                with torch.no_grad():
                    self._real_features[batch.start] = self.encode(batch.real)
            return self._real_features[batch.start], self.encode(fake)

    def encoder_features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        self._real_features = {}  # the encoder is about to change
        self._iterate_norms(True)
        with torch.no_grad():
            fake = self.generator(batch.noise)
        with parametrize.cached():  # both batches meet the same spectrally normalised weights
            return self.encode(batch.real), self.encode(fake)

    def encoder_loss(self, real: Tensor, fake: Tensor) -> Loss:
        raise NotImplementedError

    def _iterate_norms(self, on: bool) -> None:
        """Spectral norm's power iteration changes the features of the same data."""
        for norm in (m for m in self.encoder.modules() if isinstance(m, SpectralNorm)):
            norm.train(on)


class AdversarialCT(CTLoss, EncoderObjective):
    """The encoder ascends the CT that the generator and the navigator descend."""

    class Settings(EncoderObjective.Settings, CostSettings):
        loss_floor: float = Field(0.0, ge=0)
        """the generator waits for CT's encoder while the loss is below this; 0 for never"""

        @model_validator(mode="after")
        def _floor_in_reach(self) -> Self:
            """No two features of unit length cost more than opposite ones."""
            most = 7.5 if (self.cost, self.kernel) == ("kernel", "rational_quadratic") else 4
            if self.loss_floor >= most:
                raise ValueError(
                    f"loss_floor is {self.loss_floor:g}: it should be less than {most}"
                )
            return self

    def encoder_loss(self, real: Tensor, fake: Tensor) -> Loss:
        with frozen(self.navigator):
            return -logged(super().loss(real, fake))[0]

    def loss(self, real: Tensor, fake: Tensor) -> Loss:
        loss, costs = logged(super().loss(real, fake))
        return self.above_floor(loss, loss), costs

    def above_floor(self, loss: Tensor, ct: Tensor) -> Tensor:
        """With ``ct`` under our floor there is no gradient: the generator waits for the encoder.

        The encoder earns some cost, at most 2, just by spreading all images apart. Only above that
        has it found a difference between the batches, which the generator can learn from.
        """
        floor = self.settings.loss_floor
        return torch.where(ct < floor, loss.detach(), loss) if floor else loss


class CtMmd(AdversarialCT):
    """The generator descends the MMD instead. The navigator still descends CT."""

    class Settings(AdversarialCT.Settings):
        def unread(self) -> set[str]:
            return super().unread() - {"kernel"}

    def loss(self, real: Tensor, fake: Tensor) -> Loss:
        ct, costs = logged(super().loss(real.detach(), fake.detach()))
        mmd = self.above_floor(squared_mmd(real, fake, self.settings.kernel), ct)
        return mmd + ct - ct.detach(), costs


class GanCT(CTLoss, GAN):  # type: ignore[misc]
    """CT in the last hidden layer of a discriminator that learns as in a GAN."""

    class Settings(GAN.Settings, CostSettings, UnitSettings):
        pass

    def build(self, backbone: Backbone) -> None:
        super().build(backbone)
        self.navigator = self.settings.make_navigator(self.critic[-1].in_features, backbone.slope)

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        hidden = on_both(self.critic[:-1], batch.real, self.generator(batch.noise))
        return tuple(map(normalize, hidden)) if self.settings.unit_features else hidden


class MmdCT(CTLoss, MMD):
    """CT on the outputs of a critic that ascends the MMD. Its penalties bound them."""

    class Settings(MMD.Settings, CostSettings):
        def unread(self) -> set[str]:
            return super().unread() - {"kernel"}

    def build(self, backbone: Backbone) -> None:
        super().build(backbone)
        self.navigator = self.settings.make_navigator(self.outputs, backbone.slope)


class SwgCT(SWG):
    """CT on SWG's slices, scaled so that one temperature suits the whole run."""

    class Settings(SWG.Settings, NavigatorSettings):
        pass

    def build(self, backbone: Backbone) -> None:
        super().build(backbone)
        self.navigator = self.settings.make_navigator(1, backbone.slope)

    def loss(self, real: Tensor, fake: Tensor) -> Loss:
        real, fake = projections(real, fake, self.settings.directions)
        spread = real.std().detach() + 1e-8
        return on_lines(real / spread, fake / spread, self.navigator, self.settings.rho)


class GanDebiasedCT(GAN):
    """Our debiased CT in a discriminator's features, plus ``gan_weight`` times the GAN's loss.

    That is two terms: one between whole images, in the last hidden layer, and the mean of one for
    each place in the last feature map, between the batches' patches at that place.
    """

    class Settings(GAN.Settings, TemperatureSettings):
        gan_weight: Weight = 0.0
        """weight of the GAN's generator loss beside debiased CT in its discriminator's features"""

    def build(self, backbone: Backbone) -> None:
        if not self.settings.temperature:
            raise UserError("gan_debiased_ct has no navigator: give a temperature, such as 0.1")
        super().build(backbone)

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        with parametrize.cached():
            with torch.no_grad():
                _, *real = self._views(batch.real)
            logits, *fake = self._views(self.generator(batch.noise))
        return *real, *fake, logits

    def _views(self, images: Tensor) -> list[Tensor]:
        """The logits, and then views of shape ``(images, places, features)``."""
        maps: list[Tensor] = []
        ends = [layer for layer in self.critic.modules() if isinstance(layer, nn.Flatten | SumPool)]
        hooks = [end.register_forward_pre_hook(lambda _, x: maps.extend(x)) for end in ends]
        try:
            whole = self.critic[:-1](images)
        finally:
            for hook in hooks:
                hook.remove()
        patches = (m.movedim(1, -1).reshape(len(images), -1, m.shape[1]) for m in maps)
        views = (normalize(view, dim=-1) for view in (whole[:, None], *patches))
        return [self.critic[-1](whole), *views]

    def loss(self, *features: Tensor) -> Loss:
        *views, logits = features
        sets, half = [view.transpose(0, 1) for view in views], len(views) // 2
        pairs = zip(sets[:half], sets[half:], strict=True)
        losses = [self.between(real, fake) for real, fake in pairs]
        gan_loss = softplus(-self.settings.logit_scale * logits).mean()
        return torch.stack(losses).mean() + self.settings.gan_weight * gan_loss

    def between(self, real: Tensor, fake: Tensor) -> Tensor:
        """The loss in one view, which has a set of features for each place."""
        return debiased(real, fake, None, self.settings)
