"""Debiased CT against its definition, written out point by point in float64."""

import copy
import math

import pytest
import torch
from test_routes import NAVIGATORS, declared, evaluate, listed, own, partly_sharp_mlp, route
from torch import nn
from torch.autograd.functional import hessian, jacobian
from torch.nn.utils.parametrizations import spectral_norm

from ctlib import GaussianNavigator, MLPNavigator, analytic, ct_loss, debiased_ct_loss
from ctlib.transport import limits

__all__ = ["listed", "route"]  # fixtures

every_navigator = pytest.mark.parametrize("name", NAVIGATORS)
every_route = pytest.mark.usefixtures("route")


def direct(real, fake, navigator, rho, real_weights=None, fake_weights=None, cost=None):
    def one_way(costs, distances, own_weights, weights, itself):
        total = 0
        for i, weight in enumerate(own_weights):
            others = torch.arange(len(weights)) != (i if itself else -1)
            far = distances[i, others]
            shares = weights[others] * torch.exp(far.min().detach() - far)
            total = total + weight * (shares @ costs[i, others]) / shares.sum()
        return total / own_weights.sum()

    def ct(x, u, y, w, navigator, itself):
        squared = (x[:, None] - y) ** 2
        c, d = squared.sum(-1) if cost is None else cost(x, y), navigator(squared)[..., 0]
        return rho * one_way(c, d, u, w, itself) + (1 - rho) * one_way(c.T, d.T, w, u, itself)

    x = real, torch.ones_like(real[:, 0]) if real_weights is None else real_weights
    y = fake, torch.ones_like(fake[:, 0]) if fake_weights is None else fake_weights
    x, y = ((points, mass * (mass != 0)) for points, mass in (x, y))  # 0 passes no gradient
    fixed = [copy.deepcopy(navigator).requires_grad_(False) for _ in range(2)]
    within = ct(*x, *x, fixed[0], True) + ct(*y, *y, fixed[1], True)
    return ct(*x, *y, navigator, False) - within / 2


def assert_agrees(real, fake, navigator, ours=debiased_ct_loss, cost=None, error=1e-4, **weights):
    def results(function, dtype):
        return evaluate(
            lambda **k: function(**k, cost=cost), real, fake, navigator, dtype, **weights
        )

    expected, error = (
        results(direct, torch.float64),
        1e-10 if real.dtype == torch.float64 else error,
    )
    for got, want in zip(results(ours, None), expected, strict=True):
        scale = max(want.abs().max().item(), 1)
        torch.testing.assert_close(got.to(want), want, rtol=0, atol=error * scale)


def uphill(x, y):
    """A cost that is not symmetric."""
    return (x[:, None] - y).exp().sum(-1)


@every_route
@every_navigator
@pytest.mark.parametrize(("n", "m", "d"), [(17, 11, 2), (9, 14, 12), (2, 2, 1)])
def test_values_and_gradients(name, n, m, d):
    real, fake, navigator = torch.randn(n, d), torch.randn(m, d), NAVIGATORS[name](d)
    assert_agrees(real, fake, navigator)
    assert_agrees(real.double(), fake.double(), navigator.double())


@every_route
@every_navigator
@pytest.mark.parametrize("cost", [None, uphill])
def test_weights_and_a_cost(name, cost):
    u, w = torch.rand(13) * 5, torch.rand(9)
    u[:6] = w[-2:] = 0
    arguments = (torch.randn(13, 2), torch.randn(9, 2), NAVIGATORS[name](2))
    assert_agrees(*arguments, cost=cost, real_weights=u, fake_weights=w)


@pytest.mark.parametrize("d", [2, 5])
def test_a_sharp_navigator_lists_the_pairs_between_the_batches(listed, d):
    real, fake = 3 * torch.randn(90, d).double(), 3 * torch.randn(80, d).double()
    assert_agrees(real, fake, partly_sharp_mlp(d).double())
    assert len(listed) == 1


@every_route
@pytest.mark.parametrize(
    "make",
    [
        lambda: own(2),
        lambda: MLPNavigator(2, 8, batch_norm=True),
        lambda: declared(nn.Sequential(spectral_norm(nn.Linear(2, 9)), nn.Tanh(), nn.Linear(9, 1))),
    ],
)
def test_other_navigators_and_their_buffers_take_one_step(make):
    assert_agrees(torch.randn(9, 2), torch.randn(7, 2), make())


@pytest.mark.parametrize(
    "call",
    [
        lambda x, y, network, rho: debiased_ct_loss(x, y, lambda s: network(s), rho),
        lambda x, y, network, rho: debiased_ct_loss(
            x, y, None, rho, distance=lambda a, b: network((a[:, None] - b) ** 2)[..., 0]
        ),
    ],
    ids=["navigator", "distance"],
)
def test_what_a_function_holds_learns_as_a_navigator_does(call):
    def ours(real, fake, navigator, rho, cost):
        return call(real, fake, navigator, rho)

    real, fake, network = torch.randn(9, 2).double(), torch.randn(4, 2).double(), own(2).double()
    assert_agrees(real, fake, network, ours)
    losses = [lambda y, f=f: f(real, y, network, 0.3) for f in (call, direct)]
    torch.testing.assert_close(*(hessian(loss, fake) for loss in losses))
    torch.testing.assert_close(torch.func.grad(losses[0])(fake), jacobian(losses[1], fake))


