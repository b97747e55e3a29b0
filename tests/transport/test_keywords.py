"""Weights, costs of one's own, the plans and the feature head."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.parametrizations import spectral_norm

from ctlib import FeatureHead, GaussianNavigator, MLPNavigator, ct_costs, ct_loss, ct_plans

COUNTS = st.lists(st.integers(0, 3), min_size=1, max_size=8).filter(any)


@given(u=COUNTS, w=COUNTS, phi=st.sampled_from([None, 1.0, -3.0, -50.0]), seed=st.integers(0, 99))
def test_integer_weights_equal_repeated_points(u, w, phi, seed):
    torch.manual_seed(seed)
    real, fake = torch.randn(len(u), 2), torch.randn(len(w), 2, requires_grad=True)
    navigator = MLPNavigator(2, 8) if phi is None else GaussianNavigator(phi)
    u, w = torch.tensor(u), torch.tensor(w)
    weighted = ct_loss(real, fake, navigator, 0.3, real_weights=u, fake_weights=w)
    repeated = ct_loss(real.repeat_interleave(u, 0), fake.repeat_interleave(w, 0), navigator, 0.3)
    inputs = [fake, *navigator.parameters()]
    got, want = ((loss, *torch.autograd.grad(loss, inputs)) for loss in (weighted, repeated))
    torch.testing.assert_close(got, want, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("points", [6, 600])
@pytest.mark.parametrize("phi", [0.0, -10.0, -60.0])
def test_zero_weights_on_the_nearest_partners_stay_finite(points, phi):
    real, navigator = torch.randn(points, 2), GaussianNavigator(phi)
    fake = torch.cat([real, real[:3] + 10]).requires_grad_()
    weights = torch.tensor([0.0] * points + [1.0] * 3, requires_grad=True)
    loss = ct_loss(real, fake, navigator, fake_weights=weights)
    torch.testing.assert_close(loss, ct_loss(real, fake[points:], navigator))
    loss.backward()
    assert all(t.grad.isfinite().all() for t in (fake, weights, navigator.log_variance))
    assert not fake.grad[:points].any() and not weights.grad[:points].any()


def test_descent_on_the_weights_finds_the_occupied_place():
    real, fake = torch.zeros(5, 1), torch.tensor([[0.0], [2.0]])
    logits = torch.zeros(2, requires_grad=True)
    for _ in range(50):
        loss = ct_loss(real, fake, GaussianNavigator(), fake_weights=logits.softmax(0))
        logits.data -= torch.autograd.grad(loss, logits)[0]
    assert logits.softmax(0)[0] > 0.98


@pytest.mark.parametrize(
    "weights",
    [
        [1, 0, 1],
        np.array([2.0, 0, 2]),
        torch.tensor([True, False, True]),
        torch.tensor([6e4, 0, 6e4]).half(),
        torch.tensor([3e38, 0, 3e38]),
        torch.tensor([1e-300, 0, 1e-300], dtype=torch.float64),
    ],
)
def test_weights_of_any_type_and_scale(weights):
    real, fake, navigator = torch.randn(3, 2), torch.randn(4, 2), GaussianNavigator()
    costs = ct_costs(real, fake, navigator, real_weights=weights)
    torch.testing.assert_close(costs, ct_costs(real[::2], fake, navigator))


def test_the_plans_are_bayes_rule_and_give_the_costs():
    real, fake, u, w = torch.randn(5, 3), torch.randn(4, 3), torch.rand(5), torch.rand(4)
    extras = {"real_weights": u, "fake_weights": w, "cost": lambda x, y: torch.cdist(x, y, p=1)}
    plans = ct_plans(real, fake, GaussianNavigator(), **extras)
    joint = u[:, None] * w * torch.exp(-torch.cdist(real, fake).square() / 2)
    torch.testing.assert_close(plans.forward, joint / joint.sum(1, keepdim=True))
    torch.testing.assert_close(plans.backward, joint / joint.sum(0))
    cost = (real[:, None] - fake).abs().sum(-1)
    expected = (
        u @ (cost * plans.forward).sum(1) / u.sum(),
        (cost * plans.backward).sum(0) @ w / w.sum(),
    )
    torch.testing.assert_close(tuple(ct_costs(real, fake, GaussianNavigator(), **extras)), expected)


@pytest.mark.parametrize("d", [2, 5])
def test_large_plans_are_differentiable(d):
    real, fake = torch.randn(110, d).double(), torch.randn(90, d).double().requires_grad_()
    navigator, probe = MLPNavigator(d).double(), torch.randn(110, 90)
    expected = torch.softmax(-navigator((real[:, None] - fake).square())[..., 0], dim=0)
    got, want = (
        (plan, torch.autograd.grad((plan * probe).sum(), fake))
        for plan in (ct_plans(real, fake, navigator).backward, expected)
    )
    torch.testing.assert_close(got, want)


@pytest.mark.parametrize("points", [5, 600])
def test_a_cost_function_keeps_its_own_gradients(points):
    real, fake, navigator = torch.randn(points, 2), torch.randn(points, 2), GaussianNavigator()
    scale = torch.tensor(3.0, requires_grad=True)
    loss = ct_loss(real, fake, navigator, cost=lambda x, y: scale * torch.cdist(x, y).square())
    loss.backward()
    torch.testing.assert_close(scale.grad, ct_loss(real, fake, navigator))


@pytest.mark.parametrize(
    ("extras", "error", "words"),
    [
        ({"real_weights": torch.ones(4)}, ValueError, r"real_weights must have shape \(3,\)"),
        ({"fake_weights": torch.ones(4, 1)}, ValueError, "fake_weights must have shape"),
        ({"real_weights": [1, -1, 1]}, ValueError, "not negative .* from -1 to 1"),
        ({"real_weights": [0, 0, 0]}, ValueError, "not all zero"),
        ({"real_weights": [1, float("nan"), 1]}, ValueError, "finite"),
        ({"real_weights": [1, float("inf"), 1]}, ValueError, "finite"),
        ({"cost": torch.ones(4, 3)}, ValueError, r"cost must have shape \(3, 4\)"),
        ({"cost": lambda x, y: x.sum(1)}, ValueError, "cost must have shape"),
        ({"cost": "cosine"}, TypeError, "torch.cdist"),
    ],
)
def test_bad_keywords_are_named(extras, error, words):
    with pytest.raises(error, match=words):
        ct_loss(torch.zeros(3, 2), torch.zeros(4, 2), GaussianNavigator(), **extras)


@pytest.mark.parametrize("wrap", [lambda head: head, spectral_norm])
@pytest.mark.parametrize("mixed", [False, True])
def test_the_head_gives_unit_vectors_and_a_gradient(wrap, mixed):
    hidden = (100 * torch.randn(6, 3, 2, 2)).requires_grad_()
    with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
        features = wrap(FeatureHead(12, 5))(hidden)
    torch.testing.assert_close(features.norm(dim=1), torch.ones(6))
    ct_loss(features[:3], features[3:], GaussianNavigator()).backward()
    assert hidden.grad.abs().min() > 0


def test_the_head_refuses_a_width_of_one_and_a_wrong_input():
    with pytest.raises(ValueError, match=r"\+1 or -1 and passes no gradient"):
        FeatureHead(8, 1)
    with pytest.raises(ValueError, match=r"8 numbers per sample.*\(2, 3, 4\)"):
        FeatureHead(8)(torch.zeros(2, 3, 4))
