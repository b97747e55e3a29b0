"""StyleGAN2 against its definition, written out the slow way."""

import math

import pytest
import torch
from PIL import Image
from torch.nn import functional
from typer.testing import CliRunner

from ctlib.cli import app
from ctlib.data import load_images
from ctlib.models import build, stylegan2
from ctlib.models.backbones import Backbone
from ctlib.objectives.base import Batch
from ctlib.runs.profiling import stand_in
from ctlib.runs.spec import RunSpec
from ctlib.study import catalogue
from ctlib.training.loop import Trainer

TAPS = torch.tensor([1.0, 3.0, 3.0, 1.0]).double() / 8


def filtered(maps, padding):
    weight = TAPS.outer(TAPS).expand(maps.shape[1], 1, 4, 4)
    return functional.conv2d(functional.pad(maps, padding * 2), weight, groups=maps.shape[1])


def objective(name, **fields):
    recipe = {"backbone": "stylegan2", "features": 4, "width": 1 / 128, "navigator": "gaussian"}
    return RunSpec(recipe, dataset="", steps=1, objective=name, **fields).build((3, 32, 32))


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
    spreads = [generator(noise, psi).std(dim=0).mean() for psi in (1, 0.5, 0)]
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
def test_any_batch_size_moves_every_weight(tmp_path, name, batch_size, micro_batch):
    fields = {"backbone": "stylegan2", "size": 32, "width": 1 / 64, "navigator": "gaussian"}
    spec = RunSpec(fields, dataset="", objective=name, batch_size=batch_size, steps=1)
    run = Trainer(spec.but(micro_batch=micro_batch), stand_in(spec), tmp_path / "c")
    start = {key: value.clone() for key, value in run.objective.named_parameters()}
    run.train()
    still = {key for key, value in run.objective.named_parameters() if value.equal(start[key])}
    assert still <= {"navigator.log_variance"}  # one pair leaves it no choice


def test_train_and_sample_with_truncation(tmp_path, monkeypatch):
    def ctlib(line, status=0):
        result = CliRunner().invoke(app, line.split())
        assert result.exit_code == status, (result.output, result.exception)
        return result.output

    monkeypatch.chdir(tmp_path)
    train = "train photos --preset smoke --batch-size 5 -p evaluate_every 0 --out"
    for _ in range(2):
        output = ctlib(f"{train} a --objective debiased_ct --backbone stylegan2 --micro-batch 4")
    assert "already" in output
    assert '"stylegan2_debiased_ct"' in (tmp_path / "a/settings.json").read_text()
    spreads = []
    for out, psi in (("all", 1), ("again", 1), ("typical", 0.1)):
        ctlib(f"sample a --out {out} --count 8 --truncation {psi}")
        spreads.append(load_images(out, 32)[:].float().std(dim=0).mean())
    assert spreads[0] == spreads[1] > 2 * spreads[2]
    assert Image.open("all/000000.png").size == (32, 32)
    assert "its own networks" in ctlib(f"{train} b --objective stylegan2 --backbone resnet", 1)
    assert "r1 means nothing to perceptual_ct" in ctlib(f"{train} b -p r1 3", 1)
    assert "choose from 32, 64, 128, 256" in ctlib(f"{train} b --size 1024", 1)
    ctlib(f"{train} b")
    assert "only StyleGAN2" in ctlib("sample b --out c --truncation 0.5", 1)


def test_the_paper_preset_is_the_paper_s_five_models_and_a_baseline():
    study = catalogue.load("high_resolution").study
    *plan, baseline = study.runs(study.resolve(preset="paper", repeats=1))
    assert (baseline.objective, baseline.dataset, baseline.size) == ("stylegan2", "ffhq", 256)
    assert [(s.backbone, s.dataset, s.size, s.width) for s in plan] == [
        ("resnet", "lsun", 128, 1),
        ("resnet", "celeba_hq", 256, 1),
        ("stylegan2", "lsun", 256, 1),
        ("stylegan2", "ffhq", 256, 1),
        ("stylegan2", "ffhq", 1024, 1),
    ]
    last = plan[-1]
    assert (last.steps * last.batch_size, last.half_life, last.r1) == (25_000_000, 312, 10)
    own = study.runs(study.resolve(preset="paper", dataset="my/cats", repeats=1))
    assert len(own) == 5 and all("cats" in s.label and "ffhq" not in s.label for s in own)
