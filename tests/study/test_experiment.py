"""Training a study's runs, their cache, and the folder that their results go to."""

import errno
import json
import subprocess
from unittest.mock import Mock

import numpy as np
import pytest
from matplotlib.figure import Figure
from studies import NAMES, executed, plan, trained

from ctlib.data import load_images
from ctlib.display import sliders
from ctlib.errors import UserError
from ctlib.runs.results import PRESETS, ResultsFolder
from ctlib.runs.trainer import RunTrainer
from ctlib.study import catalogue, shipped


def fit(**given):
    study = catalogue.load("fit_2d").study
    p = study.resolve(**given)
    (spec,) = study.runs(p)
    return executed(spec, lambda *made: study.measure(*made, p), 5000)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "pr_modes"])
@pytest.mark.parametrize("preset", [name for name in PRESETS if name != "smoke"])
def test_every_preset_takes_a_step(name, preset, tmp_path):
    study = catalogue.load(name).study
    embedded = {"dataset": "mnist5k"} if study.notebook.startswith("image") else {}
    if "width" in study.resolve().model_dump(exclude_none=True):
        np.save(few := tmp_path / "few.npy", load_images("photos", 32)[:8])
        embedded |= {"width": 1 / 32, "dataset": "mnist5k" if "mnist" in name else few}
    specs = plan(name, preset=preset, steps=1, batch_size=8, **embedded)
    kinds = {(s.objective, s.label.partition("rho")[0], s.backbone): s for s in specs}
    for number, spec in enumerate(kinds.values()):
        trainer = RunTrainer(spec, spec.load_data(), tmp_path / f"{number}.pt")
        before = trainer.sample(2)
        trainer.train()
        assert not np.array_equal(before, trainer.sample(2))


def test_the_quick_recipe_covers_the_ring_and_rho_0_does_not():
    balanced, seeking = fit(seed=7).metrics, fit(seed=7, rho=0).metrics
    assert balanced["modes_found"] == 8 and balanced["near_share"] >= 0.9
    assert seeking["modes_found"] <= 4 and seeking["near_share"] >= 0.9


def test_two_yes_or_no_columns_keep_their_shares(tmp_path):
    rows = ["0,0"] * 700 + ["0,1", "1,0", "1,1"] * 100
    (file := tmp_path / "answers.csv").write_text("\n".join(["smokes,drinks", *rows]))
    samples = trained("fit_2d", dataset=file, output_dir=tmp_path / "out").runs.samples[0]
    shares = np.bincount((samples > 0.5) @ [2, 1], minlength=4) / len(samples)
    assert shares == pytest.approx([0.7, 0.1, 0.1, 0.1], abs=0.03)
    assert np.mean(np.abs(samples - (samples > 0.5)).max(axis=1) < 0.1) > 0.9


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("# Fitting", "# Other prose on fitting", "inconclusive"),
        ("-1)", "-1).sqrt()", "not run"),
        ("5e-3", "6e-3", "not run"),
    ],
)
def test_a_claim_is_about_the_committed_loss_and_rates(tmp_path, monkeypatch, old, new, verdict):
    """The user edits the checkout's own file."""
    text = catalogue.load("fit_2d").path.read_text().replace("4000", "2")
    (file := tmp_path / "toy_experiments/fit_2d.ipynb").parent.mkdir()
    file.write_text(text)
    for line in ("init -q", "add .", "-c user.name=a -c user.email=a@b commit -qm book"):
        subprocess.run(["git", *line.split()], cwd=tmp_path, check=True)
    monkeypatch.setattr(shipped, "SOURCE_ROOT", tmp_path)
    monkeypatch.setattr(catalogue, "book_notebooks", lambda: {"fit_2d": file})

    def judged(text):
        file.write_text(text)
        trained(file, output_dir=tmp_path / "out").finish({}, catalogue.load(file).claims)
        return ResultsFolder.open(tmp_path / "out").results.claims[0].verdict

    edited = text.replace(old, new)
    assert edited != text and judged(edited) == verdict
    assert judged(edited.replace("toy_experiments/fit_2d", "mine")) == "inconclusive"


def test_a_setting_in_a_study_cell_is_planned_as_a_kernel_would(tmp_path):
    text = catalogue.load("fit_2d").path.read_text()
    (file := tmp_path / "mine.ipynb").write_text(
        text.replace("SHORT = {", "beta2 = 0.5; SHORT = {")
    )
    assert plan(file)[0].beta2 == 0.5


