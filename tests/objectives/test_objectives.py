"""Each objective against an independent answer, and on the one loop."""

import sys
from itertools import permutations

import core
import numpy as np
import pytest
import torch
from core import build
from scipy.special import logsumexp

from ctlib import GaussianNavigator, ct_loss, debiased_ct_loss
from ctlib.errors import UserError
from ctlib.objectives.base import Batch
from ctlib.objectives.kernels import squared_mmd


def trainer(name, steps, **fields):
    rates = {"learning_rate": 3e-3, "encoder_rate": 3e-3, "decay_steps": 300}
    return core.trainer(name, core.ring(), 32, steps=steps, log_variance=-2, **rates | fields)


@pytest.mark.parametrize(("floor", "waits"), [(3.99, True), (1e-9, False)])
def test_below_the_floor_only_the_encoder_learns(floor, waits):
    runs = [trainer("adversarial_ct", 1, loss_floor=f) for f in (floor, 0)]
    start = {key: value.clone() for key, value in runs[0].objective.named_parameters()}
    for run in runs:
        run.train()
    found, plain = (dict(run.objective.named_parameters()) for run in runs)
    assert runs[0].history[0]["generator_loss"] == runs[1].history[0]["generator_loss"]
    for key, value in found.items():
        assert value.equal(start[key] if waits and not key.startswith("encoder") else plain[key])
    assert any(not plain[key].equal(start[key]) for key in plain if key.startswith("generator"))


@pytest.mark.parametrize(("floor", "waits"), [(3.99, True), (1e-9, False)])
def test_a_generator_that_descends_the_mmd_waits_for_ct_too(floor, waits):
    run = trainer("ct_mmd", 1, loss_floor=floor)
    start = [value.clone() for value in run.objective.generator.parameters()]
    run.train()
    assert all(map(torch.equal, start, run.objective.generator.parameters())) == waits


def test_the_critic_takes_its_steps_on_different_batches():
    run, seen = trainer("wgan_gp", 2, critic_steps=5), []
    features = run.objective.critic_features
    run.objective.critic_features = lambda real, fake: seen.append(real) or features(real, fake)
    run.train()
    assert len({batch.sum().item() for batch in seen}) == 10


def test_wasserstein_is_the_cheapest_of_all_pairings():
    real, fake = torch.randn(2, 6, 1)
    best = min((real - fake[list(order)]).square().mean() for order in permutations(range(6)))
    torch.testing.assert_close(build("wasserstein_1d", (1,)).loss(real, fake), best)
    with pytest.raises(UserError, match="use swd"):
        build("wasserstein_1d").loss(*torch.randn(2, 6, 2))


def test_a_shift_costs_half_its_square_when_sliced_and_to_sinkhorn():
    real, shift = torch.randn(50, 2), torch.tensor([3.0, 4.0])
    for objective in (build("swd", directions=20_000), build("sinkhorn", power=2)):
        assert objective.loss(real, real + shift).item() == pytest.approx(12.5, rel=0.02)


def test_sinkhorn_without_geomloss_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "geomloss", None)
    with pytest.raises(UserError, match="pip install geomloss"):
        build("sinkhorn").loss(*torch.randn(2, 3, 2))


def test_on_a_line_every_slice_is_plain_ct():
    real, fake = torch.randn(2, 9, 1)
    loss, _ = build("sliced_ct", (1,), directions=5, rho=0.3).loss(real, fake)
    torch.testing.assert_close(loss, ct_loss(real, fake, GaussianNavigator(), 0.3))


def test_the_gan_losses_are_cross_entropies():
    gan, (real, fake) = build("gan"), torch.randn(2, 9, 1)
    expected = -(real.sigmoid().log().mean() + (1 - fake.sigmoid()).log().mean())
    torch.testing.assert_close(gan.critic_loss(real, fake), expected)
    torch.testing.assert_close(gan.loss(fake), -fake.sigmoid().log().mean())


