"""The MMD on the features of an encoder that ascends CT."""

from torch import Tensor

from ctlib.objectives.adversarial_ct import AdversarialCT
from ctlib.objectives.base import Loss
from ctlib.objectives.kernels import squared_mmd


class CtMmd(AdversarialCT):
    def loss(self, *features: Tensor) -> Loss:
        real, fake = features
        # The navigator still descends CT, on features that pass nothing to the generator.
        ct, costs = super().loss(real.detach(), fake.detach())
        mmd = self.waiting(squared_mmd(real, fake, self.recipe.kernel), ct)
        return mmd + ct - ct.detach(), costs
