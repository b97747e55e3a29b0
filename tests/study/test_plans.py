"""Parameters, and the runs that the notebooks plan from them."""

import math
import re
import subprocess
import symtable
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import papermill
import pytest
import torch
from places import ROOT
from studies import NAMES, defined, plan

from ctlib.data.points import load_toy
from ctlib.errors import UserError
from ctlib.objectives.kernels import kernel_cost
from ctlib.runs.results import PRESETS
from ctlib.study import catalogue, measuring
from ctlib.study.parameters import DECLARED
from ctlib.study.plan import Plan


def resolve(name, **given):
    return catalogue.load(name).study.resolve(**given)


def test_importing_ctlib_loads_no_jupyter_plotting_or_pandas():
    code = "import sys, ctlib; print({'matplotlib', 'IPython', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_ctlib_names_no_experiment():
    own = "|".join(
        set(NAMES) - {"mnist", "batch_size", "mixture_1d", "stacked_mnist", "limits", "debiased"}
    )
    texts = {path: path.read_text() for path in ROOT.glob("ctlib/**/*.py")}
    del texts[ROOT / "ctlib/runs/renamed.py"]  # it migrates what they stored
    assert [path.name for path, text in texts.items() if re.search(rf"[\"'`]({own})\b", text)] == []


@pytest.mark.parametrize("name", NAMES)
def test_a_first_cell_says_what_the_study_and_the_settings_declare(name):
    notebook = catalogue.load(name)
    study, shown = notebook.study, papermill.inspect_notebook(notebook.path)
    assert list(shown) == list(study.first_cell) and all(own["help"] for own in shown.values())
    assert notebook.path == ROOT / f"{study.notebook}.ipynb"
    for preset in PRESETS:
        assert study.form.changed(study.resolve(preset=preset)) == {}
    source = notebook.path.with_suffix(".py").read_text()
    _, others = source.split("# %%")[2].split("# Less often needed:")
    assert len(shown) <= 12
    for key in re.findall(r"^(\w+):", others, re.M):
        assert shown[key]["help"] == DECLARED[key].description


@pytest.mark.parametrize("name", NAMES)
def test_no_later_cell_overwrites_a_parameter(name):
    notebook = catalogue.load(name)
    source = notebook.path.with_suffix(".py").read_text()
    later = "# %%" + source.split("# %%", 3)[3]
    symbols = symtable.symtable(later, name, "exec").get_symbols()
    assigned = {own.get_name() for own in symbols if own.is_assigned() or own.is_imported()}
    assert (
        assigned & {*DECLARED, *notebook.study.form.names} == set()
    )  # any may join the first cell


def test_values_arrive_as_papermill_or_the_shell_types_them():
    given = {"steps": 1e3, "learning_rate": "1e-4", "sweep": "false", "output_dir": "2024"}
    p = resolve("fit_2d", **given, dataset="Swiss_Roll", preset="CPU", rho=None, decay_steps="1e3")
    assert (p.steps, p.learning_rate, p.sweep, p.output_dir) == (1000, 1e-4, False, "2024")
    assert (p.dataset, p.rho, p.decay_steps, list(p.seeds)) == ("swiss_roll", 0.5, 1000, [0, 1, 2])


@pytest.mark.parametrize(
    "overrides",
    [
        "slope: 0.2, temperature: 0.02, 0.5",
        "slope=0.2;temperature=[0.02,0.5];",
        {"slope": 0.2, "temperature": (0.02, 0.5)},
    ],
)
def test_overrides_take_parameters_and_values_with_commas(overrides):
    (spec,) = plan("fit_2d", debiased=True, overrides=overrides)
    assert (spec.slope, spec.temperature) == (0.2, (0.02, 0.5))


@pytest.mark.parametrize("name", [name for name in NAMES if name != "pr_modes"])
def test_any_other_setting_reaches_every_run(name):
    assert {spec.beta2 for spec in plan(name, beta2=0.123)} == {0.123}


