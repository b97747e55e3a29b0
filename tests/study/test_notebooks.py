"""Every notebook through papermill, as a user runs it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jupytext
import numpy as np
import pytest
from PIL import Image
from places import ROOT

from ctlib.data import load_images
from ctlib.data.cifar import CLASSES
from ctlib.runs.recorded import record

each_notebook = pytest.mark.parametrize(
    "path", sorted(ROOT.glob("*_experiments/*.py")), ids=lambda path: path.stem
)
OWN_RHOS = {"limits": [0.8], "stacked_mnist": [0, 1], "natural_images": [0, 0.25, 0.75, 1]}
FIT_2D = ROOT / "toy_experiments/fit_2d.py"


def run(path, folder, **parameters):
    flags = {"preset": "smoke", "output_dir": "run"} | parameters
    command = [sys.executable, "-m", "papermill", path.with_suffix(".ipynb"), "out.ipynb"]
    command += [word for name, value in flags.items() for word in ("-p", name, str(value))]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)


@each_notebook
def test_the_pair_is_in_sync_and_has_no_outputs(path):
    def cells(file):
        found = jupytext.read(file).cells
        return [(c.cell_type, c.source, c.metadata.get("tags"), c.get("outputs")) for c in found]

    assert cells(path.with_suffix(".ipynb")) == cells(path), "clear outputs and run: make sync"


@each_notebook
def test_study_cells_take_their_names_from_one_import(path):
    cells = [c.source for c in jupytext.read(path).cells if "study" in c.metadata.get("tags", ())]
    assert set(re.findall(r"(?m)^from (ctlib\S*) import", "\n".join(cells))) == {"ctlib.study"}


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory):
    """What ``ctlib reproduce all`` leaves, when a wheel is installed outside the checkout."""
    home = tmp_path_factory.mktemp("wheel")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--quiet"]
    subprocess.run([*pip, "--target", home / "site", ROOT], check=True)
    environment = os.environ | {
        "PYTHONPATH": str(home / "site"),
        "CTLIB_CACHE": str(home / "cache"),
    }
    line = "-m ctlib reproduce all --preset smoke -p rho 0.3 -p batch_size 24 -p repeats 2"
    command = [sys.executable, *line.split()]
    done = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return home


@each_notebook
def test_smoke(path, reproduced):
    folder = reproduced / "runs" / path.stem
    source = json.loads((folder / f"{path.stem}.ipynb").read_text())["metadata"]["papermill"]
    assert Path(source["input_path"]).is_relative_to(reproduced / "site")
    results = json.loads((folder / "results.json").read_text())
    assert (results["experiment"], results["status"]) == (path.stem, "finished")
    specs = [entry["spec"] for entry in results["runs"]]
    if path.stem == "pr_modes":  # it trains nothing
        assert not specs and len(results["metrics"]["modes/classifier"]["mean_gap"]) == 2
    else:
        assert {(s["batch_size"], s["seed"]) for s in specs} == {(24, 0), (24, 1)}
        rhos = {s["rho"] for s in specs if "rho" in s}
        assert rhos == {0.3, *OWN_RHOS.get(path.stem, ())}
    assert all(entry["steps_done"] == entry["spec"]["steps"] for entry in results["runs"])
    files = {file.name for file in folder.iterdir()} - {".lock", ".writing"}
    assert files == {
        "results.json",
        "papermill.log",
        *["progress"] * bool(specs),
        *results["files"],
    }
    pictures = {name.removesuffix(".png") for name in files if name.endswith(".png")}
    assert pictures and all(f"{name}.pdf" in files for name in pictures)


@pytest.mark.parametrize(
    ("name", "pictures"),
    [
        ("natural_images", {"samples"}),
        ("debiased_images", {"samples"}),
        ("stacked_mnist", {"samples", "channels"}),
    ],
)
def test_a_record_leaves_out_the_figures_of_real_photographs(reproduced, tmp_path, name, pictures):
    made = record(reproduced / "runs" / name, tmp_path)
    assert {path.stem for path in made.glob("*.webp") if "curves" not in path.stem} == pictures
    assert [path.name for path in made.glob("*.npz")] == ["runs.npz"]
    assert any((reproduced / "runs" / name).glob("real_*.png")) == (name != "stacked_mnist")


def test_own_points_come_back_in_their_own_units(tmp_path):
    points = np.random.default_rng(0).normal([5e6, -3], [1e4, 1e-3], size=(300, 2))
    lines = [r"$\bad$ <b>;depth", *(f"{x:.2f};{y:.7f}".replace(".", ",") for x, y in points)]
    (tmp_path / "my points.csv").write_text("\n".join(lines))
    done = run(FIT_2D, tmp_path, dataset="my points.csv")
    assert done.returncode == 0, done.stderr
    samples = (np.load(tmp_path / "run/samples.npy") - [5e6, -3]) / [1e4, 1e-3]
    assert samples.shape == (5000, 2)
    assert np.abs(samples.mean(axis=0)).max() < 0.3 and np.abs(samples.std(axis=0) - 1).max() < 0.3


def test_the_authors_sets_get_their_true_curves_from_the_labels(tmp_path):
    """Each class is a colour, but the first two share theirs: one of them then recalls both."""
    rng = np.random.default_rng(0)
    colours = rng.integers(30, 220, size=(9, 2, 2, 3))[[0, 0, *range(2, 9)]]
    for q, side in [(5, "target"), *((q, "source") for q in range(1, 10))]:
        (folder := tmp_path / f"sets/Cifar{q}/{side}").mkdir(parents=True)
        for number in range(360):
            pixels = colours[number % q] + rng.integers(-20, 20, size=(2, 2, 3))
            name = f"{number}_{CLASSES.split()[number % q]}.png"
            Image.fromarray(np.uint8(pixels)).save(folder / name)
    done = run(ROOT / "image_experiments/pr_modes.py", tmp_path, dataset="sets", samples=360)
    assert done.returncode == 0, done.stderr
    found = json.loads((tmp_path / "run/results.json").read_text())["metrics"]
    assert found["modes"] == {"keys": [*range(1, 10)], "samples": 360, "as_in_poster": True}
    recall, precision = (np.ravel(found["modes/labels"][key]) for key in ("f8", "f1_8"))
    assert recall[:5] == pytest.approx([0.4, 0.4, 0.6, 0.8, 1], abs=0.05)
    assert precision[4:] == pytest.approx(5 / np.arange(5, 10), abs=0.05)


def test_own_generators_get_curves_and_leave_no_path(tmp_path):
    photos = load_images("photos", 8)[:900].numpy()
    for name, images in {
        "real": photos[:300],
        "good": photos[300:600],
        "half": photos[600::2],
        "dark": photos[600:] // 4,
    }.items():
        np.save(tmp_path / name, images)
    given = {
        "dataset": tmp_path / "real.npy",
        "generators": f"half.npy, {tmp_path}/good.npy,dark.npy",
    }
    done = run(
        ROOT / "image_experiments/pr_generators.py",
        tmp_path,
        samples=300,
        preset="quick",
        resolution=8,
        **given,
    )
    assert done.returncode == 0, done.stderr
    text = (tmp_path / "run/results.json").read_text()
    half, good, dark = (scores["curve"] for scores in json.loads(text)["metrics"].values())
    assert dark["f1_8"] < 0.3 and half["f8"] < 0.65 < 0.9 < min(good["f8"], half["f1_8"])
    assert json.loads(text)["claims"][0]["verdict"] == "reproduced" and tmp_path.name not in text


def test_a_bad_parameter_fails_before_training(tmp_path, cache):
    done = run(FIT_2D, tmp_path, roh=0.3)
    assert done.returncode != 0 and "roh: did you mean rho?" in done.stderr.strip().splitlines()[-1]
    assert not cache.exists() and not (tmp_path / "run").exists()
