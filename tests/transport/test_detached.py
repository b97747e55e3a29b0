"""Debiased CT with no navigator, against its definition point by point in float64."""

import math
import subprocess
import sys

import pytest
import torch
from core import ring
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from ctlib import GaussianNavigator, debiased_ct_loss
from ctlib.transport.fast import distances


def direct(real, fake, u, w, rho, temperatures=(0.04,), debias=0.45, steps=3, unit=None):
    """The value, and the force on each sample."""
    u, w = u / u.sum(), w / w.sum()
    unit = unit or float(u.detach() @ (real[:, None] - fake).detach().norm(dim=-1) @ w.detach())

    def way(points, mass, partners, weights, itself=False):
        cost, on_points, on_partners = 0, torch.zeros_like(points), torch.zeros_like(partners)
        for temperature in temperatures:
            kernel = torch.exp(-(points[:, None] - partners).norm(dim=-1) / unit / temperature)
            kernel = kernel.detach() * (1 - itself * torch.eye(*kernel.shape))
            scaling = torch.ones_like(weights)
            for _ in range(steps):
                scaling = (1 / (mass / (kernel @ (weights * scaling)) @ kernel)).detach()
            for i, point in enumerate(points):
                others = kernel[i] > 0
                gaps, shares = partners[others] - point, (weights * scaling * kernel[i])[others]
                far = gaps.norm(dim=1) / unit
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


each_tiling = pytest.mark.parametrize("pairs", [distances.TILE_PAIRS, 20])


def gradient(real, fake, **options):
    loss = debiased_ct_loss(real, fake.requires_grad_(), **options)
    return torch.autograd.grad(loss.sum(), fake)[0]


@each_tiling
@pytest.mark.parametrize(("steps", "temperatures"), [(0, (0.04, 0.3)), (1, [0.04]), (None, [0.04])])
@pytest.mark.parametrize("rho", [0, 0.3, 1])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_value_and_the_gradients(monkeypatch, pairs, steps, temperatures, rho, weighted):
    monkeypatch.setattr(distances, "TILE_PAIRS", pairs)
    real, fake = torch.randn(9, 3).double(), torch.randn(7, 3).double().requires_grad_()
    u, w = ((torch.rand(n).double() * weighted + 0.1).requires_grad_() for n in (9, 7))
    weights = {"real_weights": u, "fake_weights": w} if weighted else {}
    value, force = direct(real, fake, u, w, rho, temperatures, steps=3 if steps is None else steps)
    loss = debiased_ct_loss(real, fake, rho=rho, sinkhorn_steps=steps, **weights)
    found = torch.autograd.grad(loss, [fake, *weights.values()])
    torch.testing.assert_close((loss, found[0]), (value, force))
    if weighted:
        torch.testing.assert_close(found[1:], torch.autograd.grad(value, [u, w]))


@pytest.mark.parametrize("rho", [0, 1])
def test_many_sinkhorn_steps_give_optimal_transport(rho):
    real, fake = torch.randn(2, 12, 1).double()
    sorted_trips = (real.sort(dim=0).values - (fake + 1).sort(dim=0).values).abs().mean()
    due = sorted_trips / (real - (fake + 1).T).abs().mean()
    options = {"rho": rho, "temperature": 0.01, "debias": 0}
    plain, balanced = (
        debiased_ct_loss(real, fake + 1, sinkhorn_steps=n, **options) for n in (0, 999)
    )
    assert abs(balanced / due - 1) < 0.01 and plain < 0.8 * due


@each_tiling
@pytest.mark.parametrize("weighted", [False, True])
def test_labels_add_the_loss_within_each_class_that_both_batches_hold(monkeypatch, pairs, weighted):
    monkeypatch.setattr(distances, "TILE_PAIRS", pairs)
    a = torch.tensor([7, -3, 7, 7, -3, 900, 7, 5, 5, 2, -3, 2])  # 900, 5, 2 and 4 do not count
    b = torch.tensor([-3, 7, -3, 7, -3, -3, 5, 4, 4, 900, 900])
    real, fake = torch.randn(12, 3).double(), torch.randn(11, 3).double()
    u, w = (torch.rand(n).double() * weighted + 0.1 for n in (12, 11))
    unit = float(u @ torch.cdist(real, fake) @ w / u.sum() / w.sum())
    value, force = (part / 2 for part in direct(real, fake, u, w, 0.3))
    for label in (7, -3):
        i, j, share = a == label, b == label, u[a == label].sum() / u[(a == 7) | (a == -3)].sum()
        own = direct(real[i], fake[j], u[i], w[j], 0.3, unit=unit)
        value += share * own[0] / 2
        force[j] += share * own[1] / 2
    options = {"rho": 0.3, "real_labels": a, "fake_labels": b.tolist()}
    options |= {"real_weights": u, "fake_weights": w} if weighted else {}
    found = debiased_ct_loss(real, fake, **options), gradient(real, fake, **options)
    torch.testing.assert_close(found, (value, force))