def test_a_setting_that_no_run_has_is_not_saved():
    def saved(study, **given):
        return Plan(study, study.resolve(**given)).saved_parameters

    study = catalogue.load("fit_2d").study
    edited = replace(study, plan=lambda p: [study.plan(p)[0].but(learning_rate=0.123)])
    assert saved(study)["learning_rate"] == 0.005 and "learning_rate" not in saved(edited)
    assert saved(catalogue.load("stability").study, methods="gan")["rho"] is None
    with pytest.raises(UserError, match=r"learning_rate is set by the plan, to 0\.123"):
        saved(edited, learning_rate=0.5)


@pytest.mark.parametrize(
    ("name", "given", "words"),
    [
        ("fit_2d", {"batchsize": 3}, "batchsize: did you mean batch_size"),
        ("fit_2d", {"rho": 1.5}, "rho is 1.5"),
        ("fit_2d", {"rho": float("nan")}, "rho is nan"),
        ("fit_2d", {"rho": True}, "rho is True"),
        ("fit_2d", {"batch_size": 2.5}, "batch_size is 2.5"),
        ("fit_2d", {"batch_size": "many"}, "batch_size is 'many'"),
        (
            "fit_2d",
            {"batch_size": 4000, "preset": "paper", "navigator_batch_norm": True},
            "norm off",
        ),
        ("fit_2d", {"steps": 0}, "steps is 0"),
        ("fit_2d", {"seed": -1}, "seed is -1"),
        ("fit_2d", {"preset": "fast"}, "preset is 'fast': choose from smoke"),
        ("fit_2d", {"dataset": "mixture_1d"}, "dataset mixture_1d is not 2-D"),
        ("stability", {"methods": "ct,vae"}, "some of gan, wgan_gp"),
        ("stability", {"dataset": "normal"}, "not 2-D"),
        ("rare_mode", {"gamma": 1}, "gamma is 1"),
        ("feature_spaces", {"space": "pixels"}, "space is 'pixels'"),
        ("feature_spaces", {"space": "slices", "methods": "gan"}, "set only one"),
        ("fit_2d", {"entropy": True, "navigator": "mlp"}, "entropy means nothing"),
        ("fit_2d", {"dataset": "mine.csv", "overrides": "cost: kernel"}, "cost means nothing"),
        ("fit_2d", {"dataset": "mine.csv", "log_variance": -4}, "log_variance means nothing"),
        ("fit_2d", {"columns": "2,3"}, "columns means nothing"),
        ("fit_2d", {"gpus": 2}, "gpus means nothing"),
        ("fit_2d", {"extractor": "pixels"}, "no parameter called extractor"),
        ("fit_2d", {"output_dir": 7}, "give it in quotes, or to papermill with -r"),
        ("stability", {"methods": "ct", "entropy": True}, "entropy means nothing to CT"),
        ("stability", {"methods": "ct", "overrides": "debias: 0.2"}, "debias means nothing"),
        ("stability", {"methods": "ct", "temperature": 0.1}, "temperature means nothing"),
        ("stability", {"methods": "gan", "rho": 0.1}, "rho means nothing to GAN"),
        ("mnist", {"freeze_epoch": 3}, "freeze_epoch means nothing"),
        ("pr_modes", {"rho": 0.1}, "rho means nothing"),
        ("stability", {"dataset": ""}, "dataset is empty"),
        ("stability", {"overrides": "slop: 1"}, "did you mean slope"),
        ("stability", {"overrides": "slope: 7"}, "slope is 7"),
        ("stability", {"overrides": "slope"}, "write it as"),
        ("stability", {"overrides": "objective: vae"}, "no objective called vae"),
        ("pr_modes", {"preset": "cpu", "resolution": 100}, "steps of 14"),
    ],
)
def test_bad_parameters_are_named_in_one_line(name, given, words):
    with pytest.raises(UserError, match=words) as caught:
        plan(name, **given)
    assert "\n" not in str(caught.value)


