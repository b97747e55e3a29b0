"""A generator and an objective that are the user's, trained as a notebook's run."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import ctlib
from ctlib.errors import UserError
from ctlib.models import Backbone, Generator
from ctlib.runs.spec import RunSpec
from ctlib.study import Method, Objective, Study, image_run
from ctlib.study.experiment import Experiment

COLOURS = {"blue": (30, 30, 220), "red": (220, 30, 30)}


class Paint(Generator):
    def __init__(self, backbone):
        super().__init__(1)
        self.colour, self.shape = nn.Embedding(backbone.classes, 3), backbone.shape

    def forward(self, noise, labels):
        return self.colour(labels)[..., None, None].expand(-1, *self.shape)


class Regression(Objective):
    takes_classes = True

    def features(self, batch):
        return ((self.generator(batch.noise, batch.labels) - batch.real).square().mean((1, 2, 3)),)

    def loss(self, errors):
        return errors.mean()


def test_both_train_with_classes_and_an_average_and_are_loaded_again(tmp_path):
    for name, colour in COLOURS.items():
        (tmp_path / "data" / name).mkdir(parents=True)
        for index in range(4):
            Image.new("RGB", (32, 32), colour).save(tmp_path / "data" / name / f"{index}.png")
    method = Method("Paint", Regression, {"generator": Paint, "learning_rate": 0.05})

    def plan(p):
        return [image_run(p, method, dataset=str(tmp_path / "data"), size=32, classes=True)]

    first = {"preset": "quick", "output_dir": str(tmp_path / "out")}
    study = Study("paint", {"all": {"steps": 150, "repeats": 1}}, plan, first_cell=first)
    experiment = Experiment(study, first)
    experiment.train()
    experiment.finish({}, [])
    model = ctlib.load(tmp_path / "out", generator=Paint)
    assert model.settings["half_life"] and model.settings["generator"] == "notebook:Paint"
    for name, colour in COLOURS.items():
        assert np.abs(model.sample(1, label=name).mean(axis=(0, 2, 3)) - colour).max() < 10
    with pytest.raises(UserError, match="notebook:Paint is not ctlib's"):
        ctlib.load(tmp_path / "out")
    with pytest.raises(UserError, match="other layers"):
        ctlib.load(tmp_path / "out", generator=lambda b: Backbone("dcgan", b.shape).generator())


@pytest.mark.parametrize(
    ("generator", "words"),
    [
        (nn.Linear(2, 2), "is a Linear: give a function"),
        (lambda backbone: nn.Linear(2, 2), "gives a Linear: return a ctlib.models.Generator"),
        (lambda backbone: Generator(4, nn.Linear(4, 3)), r"draws \(3,\): make it draw \(2,\)"),
    ],
)
def test_a_wrong_generator_is_refused_in_a_line(generator, words):
    with pytest.raises(UserError, match=words):
        RunSpec(dataset="8gaussians", steps=1, generator=generator).build((2,))


def test_making_it_leaves_its_batch_statistics_alone():
    def make(backbone):
        return Generator(4, nn.Linear(4, backbone.dim), nn.BatchNorm1d(backbone.dim))

    generator = RunSpec(dataset="8gaussians", steps=1, generator=make).build((2,)).generator
    assert generator.training and generator[1].running_mean.equal(torch.zeros(2))
