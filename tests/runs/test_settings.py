"""A run holds the settings that it reads, and no others."""

import numpy as np
import pytest
import torch
from core import ON_POINTS
from pydantic import Field

from ctlib.data.dataset import Dataset
from ctlib.errors import UserError
from ctlib.runs.trainer import SILENT, RunTrainer
from ctlib.study import Method, Objective, RunSpec, catalogue, toy_run

OTHER = {"rho": 0.9, "navigator": "mlp", "navigator_batch_norm": True, "log_variance": -2}
OTHER |= {"kernel": "distance", "cost": "kernel", "power": 2, "precision": "bfloat16"}
OTHER |= {"min_log_variance": 1, "loss_floor": 3.9, "temperature": 0.5, "navigator_width": 6}
RECIPE = {"dataset": "", "backbone": "deep_mlp", "batch_size": 8, "steps": 3, "steps_per_batch": 3}
RECIPE |= {"navigator": "gaussian", "directions": 3, "navigator_width": 8, "learning_rate": 0.01}


def weights(spec):
    points = np.random.default_rng(0).normal(size=(24, 1))
    trainer = RunTrainer(spec, Dataset("", points))
    trainer.train(SILENT)
    return torch.cat([parameter.flatten() for parameter in trainer.objective.parameters()])


@pytest.mark.parametrize("name", ON_POINTS)
def test_every_setting_that_a_method_holds_changes_what_it_learns(name):
    warm = {"temperature": 0.1} if name == "gan_debiased_ct" else {}
    spec, idle = RunSpec(RECIPE | warm, objective=name), set()
    usual = weights(spec)
    for key, value in spec.model_extra.items():
        other = OTHER.get(key) or (
            not value
            if isinstance(value, bool)
            else value + 1
            if type(value) is int
            else value / 2 + 0.1
        )
        if weights(spec.but({key: other})).equal(usual):
            idle.add(key)
    assert idle <= {"reuse_real"}  # which, without spectral norm, only spares work


@pytest.mark.parametrize(
    "given",
    [
        {"entropy": True},
        {"temperature": 0.1},
        {"objective": "gan", "rho": 0.3},
        {"navigator": "mlp", "log_variance": -1},
        {"kernel": "distance"},
        {"objective": "debiased_ct", "temperature": 0.1, "cost": "kernel"},
        {"crop": 20},
        {"theta": 1},
    ],
)
def test_a_setting_that_nothing_reads_is_refused_or_in_a_recipe_left_out(given):
    *_, name = given
    with pytest.raises(UserError, match=f"^{name} means nothing"):
        RunSpec(dataset="8gaussians", steps=1, **given)
    assert name not in RunSpec(given, dataset="8gaussians", steps=1).values()


class Pull(Objective):
    class Settings(Objective.Settings):
        target: float = Field(1.0, ge=0)

    def loss(self, real, fake):
        return (fake - self.settings.target).square().mean()


def test_a_class_declares_a_setting_of_its_own(tmp_path):
    p = catalogue.load("stability").study.resolve(steps=150)
    spec = toy_run(p, Method("Pull", Pull, {"learning_rate": 0.02}), dataset="8gaussians", target=3)
    trainer = RunTrainer(spec, spec.load_data(), tmp_path / "c")
    trainer.train(SILENT)
    assert trainer.sample(100).mean() == pytest.approx(3, abs=0.1)
    assert RunTrainer(spec, spec.load_data(), tmp_path / "c").step == 150
    with pytest.raises(UserError, match="target is -1"):
        spec.but(target=-1)


@pytest.mark.parametrize(
    ("objective", "short", "words"),
    [
        (Pull, {"rho": 1}, "rho means nothing to Mine"),
        (dict, {}, "derive it from"),
        (torch.nn.MSELoss(), {}, "call it from a function"),
        ("vae", {}, "no objective called vae"),
    ],
)
def test_a_method_that_cannot_work_says_why(objective, short, words):
    with pytest.raises(UserError, match=words):
        Method("Mine", objective, short)


def test_a_loss_that_is_not_one_number_says_so():
    with pytest.raises(UserError, match=r"shape \(8, 1\), and must be one number"):
        weights(RunSpec(RECIPE, objective=lambda real, fake: real - fake))
