"""Plans, measures and verdicts of the studies that compare methods, and the scoreboard."""

import json
import math
import shutil

import numpy as np
import pytest
from matplotlib.figure import Figure
from places import ROOT

from ctlib.data.points import load_toy
from ctlib.display import sliders
from ctlib.errors import UserError
from ctlib.metrics.density import covered_share, density_error, divergences
from ctlib.suite import catalogue, scoreboard
from ctlib.suite.catalogue import STUDIES
from ctlib.suite.experiments import (
    batch_size,
    feature_spaces,
    limits,
    mixture_1d,
    rare_mode,
    stability,
)
from ctlib.suite.notebook import Experiment
from ctlib.suite.recorded import recorded
from ctlib.suite.runs import Run, RunSummary


def plan(name, **given):
    parameters = STUDIES[name].parameters.resolve(given)
    return parameters, STUDIES[name].plan(parameters)


@pytest.mark.parametrize("shift", [0, 0.05, 0.2, 50])
def test_density_error_of_a_shifted_point_is_that_of_two_normals(shift):
    real, fake = np.zeros((3, 2)), np.array([[shift, 0.0]])
    assert density_error(real, fake) == pytest.approx(math.erf(shift / 0.2 / 2**0.5), abs=2e-3)


def test_half_the_modes_give_half_the_density_and_half_the_cover():
    modes = load_toy("8gaussians").mixture.means
    assert density_error(modes, modes[:4]) == pytest.approx(0.5, abs=2e-3)
    assert covered_share(modes, modes[:4]) == 0.5


def test_the_kl_divergences_of_two_normals():
    real, noise = np.random.default_rng(0).standard_normal((2, 50_000, 1))
    ratio = (1.5**2 + 0.09) / (1 + 0.09)  # of the smoothed variances
    expected = [(r - 1 - math.log(r)) / 2 for r in (1 / ratio, ratio)]
    assert list(divergences(real, 1.5 * noise)) == pytest.approx(expected, rel=0.08)


def test_the_rare_mode_has_its_weight():
    data = load_toy("8gaussians", 50_000, rare_weight=0.02)
    assert data.mixture.weights == pytest.approx([0.02] + [0.14] * 7)
    assert STUDIES["rare_mode"].measure(data.items[:9000], data)["rare_share"] == pytest.approx(
        0.02, abs=0.004
    )


def test_the_paper_preset_is_the_paper():
    _, specs = plan("stability", preset="paper", repeats=1)
    assert len(specs) == 4 * 5
    for spec in specs:
        assert (spec.steps * spec.batch_size / spec.points, spec.freeze_step) == (
            10_000,
            spec.steps // 2,
        )
        assert (spec.learning_rate, spec.navigator_rate, spec.beta1, spec.beta2) == (
            2e-4,
            4e-5,
            0.5,
            0.99,
        )
        assert (spec.backbone, spec.navigator, spec.decay_steps, spec.entropy) == (
            "mlp",
            "mlp",
            0,
            False,
        )
        assert (spec.critic_steps, spec.directions) == (
            5 if spec.objective == "wgan_gp" else 1,
            1000,
        )
    _, specs = plan("batch_size", preset="paper", repeats=1, methods="CT")
    assert [(s.batch_size, s.steps * s.batch_size / s.points) for s in specs] == [
        (20, 500),
        (200, 500),
        (5000, 500),
    ]


def test_an_epoch_to_freeze_at_becomes_a_step():
    _, specs = plan("stability", freeze_epoch=7, batch_size=50, methods="WGAN-GP; ct")
    assert [(s.objective, s.freeze_step) for s in specs] == [("wgan_gp", 280), ("ct", 280)]
    assert all(280 in spec.snapshot_steps for spec in specs)


def test_a_baseline_is_not_trained_again_for_another_rho():
    first, second = (plan("rare_mode", rho=rho)[1] for rho in (0.2, 0.7))
    assert [a == b for a, b in zip(first, second, strict=True)] == [True, True, True, False]


@pytest.mark.parametrize(
    ("name", "given", "words"),
    [
        ("stability", {"methods": "ct,vae"}, "some of gan, wgan_gp"),
        ("stability", {"dataset": "normal"}, "not 2-D"),
        ("rare_mode", {"gamma": 1}, "gamma is 1"),
        ("feature_spaces", {"space": "pixels"}, "space is 'pixels'"),
        ("feature_spaces", {"space": "slices", "methods": "gan"}, "set only one"),
        ("fit_2d", {"entropy": True, "navigator": "mlp"}, "set navigator gaussian"),
    ],
)
def test_bad_parameters_are_named(name, given, words):
    with pytest.raises(UserError, match=words):
        plan(name, **given)


def test_a_pool_gives_the_same_runs_as_one_process(tmp_path, monkeypatch):
    def samples(jobs):
        monkeypatch.setenv("CTLIB_CACHE", str(tmp_path / f"cache-{jobs}"))
        given = {"preset": "smoke", "jobs": jobs, "output_dir": tmp_path / "out"}
        return [run.samples for run in Experiment(STUDIES["rare_mode"], given).train()]

    np.testing.assert_array_equal(samples(2), samples(1))
    assert not list(tmp_path.glob("out/earlier-*"))


