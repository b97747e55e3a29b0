"""StyleGAN2 against its definition, written out the slow way."""

import math

import core
import pytest
import torch
from torch.nn import functional

from ctlib.models import build, stylegan2
from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Batch

TAPS = torch.tensor([1.0, 3.0, 3.0, 1.0]).double() / 8


def filtered(maps, padding):
    weight = TAPS.outer(TAPS).expand(maps.shape[1], 1, 4, 4)
    return functional.conv2d(functional.pad(maps, padding * 2), weight, groups=maps.shape[1])


def objective(name, **fields):
    return core.build(name, (3, 32, 32), "stylegan2", 1 / 128, features=4, **fields)


@pytest.mark.parametrize(
    ("size", "counts"), [(256, [30_034_338, 28_864_129]), (1024, [30_370_060, 29_012_513])]
)
def test_the_parameter_counts_are_config_f_s(size, counts):
    with torch.device("meta"):
        backbone = Backbone("stylegan2", (3, size, size))
        networks = backbone.generator(), backbone.encoder(1)
    assert [sum(p.numel() for p in network.parameters()) for network in networks] == counts


@pytest.mark.parametrize(("size", "channels"), [(32, 1), (64, 3), (512, 3), (1024, 3)])
def test_build_gives_images_and_unit_features(size, channels):
    generator, encoder = build("stylegan2", size, channels, features=5, width=1 / 128)
    images = generator(torch.randn(1, generator.latent_dim))
    assert images.shape == (1, channels, size, size)
    assert encoder(images).shape == (1, 5) and encoder(images).norm().item() == pytest.approx(1)


def test_resampling_is_the_filter_1_3_3_1():
    maps = torch.randn(2, 3, 6, 6).double()
    assert stylegan2.blur(maps, 2).allclose(filtered(maps, (2, 2)))
    for padding in (1, 2):
        inputs = (maps[:1, :2].clone().requires_grad_(), padding)
        assert torch.autograd.gradcheck(stylegan2.blur, inputs)
        assert torch.autograd.gradgradcheck(stylegan2.blur, inputs)
    spaced = torch.zeros(2, 3, 12, 12).double()
    spaced[..., ::2, ::2] = maps
    assert stylegan2.enlarge(maps).allclose(4 * filtered(spaced, (2, 1)))


@pytest.mark.parametrize("doubles", [False, True])
def test_a_layer_convolves_each_sample_with_its_own_demodulated_weights(doubles):
    layer = stylegan2.StyleLayer(5, 4, 6, doubles).double()
    torch.nn.init.normal_(layer.bias)
    maps, styles = torch.randn(3, 5, 4, 4).double(), torch.randn(3, 6).double()
    for own, style, found in zip(maps, styles, layer(maps, styles), strict=True):
        weight = layer.weight * (layer.affine.weight @ style / math.sqrt(6) + 1)[:, None, None]
        weight = functional.normalize(weight.flatten(1)).view_as(weight)
        if doubles:
            spread = functional.conv_transpose2d(own[None], weight.transpose(0, 1), stride=2)
            due = 4 * filtered(spread, (1, 1))[0]
        else:
            due = functional.conv2d(own, weight, padding=1)
        due = math.sqrt(2) * functional.leaky_relu(due + layer.bias[:, None, None], 0.2)
        assert found.allclose(due, atol=1e-6)


def test_the_batch_deviation_is_that_of_each_four_neighbours():
    maps = torch.randn(7, 3, 4, 4)
    due = [group.std(dim=0, correction=0).mean() for group in maps.split(4) for _ in group]
    assert stylegan2.BatchDeviation()(maps)[:, 3, 0, 0].allclose(torch.stack(due))


def test_styles_mix_at_one_layer_nine_times_in_ten_and_only_in_training():
    generator = objective("stylegan2").generator
    noise = torch.randn(2000, generator.latent_dim)
    changes = generator.styles(noise).diff(dim=1).ne(0).any(dim=2)
    assert changes.sum(dim=1).max() == 1 and changes.sum() / 2000 == pytest.approx(0.9, abs=0.03)
    assert changes.float().mean(dim=0).allclose(torch.tensor(0.9 / 7), atol=0.03)
    assert not generator.eval().styles(noise).diff(dim=1).any()


def test_truncation_draws_samples_toward_one_picture():
    generator = objective("stylegan2").generator.eval()
    noise = torch.randn(16, generator.latent_dim)
    spreads = [generator(noise, truncation=psi).std(dim=0).mean() for psi in (1, 0.5, 0)]
    assert spreads[0] > spreads[1] > 1000 * spreads[2]


def test_r1_of_many_features_is_on_average_the_squared_norm_of_their_jacobian():
    ct, image = objective("stylegan2_ct"), torch.randn(1, 3, 32, 32)
    jacobian = torch.autograd.functional.jacobian(
        lambda x: functional.normalize(ct.encoder(x)), image
    )
    found = [ct.slopes(Batch(image, None))[0].item() for _ in range(400)]
    assert sum(found) / 400 == pytest.approx(jacobian.square().sum().item(), rel=0.15)


def test_the_penalties_are_lazy_and_the_rates_make_up_for_it():
    own = objective("stylegan2", learning_rate=2e-3, encoder_rate=2e-3, beta1=0.0)
    phases = {phase.name: phase for phase in own.phases()}
    for name, main, k in (("r1", "critic", 16), ("path", "generator", 4)):
        (group,) = phases[name].optimizer.param_groups
        assert phases[name].interval == k and phases[name].optimizer is phases[main].optimizer
        assert (group["lr"], *group["betas"]) == pytest.approx(
            (2e-3 * k / (k + 1), 0, 0.99 ** (k / (k + 1)))
        )
    assert own.r1_loss(torch.tensor([1.0, 3.0])) == 16 * 10 / 2 * 2
    assert own.path_loss(torch.tensor([1.0, 3.0])).item() == pytest.approx(
        4 * 2 * (0.98**2 + 2.98**2) / 2
    )


@pytest.mark.parametrize("name", ["stylegan2", "stylegan2_ct"])
@pytest.mark.parametrize(("batch_size", "micro_batch"), [(1, None), (5, None), (7, 3), (6, 1)])
def test_any_batch_size_moves_every_weight(name, batch_size, micro_batch):
    fields = {"backbone": "stylegan2", "width": 1 / 64, "steps": 1, "micro_batch": micro_batch}
    run = core.trainer(name, core.noise(8, 3, 32, 32), batch_size, **fields)
    start = {key: value.clone() for key, value in run.objective.named_parameters()}
    run.train()
    still = {key for key, value in run.objective.named_parameters() if value.equal(start[key])}
    assert still <= {"navigator.log_variance"}  # one pair leaves it no choice