def test_the_gradient_penalty_of_a_linear_critic():
    wgan, (real, fake) = build("wgan_gp", penalty=0.1), torch.randn(2, 9, 2)
    wgan.critic = torch.nn.Linear(2, 1)
    wgan.critic.weight.data = torch.tensor([[3.0, 4.0]])
    expected = (fake - real).mean(dim=0) @ wgan.critic.weight[0] + 0.1 * (5 - 1) ** 2
    torch.testing.assert_close(wgan.critic_loss(*wgan.critic_features(real, fake)), expected)


def test_the_mmd_pair_by_pair():
    def mean(xs, ys):
        pairs = [(x, y) for x in xs for y in ys if x is not y]
        return np.mean(
            [
                x @ y + sum((1 + np.square(x - y).sum() / (2 * a)) ** -a for a in (0.1, 1, 10))
                for x, y in pairs
            ]
        )

    real, fake = torch.randn(5, 3).double(), torch.randn(4, 3).double()
    xs, ys = list(real.numpy()), list(fake.numpy())
    assert squared_mmd(real, fake).item() == pytest.approx(
        mean(xs, xs) + mean(ys, ys) - 2 * mean(xs, ys)
    )


@pytest.mark.parametrize(("name", "width"), [("gan_ct", 50), ("mmd_ct", 16)])
def test_ct_in_a_borrowed_space_does_not_train_that_space(name, width):
    objective = build(name)
    critic, generator = objective.phases()
    assert {*critic.parameters} == {*objective.critic.parameters()}
    assert {*generator.parameters} == {*objective.parameters()} - {*critic.parameters}
    real, _ = generator.features(Batch(torch.randn(4, 2), torch.randn(4, 2)))
    assert real.shape == (4, width)


def test_the_entropy_term_gives_the_gradient_of_a_log_likelihood():
    real, fake, heat = torch.randn(7, 2).double(), torch.randn(5, 2).double(), 2 * np.exp(-1)

    def free_energy(points):
        closeness = -np.square(real.numpy()[:, None] - points).sum(-1) / heat
        return -heat * (0.3 * logsumexp(closeness, 1).mean() + 0.7 * logsumexp(closeness, 0).mean())

    loss, _ = build("corrected_ct", entropy=True, log_variance=-1, rho=0.3).loss(
        real, fake.requires_grad_()
    )
    step, points = 1e-6 * np.random.default_rng(0).normal(size=(5, 2)), fake.detach().numpy()
    change = (free_energy(points + step) - free_energy(points - step)) / 2
    assert (torch.autograd.grad(loss, fake)[0].numpy() * step).sum() == pytest.approx(
        change, rel=1e-5
    )


def test_debiasing_subtracts_a_term_that_the_navigator_ignores():
    objective, navigator = build("corrected_ct", debias=0.4), GaussianNavigator()
    real, fake, other = torch.randn(3, 8, 2)
    loss, plain = objective.loss(real, fake, other)[0], ct_loss(real, fake, navigator)
    torch.testing.assert_close(loss, plain - 0.4 * ct_loss(fake, other, navigator))
    (loss + plain).backward()
    torch.testing.assert_close(objective.navigator.log_variance.grad, navigator.log_variance.grad)


def test_the_floor_holds_the_temperature():
    def last_phi(name):
        run = trainer(name, 60, navigator_rate=0.05, min_log_variance=-2.2)
        run.train()
        return run.history[-1]["log_variance"]

    assert last_phi("ct") < -2.5 and last_phi("corrected_ct") > -2.3


def test_the_debiased_objective_is_the_public_loss_and_names_what_it_cannot_do():
    objective, real, fake = build("debiased_ct", rho=0.3), torch.randn(9, 2), torch.randn(9, 2)
    assert objective.loss(real, fake) == debiased_ct_loss(real, fake, objective.navigator, 0.3)
    with pytest.raises(UserError, match="batch_size 2 or more"):
        objective.loss(real[:1], fake[:1])
    with pytest.raises(UserError, match="use gaussian or mlp"):
        build("debiased_ct", (1,), navigator="embedding")
