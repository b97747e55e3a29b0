"""The objectives that descend debiased CT, and the features that they compare."""

import numpy as np
import pytest
import torch

from ctlib import PerceptualCT
from ctlib.data.dataset import Dataset
from ctlib.launch.train import _new_run
from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Batch
from ctlib.objectives.feature_ct import GanDebiasedCT
from ctlib.objectives.gan import GAN
from ctlib.objectives.perceptual import FixedCT
from ctlib.runs.profiling import stand_in
from ctlib.runs.spec import RunSpec
from ctlib.study.images import image_recipe
from ctlib.study.methods import IMAGE_METHODS
from ctlib.study.toys import recipe
from ctlib.training import batches
from ctlib.training.loop import Trainer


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


@pytest.mark.parametrize("name", ["perceptual_ct", "fixed_ct"])
def test_a_perceptual_objective_is_the_public_module(name):
    recipe = image_recipe(IMAGE_METHODS[name], "cpu", 1, False)
    objective = RunSpec(recipe, dataset="", width=1 / 32).build((3, 32, 32)).eval()
    public = PerceptualCT(learned=name == "perceptual_ct").eval()
    public.load_state_dict(objective.perceptual.state_dict())
    batch = Batch(torch.randn(4, 3, 32, 32), torch.randn(4, objective.generator.latent_dim))
    found = objective.loss(*objective.features(batch))[0]
    due = public(batch.real, objective.generator(batch.noise))
    torch.testing.assert_close(
        (found, *torch.autograd.grad(found, [*objective.parameters()])),
        (due, *torch.autograd.grad(due, [*objective.generator.parameters(), *public.parameters()])),
    )


def test_the_data_are_encoded_once_if_they_fit_and_train_the_same_if_not(tmp_path, monkeypatch):
    def train(name):
        fields = image_recipe(IMAGE_METHODS["fixed_ct"], "cpu", 3, False)
        small = {"width": 1 / 32, "batch_size": 4, "learning_rate": 1e-30}
        spec = RunSpec(**fields | small, dataset="", size=32)
        trainer, seen = Trainer(spec, stand_in(spec), tmp_path / name), []
        (encoder,) = trainer.objective.perceptual._encoder
        encoder.register_forward_pre_hook(lambda _, x: seen.append(len(x[0]) * (not x[0].grad_fn)))
        trainer.train()
        return sum(seen), trainer.history[-1]["fixed_loss"]

    once = train("once")
    monkeypatch.setattr(batches, "MAX_ENCODED_BYTES", 1000)
    each_step = train("each")
    assert (once[0], each_step[0]) == (1 + 8, 1 + 3 * 4)
    assert once[1] == pytest.approx(each_step[1], rel=1e-3)


def test_only_the_images_in_use_are_encoded(tmp_path):
    fields = image_recipe(IMAGE_METHODS["fixed_ct"], "cpu", 2, False)
    spec = RunSpec(**fields | {"width": 1 / 32, "batch_size": 8}, dataset="", size=32)
    data = Dataset("", np.zeros((5000, 3, 32, 32), np.uint8), 127.5, 127.5)
    trainer = Trainer(spec, data, tmp_path / "c")
    trainer.train()
    assert trainer.batches.features.known.sum() == 2 * 8


def test_three_clusters_keep_their_shares(tmp_path):
    centres, counts = np.array([[-1.2, -1.1], [0, -0.1], [1.1, 1.2]]), [186, 186, 228]
    points = centres.repeat(counts, axis=0) + 0.15 * np.random.default_rng(0).normal(size=(600, 2))
    spec = RunSpec(recipe("debiased_ct", "", 600, published=False), dataset="", steps=600)
    trainer = Trainer(spec, Dataset("", points), tmp_path / "c")
    trainer.train()
    nearest = torch.cdist(trainer.sample(5000), torch.tensor(centres).float()).argmin(dim=1)
    assert nearest.bincount().numpy() / 5000 == pytest.approx(np.divide(counts, 600), abs=0.05)


@pytest.mark.parametrize(
    ("given", "objective"),
    [
        ({}, "perceptual_ct"),
        ({"preset": "gpu"}, "perceptual_ct"),
        ({"backbone": "stylegan2"}, "perceptual_ct"),
        ({"objective": "debiased_ct"}, "gan_debiased_ct"),
        ({"objective": "debiased_ct", "backbone": "stylegan2"}, "stylegan2_debiased_ct"),
        ({"objective": "ct"}, "adversarial_ct"),
        ({"preset": "paper"}, "adversarial_ct"),
    ],
)
def test_ctlib_train_is_perceptual_unless_it_is_told_otherwise_or_at_paper(given, objective):
    assert _new_run({"dataset": "photos"} | given)[1].objective == objective


def test_a_downsampling_encoder_sees_an_enlarged_image_as_the_plain_one_sees_the_original():
    def maps(images, downsample):
        backbone = Backbone("dcgan", images.shape[1:], width=1 / 32)
        loss = FixedCT(backbone, pretrained=False, downsample=downsample).perceptual
        return loss.encode(images)[:, : 16 * (64 + 128 + 256)]

    small = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    large = small.repeat_interleave(2, dim=2).repeat_interleave(2, dim=3)
    assert torch.allclose(maps(large, 2), maps(small, 1), atol=1e-5)
    assert not torch.allclose(maps(large, 1), maps(small, 1), atol=1e-3)
