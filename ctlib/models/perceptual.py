"""Debiased CT between images, in the features of a frozen encoder. It is ours, not the paper's."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ctlib.models.pretrained import ResNet18
from ctlib.models.views import LEAST_SIDE, Encoder, Head, views_of
from ctlib.transport.debiased import DEBIAS, Temperature, as_temperatures, debiased_ct_loss
from ctlib.transport.detached import detached_plan
from ctlib.transport.inputs import check_rho
from ctlib.transport.modes import full_precision
from ctlib.transport.shared import Group, join_batches

HEAD_WIDTH, HEAD_TEMPERATURE = 128, 0.2


class Terms(NamedTuple):
    """What the heads make of two batches."""

    ct: Tensor  # between their hidden features
    logit: Tensor  # the samples' mean, which only a GAN descends
    hinge: Tensor  # what the heads descend


class PerceptualCT(nn.Module):
    """Debiased CT between two batches of images, in the features of a frozen encoder.

    Call it with ``real`` and ``fake``, each ``(images, 1 or 3, height, width)`` in [-1, 1], with
    two images or more, and descend the scalar. It follows the images to their device, and its
    encoder obeys autocast.

    The loss is the mean of :func:`ctlib.debiased_ct_loss` over several *views*: each of the
    encoder's maps at 4 by 4 places, each map's mean and deviation, the image at 8 by 8 pixels, and
    its finest detail. Images under 64 pixels are enlarged for the encoder.

    Args:
        learned: Add CT in the hidden layer of a small head on each view, which draws better
            pictures. Move the module to the device, and give its ``parameters()`` to an optimiser.
            The same ``backward()`` then trains the heads, as discriminators. The generator gets
            CT's gradient alone, and the value is CT's.
        rho: At 1 the generator only covers modes, and at 0 it only seeks them.
        temperature: Of the plans between the views, as in :func:`ctlib.debiased_ct_loss`.
        debias: Likewise.
        head_width: Units that a head has for each place. Its hidden layer has twice as many.
        encoder: Maps colour images in [-1, 1] to a list of ``(images, channels, rows, columns)``
            maps. A module is frozen, and stays out of ``state_dict()``. The default is three stages
            of ``timm/resnet18.a1_in1k``, which is downloaded once (47 MB). With no network, run
            ``ctlib fetch`` beforehand, or set ``CTLIB_ENCODER`` to its ``model.safetensors``.
        group: As in :func:`ctlib.ct_costs`. Start every rank's heads from the same seed: they then
            get the same gradients.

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
        temperature: Temperature = 0.05,
        debias: float = DEBIAS,
        head_width: int = HEAD_WIDTH,
        encoder: Encoder | None = None,
        group: Group = None,
    ) -> None:
        super().__init__()
        check_rho(rho)
        self.rho, self.temperature, self.debias, self.group = rho, temperature, debias, group
        encoder = ResNet18() if encoder is None else encoder
        if isinstance(encoder, nn.Module):
            encoder.eval().requires_grad_(False)
        self._encoder = (encoder,)  # not a submodule, so that no optimiser or checkpoint holds it
        held = next(encoder.parameters(), None) if isinstance(encoder, nn.Module) else None
        with torch.no_grad():
            blank = torch.zeros(1, 3, LEAST_SIDE, LEAST_SIDE, device=getattr(held, "device", None))
            self._shapes = [view.shape[1:] for view in views_of(blank, encoder)]
        self._sizes = [math.prod(shape) for shape in self._shapes]
        heads = (Head(places, features, head_width) for places, features in self._shapes)
        self.heads = nn.ModuleList(heads if learned else ())

    def forward(self, real: Tensor, fake: Tensor) -> Tensor:
        real, fake = self.encode(real), self.encode(fake)
        if self.group is not None:
            real, fake, *_ = join_batches((real, fake), (None, None), self.group)
        loss = self.fixed(real, fake)
        if not self.heads:
            return loss
        terms = self.in_heads(real, fake)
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
        (encoder,) = self._encoder
        if isinstance(encoder, nn.Module):
            encoder.to(images.device)
        return torch.cat([view.flatten(1) for view in views_of(images, encoder)], dim=1)

    def fixed(self, real: Tensor, fake: Tensor) -> Tensor:
        """The loss without the heads. Nothing in it learns, so it falls as the pictures improve."""
        pairs = zip(self._views(real), self._views(fake), strict=True)
        losses = [
            self._ct(x.transpose(0, 1), y.transpose(0, 1), self.temperature) for x, y in pairs
        ]
        return torch.stack(losses).mean()

    @torch.no_grad()
    def plan(self, real: Tensor, fake: Tensor) -> Tensor:
        """The backward plan of the fixed loss, over all views: which real images pull each sample.

        It has a row for each real image, and its columns sum to 1.
        """
        plans, temperatures = [], as_temperatures(self.temperature)
        for x, y in zip(self._views(real), self._views(fake), strict=True):
            with full_precision(x.device):
                distance = torch.cdist(y.transpose(0, 1), x.transpose(0, 1))
                distance /= distance.mean(dim=(1, 2), keepdim=True).clamp(min=1e-30)
            plans.append(detached_plan(distance, None, temperatures).mean(dim=0))
        return torch.stack(plans).mean(dim=0).T

    def in_heads(self, real: Tensor, fake: Tensor) -> Terms:
        views = zip(self.heads, self._views(real), self._views(fake), strict=True)
        with full_precision(fake.device):
            found = zip(*(head(x, y) for head, x, y in views), strict=True)
            of_real, of_fake, logits, hinges = map(torch.stack, found)
        return Terms(self._ct(of_real, of_fake, HEAD_TEMPERATURE), logits.mean(), hinges.mean())

    def _views(self, images: Tensor) -> list[Tensor]:
        parts = self.encode(images).split(self._sizes, dim=1)
        return [part.unflatten(1, shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def _ct(self, real: Tensor, fake: Tensor, temperature: Temperature) -> Tensor:
        settings = {"rho": self.rho, "temperature": temperature, "debias": self.debias}
        return debiased_ct_loss(real, fake, **settings).mean()  # type: ignore[arg-type]
