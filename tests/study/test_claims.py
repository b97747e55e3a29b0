"""The verdict rule, and each notebook's claims against made-up results."""

import numpy as np
import pandas as pd
import pytest
from studies import defined, findings

from ctlib.data import load_images
from ctlib.data.dataset import Dataset
from ctlib.errors import UserError
from ctlib.metrics.known_pairs import KnownPair
from ctlib.study import Claim, catalogue
from ctlib.study.claims import judge
from ctlib.study.image_figures import with_real


@pytest.mark.parametrize(
    ("passes", "skip_reason", "verdict", "evidence"),
    [
        ([1, 1, 1], "", "reproduced", "seen"),
        ([0, 0, 0], "", "not reproduced", "seen"),
        ([1, 0, 1], "", "inconclusive", "seen; 2 of 3 seeds passed"),
        ([1, 1], "", "inconclusive", "seen; 2 of 2 seeds passed"),
        ([0], "", "inconclusive", "seen; 0 of 1 seed passed"),
        ([1, 1, 1], "with rho 0", "not run", "seen; with rho 0"),
        ([], "", "not run", ""),
    ],
)
def test_the_rule(passes, skip_reason, verdict, evidence):
    claim = Claim("a", "", "", "", lambda runs: (runs.good == 1, "seen"))
    runs = pd.DataFrame({"seed": range(len(passes)), "good": passes})
    found = judge(claim, runs, {}, skip_reason, published=True)
    assert (found.verdict, found.evidence, found.reconstructed) == (verdict, evidence, False)


def test_three_runs_of_one_seed_are_one_seed_and_a_closed_form_needs_no_more():
    runs = pd.DataFrame({"seed": [4, 4, 4], "good": True})
    trained = Claim("a", "", "", "", lambda runs: (runs.good, ""))
    exact = Claim("a", "", "", "", lambda found: (found["good"], ""), trained=False)
    assert judge(trained, runs, {}, "", False).verdict == "inconclusive"
    assert judge(exact, runs, {"good": True}, "", False).verdict == "reproduced"


def verdicts(name, metrics, **given):
    return {found.verdict for found in findings(name, metrics, **given)}


def stability_story(spec):
    after = {"gan": 0.9, "wgan_gp": 0.9, "swd": 0.4}.get(spec.objective, 0.2)
    after += 0.05 * (spec.dataset != "8gaussians")
    return {
        "density_error_at_freeze": 0.4,
        "density_error": after,
        "covered": 1,
        "modes_found_at_freeze": 5,
    }


def stability_opposite(spec):
    after = 0.6 if "ct" in spec.objective else 0.2
    return {
        "density_error_at_freeze": 0.6,
        "density_error": after,
        "covered": 1,
        "modes_found_at_freeze": 25,
    }


def stacked(true):
    def metrics(spec):
        modes, _ = catalogue.load("stacked_mnist").cells["PUBLISHED"].get(spec.label, (1000, 0))
        covers = (modes > 900) == true
        return {"modes": 1000 if covers else 5, "kl": 0.05 if covers else 5, "digit_share": true}

    return metrics


def distance(sign):
    def metrics(spec):
        good = (
            ("ct" in spec.objective)
            + (spec.objective == "adversarial_ct")
            + (getattr(spec, "rho", 0.5) == 0.5)
        )
        return {"frechet_distance": sign * good}

    return metrics


def perceptual_at(factor):
    aims = {"perceptual_ct": factor, "gan": 2, "feature_gan": 1 / 0.9}
    aims["notebook:FlowMatching"] = 1 / 0.9
    return lambda spec: {"frechet_distance": aims.get(spec.objective, 1)}


def curve(true):
    def metrics(spec):
        rho = spec.rho if true else 1 - spec.rho
        return {
            "curve_precision": [rho] * 3,
            "f8": rho,
            "f1_8": 1 - rho,
            "frechet_distance": -spec.rho,
        }

    return metrics


def modes(count):
    return lambda _: {"modes_found": count, "near_share": 0.95, "weight_error": 0.05}


