"""CT in the data's space with our own remedies for its bias. None of them is in the paper."""

import torch
from torch import Tensor

from ctlib.models import rows
from ctlib.objectives.base import Batch, Loss, held
from ctlib.objectives.ct import CT
from ctlib.transport.costs import CTCosts, ct_costs
from ctlib.transport.navigators import GaussianNavigator


class CorrectedCT(CT):
    """Three options of the recipe apply.

    ``min_log_variance`` is a floor under a Gaussian navigator's temperature.

    ``entropy`` adds each plan's KL divergence from its prior, times ``2 e^phi``, to what the
    generator descends. A Gaussian navigator's plan is the one that minimises that sum, so the
    gradient is that of the cost alone with the plan held fixed.

    ``debias`` subtracts that share of the CT between two generated batches, which stops the
    samples from gaining by huddling. The Sinkhorn divergence subtracts a half.
    """

    def features(self, batch: Batch) -> tuple[Tensor, ...]:
        if not self.recipe.debias:
            return super().features(batch)
        noise = torch.cat([batch.noise, rows.normal_like(batch.noise)])
        return batch.real.flatten(1), *self.generator(noise).flatten(1).chunk(2)

    def loss(self, *features: Tensor) -> Loss:
        real, fake, *others = features
        floor = self.recipe.min_log_variance
        if floor is not None and isinstance(self.navigator, GaussianNavigator):
            self.navigator.log_variance.data.clamp_(min=floor)
        loss, log = self.recipe.balance(self.costs(real, fake))
        for other in others:
            with held(self.navigator):  # it would learn to raise this term
                loss = loss - self.recipe.debias * torch.stack(self.costs(other, fake)).mean()
        return loss, log

    def costs(self, real: Tensor, fake: Tensor) -> CTCosts[Tensor]:
        if not self.recipe.entropy:
            return ct_costs(real, fake, self.navigator)
        cost = real.square().sum(1, keepdim=True) + fake.square().sum(1) - 2 * real @ fake.T
        return ct_costs(real.detach(), fake.detach(), self.navigator, cost=cost)
