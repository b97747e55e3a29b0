"""The README's code runs as it is printed, and its links lead somewhere."""

import re
from pathlib import Path
from typing import get_args

import pytest
from bs4 import BeautifulSoup
from PIL import Image
from places import ROOT

import ctlib
from ctlib.data import load_images, toy_mixture
from ctlib.metrics import mode_metrics
from ctlib.records.results import Verdict

README = (ROOT / "README.md").read_text(encoding="utf-8")
POINTS, IMAGES = re.findall(r"```python\n(.*?)```", README, flags=re.DOTALL)


def test_ten_lines_are_ten():
    assert [len(list(filter(None, code.splitlines()))) for code in (POINTS, IMAGES)] == [10, 10]


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e4, 1e6)])
def test_the_lines_for_points_find_25_modes_and_their_weights_in_any_units(scale, shift):
    names = {}
    exec(POINTS.replace(".float()", f".float() * {scale} + {shift}"), names)
    samples = (names["sample"](20_000).detach() - shift) / scale
    found = mode_metrics(samples.numpy(), toy_mixture("25gaussians"))
    assert found.modes_found == 25 and found.weight_error < 0.06 and found.near_share > 0.6


def test_the_lines_for_images_lower_their_loss(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my_photos").mkdir()
    for i, pixels in enumerate(load_images("photos", 40)[:32]):
        Image.fromarray(pixels.permute(1, 2, 0).numpy()).save(f"my_photos/{i}.png")

    def after(steps):
        exec(IMAGES.replace("(1000, 32)", f"({steps}, 32)"), names := {})
        return names["loss"].fixed(names["images"][:] / 127.5 - 1, names["fake"])

    assert after(12) < 0.8 * after(1)


def table(first_heading):
    rows = re.search(rf"^\| {first_heading}.*\n.*\n((?:\|.*\n)+)", README, re.M)[1].splitlines()
    return [row.strip("| ").split(" | ") for row in rows]


def test_its_counts_are_the_scoreboards(html):
    soup = BeautifulSoup((html / "book/scoreboard.html").read_text(), "html.parser")
    _, *totals = soup.select_one(".ct-table tbody tr").select("td")
    for (_, *counts), total in zip(table("Claims"), totals, strict=True):
        shown = dict(span.text.split(" ", 2)[:0:-1] for span in total.select("span"))
        assert counts == [shown.get(verdict, "0") for verdict in get_args(Verdict)]


def test_its_distances_are_the_records():
    runs = ctlib.load_results(ROOT / "results/debiased_images/cpu").sort_values("seed")
    sets = {"CelebA": "celeba", "CIFAR-10": "cifar10", "LSUN bedrooms": "lsun"}
    for (title, *cells), (name, start) in zip(table("Frechet"), sets.items(), strict=True):
        data = runs[runs.dataset.str.startswith(start)]
        for method, cell in zip(("perceptual CT", "feature GAN", "DCGAN"), cells, strict=True):
            best = data[data.method.str.startswith(method)].groupby("seed").frechet_distance.min()
            assert (title, list(best.index)) == (name, [0, 1, 2])
            assert cell == ", ".join(f"{distance:.0f}" for distance in best)


def test_every_link_to_a_file_is_whole():
    files = [link for link in re.findall(r"\]\(([^)#]+)", README) if "://" not in link]
    assert files and [name for name in files if not (ROOT / name).is_file()] == []
