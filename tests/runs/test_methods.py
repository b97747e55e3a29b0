"""Each method with its recipe: its schedule, its progress, and resuming."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from core import ON_POINTS
from torch import nn

from ctlib import PerceptualCT
from ctlib.data.dataset import Dataset
from ctlib.launch import train
from ctlib.launch.train import _new_run
from ctlib.metrics import sliced_wasserstein
from ctlib.objectives.base import Batch
from ctlib.runs import batches
from ctlib.runs.profiling import stand_in
from ctlib.runs.trainer import RunTrainer
from ctlib.study import IMAGE_METHODS, TOY_METHODS, RunSpec, catalogue, image_run, recipe
from ctlib.study.images import image_recipe


def on_points(name, path, steps, **fields):
    dataset = "mixture_1d" if name == "wasserstein_1d" else "half_moons"
    fields = {
        "navigator": "gaussian",
        "log_variance": -2,
        "directions": 3,
        "batch_size": 32,
        "temperature": 0.1 if name == "gan_debiased_ct" else None,
    } | fields
    rates = {"learning_rate": 3e-3, "encoder_rate": 3e-3, "decay_steps": 300}
    spec = RunSpec(
        rates | fields, dataset=dataset, objective=name, steps=steps, backbone="deep_mlp"
    )
    return RunTrainer(spec, spec.load_data(), path)


@pytest.mark.parametrize("name", ON_POINTS)
def test_every_objective_moves_the_samples_toward_the_data(name, tmp_path):
    dataset = "mixture_1d" if name == "wasserstein_1d" else "8gaussians"
    entropy = catalogue.load("limits").cells["METHODS"]["entropy"]
    borrowed = {"corrected_ct": entropy, "ct_mmd": "adversarial_ct", "swg_ct": "gan_ct"}
    method = borrowed.get(name, name if name in TOY_METHODS else "gan")
    fields = {"directions": 8} | recipe(method, dataset, 400, published=False) | {"objective": name}
    fields |= {"temperature": 0.1, "debias": 0.45} if name == "gan_debiased_ct" else {}
    spec = RunSpec(fields, dataset=dataset, steps=400, batch_size=50)
    run = RunTrainer(spec, spec.load_data(), tmp_path / "c")
    before = sliced_wasserstein(run.data.items, run.sample(500), 20)
    run.train()
    assert sliced_wasserstein(run.data.items, run.sample(500), 20) < 0.6 * before


@pytest.mark.parametrize("name", ON_POINTS)
def test_freezing_stops_all_but_the_generator_and_survives_a_restart(name, tmp_path):
    def weights(path, steps):
        run = on_points(name, tmp_path / path, steps, freeze_step=3, critic_steps=2, debias=0.3)
        run.train()
        return {key: value.clone() for key, value in run.objective.named_parameters()}

    early, frozen, _, late = (weights("resumed", steps) for steps in (2, 3, 4, 6))
    torch.testing.assert_close(late, weights("straight", 6), rtol=0, atol=0)
    for network in {key.partition(".")[0] for key in late}:
        keys = [key for key in late if key.startswith(network)]
        assert any(not early[key].equal(frozen[key]) for key in keys)
        assert any(not frozen[key].equal(late[key]) for key in keys) == (network == "generator")


def trainer(path, method, steps, preset="smoke", **given):
    small = {"width": 1 / 32, "batch_size": 8, "dataset": "mnist5k"}
    p = train.resolve(small | {"preset": preset, "steps": steps} | given)
    spec = image_run(p.but(directions=20, navigator_width=8), method)
    data = spec.model_copy(update={"size": None, "backbone": "dcgan"}).load_data()
    return RunTrainer(spec, replace(data, items=data.items[::200]), path)


@pytest.mark.parametrize("method", IMAGE_METHODS)
@pytest.mark.parametrize(("preset", "precision"), [("smoke", "bfloat16"), ("paper", "float32")])
def test_a_resumed_run_is_the_straight_one_bit_for_bit(tmp_path, method, preset, precision):
    samples = []
    for name, steps in (("straight", 4), ("resumed", 1), ("resumed", 3), ("resumed", 4)):
        run = trainer(tmp_path / name, method, steps, preset, precision=precision)
        run.train()
        samples.append(run.sample(3))
    assert samples[0].equal(samples[-1]) and not samples[0].equal(samples[-2])


def test_the_encoder_meets_a_batch_of_data_once_after_each_of_its_steps(tmp_path):
    run, calls = trainer(tmp_path / "c", "adversarial_ct", 10, "paper"), Counter()
    run.objective.encoder.register_forward_hook(
        lambda _, inputs, output: calls.update([(inputs[0].requires_grad, output.requires_grad)])
    )
    run.train()
    assert calls == {(True, True): 10, (False, False): 2, (False, True): 4}


def test_the_average_forgets_at_its_half_life(tmp_path):
    run = trainer(tmp_path / "c", "adversarial_ct", 104, half_life=4, learning_rate=1e-30)
    run.step = 100
    nn.init.constant_(run.average[0].bias, 1), nn.init.constant_(run.objective.generator[0].bias, 3)
    run.train()
    assert run.average[0].bias.allclose(torch.tensor(2.0))


def watched(method, path, steps=10):
    """A published run, the phases whose optimisers stepped, and the noise that each was given."""
    spec = RunSpec(**recipe(method, "8gaussians", steps, True), dataset="8gaussians", steps=steps)
    run, order, noise = RunTrainer(spec, spec.load_data(), path / "c"), [], []
    for phase in run.phases:
        phase.optimizer.register_step_post_hook(lambda *_, name=phase.name: order.append(name))
    run.objective.generator.register_forward_pre_hook(lambda _, inputs: noise.append(inputs[0]))
    run.train()
    return run, order, noise


@pytest.mark.parametrize(
    ("method", "expected", "draws"),
    [
        ("ct", ["generator"] * 10, 10),
        ("swd", ["generator"] * 10, 10),
        ("adversarial_ct", ["generator", "encoder"] * 10, 10),
        ("gan", ["generator", "critic"] * 10, 20),
        ("wgan_gp", (["critic", "generator"] + ["critic"] * 4) * 2, 12),
    ],
)
def test_what_each_method_does_with_ten_batches(method, expected, draws, tmp_path):
    _, order, noise = watched(method, tmp_path)
    assert order == expected
    assert len({batch.sum().item() for batch in noise}) == draws


def test_the_toy_encoder_is_not_normalised_and_learns_at_the_generators_rate(tmp_path):
    run, points = watched("adversarial_ct", tmp_path, 1)[0], torch.randn(5, 2)
    assert run.objective.encode(points).equal(run.objective.encoder(points))
    rates = [group["lr"] for phase in run.phases for group in phase.optimizer.param_groups]
    assert rates == [2e-4, 4e-5, 2e-4]


@pytest.mark.parametrize("name", ["perceptual_ct", "fixed_ct"])
def test_a_perceptual_objective_is_the_public_module(name):
    recipe = image_recipe(IMAGE_METHODS[name], "cpu", 1, False)
    objective = RunSpec(recipe, dataset="", width=1 / 32).build((3, 32, 32)).eval()
    public = PerceptualCT(learned=name == "perceptual_ct").eval()
    public.load_state_dict(objective.perceptual.state_dict())
    batch = Batch(torch.randn(4, 3, 32, 32), torch.randn(4, objective.generator.latent_dim))
    found = objective.loss(*objective.features(batch))[0]
    due = public(batch.real, objective.generator(batch.noise))
    torch.testing.assert_close(
        (found, *torch.autograd.grad(found, [*objective.parameters()])),
        (due, *torch.autograd.grad(due, [*objective.generator.parameters(), *public.parameters()])),
    )


def test_the_data_are_encoded_once_if_they_fit_and_train_the_same_if_not(tmp_path, monkeypatch):
    def train(name):
        fields = image_recipe(IMAGE_METHODS["fixed_ct"], "cpu", 3, False)
        small = {"width": 1 / 32, "batch_size": 4, "learning_rate": 1e-30}
        spec = RunSpec(**fields | small, dataset="", size=32)
        trainer, seen = RunTrainer(spec, stand_in(spec), tmp_path / name), []
        (encoder,) = trainer.objective.perceptual._encoder
        encoder.register_forward_pre_hook(lambda _, x: seen.extend([] if x[0].grad_fn else x[0]))
        trainer.train()
        return sum(image.any() for image in seen), trainer.history[-1]["fixed_loss"]

    once = train("once")
    monkeypatch.setattr(batches, "MAX_ENCODED_BYTES", 1000)
    each_step = train("each")
    assert (once[0], each_step[0]) == (1 + 8, 1 + 3 * 4)
    assert once[1] == pytest.approx(each_step[1], rel=1e-3)


def test_only_the_images_in_use_are_encoded(tmp_path):
    fields = image_recipe(IMAGE_METHODS["fixed_ct"], "cpu", 2, False)
    spec = RunSpec(**fields | {"width": 1 / 32, "batch_size": 8}, dataset="", size=32)
    data = Dataset("", np.zeros((5000, 3, 32, 32), np.uint8), 127.5, 127.5)
    trainer = RunTrainer(spec, data, tmp_path / "c")
    trainer.train()
    assert trainer.batches.features.known.sum() == 2 * 8


def test_three_clusters_keep_their_shares(tmp_path):
    centres, counts = np.array([[-1.2, -1.1], [0, -0.1], [1.1, 1.2]]), [186, 186, 228]
    points = centres.repeat(counts, axis=0) + 0.15 * np.random.default_rng(0).normal(size=(600, 2))
    spec = RunSpec(recipe("debiased_ct", "", 600, published=False), dataset="", steps=600)
    trainer = RunTrainer(spec, Dataset("", points), tmp_path / "c")
    trainer.train()
    nearest = torch.cdist(trainer.sample(5000), torch.tensor(centres).float()).argmin(dim=1)
    assert nearest.bincount().numpy() / 5000 == pytest.approx(np.divide(counts, 600), abs=0.05)


@pytest.mark.parametrize(
    ("given", "objective"),
    [
        ({}, "perceptual_ct"),
        ({"preset": "gpu"}, "perceptual_ct"),
        ({"backbone": "stylegan2"}, "perceptual_ct"),
        ({"preset": "paper", "backbone": "stylegan2"}, "stylegan2_ct"),
        ({"preset": "paper", "objective": "dcgan"}, "gan"),
        ({"preset": "paper"}, "adversarial_ct"),
    ],
)
def test_ctlib_train_is_perceptual_unless_it_is_told_otherwise_or_at_paper(given, objective):
    assert _new_run({"dataset": "photos"} | given)[1].objective == objective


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
