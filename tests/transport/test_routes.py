"""Every route through the loss against eqs (10) and (11) in float64, and what picks the route."""

import copy
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.autograd import forward_ad
from torch.autograd.functional import hessian, jacobian
from torch.nn.utils import prune
from torch.nn.utils.parametrizations import spectral_norm

from ctlib import GaussianNavigator, MLPNavigator, ct_costs, ct_loss, ct_plans
from ctlib.transport import limits
from ctlib.transport.fast import regions, sparse
from ctlib.transport.fast.tiles import tiles
from ctlib.transport.limits import Limits

HUGE = 10**12
ROUTES = {  # limits that send even tiny batches down one route, and whether to use regions
    "plain": (Limits(HUGE, 1, HUGE, HUGE, HUGE), False),
    "recomputed": (Limits(250, 3, HUGE, HUGE, HUGE), False),
    "regions": (Limits(250, 3, HUGE, HUGE, HUGE), True),
    "streamed": (Limits(250, 3, 0, 12, 12), False),
    "streamed_regions": (Limits(250, 3, 0, 12, 12), True),
}


@pytest.fixture(params=ROUTES)
def route(request, monkeypatch):
    sizes, by_region = ROUTES[request.param]
    monkeypatch.setattr(limits, "CPU", sizes)
    monkeypatch.setattr(regions, "pays", lambda *_: by_region)
    return request.param


def declared(module):
    module.independent_pairs = True
    return module


def own(d):
    return nn.Sequential(nn.Linear(d, 40), nn.Tanh(), nn.Linear(40, 1))


NAVIGATORS = {
    "gaussian": lambda d: GaussianNavigator(0.5),
    "mlp": lambda d: MLPNavigator(d, 16),
    "declared": lambda d: declared(own(d)),
}
every_navigator = pytest.mark.parametrize("name", NAVIGATORS)


def formula(real, fake, navigator, rho=0.3, real_weights=None, fake_weights=None, cost=None):
    u = torch.ones_like(real[:, 0]) if real_weights is None else real_weights
    w = torch.ones_like(fake[:, 0]) if fake_weights is None else fake_weights
    squared = (real[:, None] - fake) ** 2
    u, w = u * (u != 0), w * (w != 0)  # a point that is left out passes no gradient
    cost = squared.sum(-1) if cost is None else cost
    distance = navigator(squared)[..., 0]
    rows = w * torch.exp(distance.detach().amin(1, keepdim=True) - distance)
    columns = u[:, None] * torch.exp(distance.detach().amin(0) - distance)
    forward = ((cost * rows).sum(1) / rows.sum(1)) @ u / u.sum()
    backward = ((cost * columns).sum(0) / columns.sum(0)) @ w / w.sum()
    return rho * forward + (1 - rho) * backward


def evaluate(function, real, fake, navigator, dtype=None, **extras):
    navigator = copy.deepcopy(navigator).to(dtype)
    given = {"real": real, "fake": fake, **extras}
    given = {key: value.detach().to(dtype).requires_grad_() for key, value in given.items()}
    loss = function(navigator=navigator, rho=0.3, **given)
    inputs = [*given.values(), *navigator.parameters()]
    return loss, *torch.autograd.grad(loss, inputs), *navigator.buffers()


def assert_agrees(real, fake, navigator, function=ct_loss, rounding=2e-5, **extras):
    expected = evaluate(formula, real, fake, navigator, torch.float64, **extras)
    actual = evaluate(function, real, fake, navigator, **extras)
    rounding = 1e-11 if real.dtype == torch.float64 else rounding
    for got, want in zip(actual, expected, strict=True):
        # The last bias has no gradient on paper, so its scale is that of the loss.
        scale = max(want.abs().max().item(), 0.05 * abs(expected[0].item()))
        torch.testing.assert_close(got.to(want), want, rtol=0, atol=rounding * scale)


