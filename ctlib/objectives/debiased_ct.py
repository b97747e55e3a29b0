"""Debiased CT, in the data's own space and in a discriminator's. It is ours, not the paper's."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils import parametrize

from ctlib.errors import UserError
from ctlib.models.backbones import Backbone
from ctlib.models.resnet import SumPool
from ctlib.objectives.base import Batch, Loss, Recipe
from ctlib.objectives.ct import CT
from ctlib.objectives.gan import GAN
from ctlib.transport.debiased import debiased_ct_loss


def _loss(real: Tensor, fake: Tensor, recipe: Recipe) -> Tensor:
    settings = recipe.model_dump(include={"rho", "temperature", "debias"})
    return debiased_ct_loss(real, fake, **settings).mean()


class DebiasedCT(CT):
    """``debiased_ct_loss`` on the points: with a navigator, unless there is a ``temperature``."""

    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        if recipe.navigator == "embedding":
            raise UserError("debiased_ct has no embedding navigator: use gaussian or mlp")
        super().__init__(backbone, recipe)
        if recipe.temperature:
            del self.navigator

    def loss(self, *features: Tensor) -> Loss:
        real, fake = features
        _require_partners(real)
        if self.recipe.temperature:
            return _loss(real, fake, self.recipe), {}
        rho, cost = self.recipe.rho, self.recipe.pair_cost
        return debiased_ct_loss(real, fake, self.navigator, rho, cost=cost), {}


class GanDebiasedCT(GAN):
    """The discriminator learns as in a GAN, and the generator descends CT in its features.

    That is two losses: one between whole images, in the last hidden layer, and the mean of one for
    each place in the last feature map, between the batches' patches at that place. The generator
    sees the discriminator's verdict only with a ``gan_weight``.
    """

    def __init__(self, backbone: Backbone, recipe: Recipe) -> None:
        if not recipe.temperature:
            raise UserError("gan_debiased_ct has no navigator: give a temperature, such as 0.1")
        super().__init__(backbone, recipe)

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        with parametrize.cached():
            with torch.no_grad():
                _, *real = self._views(batch.real)
            logits, *fake = self._views(self.generator(batch.noise))
        return *real, *fake, logits

    def _views(self, images: Tensor) -> list[Tensor]:
        """The logits, and then views of shape ``(images, places, features)``."""
        maps: list[Tensor] = []
        ends = [own for own in self.critic.modules() if isinstance(own, nn.Flatten | SumPool)]
        hooks = [end.register_forward_pre_hook(lambda _, x: maps.extend(x)) for end in ends]
        try:
            whole = self.critic[:-1](images)
        finally:
            for hook in hooks:
                hook.remove()
        patches = (own.movedim(1, -1).reshape(len(images), -1, own.shape[1]) for own in maps)
        views = (normalize(view, dim=-1) for view in (whole[:, None], *patches))
        return [self.critic[-1](whole), *views]

    def loss(self, *features: Tensor) -> Loss:
        *views, logits = features
        _require_partners(logits)
        sets, half = [view.transpose(0, 1) for view in views], len(views) // 2
        pairs = zip(sets[:half], sets[half:], strict=True)
        losses = [_loss(real, fake, self.recipe) for real, fake in pairs]
        verdict, _ = super().loss(logits)
        return torch.stack(losses).mean() + self.recipe.gan_weight * verdict, {}


def _require_partners(batch: Tensor) -> None:
    if len(batch) < 2:
        raise UserError("debiased_ct compares a batch with itself: give batch_size 2 or more")