@every_navigator
def test_the_navigator_learns_from_ct_alone(name):
    arguments = (torch.randn(9, 2), torch.randn(7, 2), NAVIGATORS[name](2))
    plain, debiased = (evaluate(loss, *arguments) for loss in (ct_loss, debiased_ct_loss))
    torch.testing.assert_close(debiased[3:], plain[3:])
    assert not debiased[2].allclose(plain[2])


@every_route
@every_navigator
def test_second_derivatives(name):
    real, fake, navigator = torch.randn(7, 2), torch.randn(5, 2), NAVIGATORS[name](2).double()
    got, want = (
        hessian(lambda y, f=f: f(real.double(), y, navigator, 0.3), fake.double())
        for f in (debiased_ct_loss, direct)
    )
    torch.testing.assert_close(got, want)


def test_second_derivatives_of_wide_points_in_float32():
    real, fake, navigator = torch.randn(5, 9), torch.randn(3, 9), GaussianNavigator(2.0)
    losses = [lambda y, f=f: f(real, y, navigator, 0.3) for f in (debiased_ct_loss, direct)]
    torch.testing.assert_close(*(hessian(loss, fake, vectorize=True) for loss in losses))


@every_navigator
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_and_autocast_are_computed_in_float32(name, dtype):
    real, fake, navigator = torch.randn(9, 9), torch.randn(7, 9), NAVIGATORS[name](9).to(dtype)
    with torch.autocast("cpu", dtype):
        got = debiased_ct_loss(real.to(dtype), fake.to(dtype), navigator, 0.3)
    want = direct(real.to(dtype).double(), fake.to(dtype).double(), navigator.double(), 0.3)
    torch.testing.assert_close(got, want.float())


@every_navigator
def test_it_compiles_to_one_graph(name):
    navigator, real, fake = NAVIGATORS[name](2), torch.randn(9, 2), torch.randn(7, 2)
    options = {"fullgraph": True, "backend": "eager"}
    compiled = torch.compile(lambda y: debiased_ct_loss(real, y, navigator), **options)
    torch.testing.assert_close(compiled(fake), direct(real, fake, navigator, 0.5))


@every_navigator
def test_no_matrix_of_pairs_is_kept_and_no_value_is_read_off_the_cpu(name, monkeypatch):
    def note(tensor):
        sizes.append(tensor.numel())
        return tensor

    monkeypatch.setattr(limits, "ACCELERATOR", limits.Limits(2**24, 2**12, 2**20, 2**20, 2**20))
    sizes, count = [], 3000
    with torch.device("meta"), torch.autograd.graph.saved_tensors_hooks(note, lambda t: t):
        real, fake = torch.randn(count, 9), torch.randn(count, 9, requires_grad=True)
        loss = debiased_ct_loss(real, fake, NAVIGATORS[name](9), fake_weights=torch.ones(count))
    loss.backward()
    assert max(sizes) == fake.grad.numel() == 9 * count


@pytest.mark.parametrize(("theta", "phi", "rho"), [(0, 0, 0.5), (-1.5, 0.7, 0.5), (1, 0, 0.9)])
def test_large_batches_match_the_closed_form(theta, phi, rho):
    def draw():
        # One point from each quantile: the same distribution, with far less noise.
        real, fake = torch.special.ndtri((torch.arange(800) + torch.rand(2, 800)) / 800)[..., None]
        return debiased_ct_loss(real, fake * math.exp(theta / 2), GaussianNavigator(phi), rho)

    found = torch.stack([draw() for _ in range(10)]).mean().item()
    assert found == pytest.approx(analytic.normal_debiased(theta, phi, rho), abs=0.01)


TWO = torch.eye(2)


@pytest.mark.parametrize(
    ("real", "fake", "options", "error", "words"),
    [
        (TWO[:1], TWO, {}, ValueError, "real has one point.*two or more"),
        (TWO, TWO[:1], {}, ValueError, "fake has one point"),
        (TWO, TWO, {"fake_weights": [0, 1]}, ValueError, "fake has one point of positive weight"),
        (TWO, TWO, {"cost": TWO}, TypeError, "cost must be a function"),
        (TWO, TWO, {"distance": TWO}, TypeError, "distance must be a function"),
        (TWO, TWO, {"rho": 2}, ValueError, "rho"),
    ],
)
def test_bad_input_is_named(real, fake, options, error, words):
    with pytest.raises(error, match=words):
        debiased_ct_loss(real, fake, GaussianNavigator(), **options)