def test_a_live_slider_trains_what_the_plan_lacks(tmp_path, cache, monkeypatch):
    shown, drawn = [], []
    monkeypatch.setattr(sliders, "audience", lambda: "live")
    monkeypatch.setattr(sliders, "display", shown.append)

    def draw(runs, space):
        drawn.append([run.spec.objective for run in runs])
        return Figure()

    given = {"preset": "smoke", "space": "Slices", "output_dir": tmp_path / "out"}
    experiment = Experiment(STUDIES["feature_spaces"], given)
    experiment.train()
    experiment.explore("space", list(feature_spaces.SPACES), "critic", draw, "", "")
    shown[0].children[0].value = "discriminator"
    assert drawn == [["swd", "sliced_ct"], ["gan", "gan_ct"]]
    assert len(list(cache.glob("runs/*/checkpoint.pt"))) == 4


def verdicts(module, metrics, **given):
    """The verdicts on made-up runs, whose metrics are a function of their specification."""
    parameters, specs = plan(module.__name__.rpartition(".")[2], **{"preset": "cpu"} | given)
    made = {"status": "finished", "steps_done": 1, "seconds": 1, "commit": "", "hardware": ""}
    runs = [Run(RunSummary(spec=s, metrics=metrics(s), **made), np.zeros(0), {}, {}) for s in specs]
    return {claim.verdict for claim in module.judge(parameters, runs)}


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


STORIES = [  # metrics that agree with every claim of a study, and metrics that agree with none
    (stability, stability_story, stability_opposite),
    (
        feature_spaces,
        lambda s: {"density_error": 0.2 if "ct" in s.objective else 0.4},
        lambda s: {"density_error": 0.4 if "ct" in s.objective else 0.2},
    ),
    (
        rare_mode,
        lambda s: {"rare_share": s.rare_weight if s.objective == "ct" else 0.0},
        lambda s: {"rare_share": 0.003},
    ),
    (
        mixture_1d,
        lambda s: {"forward_kl": 1 - s.rho, "reverse_kl": s.rho, "w2_squared": abs(s.rho - 0.5)},
        lambda s: {"forward_kl": s.rho, "reverse_kl": 1 - s.rho, "w2_squared": s.rho},
    ),
    (
        batch_size,
        lambda s: {"w2_squared": 0.1 if s.objective == "ct" or s.batch_size == 5000 else 2},
        lambda s: {"w2_squared": 2 if s.objective == "ct" else 0.1},
    ),
]


@pytest.mark.parametrize(("module", "story", "opposite"), STORIES)
def test_every_claim_can_get_every_verdict(module, story, opposite):
    assert verdicts(module, story) == {"reproduced"}
    assert verdicts(module, opposite) == {"not reproduced"}
    assert verdicts(module, lambda s: (story if s.seed else opposite)(s)) == {"inconclusive"}
    assert verdicts(module, opposite, steps=30) == {"inconclusive"}
    assert verdicts(module, story, rho=0.3) == {"not run"}


def test_a_claim_about_a_missing_method_or_freeze_is_not_run():
    assert verdicts(stability, stability_story, methods="swd") == {"not run"}
    assert verdicts(stability, stability_story, freeze_epoch=10**6) == {"not run"}


def test_the_limits_curves_match_what_is_known():
    parameters, _ = plan("limits")
    assert math.exp(limits.THETAS[limits.normal_loss(-8, rho=1).argmin()]) > 1  # it overcovers
    # A point at the origin is at the data's mean squared norm from them, which is the dimension.
    at_origin = limits.shrinkage(parameters.model_copy(update={"rho": 1.0, "preset": "smoke"}), 0)[
        :, -1, 0
    ]
    assert at_origin == pytest.approx(limits.DIMS, rel=0.2)


def test_the_scoreboard_lists_every_item_and_shows_both_scale_and_seeds(tmp_path):
    items = [item for item in catalogue.CT_PAPER if item.name in ("Fig. 1", "Fig. 5", "Fig. 13")]
    stored = json.loads((ROOT / "tests/fixtures/results-1/results.json").read_text())
    for preset, repeats, verdict in [
        ("quick", 5, "inconclusive"),
        ("cpu", 3, "reproduced"),
        ("paper", 1, "not reproduced"),
    ]:
        claim = {
            "id": "a",
            "statement": "",
            "source": "Fig. 1",
            "threshold": "",
            "verdict": verdict,
        }
        folder = shutil.copytree(
            ROOT / "tests/fixtures/results-1", tmp_path / "normal_normal" / preset / "x"
        )
        changes = {
            "parameters": {"preset": preset, "repeats": repeats},
            "claims": [claim, claim | {"source": "Fig. 13"}],
        }
        (folder / "results.json").write_text(json.dumps(stored | changes))
    assert [(row["verdict"], row["scale"]) for row in scoreboard.rows(items, tmp_path)] == [
        ("not reproduced", "paper, 1 seed, 2 steps"),
        ("reproduced", "cpu, 3 seeds, 2 steps"),
        ("not run", None),
        ("not run", None),
    ]


@pytest.mark.parametrize(
    "item",
    [
        item
        for item in catalogue.CT_PAPER + catalogue.OUR_OWN + catalogue.PR_POSTER
        if item.notebook
        not in (None, "stacked_mnist", "natural_images", "encoders", "high_resolution")
        and item.name != "ImageNet modes"
    ],
    ids=lambda i: i.name,
)
def test_each_toy_and_curve_claim_has_a_recorded_verdict_over_three_seeds(item):
    *_, finding = scoreboard.findings(item, ROOT / "results")
    assert finding.results.parameters["repeats"] >= 3
    assert all(claim.verdict != "not run" and claim.evidence for claim in finding.claims)


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "results").iterdir()))
def test_every_record_opens(name):
    folders = recorded(name, ROOT / "results")
    assert folders and all((f.path / file).is_file() for f in folders for file in f.results.files)
    if name != "pr_modes":  # it trains nothing
        assert all(len(f.load_runs()) == len(f.results.runs) > 0 for f in folders)
