"""Debiased CT between images, in the features of a frozen encoder. It is ours, not the paper's."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from ctlib.models.pretrained import ResNet18
from ctlib.models.views import LEAST_SIDE, Encoder, Head, views_of
from ctlib.transport.debiased import (
    DEBIAS,
    SINKHORN_STEPS,
    Labels,
    Temperature,
    as_labels,
    as_plans,
    check_shares,
)
from ctlib.transport.detached import Points, detached_loss
from ctlib.transport.fast.distances import euclidean
from ctlib.transport.inputs import require_partners
from ctlib.transport.modes import full_precision, traced
from ctlib.transport.shared import Group, copy_first_rank, join_batches

LARGEST_VALUE = 16  # of an image that is taken to be scaled; standardised ones reach 3
HEAD_WIDTH, HEAD_TEMPERATURE = 128, 0.2
# The least unit of the last view. Photographs differ by more. Where all the data are flat, the unit
# would shrink as the samples came close, and that view's gradient would drown the others.
LEAST_DETAIL = 0.04
NO_WEIGHT = torch.empty(0, device="cpu")


class Terms(NamedTuple):
    """What the heads make of two batches."""

    ct: Tensor  # between their hidden features
    logit: Tensor  # the samples' mean, which only a GAN descends
    hinge: Tensor  # what the heads descend


class PerceptualCT(nn.Module):
    """Debiased CT between two batches of images, in the features of a frozen encoder.

    Call it with ``real`` and then ``fake``, each ``(images, 1 or 3, height, width)`` in [-1, 1],
    with two images or more, and minimise the scalar that it returns. ``real_labels`` and
    ``fake_labels`` add a comparison within each class, as in :func:`ctlib.debiased_ct_loss`.

    It follows the images to their device. Its networks obey autocast, and the rest is computed in
    float32, whatever type the module is cast to. Real images with values up to 255 are refused. On
    a GPU only the first batch is checked for that, since a check makes the host wait.

    The loss is the mean of :func:`ctlib.debiased_ct_loss` over several *views*: each of the
    encoder's feature maps pooled to 4 by 4, each map's means and standard deviations, the image at
    8 by 8 pixels, and its high-frequency detail. Images under 64 pixels are enlarged for the
    encoder.

    Args:
        learned: Add CT in the hidden layer of a small head on each view, which draws better
            pictures. Move the module to the device, and give its ``parameters()`` to an optimiser.
            The same ``backward()`` then trains the heads, as discriminators. The value returned and
            the generator's gradient are those of CT alone.
        rho: At 1 the generator only covers modes, and at 0 it only seeks them.
        temperature: Of the plans between the views, as in :func:`ctlib.debiased_ct_loss`.
        debias: Likewise.
        sinkhorn_steps: Likewise.
        head_width: Units that a head has for each position of a map. Its hidden layer has twice as
            many.
        encoder: Maps colour images in [-1, 1] to a list of ``(images, channels, rows, columns)``
            maps. A module is kept frozen and in evaluation mode, even if a model that is training
            holds it too, and it stays out of ``state_dict()``. The default is three stages
            of ``timm/resnet18.a1_in1k``, which is downloaded once (47 MB). With no network, run
            ``ctlib fetch`` beforehand, or set ``CTLIB_ENCODER`` to its ``model.safetensors``.
        group: As in :func:`ctlib.ct_costs`, for this loss and for :meth:`fixed`. The first call
            gives every rank the first rank's heads, and from then on they get the same gradients.

    Example:
        >>> import torch, ctlib
        >>> loss = ctlib.PerceptualCT(encoder=torch.nn.Conv2d(3, 8, 4, stride=4))
        >>> real, alike = torch.rand(2, 16, 3, 32, 32)
        >>> bool(loss(real, alike) < loss(real, -alike))
        True
    """

    def __init__(
        self,
        learned: bool = False,
        *,
        rho: float = 0.5,
        temperature: Temperature | None = 0.05,
        debias: float = DEBIAS,
        sinkhorn_steps: int = SINKHORN_STEPS,
        head_width: int = HEAD_WIDTH,
        encoder: Encoder | None = None,
        group: Group = None,
    ) -> None:
        super().__init__()
        check_shares(rho, debias)
        as_plans(temperature, sinkhorn_steps)
        self.rho, self.temperature, self.debias, self.group = rho, temperature, debias, group
        self.sinkhorn_steps, self._checked, self._shared = sinkhorn_steps, False, False
        # The encoder is no submodule, so that no optimiser, checkpoint or initialiser reaches it.
        self._encoder = (ResNet18() if encoder is None else encoder,)
        blank = torch.zeros(1, 3, LEAST_SIDE, LEAST_SIDE, device=self._weight().device)
        with torch.no_grad():
            self._shapes = [view.shape[1:] for view in self._views_of(blank)]
        self._sizes = [math.prod(shape) for shape in self._shapes]
        self.heads = self.new_heads(head_width) if learned else nn.ModuleList()

    def new_heads(self, width: int, classes: int = 0) -> nn.ModuleList:
        return nn.ModuleList(
            Head(places, features, width, classes) for places, features in self._shapes
        )

    def forward(
        self, real: Tensor, fake: Tensor, *, real_labels: Labels = None, fake_labels: Labels = None
    ) -> Tensor:
        if self.heads and real.requires_grad and not fake.requires_grad:
            raise ValueError(
                "the first batch has a gradient and the second has none: the real images come "
                "first, as in loss(real, fake)"
            )
        sides = self.joined(real, fake, real_labels, fake_labels)
        loss = self.in_views(*sides)
        if not self.heads:
            return loss
        terms = self.in_heads(*sides)
        return loss + terms.ct + (terms.hinge - terms.hinge.detach())

    def encode(self, images: Tensor) -> Tensor:
        """A row of features for each image, which every method takes in place of the images.

        Encoding the data once, under ``torch.no_grad()``, saves a pass through the encoder a step.
        """
        if images.ndim == 2 and images.shape[1] == sum(self._sizes):
            return images.float()
        if images.ndim != 4 or images.shape[1] not in (1, 3) or not images.is_floating_point():
            raise ValueError(
                f"images must be floats in [-1, 1] of shape (images, 1 or 3, height, width), not "
                f"{images.dtype} of shape {tuple(images.shape)}: for uint8, use images / 127.5 - 1"
            )
        due = images.is_cpu or not (self._checked or images.is_meta)
        if due and not images.requires_grad and not traced(images):
            if (largest := images.nan_to_num(0, 0, 0).abs().max()) > LARGEST_VALUE:
                raise ValueError(
                    f"images must be floats in [-1, 1], but these reach {largest:g}: "
                    "for values from 0 to 255, use images / 127.5 - 1"
                )
            self._checked = True
        return torch.cat([view.flatten(1) for view in self._views_of(images)], dim=1)

    def fixed(
        self, real: Tensor, fake: Tensor, *, real_labels: Labels = None, fake_labels: Labels = None
    ) -> Tensor:
        """The loss without the heads. It has no trained part, so steps can be compared by it."""
        return self.in_views(*self.joined(real, fake, real_labels, fake_labels))

    @torch.no_grad()
    def plan(self, real: Tensor, fake: Tensor) -> Tensor:
        """Which real images pull each sample: the fixed loss's backward plan, before balancing.

        It is the mean over the views. It has a row for each real image, and its columns sum to 1.
        """
        real, fake = self.encode(real), self.encode(fake)
        with full_precision(real.device):
            distance = self._distances(real[None], fake[None])
        distance /= distance.mean(dim=(1, 2), keepdim=True).clamp(min=1e-30)
        temperatures = as_plans(self.temperature, self.sinkhorn_steps).temperatures
        plans = torch.stack([(-distance / value).softmax(dim=1) for value in temperatures])
        return self._over_views(plans.mean(dim=0))

    def joined(
        self, real: Tensor, fake: Tensor, real_labels: Labels = None, fake_labels: Labels = None
    ) -> tuple[Points, Points]:
        """The features and labels of both batches, from all ranks."""
        real, fake = self.encode(real), self.encode(fake)
        of_real, of_fake = as_labels(real, fake, real_labels, fake_labels, self.group)
        if self.group is not None:
            real, fake, *_ = join_batches((real, fake), (None, None), self.group)
        require_partners("real", real, None)
        require_partners("fake", fake, None)
        return Points(real[None], None, of_real), Points(fake[None], None, of_fake)

    def in_views(self, real: Points, fake: Points) -> Tensor:
        plans = as_plans(self.temperature, self.sinkhorn_steps)
        least = fake.values.new_zeros(sum(places for places, _ in self._shapes))
        least[-self._shapes[-1][0] :] = LEAST_DETAIL
        with full_precision(fake.values.device):
            losses = detached_loss(
                real, fake, self.rho, self.debias, plans, self._distances, least_unit=least
            )
        return self._over_views(losses)

    def in_heads(self, real: Points, fake: Points, conditional: bool = False) -> Terms:
        """Only ``conditional`` heads, which are a GAN's, see the labels."""
        if self.group is not None and not self._shared:
            copy_first_rank([*self.heads.state_dict().values()], self.group)
            self._shared = True
        labels = [side.labels if conditional else None for side in (real, fake)]
        views = zip(self.heads, self._views(real.values), self._views(fake.values), strict=True)
        found = zip(*(head(x, y, labels) for head, x, y in views), strict=True)
        of_real, of_fake, logits, hinges = map(torch.stack, found)
        with full_precision(fake.values.device):
            hidden = real._replace(values=of_real), fake._replace(values=of_fake)
            plans = as_plans(HEAD_TEMPERATURE, self.sinkhorn_steps)
            ct = detached_loss(*hidden, self.rho, self.debias, plans)
        return Terms(ct.mean(), logits.mean(), hinges.mean())

    def _weight(self) -> Tensor:
        """One of the encoder's, which tells its device and type."""
        (encoder,) = self._encoder
        return next(encoder.parameters() if isinstance(encoder, nn.Module) else iter(()), NO_WEIGHT)

    def _views_of(self, images: Tensor) -> list[Tensor]:
        (encoder,), weight = self._encoder, self._weight()
        if isinstance(encoder, nn.Module):
            thawed = encoder.training or weight.requires_grad
            if thawed or (weight.device != images.device and not traced(images)):
                with torch.inference_mode(False):  # or its copies could not be trained through
                    encoder.eval().requires_grad_(False).to(images.device)
        return views_of(images, encoder, weight.dtype)

    def _apply(self, change: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """``to`` and its kin move the encoder too, but leave it its type."""
        if isinstance(encoder := self._encoder[0], nn.Module):
            encoder._apply(lambda tensor: tensor.to(change(tensor).device))
        return super()._apply(change, recurse)

    def _views(self, features: Tensor) -> list[Tensor]:
        parts = features[0].split(self._sizes, dim=1)
        return [part.unflatten(1, shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def _distances(self, real: Tensor, fake: Tensor) -> Tensor:
        """A matrix for each place of each view."""
        pairs = zip(self._views(real), self._views(fake), strict=True)
        return torch.cat([euclidean(x.transpose(0, 1), y.transpose(0, 1)) for x, y in pairs])

    def _over_views(self, values: Tensor) -> Tensor:
        views = values.split([places for places, _ in self._shapes])
        return torch.stack([view.mean(dim=0) for view in views]).mean(dim=0)
