"""Our recipe for debiased CT: its loss, and the features that it compares."""

import numpy as np
import pytest
import torch

import ctlib
from ctlib.data.dataset import Dataset
from ctlib.launch.train import _new_run
from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Batch, Recipe
from ctlib.objectives.debiased_ct import GanDebiasedCT, held_plan_loss
from ctlib.objectives.gan import GAN
from ctlib.study.toys import recipe
from ctlib.training.loop import Trainer
from ctlib.training.spec import RunSpec


def gradient(real, fake, **fields):
    loss, _ = held_plan_loss(real, fake.requires_grad_(), Recipe(temperature=0.2, **fields))
    return torch.autograd.grad(loss, fake)[0]


@pytest.mark.parametrize("sets", [(), (3,)])
def test_its_gradient_is_the_public_losss_with_the_plans_held(sets):
    real, fake = (torch.randn(*sets, size, 4, dtype=torch.float64) for size in (7, 30))
    unit = torch.cdist(real, fake).mean()
    loss = ctlib.debiased_ct_loss(
        real,
        fake.requires_grad_(),
        None,
        cost=lambda x, y: torch.cdist(x, y) / unit,
        distance=lambda x, y: torch.cdist(x, y).detach() / unit / 0.2,
    )
    due = torch.autograd.grad(loss.mean(), fake)[0]
    torch.testing.assert_close(gradient(real, fake, debias=0.5), due)


@pytest.mark.parametrize("rho", [0, 0.5, 1])
def test_at_every_rho_perfect_samples_are_neither_shrunk_nor_spread(rho):
    real, fake = torch.randn(2, 400, 64, 2, dtype=torch.float64)
    plain, debiased = ((gradient(real, fake, rho=rho, debias=d) * fake).sum() for d in (0, 0.5))
    assert abs(debiased) < 0.1 * plain


def test_units_do_not_matter():
    real, fake = torch.randn(2, 40, 2)
    moved = gradient(1e3 * real + 1e5, 1e3 * fake + 1e5, debias=0.45)
    torch.testing.assert_close(1e3 * moved, gradient(real, fake, debias=0.45), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "places"),
    [("dcgan", 16), ("resnet", 64), ("stylegan2", 16), ("small_dcgan", 64), ("stacked", 192)],
)
def test_every_backbone_gives_an_image_and_its_patches_at_unit_length(name, places):
    backbone = Backbone(name, (3, 32, 32), features=2, width=1 / 16)
    objective = GanDebiasedCT(backbone, Recipe(temperature=0.1))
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
        objective = kind(Backbone("dcgan", (3, 32, 32), 2, width=1 / 16), Recipe(**recipe)).eval()
        batch = Batch(torch.randn(4, 3, 32, 32), torch.randn(4, objective.generator.latent_dim))
        return objective.loss(*objective.features(batch))[0].item()

    alone, both = (loss(GanDebiasedCT, temperature=0.1, gan_weight=weight) for weight in (0, 3))
    assert both - alone == pytest.approx(3 * loss(GAN), rel=1e-5)


def test_three_clusters_keep_their_shares(tmp_path):
    centres, counts = np.array([[-1.2, -1.1], [0, -0.1], [1.1, 1.2]]), [186, 186, 228]
    points = centres.repeat(counts, axis=0) + 0.15 * np.random.default_rng(0).normal(size=(600, 2))
    spec = RunSpec(**recipe("debiased_ct", "", 600, published=False), dataset="", steps=600)
    trainer = Trainer(spec, Dataset("", points), tmp_path / "c")
    trainer.train()
    nearest = torch.cdist(trainer.sample(5000), torch.tensor(centres).float()).argmin(dim=1)
    assert nearest.bincount().numpy() / 5000 == pytest.approx(np.divide(counts, 600), abs=0.05)


@pytest.mark.parametrize(
    ("given", "objective"),
    [
        ({}, "gan_debiased_ct"),
        ({"preset": "gpu"}, "gan_debiased_ct"),
        ({"backbone": "stylegan2"}, "stylegan2_debiased_ct"),
        ({"objective": "ct"}, "adversarial_ct"),
        ({"preset": "paper"}, "adversarial_ct"),
        ({"loss_floor": 1}, "adversarial_ct"),
    ],
)
def test_ctlib_train_is_debiased_unless_something_asks_for_the_papers_ct(given, objective):
    assert _new_run({"dataset": "photos"} | given)[1].objective == objective
