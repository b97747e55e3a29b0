"""No score depends on the modes that its caller has put torch in."""

from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch

from ctlib import metrics
from ctlib.data import load_images
from ctlib.metrics.digits import nearest_images
from ctlib.metrics.features import Extractor

REAL, FAKE = np.random.default_rng(0).normal(size=(2, 120, 260)).astype(np.float32) + 3
PIXELS = load_images("photos", 16)[:40].numpy()
SCORES = {
    "knn": partial(metrics.knn_scores, REAL, FAKE),
    "stacked": partial(metrics.pr_curve_classifier, REAL, FAKE),
    "linear": partial(metrics.pr_curve_classifier, REAL[:, :4], FAKE[:, :4], classifier="linear"),
    "kid": partial(metrics.kid, REAL, FAKE),
    "nearest": partial(nearest_images, PIXELS[:9], PIXELS[9:], 3),
    "features": lambda: Extractor("resnet18").of_pixels(PIXELS[:3]),
}


@contextmanager
def setting(owner, name, value, default):
    setattr(owner, name, value)
    try:
        yield
        assert getattr(owner, name) == value
    finally:
        setattr(owner, name, default)


MODES = [
    partial(torch.autocast, "cpu", torch.bfloat16),
    torch.no_grad,
    torch.inference_mode,
    partial(setting, torch.backends, "fp32_precision", "tf32", "none"),
    partial(setting, torch.backends, "fp32_precision", "bf16", "none"),
    partial(setting, torch.backends.cuda.matmul, "allow_tf32", True, False),
]


@pytest.mark.parametrize("name", SCORES)
def test_the_same_value_in_every_mode(name):
    expected = np.array(SCORES[name]())
    for mode in MODES:
        with mode():
            assert np.array_equal(SCORES[name](), expected)


def test_the_callers_settings_go_on_working():
    with setting(torch.backends, "fp32_precision", "tf32", "none"):
        SCORES["knn"]()
        assert torch.backends.mkldnn.matmul.fp32_precision == "tf32"
    assert torch.backends.mkldnn.matmul.fp32_precision == "none"
    assert torch.backends.cudnn.allow_tf32
