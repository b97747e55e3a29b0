"""The image studies' plans against the papers, and their claims against made-up results."""

from types import SimpleNamespace

import numpy as np
import pytest

from ctlib.data import load_images
from ctlib.errors import UserError
from ctlib.metrics.known_pairs import KnownPair
from ctlib.suite.catalogue import STUDIES
from ctlib.suite.experiments import encoders, natural_images, pr_generators, pr_modes, stacked_mnist
from ctlib.suite.measuring import stored_curve


def plan(name, **given):
    parameters = STUDIES[name].parameters.resolve(given)
    return parameters, STUDIES[name].plan(parameters)


def verdicts(module, name, metrics, **given):
    p, specs = plan(name, **{"preset": "gpu"} | given)
    runs = [SimpleNamespace(spec=spec, metrics=metrics(spec)) for spec in specs]
    return {claim.verdict for claim in module.judge(p, runs)}


def test_the_paper_preset_is_the_paper():
    specs = {spec.label: spec for spec in plan("natural_images", preset="paper")[1]}
    ct, sngan, mmd = specs["CT"], specs["SNGAN"], specs["MMD-GAN"]
    assert (ct.batch_size, ct.features, ct.width, ct.encoder_interval) == (256, 256, 1, 5)
    assert (ct.learning_rate, ct.navigator_rate, ct.beta1, ct.beta2) == (2e-4, 2e-4, 0, 0.9)
    assert (ct.steps_per_batch, ct.half_life, ct.even_start, ct.size) == (5, 0, False, 32)
    assert (sngan.backbone, sngan.critic_steps, sngan.rate_factor(25_000, 9)) == ("resnet", 5, 0.5)
    assert (mmd.steps, mmd.batch_size, specs["SWG"].directions) == (150_000, 64, 10_000)
    for path in ("data/img_align_celeba.zip", "bedroom_train_lmdb"):
        assert {spec.size for spec in plan("natural_images", preset="paper", dataset=path)[1]} == {
            64
        }


def test_the_seven_rows_have_equal_budgets():
    specs = plan("stacked_mnist", preset="cpu")[1]
    assert [spec.label for spec in specs] == list(stacked_mnist.PUBLISHED)
    assert len({(s.steps, s.batch_size, s.backbone, s.width, s.half_life) for s in specs}) == 1
    assert [spec.rho for spec in specs[-3:]] == [0.5, 1, 0]


def test_the_two_losses_and_the_kernel_are_independent_choices():
    assert len({(s.objective, s.kernel) for s in plan("encoders", methods="grid")[1]}) == 8
    (spec,) = plan("encoders", critic_loss="CT", generator_loss="mmd", kernel="distance")[1]
    assert (spec.objective, spec.kernel, spec.cost) == ("ct_mmd", "distance", "kernel")


def test_another_extractor_does_not_inherit_the_presets_resolution():
    assert plan("pr_modes", preset="cpu", extractor="inception")[0].resolution is None
    assert plan("pr_modes", preset="cpu", extractor="DINOv2")[0].resolution == 112
    with pytest.raises(UserError, match="steps of 14"):
        plan("pr_modes", preset="cpu", resolution=100)


@pytest.mark.parametrize(("true", "verdict"), [(True, "reproduced"), (False, "not reproduced")])
def test_every_claim_can_get_either_verdict(true, verdict):
    def stacked(spec):
        covers = (stacked_mnist.PUBLISHED[spec.label][0] > 900) == true
        return {"modes": 1000 if covers else 5, "kl": 0.1 if covers else 5, "sure_share": true}

    def distance(spec):
        good = ("ct" in spec.objective) + (spec.objective == "adversarial_ct") + (spec.rho == 0.5)
        return {"frechet_distance": -good if true else good}

    def curve(spec):
        rho = spec.rho if true else 1 - spec.rho
        own = {"curve_precision": [rho] * 3, "curve_recall": [rho] * 3}
        return own | {"f8": rho, "f1_8": 1 - rho, "frechet_distance": -spec.rho}

    assert verdicts(stacked_mnist, "stacked_mnist", stacked) == {verdict}
    assert verdicts(natural_images, "natural_images", distance) == {verdict}
    assert verdicts(encoders, "encoders", distance) == {verdict}
    assert verdicts(pr_generators, "pr_generators", curve) == {verdict}
    assert verdicts(natural_images, "natural_images", distance, preset="quick") == {"not run"}


