"""The loss against eqs (10) and (11), written out point by point in float64."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.autograd.functional import hessian

from ctlib import GaussianNavigator, MLPNavigator, ct_costs, ct_loss

NAVIGATORS = {
    "gaussian": lambda d: GaussianNavigator(0.5),
    "mlp": lambda d: MLPNavigator(d, 16),
    "batch_norm": lambda d: MLPNavigator(d, 16, batch_norm=True),
    "own": lambda d: nn.Sequential(nn.Linear(d, 4), nn.Tanh(), nn.Linear(4, 1)),
}


def direct(real, fake, navigator, rho):
    squared = torch.stack([torch.stack([(x - y) ** 2 for y in fake]) for x in real])
    cost, distance = squared.sum(-1), navigator(squared)[..., 0]

    def trip(costs, distances):
        weights = torch.exp(distances.min().detach() - distances)
        return (costs * weights).sum() / weights.sum()

    forward = sum(map(trip, cost, distance)) / len(real)
    backward = sum(map(trip, cost.T, distance.T)) / len(fake)
    return rho * forward + (1 - rho) * backward


def with_gradients(function, real, fake, navigator, rho):
    real, fake = real.detach().requires_grad_(), fake.detach().requires_grad_()
    loss = function(real, fake, navigator, rho)
    return loss, *torch.autograd.grad(loss, [real, fake, *navigator.parameters()])


def assert_agrees(real, fake, navigator, rho=0.3, function=ct_loss):
    exact_navigator = copy.deepcopy(navigator).double()
    expected = with_gradients(direct, real.double(), fake.double(), exact_navigator, rho)
    actual = with_gradients(function, real, fake, navigator, rho)
    assert actual[0].dtype == torch.promote_types(real.dtype, torch.float32)
    for got, want in zip(actual, expected, strict=True):
        # A half-precision gradient is a float32 one, rounded once.
        rounding = 1e-10 if real.dtype == got.dtype == torch.float64 else 1e-4
        tolerance = max(rounding, torch.finfo(got.dtype).eps) * max(want.abs().max().item(), 1)
        torch.testing.assert_close(got.double(), want, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", NAVIGATORS)
@pytest.mark.parametrize("d", [1, 2, 12])
@pytest.mark.parametrize(("n", "m"), [(7, 7), (9, 4), (1, 5), (5, 1), (1, 1)])
def test_values_and_gradients(name, n, m, d):
    assert_agrees(torch.randn(n, d), torch.randn(m, d), NAVIGATORS[name](d))


@pytest.mark.parametrize("name", NAVIGATORS)
@pytest.mark.parametrize("d", [2, 12])
class TestHardInputs:
    def test_identical_points(self, name, d):
        points = torch.randn(6, d)
        assert_agrees(points, points, NAVIGATORS[name](d))
        assert_agrees(torch.ones(3, d), torch.ones(4, d), NAVIGATORS[name](d))

    def test_far_from_the_origin(self, name, d):
        assert_agrees(torch.randn(6, d) + 1e6, torch.randn(5, d) + 1e6, NAVIGATORS[name](d))

    @pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
    @pytest.mark.parametrize("cast_navigator", [False, True])
    def test_other_precisions(self, name, d, dtype, cast_navigator):
        navigator = NAVIGATORS[name](d).to(dtype if cast_navigator else torch.float32)
        assert_agrees(torch.randn(6, d).to(dtype), torch.randn(5, d).to(dtype), navigator)

    @pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
    def test_autocast(self, name, d, dtype):
        def autocast_loss(*arguments):
            with torch.autocast("cpu", dtype):
                return ct_loss(*arguments)

        real, fake = torch.randn(6, d), torch.randn(5, d)
        assert_agrees(real, fake, NAVIGATORS[name](d), function=autocast_loss)


def test_half_inputs_whose_costs_overflow_half():
    real, fake = (300 * torch.randn(6, 2)).half(), (300 * torch.randn(5, 2)).half()
    assert_agrees(real, fake, GaussianNavigator(9.0))


@pytest.mark.parametrize("d", [2, 12])
@pytest.mark.parametrize("phi", [-15, -40, -200])
@pytest.mark.parametrize("copies", [1, 3])
def test_a_sharp_navigator_gives_the_chamfer_distance(phi, d, copies):
    def chamfer(real, fake, navigator, rho):
        cost = (real[:, None] - fake).square().sum(-1)
        untouched = 0 * navigator.log_variance
        return rho * cost.amin(1).mean() + (1 - rho) * cost.amin(0).mean() + untouched

    # Repeated points tie, and amin shares the gradient among them.
    real, fake = torch.randn(5, d).repeat(copies, 1), torch.randn(4, d).repeat(copies, 1)
    arguments = (real, fake, GaussianNavigator(phi), 0.3)
    torch.testing.assert_close(
        with_gradients(ct_loss, *arguments), with_gradients(chamfer, *arguments)
    )


@pytest.mark.parametrize("d", [2, 12])
def test_second_derivatives_at_identical_points(d):
    points, navigator = torch.randn(4, d), GaussianNavigator(2.0)
    exact = copy.deepcopy(navigator).double()
    got = hessian(lambda fake: ct_loss(points, fake, navigator), points)
    want = hessian(lambda fake: direct(points.double(), fake, exact, 0.5), points.double())
    torch.testing.assert_close(got, want.float())


def test_a_sharp_mlp():
    navigator = MLPNavigator(2, 16)
    navigator.layers[-1].weight.data *= 1e7
    assert_agrees(torch.randn(6, 2), torch.randn(5, 2), navigator)


def test_a_half_navigator_keeps_its_running_statistics():
    navigator = MLPNavigator(2, 4, batch_norm=True).half()
    twin = copy.deepcopy(navigator).float()
    real, fake = torch.randn(6, 2), torch.randn(5, 2)
    ct_loss(real, fake, navigator), ct_loss(real, fake, twin)
    assert torch.equal(navigator.layers[1].running_mean, twin.layers[1].running_mean.half())


@given(
    n=st.integers(1, 9),
    m=st.integers(1, 9),
    d=st.integers(1, 10),
    phi=st.floats(-5, 5),
    seed=st.integers(0, 99),
)
def test_symmetries_and_bounds(n, m, d, phi, seed):
    torch.manual_seed(seed)
    real, fake, navigator = torch.randn(n, d), torch.randn(m, d), GaussianNavigator(phi)
    costs = ct_costs(real, fake, navigator)
    torch.testing.assert_close(ct_costs(fake, real, navigator)[::-1], tuple(costs))
    torch.testing.assert_close(ct_costs(real.flip(0), fake.repeat(2, 1), navigator), costs)
    cost = (real[:, None] - fake).square().sum(-1)
    assert cost.amin(1).mean() - 1e-4 <= costs.forward <= cost.mean() + 1e-4
    assert ct_loss(real, fake, navigator, 1) == costs.forward
    assert ct_loss(real, fake, navigator, 0) == costs.backward


GOOD = torch.zeros(3, 2)


@pytest.mark.parametrize(
    ("real", "fake", "rho", "error", "words"),
    [
        (torch.zeros(3), GOOD, 0.5, ValueError, r"real must have shape .*\(3,\)"),
        (GOOD, torch.zeros(3, 1, 1, 2), 0.5, ValueError, "fake must have shape"),
        (GOOD, torch.zeros(3, 1, 2), 0.5, ValueError, "same number of sets.*expand"),
        (GOOD, torch.zeros(3, 1), 0.5, ValueError, "same number of features"),
        (torch.zeros(0, 2), GOOD, 0.5, ValueError, "real is empty"),
        (GOOD, GOOD.long(), 0.5, TypeError, "fake .* not torch.int64"),
        (GOOD.numpy(), GOOD, 0.5, TypeError, "real must be a tensor"),
        (GOOD, GOOD, 1.01, ValueError, "rho"),
        (GOOD, GOOD, -0.1, ValueError, "rho"),
        (GOOD, GOOD, float("nan"), ValueError, "rho"),
        (GOOD, GOOD, "0.5", TypeError, "rho"),
    ],
)
def test_bad_input_is_named(real, fake, rho, error, words):
    with pytest.raises(error, match=words):
        ct_loss(real, fake, GaussianNavigator(), rho)


@pytest.mark.parametrize(
    ("navigator", "words"), [(nn.Identity(), "navigator must map"), (MLPNavigator(3), "dim=3")]
)
def test_a_navigator_of_the_wrong_shape_is_named(navigator, words):
    with pytest.raises(ValueError, match=words):
        ct_loss(GOOD, GOOD, navigator)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("name", NAVIGATORS)
def test_cuda(name):
    assert_agrees(torch.randn(9, 12).cuda(), torch.randn(4, 12).cuda(), NAVIGATORS[name](12).cuda())