def test_one_class_changes_nothing_and_labels_with_no_pairs_add_nothing():
    (real, fake), same, each = torch.randn(2, 3, 9, 2), [0] * 9, range(9)
    plain = debiased_ct_loss(real, fake), gradient(real, fake)
    for labels, share in ((same, 1), (each, 0.5)):
        options = {"real_labels": labels, "fake_labels": labels}
        found = debiased_ct_loss(real, fake, **options), gradient(real, fake, **options)
        torch.testing.assert_close(found, tuple(share * part for part in plain))


@each_tiling
@pytest.mark.parametrize("count", [5, 30])
def test_second_derivatives_hold_the_plans_still(monkeypatch, pairs, count):
    monkeypatch.setattr(distances, "TILE_PAIRS", pairs)
    real, fake = torch.randn(count, 2).double(), torch.randn(count, 2).double().requires_grad_()
    ones, along = torch.ones(count).double(), torch.randn(count, 2).double()

    def curvature(loss):
        (slope,) = torch.autograd.grad(loss, fake, create_graph=True)
        return torch.autograd.grad((slope * along).sum(), fake)

    due = curvature(direct(real, fake, ones, ones, 0.5)[0])
    torch.testing.assert_close(curvature(debiased_ct_loss(real, fake)), due)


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
@pytest.mark.parametrize(("steps", "left"), [(0, 0.1), (3, 0.15)])
def test_at_every_rho_perfect_samples_are_neither_shrunk_nor_spread(rho, steps, left):
    real, fake = torch.randn(2, 400, 64, 2, dtype=torch.float64)
    slopes = (gradient(real, fake, rho=rho, debias=d, sinkhorn_steps=steps) for d in (0, 0.5))
    plain, debiased = ((slope * fake).sum() for slope in slopes)
    assert abs(debiased) < left * plain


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


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in kB")
def test_the_process_does_not_grow_with_the_pairs():
    code = """
import resource, torch, ctlib
for count in (2000, 10_000):
    fake = torch.randn(count, 2, requires_grad=True)
    ctlib.debiased_ct_loss(torch.randn(count, 2), fake, sinkhorn_steps=1).backward()
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    small, large = map(int, subprocess.check_output([sys.executable, "-c", code]).split())
    assert large - small < 100_000  # one matrix of the pairs takes 400,000


def trained(data, batch, steps, rate, *arguments, **options):
    widths = [nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)]
    net = nn.Sequential(*widths)
    adam = torch.optim.Adam(net.parameters(), rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, steps)
    for real in data[torch.randint(len(data), (steps, batch))]:
        adam.zero_grad()
        debiased_ct_loss(real, net(torch.randn(batch, 2)), *arguments, **options).backward()
        adam.step()
        schedule.step()
    return net(torch.randn(5000, 2)).detach()


def test_uneven_distant_clusters_keep_their_shares():
    centres = torch.tensor([[-1.0, -1], [1, -1], [-1, 1], [1, 1]])
    shares = torch.tensor([0.5, 0.3, 0.15, 0.05])
    data = centres.repeat_interleave((2000 * shares).round().int(), 0) + 0.05 * torch.randn(2000, 2)
    nearest = torch.cdist(trained(data, 128, 1000, 1e-2), centres).argmin(dim=1)
    torch.testing.assert_close(nearest.bincount() / 5000, shares, atol=0.04, rtol=0)


CORNERS = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])
ANSWERS = CORNERS.repeat_interleave(torch.tensor([700, 100, 100, 100]), 0)


@pytest.mark.parametrize("noise", [0, 1e-3], ids=["exact twins", "near twins"])
def test_repeated_points_keep_their_shares(noise):
    data = 3 * (ANSWERS + noise * torch.randn(1000, 2))
    nearest = torch.cdist(trained(data, 128, 1000, 1e-2), 3 * CORNERS).argmin(dim=1)
    shares = nearest.bincount(minlength=4) / 5000
    torch.testing.assert_close(shares, torch.tensor([0.7, 0.1, 0.1, 0.1]), atol=0.04, rtol=0)


@pytest.mark.parametrize("navigator", [None, GaussianNavigator(-3.0)], ids=["recipe", "navigator"])
def test_samples_push_each_other_apart_beside_repeated_points(navigator):
    real, fake = CORNERS.repeat(8, 1), torch.rand(32, 2)
    plain, debiased = (gradient(real, fake, navigator=navigator, debias=d) for d in (0, 0.5))
    assert (debiased - plain).norm() > 0.1 * plain.norm()


def test_a_generator_learns_which_class_is_where():
    net = nn.Sequential(nn.Linear(6, 64), nn.ReLU(), nn.Linear(64, 2))
    adam, labels = torch.optim.Adam(net.parameters(), 5e-3), torch.arange(64) % 4
    for _ in range(400):
        fake = net(torch.cat([torch.randn(64, 2), torch.eye(4)[labels]], dim=1))
        real = CORNERS[labels] + 0.1 * torch.randn(64, 2)
        adam.zero_grad()
        debiased_ct_loss(real, fake, real_labels=labels, fake_labels=labels).backward()
        adam.step()
    gaps = fake.detach() - CORNERS[labels]
    assert gaps.norm(dim=1).max() < 0.5 and gaps.std() == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize(
    "options",
    [{}, {"sinkhorn_steps": 0}, {"debias": 1}, {"navigator": GaussianNavigator(-1.0)}],
    ids=["recipe", "unbalanced", "overdone", "navigator"],
)
@pytest.mark.parametrize(("rho", "batch"), [(1, 64), (0.75, 64), (0.5, 2)])
@pytest.mark.parametrize("data", [ring(), 3 * ANSWERS])
def test_no_setting_throws_the_samples_away(options, rho, batch, data):
    samples = trained(data, batch, 400, 3e-3, rho=rho, **options)
    # Two samples are a noisy measure of spread. With nothing to stop them, they reach 30 times.
    reach = 15 if batch == 2 and "debias" in options else 5
    assert samples.norm(dim=1).max() < reach * data.norm(dim=1).max()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"temperature": 0}, ValueError, "temperature must be"),
        ({"temperature": []}, ValueError, "temperature must be"),
        ({"sinkhorn_steps": -1}, ValueError, "sinkhorn_steps must be"),
        ({"sinkhorn_steps": 1.5}, ValueError, "sinkhorn_steps must be"),
        ({"real_labels": [0, 1]}, TypeError, "fake_labels is missing"),
        ({"real_labels": [0, 1], "fake_labels": [0]}, ValueError, "fake_labels must be 2 integers"),
        ({"real_labels": [0.5, 1], "fake_labels": [0, 1]}, ValueError, "real_labels must be"),
        ({"real_labels": [0, 1], "fake_labels": [0, 1], "cost": torch.cdist}, TypeError, "no nav"),
        ({"debias": 2}, ValueError, "debias must be"),
        ({"temperature": 1, "navigator": GaussianNavigator()}, TypeError, "no navigator"),
        ({"cost": torch.cdist}, TypeError, "navigator is None"),
        ({"fake_weights": [0, 1]}, ValueError, "fake has one point"),
    ],
)
def test_bad_input_is_named(options, error, words):
    with pytest.raises(error, match=words):
        debiased_ct_loss(torch.eye(2), torch.eye(2), **options)


def test_with_a_temperature_a_cost_takes_the_distances_place():
    real, fake = (3 + torch.randn(2, 12, 2, dtype=torch.double)).requires_grad_()
    own = debiased_ct_loss(real, fake, temperature=0.1, cost=lambda a, b: torch.cdist(a**2, b**2))
    due = debiased_ct_loss(real**2, fake**2, temperature=0.1)
    torch.testing.assert_close(*((x, *torch.autograd.grad(x, fake)) for x in (own, due)))
