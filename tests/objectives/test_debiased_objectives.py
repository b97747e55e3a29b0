"""The objectives that descend debiased CT, and the features that they compare."""

import pytest
import torch

from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Batch
from ctlib.objectives.feature_ct import GanDebiasedCT
from ctlib.objectives.gan import GAN
from ctlib.objectives.perceptual import FixedCT


@pytest.mark.parametrize(
    ("name", "places"),
    [("dcgan", 16), ("resnet", 64), ("stylegan2", 16), ("small_dcgan", 64), ("stacked", 192)],
)
def test_every_backbone_gives_an_image_and_its_patches_at_unit_length(name, places):
    backbone = Backbone(name, (3, 32, 32), width=1 / 16)
    objective = GanDebiasedCT(backbone, temperature=0.1)
    *views, logits = objective.features(
        Batch(torch.randn(4, 3, 32, 32), torch.randn(4, objective.generator.latent_dim))
    )
    assert [view.shape[:2] for view in views] == [(4, 1), (4, places)] * 2
    assert logits.shape == (4, 1)
    assert [view.requires_grad for view in views] == [False, False, True, True]
    assert all(view.norm(dim=-1).max().item() == pytest.approx(1, abs=1e-4) for view in views)


def test_the_gans_own_loss_is_added_with_its_weight():
    def loss(kind, **recipe):
        torch.manual_seed(0)
        objective = kind(Backbone("dcgan", (3, 32, 32), width=1 / 16), **recipe).eval()
        batch = Batch(torch.randn(4, 3, 32, 32), torch.randn(4, objective.generator.latent_dim))
        return objective.loss(*objective.features(batch)).item()

    alone, both = (loss(GanDebiasedCT, temperature=0.1, gan_weight=weight) for weight in (0, 3))
    assert both - alone == pytest.approx(3 * loss(GAN), rel=1e-5)


def test_a_downsampling_encoder_sees_an_enlarged_image_as_the_plain_one_sees_the_original():
    def maps(images, downsample):
        backbone = Backbone("dcgan", images.shape[1:], width=1 / 32)
        loss = FixedCT(backbone, pretrained=False, downsample=downsample).perceptual
        return loss.encode(images)[:, : 16 * (64 + 128 + 256)]

    small = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    large = small.repeat_interleave(2, dim=2).repeat_interleave(2, dim=3)
    assert torch.allclose(maps(large, 2), maps(small, 1), atol=1e-5)
    assert not torch.allclose(maps(large, 1), maps(small, 1), atol=1e-3)
