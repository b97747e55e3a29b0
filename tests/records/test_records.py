"""``ctlib record``, and the records that come with the book."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from places import FIXTURES, ROOT
from studies import NAMES, made_up, plan
from typer.testing import CliRunner

from ctlib.cli import app
from ctlib.data import load_images
from ctlib.display.plots import encoded, render
from ctlib.objectives import OBJECTIVES
from ctlib.runs import recorded
from ctlib.runs.results import ResultsFolder
from ctlib.study import catalogue
from ctlib.study.image_figures import sample_grids
from ctlib.study.pools import is_current, pools

FIXTURE = FIXTURES / "results-1"


def test_format_1_results_open_whole():
    folder = ResultsFolder.open(FIXTURE)
    stored, read = json.loads((FIXTURE / "results.json").read_text()), folder.results
    found = read.model_dump(mode="json", exclude_unset=True)
    before, after = (results["runs"][0].pop("spec") for results in (stored, found))
    assert found == stored and all(after[name] == before[name] for name in after.keys() & before)
    assert {"rho", "navigator", "steps"} < after.keys() and "encoder_rate" in before.keys() - after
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
        ([], {"edited": True}, "edited loss or recipe"),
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


@pytest.fixture
def photographs(tmp_path):
    """The output folder of a run on images and of one on points."""
    folder = ResultsFolder(tmp_path / "my run", ResultsFolder.open(FIXTURE).results)
    images = load_images("photos", 32)[:16].numpy()
    (points,) = ResultsFolder.open(FIXTURE).load_runs()
    (run,) = made_up(plan("natural_images", methods="adversarial_ct"), lambda _: {"kid": 3.0})
    run = replace(run, samples=images, snapshots={1: images}, history={"step": np.ones(1)})
    folder.save_runs("runs", [run, points])
    folder.save_arrays("real_images", {"shown": images})
    with folder.write("samples.png") as file:
        file.write(render(sample_grids({"first": images, "second": images})))
    return folder


def test_a_record_holds_small_pictures_and_no_real_images(record, photographs, tmp_path):
    assert record().exit_code == 0
    (found,) = recorded.recorded("fit_2d", tmp_path / "results")
    assert found.results.files == ["runs.npz", "samples.webp"]
    files = found.picture("samples"), photographs.picture("samples")
    small, whole = (np.float32(Image.open(file).convert("RGB")) for file in files)
    assert np.abs(small - whole).mean() < 3
    assert files[0].stat().st_size < files[1].stat().st_size / 2
    assert np.array_equal(found.load_runs()[0].samples, photographs.load_runs()[0].samples)


def test_a_record_without_pictures_keeps_scores_logs_and_points(record, photographs, tmp_path):
    assert record("--no-pictures").exit_code == 0
    (found,) = recorded.recorded("fit_2d", tmp_path / "results")
    assert sorted(path.name for path in found.path.iterdir()) == ["results.json", "runs.npz"]
    images, points = found.load_runs()
    assert (len(images.samples), images.snapshots, len(points.samples)) == (0, {}, 5)
    assert images.metrics == {"kid": 3.0} and images.history["step"].tolist() == [1]
    assert len(photographs.load_runs()[0].samples) == 16


def test_record_keeps_results_small(record, monkeypatch):
    monkeypatch.setattr(recorded, "MAX_BYTES", 100)
    assert "over its" in record().output


@pytest.mark.parametrize("name", ["runs.npz", "fit.png", "samples.npy"])
@pytest.mark.parametrize("kept", [0, 0.9])
def test_record_refuses_a_file_that_is_cut_short(record, tmp_path, name, kept):
    file = ROOT / "results/fit_2d/quick/five-seeds" / name.replace(".png", ".webp")
    whole = encoded(file.read_bytes(), "PNG") if name == "fit.png" else file.read_bytes()
    (tmp_path / "my run" / name).write_bytes(whole[: int(kept * len(whole))])
    assert f"{name} is damaged" in record(files=[name]).output
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("name", NAMES)
def test_every_record_is_whole_and_its_notebook_still_plans_its_runs(name):
    study, folders = catalogue.load(name).study, recorded.recorded(name, ROOT / "results")
    assert folders and all((f.path / file).is_file() for f in folders for file in f.results.files)
    assert [f.path.name for f in folders if not is_current(study, f)] == []
    assert all(len(f.load_runs()) == len(f.results.runs) for f in folders)


@pytest.mark.parametrize("name", [n for n in NAMES if "toy" in catalogue.load(n).study.notebook])
def test_each_toy_claim_has_a_recorded_verdict_over_three_seeds(name):
    notebook = catalogue.load(name)
    found = [
        pool for pool in pools(notebook.study, ROOT / "results") if pool.runs.seed.nunique() > 2
    ]
    findings = [finding for pool in found for finding in pool.findings(notebook.claims)]
    judged = {one.id for one in findings if one.verdict != "not run" and one.evidence}
    assert judged == {claim.id for claim in notebook.claims}


def test_grey_photographs_are_not_drawn_as_negatives():
    (drawn,) = sample_grids({"dark": np.zeros((1, 1, 4, 4), np.uint8)}).axes[0].images
    assert drawn.to_rgba(0)[:3] == (0, 0, 0)


def test_no_recorded_gan_on_images_ends_with_a_dead_critic():
    """One whose output is constant stays at chance, and its generator is no fair baseline."""
    gaps = {
        (file.parent.name, run.spec.title, run.spec.seed): np.median(abs(losses[-8:] - chance))
        for file in recorded.results_root().glob("*/*/*/results.json")
        if (folder := ResultsFolder.open(file.parent)).results.runs
        for run in folder.load_runs()
        if run.spec.on_images and (losses := run.history.get("critic_loss")) is not None
        if (chance := getattr(OBJECTIVES.get(run.spec.objective), "chance", None))
    }
    assert gaps and [name for name, gap in gaps.items() if gap < 2e-4] == []