def labelled(tmp_path, classes, each):
    np.savez(
        tmp_path / "a.npz",
        np.zeros((classes * each, 5, 5), np.uint8),
        np.arange(classes * each) % classes,
    )
    return load_images(tmp_path / "a.npz", 5)


def test_the_pairs_and_their_ideal_curves(tmp_path):
    cifar = pr_modes.pairs(labelled(tmp_path, 10, 60), 5000)["modes"]
    for q, pair in cifar.items():
        assert pair.real.sum() == pair.fake.sum() == 50  # 10 and 50 of the first class's 60
        corner = pair.ideal.precision.max(), pair.ideal.recall.max()
        assert corner == pytest.approx((min(1, 5 / q), min(1, q / 5)))
    imagenet = pr_modes.pairs(labelled(tmp_path, 200, 30), 5000)["overlap"]
    assert list(cifar) == list(range(1, 10)) and list(imagenet) == [16, 32, 48, 64, 80]
    assert np.max(imagenet[32].ideal, axis=1) == pytest.approx([0.4, 0.4])
    with pytest.raises(UserError, match="more images of each class"):
        pr_modes.pairs(labelled(tmp_path, 10, 5), 5000)


@pytest.mark.parametrize(("ideal", "verdict"), [(True, "reproduced"), (False, "not reproduced")])
def test_the_modes_claims_can_get_either_verdict(tmp_path, ideal, verdict):
    p, _ = plan("pr_modes", preset="cpu", repeats=1)
    images = labelled(tmp_path, 10, 8000)
    images.source.classes = tuple(pr_modes.CLASSES.split())
    pairs, wrong = pr_modes.pairs(images, 4000), KnownPair("shifted by 3", 2).curve()
    curves = {
        name: {
            e: {k: [pair.ideal if (e != "kmeans") == ideal else wrong] for k, pair in own.items()}
            for e in p.estimators
        }
        for name, own in pairs.items()
    }
    claims = pr_modes.judge(p, images, pairs, pr_modes.metrics(pairs, curves))
    assert {(c.source, c.verdict) for c in claims} == {
        ("CIFAR modes", verdict),
        ("ImageNet modes", "not run"),
    }


def test_the_coarse_curve_sees_a_tint_but_not_a_fine_grid(monkeypatch):
    p, (spec, *_) = plan("natural_images", preset="quick")
    p = p.model_copy(update={"extractor": "dinov2"})
    monkeypatch.setattr(type(p), "measure", lambda *_: {})  # which would need the network
    rng = np.random.default_rng(0)
    real, fake = rng.integers(60, 160, (2, 400, 3, 8, 8)).repeat(4, axis=3).repeat(4, axis=4)
    data = SimpleNamespace(sample=lambda count: real[:count].astype(np.uint8))
    grid = 40 * (-1) ** np.indices((spec.size, spec.size)).sum(axis=0)
    gridded, tinted = (
        stored_curve(p.measure_with_coarse_curve((fake + fault).astype(np.uint8), data), "coarse")
        for fault in (grid, 40)
    )
    assert gridded.f8 > 0.9 and tinted.f8 < 0.1


def test_a_run_at_rho_0_is_not_judged_and_says_so():
    p, specs = plan("natural_images", preset="cpu", rho=0)
    runs = [SimpleNamespace(spec=spec, metrics={"frechet_distance": 1}) for spec in specs]
    claim = natural_images.judge(p, runs)[0]
    assert claim.verdict == "not run" and claim.evidence.endswith("rho 0")
