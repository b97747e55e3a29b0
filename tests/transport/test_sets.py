"""Batches of sets against a loop over the sets; and what may take a module's place as navigator."""

import pytest
import torch
from test_routes import NAVIGATORS, assert_agrees, evaluate, formula, own, route
from torch.autograd.functional import hessian

from ctlib import GaussianNavigator, ct_costs, ct_loss, ct_plans, debiased_ct_loss

__all__ = ["route"]  # a fixture

every_navigator = pytest.mark.parametrize("name", NAVIGATORS)
SCALES = torch.tensor([1e-9, 1.0, -2.0])  # so that one set's gradient cannot pass for another's


@pytest.mark.usefixtures("route")
@every_navigator
@pytest.mark.parametrize("d", [2, 12])
@pytest.mark.parametrize(("loss", "each"), [(ct_loss, formula), (debiased_ct_loss,) * 2])
def test_sets_give_what_a_loop_gives(name, d, loss, each):
    def looped(navigator, rho, **sets):
        one = (
            each(navigator=navigator, rho=rho, **{k: v[b] for k, v in sets.items()})
            for b in range(3)
        )
        return torch.stack(list(one)) @ SCALES.double()

    def together(**arguments):
        return loss(**arguments) @ SCALES.double()

    arguments = (torch.randn(3, 7, d), torch.randn(3, 5, d), NAVIGATORS[name](d), torch.float64)
    for extras in ({}, {"real_weights": torch.rand(3, 7), "fake_weights": torch.rand(3, 5)}):
        got, want = (evaluate(f, *arguments, **extras) for f in (together, looped))
        torch.testing.assert_close(got, want)
        torch.testing.assert_close(got[2][0] * 1e9, want[2][0] * 1e9)


@every_navigator
@pytest.mark.parametrize("d", [2, 12])
@pytest.mark.parametrize("loss", [ct_loss, debiased_ct_loss])
@pytest.mark.parametrize("padding", [0.0, 1e30, torch.nan])
def test_a_mask_leaves_the_padding_out(name, d, loss, padding):
    sizes, navigator = torch.tensor([6, 2, 4]), NAVIGATORS[name](d)
    mask, real = torch.arange(6) < sizes[:, None], torch.randn(3, 5, d)
    fake = torch.randn(3, 6, d).masked_fill(~mask[..., None], padding).requires_grad_()
    got = loss(real, fake, navigator, fake_weights=mask)
    want = torch.stack(
        [loss(x, y[:n], navigator) for x, y, n in zip(real, fake, sizes, strict=True)]
    )
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(*(torch.autograd.grad(v.sum(), fake) for v in (got, want)))


@pytest.mark.parametrize(
    "options", [{"navigator": own(3)}, {"navigator": None, "distance": torch.cdist}]
)
def test_plans_and_costs_of_sets(options):
    real, fake, weights = torch.randn(2, 5, 3), torch.randn(2, 4, 3), torch.rand(2, 4)
    for function in (ct_plans, ct_costs):
        got = function(real, fake, fake_weights=weights, cost=torch.cdist, **options)
        want = function(real[1], fake[1], fake_weights=weights[1], cost=torch.cdist, **options)
        torch.testing.assert_close([part[1] for part in got], list(want))


@pytest.mark.usefixtures("route")
def test_second_derivatives_of_sets():
    real, fake = torch.randn(2, 5, 3).double(), torch.randn(2, 4, 3).double()
    navigator = NAVIGATORS["mlp"](3).double()
    got = hessian(lambda y: ct_loss(real, y, navigator, 0.3)[1], fake)
    torch.testing.assert_close(got, hessian(lambda y: formula(real[1], y[1], navigator), fake))


def of_pairs(network):
    return lambda real, fake: network((real[:, None] - fake) ** 2)[..., 0]


@pytest.mark.parametrize("d", [2, 12])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "instead",
    [
        lambda network, *_: {"navigator": lambda squared: network(squared)},
        lambda network, *_: {"navigator": None, "distance": of_pairs(network)},
        lambda network, *batches: {"navigator": None, "distance": of_pairs(network)(*batches)},
    ],
    ids=["function", "distance function", "distance matrix"],
)
def test_what_takes_a_modules_place_gives_the_same_gradients(instead, d, dtype):
    def loss(real, fake, navigator, **others):
        return ct_loss(real, fake, **instead(navigator, real, fake), **others)

    arguments = (torch.randn(7, d, dtype=dtype), torch.randn(5, d, dtype=dtype), own(d).to(dtype))
    assert_agrees(*arguments, loss)
    extras = {"fake_weights": torch.rand(5, dtype=dtype), "cost": torch.rand(7, 5, dtype=dtype)}
    assert_agrees(*arguments, loss, **extras)


@pytest.mark.parametrize("weights", [None, [1, 1]])
def test_an_infinite_distance_forbids_a_trip(weights):
    real, fake = torch.tensor([[0.0], [1.0]]), torch.tensor([[0.0], [3.0]], requires_grad=True)
    distance = torch.tensor([[torch.inf, 0], [0, torch.inf]])
    loss = ct_loss(real, fake, None, distance=distance, fake_weights=weights)
    loss.backward()
    assert (loss.item(), fake.grad.tolist()) == ((9 + 1) / 2, [[-1], [3]])


POINTS, SETS, GAUSSIAN = torch.zeros(3, 2), torch.zeros(2, 3, 2), GaussianNavigator()


@pytest.mark.parametrize(
    ("points", "navigator", "options", "error", "words"),
    [
        (POINTS, None, {}, TypeError, "navigator is None"),
        (POINTS, GAUSSIAN, {"distance": torch.cdist}, TypeError, "pass None as the navigator"),
        (POINTS, torch.eye(3), {}, TypeError, "goes in distance="),
        (POINTS, GaussianNavigator, {}, TypeError, r"make one with GaussianNavigator\("),
        (POINTS, lambda squared: squared.sum(-1), {}, ValueError, "keepdim=True"),
        (POINTS, lambda _: 1.0, {}, ValueError, "returned float"),
        (POINTS, None, {"distance": POINTS}, ValueError, r"distance must have shape \(3, 3\)"),
        (SETS, None, {"distance": torch.eye(3)}, ValueError, r"shape \(2, 3, 3\)"),
        (SETS, GAUSSIAN, {"real_weights": [1, 1, 1]}, ValueError, r"shape \(2, 3\)"),
        (SETS, GAUSSIAN, {"real_weights": [[1, 1, 1], [0, 0, 0]]}, ValueError, "in set 1"),
        (SETS, GAUSSIAN, {"group": object()}, ValueError, "whole sets and no group"),
        (torch.zeros(10, 10**6, 1), GAUSSIAN, {}, ValueError, "10 x 1,000,000 x .* loop over"),
    ],
)
def test_bad_input_is_named(points, navigator, options, error, words):
    with pytest.raises(error, match=words):
        ct_loss(points, points, navigator, **options)
