"""The rival that ``debiased_images`` defines in its own cells."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from ctlib.errors import UserError
from ctlib.study import catalogue
from ctlib.training import Batches, LoopSettings, Trainer


@pytest.fixture
def spec():
    study = catalogue.load("debiased_images").study
    return study.runs(study.resolve(preset="smoke", methods="labels_flow"))[0]


def test_it_draws_each_class_in_its_own_colour(spec, monkeypatch):
    monkeypatch.syspath_prepend(Path(sys.prefix, "for-tests"))  # where make puts it
    pytest.importorskip("torchcfm")
    torch.manual_seed(0)
    colours, labels = torch.tensor([[0.6, -0.6, 0.0], [-0.6, 0.0, 0.6]]), np.arange(16) % 2
    images = colours[labels][..., None, None].expand(-1, -1, 8, 8)
    settings = LoopSettings(steps=200, decay_steps=200)
    trainer = Trainer(spec.build((3, 8, 8), 2), Batches(images, 16, labels), settings)
    trainer.train()
    assert (trainer.sample(16) - images).square().mean().sqrt() < 0.15


def test_without_its_package_the_error_says_what_to_install(spec, monkeypatch):
    monkeypatch.setitem(sys.modules, "torchcfm.models.unet", None)
    with pytest.raises(UserError, match="pip install torchcfm"):
        spec.build((3, 32, 32), 2)