STORIES = [  # metrics that agree with every claim of a study, and metrics that agree with none
    ("stability", stability_story, stability_opposite),
    (
        "feature_spaces",
        lambda s: {"density_error": 0.2 if "ct" in s.objective else 0.4},
        lambda s: {"density_error": 0.4 if "ct" in s.objective else 0.2},
    ),
    (
        "rare_mode",
        lambda s: {"rare_share": s.rare_weight if s.objective == "ct" else 0.0},
        lambda s: {"rare_share": 0.0 if s.objective == "ct" else s.rare_weight},
    ),
    (
        "mixture_1d",
        lambda s: {"forward_kl": 1 - s.rho, "reverse_kl": s.rho, "w2_squared": abs(s.rho - 0.5)},
        lambda s: {"forward_kl": s.rho, "reverse_kl": 1 - s.rho, "w2_squared": s.rho},
    ),
    (
        "batch_size",
        lambda s: {"w2_squared": 0.1 if s.objective == "ct" or s.batch_size == 5000 else 2},
        lambda s: {"w2_squared": 2 if s.objective == "ct" else 1},
    ),
    ("fit_2d", modes(8), modes(7)),
    ("limits", modes(25), modes(24)),
    ("stacked_mnist", stacked(True), stacked(False)),
    ("natural_images", distance(-1), distance(1)),
    ("debiased_images", perceptual_at(0.98), perceptual_at(1.02)),
    ("encoders", distance(-1), distance(1)),
    ("pr_generators", curve(True), curve(False)),
]


@pytest.mark.parametrize(("name", "story", "opposite"), STORIES, ids=[own[0] for own in STORIES])
def test_every_claim_can_get_every_verdict(name, story, opposite):
    def found(metrics, **given):
        if name == "debiased_images":  # flow matching needs a package, so no preset has it
            given["methods"] = (
                "dcgan,feature_gan,perceptual_ct,gan_debiased_ct,flow,labels,labels_flow"
            )
        return verdicts(name, metrics, **{"preset": "gpu"} | given)

    assert found(story) == {"reproduced"}
    assert found(opposite) == {"not reproduced"}
    assert found(lambda s: (story if s.seed else opposite)(s)) == {"inconclusive"}
    assert found(story, repeats=2) == {"inconclusive"}
    for other in ({"steps": 30}, {"rho": 0.3}, {"preset": "smoke"}, {"overrides": "beta1: 0.1"}):
        assert found(story, **other) == {"not run"}


@pytest.mark.parametrize(
    ("small", "large", "verdict"),
    [(9, 1.9, "not reproduced"), (1.9, 9, "not reproduced"), (9, 2.1, "reproduced")],
)
def test_perceptual_ct_is_judged_against_the_better_dcgan(small, large, verdict):
    distances = {"DCGAN": small, "DCGAN, batch 64": large}
    found = findings("debiased_images", lambda s: {"frechet_distance": distances.get(s.label, 1)})
    assert {f.id: f.verdict for f in found}["perceptual-beats-dcgan"] == verdict


def test_a_narrow_stylegan2_is_judged_against_its_start():
    def after(own, ct, debiased):
        distances = {"stylegan2": own, "stylegan2_ct": ct, "stylegan2_debiased_ct": debiased}
        return lambda s: {"frechet_distance": 10 if s.steps == 1 else distances[s.objective]}

    def by_claim(metrics, methods):
        return {f.id: f.verdict for f in findings("high_resolution", metrics, methods=methods)}

    every = "stylegan2,stylegan2_ct,stylegan2_debiased_ct,start"
    assert verdicts("high_resolution", after(4, 4.3, 4.3), methods=every) == {"reproduced"}
    assert verdicts("high_resolution", after(6, 6.7, 6.7), methods=every) == {"not reproduced"}
    apart = by_claim(after(4, 4.5, 4.3), every)
    assert apart["ct-level-with-own-loss"] == "not reproduced"
    assert apart["debiased-ct-level-with-own-loss"] == "reproduced"
    without = by_claim(after(4, 4, 4), "stylegan2,stylegan2_ct")
    assert without["debiased-ct-level-with-own-loss"] == "not run"


def test_a_sturdy_baseline_does_not_count_against_ct():
    def metrics(spec):
        return stability_story(spec) | {"density_error": 0.2}

    found = {f.id: f.verdict for f in findings("stability", metrics, methods="gan,ct")}
    assert found["ct-holds-8gaussians"] == "reproduced"
    assert found["gan-collapses-8gaussians"] == "not reproduced"
    assert found["wgan-gp-collapses-8gaussians"] == found["swd-density-8gaussians"] == "not run"


