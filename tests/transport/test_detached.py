"""Debiased CT with no navigator, against its definition point by point in float64."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from ctlib import GaussianNavigator, debiased_ct_loss
from ctlib.data import toy_points
from ctlib.transport import detached


def direct(real, fake, u, w, rho, temperatures=(0.04, 0.3), debias=0.45):
    """The value, and the force on each sample."""
    u, w = u / u.sum(), w / w.sum()
    unit = float(u.detach() @ (real[:, None] - fake).detach().norm(dim=-1) @ w.detach())

    def way(points, mass, partners, weights, itself=False):
        cost, on_points, on_partners = 0, torch.zeros_like(points), torch.zeros_like(partners)
        for i, point in enumerate(points):
            others = torch.arange(len(partners)) != (i if itself else -1)
            gaps = partners[others] - point
            far = gaps.norm(dim=1) / unit
            for temperature in temperatures:
                shares = weights[others] * torch.exp((far.min() - far).detach() / temperature)
                flow = mass[i] * shares / shares.sum() / len(temperatures)
                cost = cost + flow @ far
                slopes = (flow[:, None] * gaps / far[:, None] / unit**2).detach()
                on_points[i] -= slopes.sum(dim=0)
                on_partners[others] += slopes
        return cost, on_points, on_partners

    forward, backward = way(real, u, fake, w), way(fake, w, real, u)
    of_real, of_fake = way(real, u, real, u, True), way(fake, w, fake, w, True)
    value = rho * forward[0] + (1 - rho) * backward[0] - debias * (of_real[0] + of_fake[0])
    pull = rho * forward[2] + (1 - rho) * backward[1]
    return value, pull - 2 * debias * (rho * of_fake[2] + (1 - rho) * of_fake[1])


def gradient(real, fake, **options):
    loss = debiased_ct_loss(real, fake.requires_grad_(), **options)
    return torch.autograd.grad(loss.sum(), fake)[0]


@pytest.mark.parametrize("pairs", [detached.TILE_PAIRS, 20])
@pytest.mark.parametrize("rho", [0, 0.3, 1])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_value_and_the_gradients(monkeypatch, pairs, rho, weighted):
    monkeypatch.setattr(detached, "TILE_PAIRS", pairs)
    real, fake = torch.randn(9, 3).double(), torch.randn(7, 3).double().requires_grad_()
    u, w = ((torch.rand(n).double() * weighted + 0.1).requires_grad_() for n in (9, 7))
    weights = {"real_weights": u, "fake_weights": w} if weighted else {}
    value, force = direct(real, fake, u, w, rho)
    loss = debiased_ct_loss(real, fake, rho=rho, **weights)
    found = torch.autograd.grad(loss, [fake, *weights.values()])
    torch.testing.assert_close((loss, found[0]), (value, force))
    if weighted:
        torch.testing.assert_close(found[1:], torch.autograd.grad(value, [u, w]))


def test_each_set_is_its_own_problem_and_padding_may_hold_anything():
    real, fake = torch.randn(2, 3, 8, 2).double() * torch.tensor([1, 50, 0.01])[:, None, None]
    real[1, 5:], mask = math.nan, torch.ones(3, 8, dtype=torch.bool)
    mask[1, 5:] = False
    found = debiased_ct_loss(real, fake, temperature=0.2, debias=0.5, real_weights=mask)
    for loss, x, y, kept in zip(found, real, fake, mask, strict=True):
        ones = torch.ones(8).double()
        torch.testing.assert_close(loss, direct(x[kept], y, ones[kept], ones, 0.5, [0.2], 0.5)[0])


@pytest.mark.parametrize("held_there", [1e9, math.nan])
def test_a_point_of_weight_0_is_left_out_even_if_weights_learn(held_there):
    real, fake, weights = torch.randn(40, 2), torch.randn(30, 2), torch.rand(40)
    real[30:], weights[30:] = held_there, 0

    def found(count):
        inputs = fake.requires_grad_(), weights.requires_grad_()
        loss = debiased_ct_loss(real[:count], fake, real_weights=weights[:count])
        return loss, *torch.autograd.grad(loss, inputs)

    (*masked, by_weight), (*alone, due) = found(40), found(30)
    torch.testing.assert_close((masked, by_weight[:30]), (alone, due[:30]))
    assert by_weight.isfinite().all()


@given(st.floats(-6, 6), st.floats(-100, 100), st.integers(0, 99))
def test_units_do_not_matter(exponent, shift, seed):
    real, fake = torch.randn(2, 40, 2, generator=torch.Generator().manual_seed(seed))
    scale = 10**exponent
    moved = scale * gradient(scale * (real + shift), scale * (fake + shift))
    torch.testing.assert_close(moved, gradient(real, fake), atol=3e-4, rtol=0)


@pytest.mark.parametrize("rho", [0, 0.5, 1])
def test_at_every_rho_perfect_samples_are_neither_shrunk_nor_spread(rho):
    real, fake = torch.randn(2, 400, 64, 2, dtype=torch.float64)
    plain, debiased = ((gradient(real, fake, rho=rho, debias=d) * fake).sum() for d in (0, 0.5))
    assert abs(debiased) < 0.1 * plain


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_and_autocast_are_computed_in_float32(dtype):
    real, fake = torch.randn(2, 40, 9).to(dtype)
    with torch.autocast("cpu", dtype):
        assert debiased_ct_loss(real, fake) == debiased_ct_loss(real.float(), fake.float())


def test_equal_points_have_a_finite_loss_and_gradient():
    assert debiased_ct_loss(torch.ones(30, 2), torch.ones(30, 2)) == 0
    assert gradient(torch.ones(30, 2), torch.ones(30, 2)).eq(0).all()


def test_no_matrix_of_pairs_is_kept_and_no_value_is_read_off_the_cpu():
    def note(tensor):
        sizes.append(tensor.numel())
        return tensor

    sizes, count = [], 4000
    with torch.device("meta"), torch.autograd.graph.saved_tensors_hooks(note, lambda t: t):
        real, fake = torch.randn(count, 9), torch.randn(count, 9, requires_grad=True)
        loss = debiased_ct_loss(real, fake, fake_weights=torch.ones(count))
    loss.backward()
    assert max(sizes) <= fake.grad.numel() == 9 * count


def trained(data, batch, steps, rate, *arguments):
    widths = [nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)]
    net = nn.Sequential(*widths)
    adam = torch.optim.Adam(net.parameters(), rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, steps)
    for real in data[torch.randint(len(data), (steps, batch))]:
        adam.zero_grad()
        debiased_ct_loss(real, net(torch.randn(batch, 2)), *arguments).backward()
        adam.step()
        schedule.step()
    return net(torch.randn(5000, 2)).detach()


def test_uneven_distant_clusters_keep_their_shares():
    centres = torch.tensor([[-1.0, -1], [1, -1], [-1, 1], [1, 1]])
    shares = torch.tensor([0.5, 0.3, 0.15, 0.05])
    data = centres.repeat_interleave((2000 * shares).round().int(), 0) + 0.05 * torch.randn(2000, 2)
    nearest = torch.cdist(trained(data, 128, 1000, 1e-2), centres).argmin(dim=1)
    torch.testing.assert_close(nearest.bincount() / 5000, shares, atol=0.04, rtol=0)


@pytest.mark.parametrize("navigator", [None, GaussianNavigator(-1.0)], ids=["recipe", "navigator"])
@pytest.mark.parametrize(("rho", "batch"), [(1, 64), (0.75, 64), (0.5, 2)])
def test_no_setting_throws_the_samples_away(navigator, rho, batch):
    ring = torch.tensor(toy_points("8gaussians")).float()
    assert trained(ring, batch, 600, 3e-3, navigator, rho).norm(dim=1).max() < 10


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"temperature": 0}, ValueError, "temperature must be"),
        ({"temperature": []}, ValueError, "temperature must be"),
        ({"debias": 2}, ValueError, "debias must be"),
        ({"temperature": 1, "navigator": GaussianNavigator()}, TypeError, "no navigator"),
        ({"cost": torch.cdist}, TypeError, "navigator is None"),
        ({"fake_weights": [0, 1]}, ValueError, "fake has one point"),
    ],
)
def test_bad_input_is_named(options, error, words):
    with pytest.raises(error, match=words):
        debiased_ct_loss(torch.eye(2), torch.eye(2), **options)