@every_navigator
@pytest.mark.parametrize("d", [1, 2, 12])
@pytest.mark.parametrize(("n", "m"), [(17, 11), (1, 30), (30, 1), (1, 1)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_values_and_gradients(route, name, d, n, m, dtype):
    real, fake = torch.randn(n, d, dtype=dtype), torch.randn(m, d, dtype=dtype)
    assert_agrees(real, fake, NAVIGATORS[name](d).to(dtype))


@every_navigator
@pytest.mark.parametrize("d", [2, 12])
def test_weights_and_costs_get_gradients(route, name, d):
    u, w = torch.rand(17) * 5, torch.rand(11)
    u[:6] = w[-5:] = 0  # whole tiles of them
    arguments = (torch.randn(17, d), torch.randn(11, d), NAVIGATORS[name](d))
    assert_agrees(*arguments, real_weights=u)
    assert_agrees(*arguments, real_weights=u, fake_weights=w, cost=torch.rand(17, 11))


@pytest.mark.parametrize(
    ("n", "m", "d", "make"),
    [
        (100, 100, 2, lambda: MLPNavigator(2)),
        (70, 60, 1, lambda: MLPNavigator(1, 600, slope=0.0)),
        (120, 130, 10, lambda: MLPNavigator(10)),
        (50, 40, 256, lambda: MLPNavigator(256, 512)),
        (700, 600, 2, lambda: GaussianNavigator(-3.0)),
        (600, 500, 16, lambda: GaussianNavigator(0.0)),
        (1500, 1450, 2, lambda: MLPNavigator(2, 4)),
        (400, 300, 3, lambda: declared(own(3))),
    ],
)
def test_real_sizes(n, m, d, make):
    # In float64, no pair lies near enough to a kink of the network for rounding to move it.
    real, fake, navigator = torch.randn(n, d), torch.randn(m, d), make()
    assert_agrees(real.double(), fake.double(), copy.deepcopy(navigator).double())
    assert_agrees(real, fake, navigator, rounding=5e-4)


def sharp_mlp(d, gain):
    navigator = MLPNavigator(d, 16)
    for layer in navigator.layers[::2]:
        layer.weight.data.abs_()
    navigator.layers[-1].weight.data *= gain
    return navigator


def test_pairs_without_weight_are_skipped_at_no_loss():
    rows = []
    navigator = sharp_mlp(3, 10.0)
    navigator.register_forward_hook(lambda _, __, output: rows.append(output.numel()))
    real, fake = torch.randn(400, 3), torch.randn(400, 3)
    ct_loss(real, fake, navigator).backward()
    assert 400**2 < sum(rows) < 1.5 * 400**2
    assert_agrees(real, fake, navigator, rounding=1e-4)
    assert_agrees(real, fake, sharp_mlp(3, 10.0), rounding=1e-4)


def partly_sharp_mlp(d, slope=0.1):
    """Like a trained one, it grows with the gap although some weights are negative."""
    navigator = MLPNavigator(d, 16, slope=slope)
    for layer in navigator.layers[::2]:
        layer.weight.data += 0.7 * layer.weight.data.max()
    navigator.layers[-1].weight.data *= 60
    return navigator


@pytest.fixture
def listed(monkeypatch):
    """The number of pairs in each list that the sparse route makes."""
    counts, usual = [], sparse.ListedCosts.apply

    def counted(pairs, kept, *inputs):
        counts.append(len(kept))
        return usual(pairs, kept, *inputs)

    monkeypatch.setattr(sparse.ListedCosts, "apply", counted)
    return counts


@pytest.mark.parametrize("d", [1, 2, 5])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_sharp_navigator_visits_few_pairs_at_no_loss(listed, d, dtype):
    real, fake = 2 * torch.randn(90, d, dtype=dtype), 2 * torch.randn(70, d, dtype=dtype)
    assert_agrees(real, fake, partly_sharp_mlp(d).to(dtype), rounding=5e-4)
    assert len(listed) == 1 and 90 <= listed[0] < 90 * 70 / 2


def test_a_list_of_pairs_sends_no_subnormal_gradient_through_the_navigator(listed, monkeypatch):
    sent, usual = [], sparse.ExplicitMLP.pull_back

    def watched(network, squared, gradient, *rest):
        sent.append(gradient.abs())
        return usual(network, squared, gradient, *rest)

    monkeypatch.setattr(sparse.ExplicitMLP, "pull_back", watched)
    for scale in (1, 1.5, 2, 3):
        navigator = partly_sharp_mlp(2)
        ct_loss(scale * torch.randn(90, 2), scale * torch.randn(70, 2), navigator).backward()
    sizes = torch.cat(sent)
    assert listed and (sizes[sizes > 0] > 1e-30).all()


def test_a_list_of_pairs_has_second_derivatives_and_passes_nan_on(listed):
    real, fake, navigator = 2 * torch.randn(500, 2), 2 * torch.randn(8, 2), partly_sharp_mlp(2)
    real, fake, navigator = real.double() * 3, fake.double() * 3, navigator.double()
    got, want = (
        hessian(lambda y, f=f: f(real, y, navigator, 0.3), fake) for f in (ct_loss, formula)
    )
    torch.testing.assert_close(got, want)
    assert len(listed) == 1
    real[3, 0] = torch.nan
    assert ct_loss(real, fake, navigator).isnan()


@pytest.mark.parametrize("d", [1, 2, 5])
@pytest.mark.parametrize("slope", [0.0, 0.1, 1.0])
@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_the_bounds_hold_for_any_weights(d, slope, scale):
    navigator, squared = (
        MLPNavigator(d, 8, slope=slope).double(),
        torch.randn(d, 3000).double() ** 2,
    )
    squared, parameters = scale * squared, list(navigator.parameters())
    with torch.no_grad():
        distance = navigator(squared.T)[:, 0]
        low = sparse._lower_bounds(squared, squared.mean(1), (slope, slope), parameters)
    assert (low <= distance + 1e-9).all()


@pytest.mark.parametrize("d", [2, 12])
@pytest.mark.parametrize("sharp", [lambda d: GaussianNavigator(-200), lambda d: sharp_mlp(d, 1e9)])
def test_tied_partners_of_a_sharp_navigator_share_their_gradient(route, d, sharp):
    real, fake, navigator = torch.randn(5, d), torch.randn(4, d), sharp(d)
    copies = 3 if isinstance(navigator, GaussianNavigator) else 1  # an MLP rounds copies apart
    once = evaluate(formula, real, fake, navigator, torch.float64)
    many = evaluate(ct_loss, real.repeat(copies, 1), fake.repeat(copies, 1), navigator)
    torch.testing.assert_close(many[0], once[0].float())
    torch.testing.assert_close(many[2], once[2].float().repeat(copies, 1) / copies)


@every_navigator
def test_far_from_the_origin_and_under_autocast(route, name):
    def autocast_loss(**arguments):
        with torch.autocast("cpu", torch.bfloat16):
            return ct_loss(**arguments)

    real, fake = torch.randn(17, 9) + 1e5, torch.randn(11, 9) + 1e5
    assert_agrees(real, fake, NAVIGATORS[name](9), autocast_loss)


@every_navigator
def test_nan_reaches_the_loss_and_the_gradient(route, name):
    real, fake = torch.randn(17, 2), torch.randn(11, 2)
    real[9, 1] = torch.nan
    loss, _, gradient, *_ = evaluate(ct_loss, real, fake, NAVIGATORS[name](2))
    assert loss.isnan() and gradient.isnan().any()


def test_a_nan_spoils_only_its_own_row_of_the_forward_plan():
    real, fake, navigator = torch.randn(101, 2), torch.randn(100, 2), MLPNavigator(2)
    real[0, 0] = torch.nan
    plans = (ct_plans(points, fake, navigator).forward[-100:] for points in (real, real[1:]))
    torch.testing.assert_close(*plans)


@every_navigator
class TestAutograd:
    def losses(self, name):
        navigator, real = NAVIGATORS[name](2).double(), torch.randn(13, 2).double()
        return [lambda y, f=f: f(real + 0.5 * y[0], y, navigator, 0.3) for f in (ct_loss, formula)]

    @pytest.mark.parametrize("vectorize", [False, True])
    @pytest.mark.parametrize("derivative", [hessian, jacobian])
    def test_higher_and_batched_derivatives(self, route, name, derivative, vectorize):
        fake = torch.randn(5, 2).double()
        got, want = (derivative(f, fake, vectorize=vectorize) for f in self.losses(name))
        torch.testing.assert_close(got, want)

    def test_a_gradient_penalty_trains_the_navigator(self, route, name):
        def penalised(function):
            def loss(fake, **arguments):
                value = function(fake=fake, **arguments)
                return value + torch.autograd.grad(value, fake, create_graph=True)[0].norm()

            return loss

        arguments = (torch.randn(13, 2), torch.randn(7, 2), NAVIGATORS[name](2), torch.float64)
        got, want = (evaluate(penalised(f), *arguments) for f in (ct_loss, formula))
        torch.testing.assert_close(got, want)

    def test_torch_func_and_forward_mode(self, route, name):
        fakes, (ours, exact) = torch.randn(3, 5, 2).double(), self.losses(name)
        want = torch.stack([jacobian(exact, fake) for fake in fakes])
        torch.testing.assert_close(torch.vmap(torch.func.grad(ours))(fakes), want)
        with forward_ad.dual_level():
            slope = forward_ad.unpack_dual(ours(forward_ad.make_dual(fakes[0], fakes[1]))).tangent
        torch.testing.assert_close(slope, (want[0] * fakes[1]).sum())

    def test_backward_twice_and_with_a_frozen_navigator(self, route, name):
        real, fake = torch.randn(13, 2), torch.randn(7, 2, requires_grad=True)
        navigator = NAVIGATORS[name](2).requires_grad_(False)
        costs = ct_costs(real, fake, navigator)
        (0.3 * costs.forward).backward(retain_graph=True)
        (0.7 * costs.backward).backward()
        torch.testing.assert_close(fake.grad, jacobian(lambda y: formula(real, y, navigator), fake))
        with torch.inference_mode():
            torch.testing.assert_close(ct_costs(real, fake, navigator), costs)


@every_navigator
def test_it_compiles_to_one_graph(name):
    navigator, real, fake = NAVIGATORS[name](2), torch.randn(100, 2), torch.randn(100, 2)
    compiled = torch.compile(lambda y: ct_loss(real, y, navigator), fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(fake), formula(real, fake, navigator, 0.5))


class Centred(MLPNavigator):
    def forward(self, squared):
        return super().forward(squared - squared.mean(dim=(0, 1)))


def altered(change):
    navigator = MLPNavigator(2, 16)
    change(navigator)
    return navigator


@pytest.mark.parametrize(
    "make",
    [
        lambda: Centred(2, 16),
        lambda: MLPNavigator(2, 16, batch_norm=True),
        lambda: declared(MLPNavigator(2, 16, batch_norm=True)),
        lambda: MLPNavigator(2, 16, batch_norm=True).eval(),
        lambda: MLPNavigator(2, 16, slope=-0.5),
        lambda: altered(lambda n: n.layers.append(nn.Softmax(dim=0))),
        lambda: altered(lambda n: n.layers[0].register_forward_hook(lambda _, __, out: 2 * out)),
        lambda: altered(lambda n: spectral_norm(n.layers[2])),
        lambda: altered(lambda n: prune.remove(prune.identity(n.layers[0], "weight"), "weight")),
    ],
)
def test_navigators_that_only_look_like_the_built_in_one(route, make):
    assert_agrees(torch.randn(17, 2), torch.randn(11, 2), make(), rounding=2e-4)


def test_a_navigator_with_lazy_layers():
    layers = [nn.Flatten(0, 1), nn.LazyLinear(3), nn.LazyBatchNorm1d(), nn.LazyLinear(1)]
    navigator = nn.Sequential(*layers, nn.Unflatten(0, (5, 4)))
    real, fake = torch.randn(5, 2), torch.randn(4, 2)
    torch.testing.assert_close(ct_loss(real, fake, navigator, 0.3), formula(real, fake, navigator))


def test_dropout_is_not_recomputed(route):
    navigator = declared(nn.Sequential(nn.Dropout(), *own(2)))
    arguments, results = (torch.randn(17, 2), torch.randn(11, 2), navigator), []
    for function in (ct_loss, formula):
        torch.manual_seed(1)
        results.append(evaluate(function, *arguments))
    torch.testing.assert_close(*results)


def test_a_gradient_that_tiles_would_lose_is_refused():
    class Scaled(nn.Module):
        independent_pairs, scale = True, torch.ones((), requires_grad=True)

        def forward(self, squared):
            return self.scale * squared.sum(-1, keepdim=True)

    with pytest.raises(ValueError, match="not its parameter"):
        ct_loss(torch.randn(2000, 2), torch.randn(2000, 2), Scaled())


MILLION = torch.zeros(10**6, 2)


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda: ct_loss(MILLION, MILLION, own(2)), "independent_pairs = True"),
        (lambda: ct_loss(MILLION, MILLION, MLPNavigator(2, batch_norm=True)), "batch norm"),
        (lambda: ct_loss(MILLION, MILLION, MLPNavigator(2), cost=torch.cdist), "cost unset"),
        (lambda: ct_plans(MILLION, MILLION, GaussianNavigator()), "call ct_costs"),
    ],
)
def test_a_size_that_cannot_fit_is_refused_with_the_remedy(call, remedy):
    with pytest.raises(ValueError, match=f"1,000,000 x 1,000,000 pairs need .* GB.*{remedy}"):
        call()