def test_other_settings_are_named_and_stand_in_images_are_not_judged():
    first = findings("natural_images", distance(-1), rho=0)[0]
    assert first.verdict == "not run" and "with rho 0.0" in first.evidence
    assert verdicts("natural_images", distance(-1), preset="quick") == {"not run"}
    assert verdicts("stability", stability_story, freeze_epoch=10**6) == {"not run"}


def test_only_the_published_settings_go_unmarked():
    def ours(**given):
        found = findings("stacked_mnist", stacked(True), **given)
        return {own.reconstructed for own in found if own.source != "Debiased CT"}

    assert ours(preset="paper") == {False}
    assert ours(preset="gpu") == ours(preset="paper", samples=1000) == {True}


def labelled(tmp_path, classes, each):
    np.savez(
        tmp_path / "a.npz",
        np.zeros((classes * each, 5, 5), np.uint8),
        np.arange(classes * each) % classes,
    )
    return load_images(tmp_path / "a.npz", 5)


def test_the_pairs_and_their_ideal_curves(tmp_path):
    pairs = catalogue.load("pr_modes").cells["pairs"]
    cifar = pairs(labelled(tmp_path, 10, 60), 5000)["modes"]
    for q, pair in cifar.items():
        assert pair.real.sum() == pair.fake.sum() == 50  # 10 and 50 of the first class's 60
        corner = pair.ideal.precision.max(), pair.ideal.recall.max()
        assert corner == pytest.approx((min(1, 5 / q), min(1, q / 5)))
    imagenet = pairs(labelled(tmp_path, 200, 30), 5000)["overlap"]
    assert list(cifar) == list(range(1, 10)) and list(imagenet) == [16, 32, 48, 64, 80]
    assert np.max(imagenet[32].ideal, axis=1) == pytest.approx([0.4, 0.4])
    with pytest.raises(UserError, match="more images of each class"):
        pairs(labelled(tmp_path, 10, 5), 5000)


@pytest.mark.parametrize(("ideal", "verdict"), [(True, "reproduced"), (False, "not reproduced")])
def test_the_modes_claims_can_get_either_verdict(tmp_path, ideal, verdict):
    names = defined("pr_modes", "def metrics")
    pairs = names["pairs"](labelled(tmp_path, 10, 8000), 4000)
    wrong = KnownPair("shifted by 3", 2).curve()
    curves = {
        name: {
            e: {k: [pair.ideal if (e != "kmeans") == ideal else wrong] for k, pair in own.items()}
            for e in names["LABELS"]
        }
        for name, own in pairs.items()
    }
    metrics = names["metrics"](pairs, curves)
    metrics["modes"]["as_in_poster"], metrics["overlap"]["as_in_poster"] = True, False
    found = [judge(claim, pd.DataFrame(), metrics, "", True) for claim in names["CLAIMS"]]
    assert {(f.source, f.verdict) for f in found} == {
        ("CIFAR modes", verdict),
        ("ImageNet modes", "not run"),
        ("Our estimator", verdict),
        ("Our estimator", "not run"),
    }


def test_copies_of_the_data_show_in_the_ratio_and_leave_the_floor_alone():
    study = catalogue.load("high_resolution").study
    p, rng = study.resolve(preset="smoke", device="cpu", resolution=2), np.random.default_rng(0)
    images = rng.integers(256, size=(600, 3, 2, 2), dtype=np.uint8)
    data = Dataset("noise", images[:400])
    copies, new = (study.measure(own, data, p) for own in (data.sample(200), images[400:]))
    assert copies["nearest_ratio"] == 0 and new["nearest_ratio"] == pytest.approx(1, abs=0.15)
    assert copies["floor"] == new["floor"] == pytest.approx(new["frechet_distance"], rel=0.5)
    assert copies["frechet_distance"] < copies["floor"] / 100
    assert np.isnan(study.measure(images[:20], Dataset("few", images[:30]), p)["floor"])


@pytest.mark.parametrize(
    ("dataset", "name"),
    [
        ("cifar10", "a"),
        ("stacked mnist", "a"),
        ("cifar10_patients", "real_a"),
        ("celeba", "real_a"),
    ],
)
def test_only_the_named_public_sets_may_be_shown_in_a_record(dataset, name):
    assert with_real("a", dataset) == name
