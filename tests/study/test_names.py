"""A name means one thing, and what was stored under an earlier name still opens."""

import json
import shutil

import pytest
from places import FIXTURES, ROOT

from ctlib.errors import UserError
from ctlib.launch import train
from ctlib.objectives import OBJECTIVES
from ctlib.runs.folder import RunFolder
from ctlib.runs.results import ResultsFolder
from ctlib.study import IMAGE_METHODS, TOY_METHODS, catalogue, image_run
from ctlib.study.pools import is_current


def test_an_objective_s_name_means_that_objective_on_points_and_on_images():
    for name, method in [*TOY_METHODS.items(), *IMAGE_METHODS.items()]:
        assert method.objective == name or name not in {*OBJECTIVES, *TOY_METHODS}


@pytest.mark.parametrize(
    ("then", "now"), [("ct", "adversarial_ct"), ("debiased_ct", "gan_debiased_ct")]
)
def test_an_earlier_name_is_refused_with_the_new_one(then, now):
    study = catalogue.load("natural_images").study
    for ask in (
        lambda: train.resolve({"objective": then}),
        lambda: study.resolve(methods=f"dcgan,{then}"),
        lambda: image_run(study.resolve(), then),
    ):
        with pytest.raises(UserError, match=f"{then} is now called {now}"):
            ask()


def test_stylegan2_s_networks_do_not_choose_another_loss():
    with pytest.raises(UserError, match="give --objective stylegan2, stylegan2_ct"):
        train._new_run({"dataset": "photos", "objective": "dcgan", "backbone": "stylegan2"})


def test_a_stored_run_resumes_under_the_new_name(tmp_path):
    run, said = shutil.copytree(FIXTURES / "run-1", tmp_path / "run"), []
    train.train({"dataset": "mnist5k", "objective": "adversarial_ct", "steps": 3}, run, said.append)
    assert any(line.startswith("Resuming at step 2") for line in said)


def test_a_stored_stylegan2_run_gets_the_name_of_its_own_loss(tmp_path):
    stored = json.loads((FIXTURES / "run-1/settings.json").read_text())
    stored["spec"] |= {"objective": "stylegan2_ct", "backbone": "stylegan2"}
    (tmp_path / "settings.json").write_text(json.dumps(stored))
    assert stored["options"]["objective"] == "ct"
    assert RunFolder(tmp_path).settings().options["objective"] == "stylegan2_ct"


def test_a_record_on_images_gets_the_new_names_and_one_on_points_keeps_its_own():
    def record(path):
        return ResultsFolder.open(ROOT / "results" / path)

    images = record("stacked_mnist/cpu/ct-0")
    now = "adversarial_ct,forward,backward,gan_debiased_ct"
    assert images.results.parameters["methods"] == now in images.results.provenance.command
    assert is_current(catalogue.load("stacked_mnist").study, images)
    assert record("stability/paper/ring-ct-0").results.parameters["methods"] == "ct"
