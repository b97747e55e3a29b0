"""The objectives that only the image studies use, each against its definition."""

import pytest
import torch
from core import build

from ctlib import GaussianNavigator, ct_costs
from ctlib.models.backbones import Backbone
from ctlib.objectives import OBJECTIVES
from ctlib.objectives.base import Batch
from ctlib.objectives.ct import on_lines
from ctlib.objectives.kernels import kernel, kernel_cost, squared_mmd
from ctlib.objectives.presgan import posterior_mean


def test_the_hinge_loss_and_its_doubled_generator_batch():
    objective = build("hinge")
    real, fake = torch.tensor([2.0, 0.5]), torch.tensor([-3.0, 1.0])
    assert objective.critic_loss(real, fake) == 0.25 + 1 and objective.loss(fake) == 1
    assert [phase.noise_rows for phase in objective.phases()] == [1, 2]


def test_the_distance_kernel_gives_the_energy_distance_and_a_cost_of_twice_the_distance():
    x, y = torch.randn(6, 3).double(), torch.randn(5, 3).double()
    energy = 2 * torch.cdist(x, y).mean() - torch.pdist(x).mean() - torch.pdist(y).mean()
    assert squared_mmd(x, y, "distance") == pytest.approx(float(energy), abs=1e-6)
    assert kernel_cost(x, y, "distance").allclose(2 * torch.cdist(x, y), atol=1e-3)
    assert kernel(x, y, "distance")[0, 0] == pytest.approx(
        float(x[0].norm() + y[0].norm() - x[0].dist(y[0]))
    )


def test_with_a_ct_critic_the_generator_gets_the_mmd_and_the_navigator_gets_ct():
    objective, x, y = build("ct_mmd"), torch.randn(6, 10), torch.randn(6, 10, requires_grad=True)
    (phi,) = objective.navigator.parameters()
    ct = sum(ct_costs(x, y, objective.navigator)) / 2
    expected = torch.autograd.grad(squared_mmd(x, y), y) + torch.autograd.grad(ct, phi)
    torch.testing.assert_close(torch.autograd.grad(objective.loss(x, y)[0], (y, phi)), expected)
    torch.testing.assert_close(objective.encoder_loss(x, y), -ct)


def test_many_slices_at_once_equal_one_at_a_time():
    x, y, navigator = torch.randn(20, 6), torch.randn(20, 6), GaussianNavigator(-1)
    each = [ct_costs(a[:, None], b[:, None], navigator) for a, b in zip(x, y, strict=True)]
    expected = torch.stack([torch.stack(costs) for costs in each]).mean(dim=0)
    torch.testing.assert_close(torch.stack([*on_lines(x, y, navigator, 0.5)[1].values()]), expected)


def test_a_pack_joins_whole_images_along_their_channels():
    objective = OBJECTIVES["pacgan"](Backbone("small_dcgan", (3, 32, 32)), pack=2)
    images = torch.randn(5, 3, 32, 32).contiguous(memory_format=torch.channels_last)
    assert objective.packed(images).equal(torch.cat([images[0:4:2], images[1:4:2]], dim=1))


@pytest.mark.parametrize("name", ["gan", "pacgan"])
def test_a_gans_losses_are_cross_entropies_of_the_scaled_logits(name):
    objective, (real, fake) = build(name, logit_scale=16), torch.randn(2, 9, 1).double() / 8
    on_real, on_fake = torch.sigmoid(16 * real), torch.sigmoid(16 * fake)
    due = -on_real.log().mean() - (1 - on_fake).log().mean()
    torch.testing.assert_close(objective.critic_loss(real, fake), due)
    torch.testing.assert_close(objective.loss(fake), -on_fake.log().mean())


def test_veegan_descends_the_mean_logit_and_the_error_of_reconstruction():
    objective, batch = build("veegan", penalty=1), Batch(torch.randn(8, 2), torch.randn(8, 2))
    fake = objective.generator(batch.noise)
    error = (objective.reconstructor(fake) - batch.noise).square().mean()
    expected = objective.critic(batch.noise, fake).mean() + error
    torch.testing.assert_close(objective.loss(*objective.features(batch))[0], expected)
    assert objective.critic_loss(torch.tensor([-20.0]), torch.tensor([20.0])) < 1e-6


def test_hmc_keeps_the_posterior_of_a_linear_generator():
    # With x = 2 z + e, z given x is N(0.4 x, 0.2), so G(z) has mean 0.8 x.
    z = torch.randn(50_000, 1)
    x = 2 * z + torch.randn_like(z)
    mean, accepted = posterior_mean(lambda z: 2 * z, x, torch.ones(1), z, torch.tensor(0.7))
    assert (mean * x).sum() / x.square().sum() == pytest.approx(0.8, abs=0.01)
    assert 0.5 < accepted.mean() < 0.95 and (mean - 0.8 * x).var() < 0.7  # it moved from its start


def test_presgans_gradient_is_that_of_a_gaussians_entropy():
    objective = OBJECTIVES["presgan"](Backbone("scale", (1,), theta=-4.0))
    objective.step_size.fill_(0.19)
    _, entropy, _ = objective.features(Batch(torch.zeros(1), torch.randn(100_000, 1)))
    (theta,) = objective.generator.parameters()
    exact = (theta.exp() + objective.sigma.square()).log().sum() / 2
    found, due = (
        torch.autograd.grad(h, (theta, objective.log_sigma)) for h in (entropy.mean(), exact)
    )
    torch.testing.assert_close(found, due, atol=0.02, rtol=0)