@pytest.mark.parametrize("make", [GaussianNavigator, lambda: MLPNavigator(3, 8)])
def test_second_derivatives_that_cannot_fit_are_refused(monkeypatch, make):
    fake = torch.randn(600, 3, requires_grad=True)
    loss = ct_loss(torch.randn(600, 3), fake, make())
    monkeypatch.setattr(limits, "total_memory", lambda _: 10**6)
    with pytest.raises(ValueError, match="drop create_graph"):
        torch.autograd.grad(loss, fake, create_graph=True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
@pytest.mark.parametrize(
    ("navigator", "points"), [("GaussianNavigator()", 8000), ("MLPNavigator(2)", 2000)]
)
def test_memory_is_far_below_the_pairs(navigator, points):
    """The plain formula needs over 2 GB for each of these."""
    script = f"""
import re, torch, ctlib
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
real, fake, before = torch.randn({points}, 2), torch.randn({points}, 2).requires_grad_(), peak()
ctlib.ct_loss(real, fake, ctlib.{navigator}).backward()
print(peak() - before)
"""
    grown = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert int(grown) < 400_000  # kB


@every_navigator
@pytest.mark.parametrize("points", [3000, 7000])
def test_off_the_cpu_no_value_is_read(name, points):
    """Meta tensors hold no values, so anything that would stall a GPU fails on them."""
    with torch.device("meta"):
        real, fake = torch.randn(points, 9), torch.randn(points, 9, requires_grad=True)
        weights = torch.ones(points, requires_grad=True)
        ct_loss(real, fake, NAVIGATORS[name](9), fake_weights=weights).backward()
    assert (fake.grad.shape, weights.grad.shape) == (fake.shape, weights.shape)


@given(n=st.integers(1, 60), m=st.integers(1, 60), size=st.integers(1, 500))
def test_tiles_cover_each_pair_once(n, m, size):
    visits = torch.zeros(n, m)
    for tile in tiles(n, m, size):
        assert 0 < visits[tile].numel() <= size
        visits[tile] += 1
    assert (visits == 1).all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@every_navigator
@pytest.mark.parametrize("sizes", ["recomputed", "streamed"])
def test_cuda(monkeypatch, name, sizes):
    def without_waiting(**arguments):
        torch.cuda.set_sync_debug_mode("error")
        try:
            return ct_loss(**arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(limits, "ACCELERATOR", ROUTES[sizes][0])
    with torch.device("cuda"):
        arguments = (torch.randn(17, 12), torch.randn(11, 12), NAVIGATORS[name](12))
        assert_agrees(*arguments, without_waiting, real_weights=torch.rand(17))
