"""Parameters, plans, the cache of runs, claims, results folders and ``ctlib record``."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from places import FIXTURES
from typer.testing import CliRunner

from ctlib.cli import app
from ctlib.errors import UserError
from ctlib.suite import recorded, runs
from ctlib.suite.catalogue import STUDIES
from ctlib.suite.experiments.fit_2d import FITS, Fit2d, Fit2dParameters
from ctlib.suite.notebook import Experiment
from ctlib.suite.parameters import PRESETS
from ctlib.suite.results import ResultsFolder
from ctlib.training.loop import Trainer

FIXTURE = FIXTURES / "results-1"


def fit(**given):
    study = Fit2d()
    spec = study.plan(Fit2dParameters.resolve(given))[0]
    return runs.execute(spec, spec.load_data(), study.measure, 5000)


def test_importing_ctlib_loads_no_jupyter_or_plotting():
    code = "import sys, ctlib; print({'matplotlib', 'IPython', 'ipywidgets'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_values_arrive_as_papermill_types_them():
    given = {"steps": 1e3, "learning_rate": "1e-4", "sweep": "false", "output_dir": 2024}
    p = Fit2dParameters.resolve(given | {"dataset": "Swiss_Roll", "preset": "CPU", "rho": None})
    assert (p.steps, p.learning_rate, p.sweep, p.output_dir) == (1000, 1e-4, False, "2024")
    assert (p.dataset, p.rho, [s.seed for s in Fit2d().plan(p)]) == ("swiss_roll", 0.5, [0, 1, 2])


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"batchsize": 3}, "batchsize: did you mean batch_size"),
        ({"rho": 1.5}, "rho is 1.5"),
        ({"rho": float("nan")}, "rho is nan"),
        ({"rho": True}, "rho is True"),
        ({"batch_size": 2.5}, "batch_size is 2.5"),
        ({"batch_size": "many"}, "batch_size is 'many'"),
        ({"batch_size": 4000, "preset": "paper", "navigator_batch_norm": True}, "norm off"),
        ({"steps": 0}, "steps is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"preset": "fast"}, "preset is 'fast': choose from smoke"),
        ({"device": "cuda:99"}, "device is 'cuda:99'"),
        ({"dataset": "mixture_1d"}, "dataset mixture_1d is not 2-D"),
    ],
)
def test_bad_parameters_are_named_in_one_line(given, words):
    with pytest.raises(UserError, match=words) as caught:
        Fit2dParameters.resolve(given)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", [name for name in STUDIES if name != "pr_modes"])
@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_takes_a_step(name, preset, tmp_path):
    study = STUDIES[name]
    embedded = {"dataset": "mnist5k"} if study.notebook.startswith("image") else {}
    if "width" in study.parameters.model_fields:
        embedded |= {"width": 1 / 32, "dataset": "mnist5k" if "mnist" in name else "photos"}
    parameters = study.parameters.resolve(
        {"preset": preset, "steps": 1, "batch_size": 4} | embedded
    )
    kinds = {
        (s.objective, s.label.partition("rho")[0], s.backbone): s for s in study.plan(parameters)
    }
    for number, spec in enumerate(kinds.values()):
        trainer = Trainer(spec, spec.load_data(), tmp_path / f"{number}.pt")
        before = trainer.sample(2)
        trainer.train()
        assert not np.array_equal(before, trainer.sample(2))


def test_the_quick_recipe_covers_the_ring_and_rho_0_does_not():
    balanced, seeking = fit(seed=7).metrics, fit(seed=7, rho=0).metrics
    assert balanced["modes_found"] == 8 and balanced["near_share"] >= 0.9
    assert seeking["modes_found"] <= 4 and seeking["near_share"] >= 0.9


def test_runs_are_cached_under_settings_data_and_algorithm(tmp_path, cache, monkeypatch):
    def trainings():
        return len(list(cache.glob("runs/*/checkpoint.pt")))

    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text("1,2\n3,5\n4,4\n")
    first = fit(steps=3, dataset=tmp_path / "a.csv")
    with monkeypatch.context() as patch:
        patch.delattr(Trainer, "_step")
        assert np.array_equal(fit(steps=3, dataset=tmp_path / "b.csv").samples, first.samples)
    (tmp_path / "a.csv").write_text("1,2\n3,5\n4,9\n")
    fit(steps=3, dataset=tmp_path / "a.csv")
    fit(steps=3, dataset=tmp_path / "a.csv", rho=0.2)
    monkeypatch.setattr("ctlib.suite.run_cache.ALGORITHM", -1)
    fit(steps=3, dataset=tmp_path / "b.csv")
    assert trainings() == 4


def test_an_unusable_cache_is_named(cache):
    cache.touch()
    with pytest.raises(UserError, match="set CTLIB_CACHE"):
        fit(steps=1)


@pytest.mark.parametrize(
    ("passes", "short", "verdict"),
    [
        ([True, True], False, "reproduced"),
        ([False, False], False, "not reproduced"),
        ([True, False], False, "inconclusive"),
        ([False], True, "inconclusive"),
        ([], False, "not run"),
    ],
)
def test_verdicts(passes, short, verdict):
    assert FITS.judge(passes, "", short).verdict == verdict


def finished(folder, **given):
    experiment = Experiment(Fit2d(), {"steps": 2, "output_dir": folder} | given)
    experiment.train()
    experiment.finish({"undefined": float("nan")})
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


def test_a_strangers_results_file_is_left_alone(tmp_path):
    (tmp_path / "results.json").write_text('{"mine": 1}')
    with pytest.raises(UserError, match="use another folder"):
        finished(tmp_path)
    assert (tmp_path / "results.json").read_text() == '{"mine": 1}'


def test_a_diverged_run_fails_and_says_so(tmp_path):
    with pytest.raises(UserError, match="non-finite"):
        finished(tmp_path, learning_rate=1e6, steps=40)
    assert ResultsFolder.open(tmp_path).results.status == "diverged"


def test_format_1_results_open_whole():
    folder = ResultsFolder.open(FIXTURE)
    stored, read = json.loads((FIXTURE / "results.json").read_text()), folder.results
    assert read.model_dump(mode="json", exclude_unset=True) == stored
    (run,) = folder.load_runs()
    assert (run.samples.shape, run.history["step"].tolist()) == ((5, 2), [1, 2])


@pytest.fixture
def record(tmp_path):
    shutil.copytree(FIXTURE, tmp_path / "my run")

    def invoke(*options, **changes):
        file = tmp_path / "my run/results.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))
        arguments = ["record", str(file.parent), "--results", str(tmp_path / "results"), *options]
        return CliRunner().invoke(app, arguments)

    return invoke


def test_record_copies_small_outputs_once(record, tmp_path):
    (tmp_path / "my run/fit.pdf").touch()
    assert record(files=["runs.npz", "fit.pdf"]).exit_code == 0
    target = tmp_path / "results/fit_2d/quick/my-run"
    assert sorted(path.name for path in target.iterdir()) == ["results.json", "runs.npz"]
    assert "never edited" in record().output
    assert record("--label", "longer", parameters={"preset": "cpu"}).exit_code == 0
    labels = [folder.path.name for folder in recorded.recorded("fit_2d", tmp_path / "results")]
    assert labels == ["longer", "my-run"]


@pytest.mark.parametrize(
    ("options", "changes", "words"),
    [
        ([], {"status": "running"}, "status 'running'"),
        ([], {"format": 99}, "format 99: upgrade"),
        ([], {"files": ["lost.png"]}, "lost.png is missing"),
        ([], {"files": ["../secret.png"]}, "files 0"),
        ([], {"experiment": "../.."}, "experiment"),
        (["--label", "../up"], {}, "label is '../up'"),
    ],
)
def test_record_refuses_in_one_line(record, tmp_path, options, changes, words):
    result = record(*options, **changes)
    assert result.exit_code == 1 and words in result.output and result.output.count("\n") == 1
    assert not (tmp_path / "results").exists()


def test_record_keeps_results_small(record, monkeypatch):
    monkeypatch.setattr(recorded, "MAX_BYTES", 100)
    assert "over its" in record().output
