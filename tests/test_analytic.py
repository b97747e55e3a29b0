"""Appendix C against sampling."""

import math

import numpy as np
import pytest
import torch

from ctlib import GaussianNavigator, analytic, ct_costs

SETTINGS = [(0.0, 0.0), (1.0, -1.0), (-1.5, 0.7)]


@pytest.mark.parametrize(("theta", "phi"), SETTINGS)
def test_costs_match_large_batches(theta, phi):
    def draw(n, m):
        real, fake = torch.randn(n, 1), torch.randn(m, 1) * math.exp(theta / 2)
        return ct_costs(real, fake, GaussianNavigator(phi))

    # The bias comes from the side that a navigator chooses among, so that side is the large one.
    forward = np.mean([draw(100, 20_000).forward.item() for _ in range(50)])
    backward = np.mean([draw(20_000, 100).backward.item() for _ in range(50)])
    assert analytic.normal_costs(theta, phi) == pytest.approx((forward, backward), rel=0.025)


@pytest.mark.parametrize(("theta", "phi"), SETTINGS)
def test_conditionals_match_rejection_sampling(theta, phi):
    rng, start = np.random.default_rng(0), 1.2
    for log_variance, exact in [
        (theta, analytic.forward_conditional(start, theta, phi)),
        (0.0, analytic.backward_conditional(start, phi)),
    ]:
        prior = rng.normal(0, math.exp(log_variance / 2), 1_000_000)
        kept = prior[rng.random(len(prior)) < np.exp(-((prior - start) ** 2) / (2 * math.exp(phi)))]
        assert tuple(exact) == pytest.approx((kept.mean(), kept.var()), abs=0.005)


def test_tensors_broadcast_and_differentiate():
    theta = torch.randn(3, 1, dtype=torch.float64, requires_grad=True)
    phi = torch.randn(4, dtype=torch.float64, requires_grad=True)
    assert analytic.normal_costs(theta, phi).backward.shape == (3, 4)
    assert torch.autograd.gradcheck(analytic.normal_costs, (theta, phi))
    assert analytic.normal_costs(torch.tensor(0), 0.0).forward == 0.75
    assert type(analytic.normal_costs(1, 2).forward) is float


def test_limits_do_not_overflow():
    assert analytic.normal_costs(0.0, 1000.0) == pytest.approx((2, 2))
    assert analytic.normal_costs(0.0, -1000.0) == (0, 0)


def test_the_debiased_loss_is_least_at_the_data_where_ct_is_not():
    theta, phi = torch.linspace(-3, 3, 61).double(), torch.linspace(-4, 4, 9).double()[:, None]
    least = analytic.normal_debiased(theta, phi).min(dim=1)
    assert (least.indices == 30).all() and least.values.abs().max() < 1e-12
    assert theta[sum(analytic.normal_costs(theta, 0.0)).argmin()] < -0.5
    assert torch.autograd.gradcheck(
        analytic.normal_debiased, (theta[:3].requires_grad_(), 0.5, 0.2)
    )
    with pytest.raises(ValueError, match="rho"):
        analytic.normal_debiased(0.0, 0.0, rho=2)