def test_a_run_trains_on_a_file_system_without_flock(monkeypatch, cache):
    monkeypatch.setattr("fcntl.flock", Mock(side_effect=OSError(errno.ENOSYS, "no flock")))
    assert np.array_equal(fit(steps=3).samples, fit(steps=3).samples)
    assert len(list(cache.glob("runs/*/checkpoint.pt"))) == 1


def test_an_unusable_cache_is_named(cache):
    cache.touch()
    with pytest.raises(UserError, match="set CTLIB_CACHE"):
        fit(steps=1)


def test_a_run_is_whole_without_its_settings_file(cache):
    first = fit(steps=2)
    next(cache.glob("runs/*/settings.json")).write_text("")
    again = fit(steps=2)
    assert np.array_equal(first.samples, again.samples) and again.summary.commit == ""


def test_a_device_that_this_machine_lacks_is_named_when_the_notebook_runs():
    assert plan("fit_2d", device="cuda:99")  # a login node plans for other machines
    with pytest.raises(UserError, match="device is 'cuda:99'"):
        trained("fit_2d", device="cuda:99")


def test_a_pool_gives_the_same_runs_as_one_process(tmp_path, monkeypatch):
    def samples(jobs):
        monkeypatch.setenv("CTLIB_CACHE", str(tmp_path / f"cache-{jobs}"))
        return list(
            trained("rare_mode", preset="smoke", jobs=jobs, output_dir=tmp_path).runs.samples
        )

    np.testing.assert_array_equal(samples(2), samples(1))
    assert not list(tmp_path.glob("earlier-*"))


def test_a_live_slider_trains_what_the_plan_lacks(tmp_path, cache, monkeypatch):
    shown, drawn = [], []
    monkeypatch.setattr(sliders, "audience", lambda: "live")
    monkeypatch.setattr(sliders, "display", shown.append)

    def draw(runs, space):
        drawn.append(list(runs.objective))
        return Figure()

    experiment = trained("feature_spaces", preset="smoke", space="Slices", output_dir=tmp_path)
    experiment.explore("space", ["discriminator", "slices"], "discriminator", draw, "", "")
    shown[0].children[0].value = "discriminator"
    assert drawn == [["swd", "sliced_ct"], ["gan", "gan_ct"]]
    assert len(list(cache.glob("runs/*/checkpoint.pt"))) == 4


def finished(folder, **given):
    trained("fit_2d", **{"steps": 2, "output_dir": folder} | given).finish(
        {"undefined": float("nan")}
    )
    return json.loads((folder / "results.json").read_text())


def test_results_hold_no_nan_and_no_path(tmp_path):
    (tmp_path / "mine.csv").write_text("1,2\n3,5\n")
    results = finished(tmp_path / "out", dataset=tmp_path / "mine.csv")
    assert results["metrics"] == {"undefined": None}
    assert results["data"]["name"] == "mine.csv"
    assert tmp_path.name not in json.dumps(results)


def test_results_of_other_settings_are_kept(tmp_path):
    out = tmp_path / "out"
    for rho in (0.1, 0.1, 0.2):
        finished(out, rho=rho)
    assert [path.name for path in out.glob("earlier-*")] == ["earlier-1"]
    assert ResultsFolder.open(out / "earlier-1").load_runs()[0].spec.rho == 0.1
    assert ResultsFolder.open(out).load_runs()[0].spec.rho == 0.2


def test_a_training_runs_folder_is_not_written_into(tmp_path):
    (tmp_path / "checkpoint.pt").touch()
    with pytest.raises(UserError, match="holds a training run"):
        finished(tmp_path)
    assert not (tmp_path / "results.json").exists()


def test_a_strangers_results_file_is_left_alone(tmp_path):
    (tmp_path / "results.json").write_text('{"mine": 1}')
    with pytest.raises(UserError, match="use another folder"):
        finished(tmp_path)
    assert (tmp_path / "results.json").read_text() == '{"mine": 1}'


def test_a_diverged_run_fails_and_says_so(tmp_path):
    with pytest.raises(UserError, match="non-finite"):
        finished(tmp_path, learning_rate=1e6, steps=40)
    assert ResultsFolder.open(tmp_path).results.status == "diverged"
