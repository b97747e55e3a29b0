"""Which real images a notebook's samples are scored against."""

import numpy as np
import pytest

from ctlib.data import load_images, prepared
from ctlib.metrics import frechet_distance
from ctlib.study import catalogue, measuring


@pytest.mark.filterwarnings("ignore::ctlib.errors.Caution")
@pytest.mark.parametrize("room", [0, 10**9], ids=["streamed", "cached"])
def test_the_papers_count_of_samples_meets_the_whole_set(tmp_path, monkeypatch, room):
    study = catalogue.load("natural_images").study
    assert study.resolve(preset="paper").samples == measuring.FID_SAMPLES
    monkeypatch.setattr(measuring, "FID_SAMPLES", 40)
    monkeypatch.setattr(prepared, "MAX_PREPARED_BYTES", room)
    images = np.random.default_rng(0).integers(256, size=(140, 3, 8, 8), dtype=np.uint8)
    np.save(tmp_path / "real", images[:100])
    data = prepared.prepare(load_images(tmp_path / "real.npy", 8))
    p = study.resolve(preset="smoke", device="cpu", resolution=1)
    whole, fewer = (study.measure(images[-count:], data, p) for count in (40, 39))
    colours = images.mean(axis=(2, 3)) / 255
    due = frechet_distance(colours[:100], colours[100:])
    assert whole["frechet_distance"] == pytest.approx(due, rel=1e-3)
    assert (whole["n_real"], fewer["n_real"]) == (100, 39)