def test_the_toys_paper_preset_is_the_paper():
    specs = plan("stability", preset="paper", repeats=1)
    assert len(specs) == 4 * 5
    for s in specs:
        assert (s.steps * s.batch_size / s.points, s.freeze_step) == (10_000, s.steps // 2)
        assert (s.learning_rate, s.beta1, s.beta2) == (2e-4, 0.5, 0.99)
        assert (s.backbone, s.decay_steps) == ("mlp", 0)
        published = {"navigator": "mlp", "navigator_rate": 4e-5, "directions": 1000}
        published |= {"critic_steps": 1, "encoder_interval": 1}
        assert {name: getattr(s, name, due) for name, due in published.items()} == published
        assert s.generator_interval == (5 if s.objective == "wgan_gp" else 1)
    specs = plan("batch_size", preset="paper", repeats=1, methods="CT")
    assert [(s.batch_size, s.steps) for s in specs] == [(20, 125_000), (200, 12_500), (5000, 500)]
    assert {(s.backbone, s.navigator, s.learning_rate) for s in specs} == {
        ("line", "embedding", 0.01)
    }


def test_small_batches_take_another_navigator():
    usual, other = (plan("batch_size", navigator=name, batch_size=20) for name in (None, "MLP"))
    assert usual[0] == other[0] and (usual[1].navigator, other[1].navigator) == ("gaussian", "mlp")


def test_an_epoch_to_freeze_at_becomes_a_step():
    specs = plan("stability", freeze_epoch=7, batch_size=50, methods="WGAN-GP; ct")
    assert [(s.objective, s.freeze_step) for s in specs] == [("wgan_gp", 280), ("ct", 280)]
    assert all(280 in spec.snapshot_steps for spec in specs)


def test_a_baseline_is_not_trained_again_for_another_rho():
    first, second = (plan("rare_mode", rho=rho) for rho in (0.2, 0.7))
    assert [a == b for a, b in zip(first, second, strict=True)] == [True, True, True, False]


def test_the_images_paper_preset_is_the_paper():
    specs = {spec.label: spec for spec in plan("natural_images", preset="paper", repeats=1)}
    ct, sngan, mmd = specs["CT"], specs["SNGAN"], specs["MMD-GAN"]
    assert (ct.batch_size, ct.features, ct.width, ct.encoder_interval) == (256, 256, 1, 5)
    assert (ct.learning_rate, ct.navigator_rate, ct.beta1, ct.beta2) == (2e-4, 2e-4, 0, 0.9)
    assert (ct.steps_per_batch, ct.half_life, ct.even_start, ct.size) == (5, 0, False, 32)
    assert (sngan.backbone, sngan.critic_steps, sngan.rate_factor(25_000, 9)) == ("resnet", 5, 0.5)
    assert (mmd.steps, mmd.batch_size, specs["SWG"].directions) == (150_000, 64, 10_000)
    for path in ("data/img_align_celeba.zip", "bedroom_train_lmdb"):
        assert {spec.size for spec in plan("natural_images", preset="paper", dataset=path)} == {64}


def test_the_seven_rows_and_ours_have_equal_budgets():
    cells = catalogue.load("stacked_mnist").cells
    specs = plan("stacked_mnist", preset="cpu", methods=",".join(cells["METHODS"]))
    assert [spec.label for spec in specs] == [*cells["PUBLISHED"], "GAN + debiased CT"]
    assert len({(s.steps, s.batch_size, s.backbone, s.width, s.half_life) for s in specs}) == 1
    assert [spec.rho for spec in specs[-4:-1]] == [0.5, 1, 0]


def test_a_file_is_fitted_with_debiased_ct_unless_something_asks_for_the_papers():
    def objective(**given):
        return plan("fit_2d", **{"dataset": "mine.csv"} | given)[0].objective

    assert objective() == objective(dataset="8gaussians", debiased=True) == "notebook:Debiased"
    plain = [{"debiased": False}, {"preset": "paper"}, {"dataset": "swiss_roll"}]
    assert {objective(**given) for given in plain} == {"notebook:CT"}
    assert objective(debiased=False, debias=0.25) == "notebook:Corrected"
    with pytest.raises(UserError, match="navigator means nothing"):
        objective(debiased=True, navigator="mlp")


@pytest.mark.parametrize("name", ["fit_2d", "mnist"])
def test_a_rate_that_you_set_wins_over_the_debiased_recipes(name):
    rate = plan(name)[0].learning_rate  # even the one that the preset has
    (usual,), (own,) = (plan(name, debiased=True, learning_rate=own) for own in (None, rate))
    assert usual.learning_rate != rate and usual.temperature
    assert own == usual.but(learning_rate=rate)
    study = catalogue.load(name).study
    p = study.resolve(debiased=True)
    assert study.form.changed(p) == {"debiased": True}
    assert study.resolve(**study.form.public(p)) == p


@pytest.mark.parametrize("name", [name for name in NAMES if catalogue.load(name).study.reproduces])
def test_no_reproduction_at_paper_is_debiased(name):
    assert not any("debias" in s.values() for s in plan(name, preset="paper"))


def test_our_own_toy_study_has_one_recipe_for_cpu_and_paper():
    assert plan("debiased", preset="paper") == plan("debiased", preset="cpu")


def test_the_two_losses_and_the_kernel_are_independent_choices():
    assert len({(s.objective, s.kernel) for s in plan("encoders", methods="grid")}) == 8
    (spec,) = plan("encoders", critic_loss="CT", generator_loss="mmd", kernel="distance")
    assert (spec.objective, spec.kernel, spec.cost) == ("ct_mmd", "distance", "kernel")


def test_another_extractor_does_not_inherit_the_presets_resolution():
    assert resolve("pr_modes", preset="cpu", extractor="inception").resolution is None
    assert resolve("pr_modes", preset="cpu", extractor="DINOv2").resolution == 112


def test_the_rare_mode_has_its_weight():
    data = load_toy("8gaussians", 50_000, rare_weight=0.02)
    assert data.mixture.weights == pytest.approx([0.02] + [0.14] * 7)
    found = catalogue.load("rare_mode").study.measure(data.items[:9000], data, None)
    assert found["rare_share"] == pytest.approx(0.02, abs=0.004)


def test_the_limits_curves_match_what_is_known():
    exact, sampled = defined("limits", "def normal_loss"), defined("limits", "def shrinkage")
    assert math.exp(exact["THETAS"][exact["normal_loss"](-8, rho=1).argmin()]) > 1  # it overcovers
    # A point at the origin is at the data's mean squared norm from them, which is the dimension.
    at_origin = sampled["shrinkage"](resolve("limits", rho=1, preset="smoke"), 0)[:, -1, 0]
    assert at_origin == pytest.approx(sampled["DIMS"], rel=0.2)


def test_the_coarse_curve_sees_a_tint_but_not_a_fine_grid(monkeypatch):
    p = resolve("natural_images", extractor="dinov2")
    monkeypatch.setattr(measuring, "image_metrics", lambda *_: {})  # which would need the network
    rng = np.random.default_rng(0)
    real, fake = rng.integers(60, 160, (2, 400, 3, 8, 8)).repeat(4, axis=3).repeat(4, axis=4)
    data = SimpleNamespace(sample=lambda count: real[:count].astype(np.uint8))
    grid = 40 * (-1) ** np.indices((32, 32)).sum(axis=0)
    gridded, tinted = (
        measuring.stored_curve(measuring.photo_metrics(np.uint8(fake + fault), data, p), "coarse")
        for fault in (grid, 40)
    )
    assert gridded.f8 > 0.9 and tinted.f8 < 0.1


@pytest.mark.parametrize("kernel", ["rational_quadratic", "distance"])
def test_the_grid_has_the_usual_floor_in_each_kernels_own_cost(kernel):
    (usual,) = plan("encoders", preset="cpu", methods="adversarial_ct")
    cosine = 1 - usual.loss_floor / 2
    a, b = torch.tensor([[1.0, 0]]), torch.tensor([[cosine, (1 - cosine**2) ** 0.5]])
    cost = pytest.approx(kernel_cost(a, b, kernel).item(), abs=0.01)

    def floors(**given):
        return [getattr(s, "loss_floor", 0) for s in plan("encoders", kernel=kernel, **given)]

    assert floors(preset="cpu") == [0, 0, cost, cost]
    assert floors(preset="paper", repeats=1) == floors(preset="cpu", loss_floor=0) == [0] * 4
    assert floors(preset="cpu", loss_floor=3)[2:] == [3, 3]


def test_a_floor_that_no_loss_reaches_is_refused():
    assert plan("encoders", kernel="rational_quadratic", loss_floor=5)[-1].loss_floor == 5
    for given in ({"kernel": "distance"}, {"methods": "adversarial_ct"}):
        with pytest.raises(UserError, match=r"^loss_floor is 5: it should be less than 4$"):
            plan("encoders", loss_floor=5, **given)
