"""``ctlib evaluate`` on generators that copy their training set."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist
from test_evaluate import evaluate, here, scores

from ctlib.data import load_images
from ctlib.metrics.evaluation import Evaluation, Options

__all__ = ["here"]  # a fixture

QUICK = "--features pixels --resolution 2 --max-samples 20"


@pytest.fixture
def digits():
    """300 to train on, which are saved as real.npy, and 100 others."""
    images = load_images("mnist5k", 28, 1)[np.random.default_rng(0).permutation(5000)[:400]]
    np.save("real", images[:300])
    return np.split(images.numpy(), [300])


def test_a_copier_is_named_though_only_a_few_real_images_are_scored(digits):
    real, new = digits
    np.save("copier", real[200:]), np.save("honest", new)
    result = evaluate(f"real.npy copier.npy honest.npy {QUICK} --out o")
    assert "copier.npy holds copies of real.npy: 100.0% of 100 samples" in result.stderr
    assert "honest.npy holds" not in result.stderr and "nearest.png" in result.stdout
    assert Image.open("o/nearest.png").width > 400
    (row,) = (line for line in result.stdout.splitlines() if line.startswith("nearest ratio"))
    copier, honest = map(float, row.split()[2:4])
    assert copier == 0 and honest == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("repeats", [1, 3])
def test_the_ratio_is_that_of_all_distances_and_passes_over_duplicates(digits, repeats):
    real, new = digits[0][:30], digits[1][: 30 * repeats]
    np.save("few", real.repeat(repeats, axis=0)), np.save("new", new)
    x, y = (side.reshape(len(side), -1) for side in (real, new))
    due = np.median(cdist(y, x).min(axis=1)) / np.median(np.sort(cdist(x, x))[:, 1])
    assert scores(f"few.npy new.npy {QUICK}")[0]["nearest"]["ratio"] == pytest.approx(due)


@pytest.mark.filterwarnings("ignore::ctlib.errors.Caution")
def test_a_few_noisy_copies_are_counted_and_lead_the_picture(digits, tmp_path):
    real, fake = digits
    fake[40:52] = (real[100:112] + np.random.default_rng(0).normal(0, 8, (12, 1, 28, 28))).clip(
        0, 255
    )
    np.save("fake", fake)
    result = evaluate(f"real.npy fake.npy {QUICK} --json")
    found = json.loads(result.stdout)["nearest"]
    assert found["copies"] == 0.12 and found["ratio"] > 0.9 and "holds copies" in result.stderr
    run = Evaluation("real.npy", ["fake.npy"], Options("pixels", resolution=2), tmp_path)
    list(run.run())
    shown = zip(*np.split(run.pairs["fake.npy"], 2), strict=True)
    due = zip(fake[40:52], real[100:112], strict=True)
    assert {np.stack(pair).tobytes() for pair in shown} == {np.stack(p).tobytes() for p in due}


@pytest.mark.parametrize(("width", "offset"), [(1, 0), (2, 0), (30, 0), (30, 10_000)])
def test_features_show_copies_too_and_chance_neighbours_are_none(width, offset):
    real, new = np.random.default_rng(0).normal(size=(2, 300, width)) + offset
    np.save("real", real), np.save("copier", real[:100]), np.save("honest", new)
    result = evaluate("real.npy copier.npy honest.npy --estimator linear")
    assert "copier.npy holds copies of real.npy: 100.0%" in result.stderr
    assert "honest.npy holds" not in result.stderr
