"""Points of weight 0 and forbidden trips, against the same call without them."""

import pytest
import torch
from test_routes import NAVIGATORS, declared, own, route

from ctlib import MLPNavigator, ct_loss, ct_plans, debiased_ct_loss

__all__ = ["route"]  # a fixture

EVERY = NAVIGATORS | {"own": own, "batch norm": lambda d: MLPNavigator(d, 16, batch_norm=True)}
JUNK = pytest.mark.parametrize("junk", [1e9, torch.nan, torch.inf])


def check(loss, junk, d, learns, sets=(), parameters=()):
    """Of 12 and 10 points, the first 3 and 4 are left out."""
    full = [torch.randn(*sets, n, d) for n in (12, 10)] + [torch.rand(*sets, n) for n in (12, 10)]
    axes, cuts = (-2, -2, -1, -1), (3, 4, 3, 4)
    for tensor, axis, cut, value in zip(full, axes, cuts, (junk, junk, 0, 0), strict=True):
        tensor.narrow(axis, 0, cut).fill_(value)
        tensor.requires_grad_(learns or axis == -2)
    kept = [t.narrow(a, c, t.shape[a] - c) for t, a, c in zip(full, axes, cuts, strict=True)]
    inputs = [t for t in (*full, *parameters) if t.requires_grad]
    values = (loss(x, y, real_weights=u, fake_weights=w).sum() for x, y, u, w in (full, kept))
    got, want = ((value, *torch.autograd.grad(value, inputs)) for value in values)
    torch.testing.assert_close(got, want, atol=2e-4, rtol=2e-4)


@pytest.mark.usefixtures("route")
@JUNK
@pytest.mark.parametrize("name", EVERY)
@pytest.mark.parametrize(("d", "learns"), [(2, False), (12, True)])
@pytest.mark.parametrize("loss", [ct_loss, debiased_ct_loss])
def test_on_every_route_and_with_every_navigator(junk, name, d, learns, loss):
    navigator = EVERY[name](d)
    call = lambda *points, **weights: loss(*points, navigator, **weights)  # noqa: E731
    check(call, junk, d, learns, parameters=list(navigator.parameters()))


@JUNK
@pytest.mark.parametrize("sets", [(), (3,)])
@pytest.mark.parametrize(
    "loss",
    [
        debiased_ct_loss,
        lambda x, y, **w: ct_loss(x, y, None, cost=torch.cdist, distance=torch.cdist, **w),
        lambda x, y, **w: ct_loss(x, y, lambda s: s.sum(-1, keepdim=True), **w),
    ],
    ids=["no navigator", "functions of the batches", "a function as navigator"],
)
def test_in_sets_and_with_weights_that_learn(junk, sets, loss):
    check(loss, junk, 3, True, sets)


def test_batch_norm_over_sets_meets_no_padding():
    navigator = EVERY["batch norm"](3)
    check(lambda x, y, **w: ct_loss(x, y, navigator, **w), torch.nan, 3, True, (2,))


def test_matrices_may_hold_anything_in_the_rows_of_such_points():
    real, fake = torch.randn(6, 2), torch.randn(5, 2)
    real[0] = torch.nan
    weights, matrix = torch.arange(6) > 0, torch.cdist(real, fake)
    masked = {"cost": matrix, "distance": matrix, "real_weights": weights}
    without = {"cost": matrix[1:], "distance": matrix[1:]}
    torch.testing.assert_close(
        ct_loss(real, fake, None, **masked), ct_loss(real[1:], fake, None, **without)
    )
    plan = ct_plans(real, fake, None, **masked).backward
    torch.testing.assert_close(plan[1:], ct_plans(real[1:], fake, None, **without).backward)


class Reach(torch.nn.Module):
    def forward(self, squared):
        return squared.masked_fill(squared > 1.5, torch.inf)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("by_navigator", [False, True])
def test_a_forbidden_trip_may_have_an_infinite_cost(by_navigator):
    real = 3 * torch.arange(9.0)[:, None]
    fake = (real + 1).requires_grad_()
    cost = Reach()((real - fake.T).square())
    how = (
        {"navigator": declared(Reach())} if by_navigator else {"navigator": None, "distance": cost}
    )
    loss = ct_loss(real, fake, cost=cost, **how)
    loss.backward()
    assert loss.item() == pytest.approx(1)
    torch.testing.assert_close(fake.grad, torch.full((9, 1), 2 / 9))
