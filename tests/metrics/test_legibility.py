"""The classifier that can answer "not a digit", on pictures unlike those that it learns from."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from ctlib.data import load_images
from ctlib.data.dataset import Dataset
from ctlib.data.digits import load_digits
from ctlib.metrics.digits import digit_metrics


def test_unseen_digits_pass_and_blanks_noise_and_blobs_do_not():
    digits, seen = load_digits("mnist5k"), np.arange(5000) % 5 > 0
    data = Dataset("some", digits.items[seen], labels=digits.labels[seen])
    unseen, labels = digits.items[~seen], digits.labels[~seen]
    real = digit_metrics(unseen, data)
    assert real["digit_share"] > 0.93 and real["classes_found"] == 10 and real["class_error"] < 0.05
    assert digit_metrics(unseen[labels < 5], data)["class_error"] == pytest.approx(0.5, abs=0.03)

    noise = np.random.default_rng(0).uniform(0, 255, (200, 1, 32, 32))
    others = {
        "blank": np.zeros_like(noise) + np.arange(200)[:, None, None, None],
        "noise": noise,
        "blobs": 255.0 * (gaussian_filter(noise, (0, 0, 3, 3)) > 133),
        "the mean digit": unseen.mean(axis=0, keepdims=True),
        "photographs": load_images("photos", 32, 1)[:200].numpy(),
    }
    found = {name: digit_metrics(own.astype(np.uint8), data) for name, own in others.items()}
    assert {
        name: own["digit_share"] for name, own in found.items() if own["digit_share"] > 0.1
    } == {}
    assert (found["blank"]["classes_found"], found["blank"]["class_error"]) == (0, pytest.approx(1))
