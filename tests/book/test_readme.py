"""The README's code runs as it is printed, and its links lead somewhere."""

import re
import tomllib
from pathlib import Path

import jupytext
import numpy as np
import pytest
from PIL import Image
from places import ROOT
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score

import ctlib
from ctlib.data import load_images, toy_mixture, toy_points
from ctlib.metrics import mode_metrics

README = (ROOT / "README.md").read_text(encoding="utf-8")
POINTS, IMAGES = re.findall(r"```python\n(.*?)```", README, flags=re.DOTALL)


def samples_of(data):
    """What the lines for points draw, with ``data`` in the place of their own."""
    own = 'ctlib.data.toy_points("25gaussians")'
    exec(POINTS.replace(own, "given"), names := {"given": data})
    return names["samples"].numpy()


def test_the_lines_for_points_find_25_modes_and_their_weights_in_any_units():
    scale, shift = np.array([1e4, 1e-3]), np.array([1e6, 0])
    samples = (samples_of(toy_points("25gaussians") * scale + shift) - shift) / scale
    found = mode_metrics(samples, mixture := toy_mixture("25gaussians"))
    of_data = mode_metrics(toy_points("25gaussians"), mixture).weight_error
    assert found.modes_found == 25 and found.weight_error < 1.5 * of_data and found.near_share > 0.6


def test_they_keep_the_shares_of_answers_of_yes_or_no_and_a_constant_column():
    answers = np.array([[0, 0, 7], [0, 1, 7], [1, 0, 7], [1, 1, 7]]).repeat([70, 10, 10, 10], 0)
    samples = samples_of(answers)
    shares = np.bincount((samples[:, :2] > 0.5) @ [2, 1]) / len(samples)
    assert shares == pytest.approx([0.7, 0.1, 0.1, 0.1], abs=0.03) and (samples[:, 2] == 7).all()


def test_they_fool_a_classifier_on_a_table_whose_columns_differ_in_unit():
    table = np.random.default_rng(0).permutation(load_breast_cancer().data)
    rows, drawn = np.vstack([table[:190], samples_of(table[190:])[:190]]), np.arange(380) >= 190
    forest = RandomForestClassifier(random_state=0)
    assert cross_val_score(forest, rows, drawn, cv=3, scoring="roc_auc").mean() < 0.75


def test_its_install_line_brings_what_its_evaluate_line_needs():
    (extras,) = re.findall(r'pip install "\.\[(.*)\]"', README)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = [need for own in extras.split(",") for need in project["optional-dependencies"][own]]
    assert any(need.startswith("transformers") for need in needs)
    assert ".venv" not in README[README.index("pip install") :]


def test_the_lines_for_images_lower_their_loss(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my_photos").mkdir()
    for i, pixels in enumerate(load_images("photos", 40)[:32]):
        Image.fromarray(pixels.permute(1, 2, 0).numpy()).save(f"my_photos/{i}.png")

    def after(steps):
        exec(IMAGES.replace("(1000, 32)", f"({steps}, 32)"), names := {})
        return names["loss"].fixed(names["images"][:] / 127.5 - 1, names["fake"])

    assert after(20) < 0.8 * after(1)


def table(first_heading):
    rows = re.search(rf"^\| {first_heading}.*\n.*\n((?:\|.*\n)+)", README, re.M)[1].splitlines()
    return [row.strip("| ").split(" | ") for row in rows]


def test_its_findings_and_verdicts_are_the_records():
    cells = jupytext.read(ROOT / "book/scoreboard.py").cells
    exec(next(cell.source for cell in cells if "def main_findings" in cell.source), names := {})

    def text(lines):
        return ", ".join(re.sub(r"^\W ", "", line.text) for line in lines if line.style != "muted")

    due = [list(map(text, row.values())) for row in names["main_findings"]()]
    assert table("The paper says") == due


def test_its_distances_are_the_records():
    runs = ctlib.load_results(ROOT / "results/debiased_images/cpu").sort_values("seed")
    runs = runs[~runs.method.str.endswith("longer")]
    sets = {"CelebA": "celeba", "CIFAR-10": "cifar10", "CIFAR-10 with labels": "cifar10"}
    sets["LSUN bedrooms"] = "lsun"
    methods = ("perceptual CT", "feature GAN", "DCGAN", "flow matching")
    for (title, *cells), (name, start) in zip(table("Frechet"), sets.items(), strict=True):
        data = runs[runs.dataset.str.startswith(start)]
        data = data[data.method.str.contains("labels") == ("labels" in name)]
        assert title == name and data.fingerprint.nunique() == 1
        for method, cell in zip(methods, cells, strict=True):
            best = data[data.method.str.startswith(method)].groupby("seed").frechet_distance.min()
            assert list(best.index) == [0, 1, 2]
            assert cell == ", ".join(f"{distance:.0f}" for distance in best)


def test_every_link_to_a_file_is_whole():
    files = [link for link in re.findall(r"\]\(([^)#]+)", README) if "://" not in link]
    assert files and [name for name in files if not (ROOT / name).is_file()] == []
