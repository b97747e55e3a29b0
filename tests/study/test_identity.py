"""When two runs are the same, and what happens to a stored one."""

import json
import shutil
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest
import torch
from places import FIXTURES
from studies import executed, plan, trained
from torch.nn.functional import softplus

import ctlib
from ctlib.errors import UserError
from ctlib.objectives import OBJECTIVES, gan
from ctlib.runs.identity import code_digest, settings_digest
from ctlib.study import RunSpec, cache, catalogue, experiment
from ctlib.study.plan import Plan
from ctlib.training import loop
from ctlib.training.checkpoint import load_checkpoint, save_checkpoint

TOY = RunSpec(dataset="8gaussians", backbone="deep_mlp", objective="gan", steps=3)
LOSS = """
import torch
SCALE = 1.0
def gap(real, fake):
    return (real.mean(0) - fake.mean(0)).square().sum()
def mine(real, fake):
    'One line.'
    return SCALE * gap(real, fake)
"""


def defined(source):
    exec(source, names := {"__name__": "__main__"})
    return TOY.but(objective=names["mine"])


def folders(cache):
    return len(list(cache.glob("runs/*/checkpoint.pt")))


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("return SCALE", "# a comment\n\n    return SCALE", True),
        ("One line", "Other words", True),
        ("import torch", "import torch\nUNUSED = 2", True),
        ("return SCALE", "return -SCALE", False),
        ("SCALE = 1.0", "SCALE = 2.0", False),
        ("SCALE = 1.0", "SCALE = torch.tensor(1.0)", False),
        (".square()", ".abs()", False),
    ],
)
def test_a_loss_is_its_code_with_the_names_that_it_uses(old, new, same):
    assert (code_digest(defined(LOSS)) == code_digest(defined(LOSS.replace(old, new)))) == same


def test_another_process_finds_the_same_digests_after_training():
    specs = [defined(LOSS), *plan("fit_2d", steps=1), *plan("mnist", preset="smoke", steps=1)]
    for spec in specs:
        executed(spec)
    specs += [RunSpec(dataset="", steps=1, objective=name) for name in OBJECTIVES]
    code = "import sys, pickle; from ctlib.runs.identity import code_digest; "
    code += "print(*map(code_digest, pickle.load(sys.stdin.buffer)))"
    said = subprocess.check_output([sys.executable, "-c", code], input=cloudpickle.dumps(specs))
    found = said.decode().split()
    assert found == [code_digest(spec) for spec in specs] and len(set(found)) == len(found)


def test_an_edit_to_the_library_trains_anew_and_is_gone_once_undone(monkeypatch, cache):
    first, other, said = executed(TOY), code_digest(TOY.but(objective="ct")), []
    with monkeypatch.context() as patch:
        patch.setattr(gan.GAN, "loss", lambda _, fake: softplus(fake).mean())
        edited = executed(TOY, say=said.append)
        assert code_digest(TOY.but(objective="ct")) == other
    assert "by other code, so it is trained anew" in said[0]
    assert not np.allclose(first.samples, edited.samples)
    assert np.array_equal(executed(TOY).samples, first.samples) and folders(cache) == 2
    monkeypatch.setattr(loop, "update_average", lambda *_: None)
    assert code_digest(TOY) != first.summary.code


def test_a_score_or_a_figure_retrains_nothing(monkeypatch):
    before = code_digest(TOY)
    monkeypatch.setattr("ctlib.runs.logger.sliced_wasserstein", lambda *_: 0.0)
    monkeypatch.setattr("ctlib.display.plots.FAKE", "red")
    assert code_digest(TOY) == before


def test_a_run_follows_its_datas_content_and_says_that_it_is_loaded(tmp_path, cache, monkeypatch):
    def fit(name):
        return trained("fit_2d", steps=3, dataset=tmp_path / name, output_dir=tmp_path / "out")

    monkeypatch.setattr(experiment.page, "say", (said := []).append)
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text("1,2\n3,5\n4,4\n")
        fit(name)
    assert folders(cache) == 1 and "1 to load, and 0 to resume" in said[-1]
    (tmp_path / "a.csv").write_text("1,2\n3,5\n4,9\n")
    fit("a.csv")
    assert folders(cache) == 2


def test_a_run_from_a_card_is_loaded_on_a_cpu(tmp_path, cache):
    study = catalogue.load("fit_2d").study
    on_card, on_cpu = (Plan(study, study.resolve(steps=2, device=d)) for d in ("cuda", "cpu"))
    assert on_card.folders(print)[0].path == on_cpu.folders(print)[0].path
    assert on_card.results().identity == on_cpu.results().identity


@pytest.mark.parametrize(
    ("methods", "given", "same"),
    [
        ("ct", {"micro_batch": 16}, False),
        ("ct", {"gpus": 2}, False),
        ("ct", {"micro_batch": 256}, True),
        ("stylegan2", {"gpus": 2, "micro_batch": 8}, True),
        ("stylegan2", {"micro_batch": 6}, False),
    ],
)
def test_a_division_that_the_networks_notice_is_another_run_and_not_published(methods, given, same):
    study, chosen = catalogue.load("natural_images").study, {"preset": "paper", "methods": methods}
    whole, divided = (plan("natural_images", **chosen, **more)[0] for more in ({}, given))
    assert (settings_digest(whole, "") == settings_digest(divided, "")) == same
    assert study.as_published(study.resolve(**chosen, **given)) == same


def test_two_runs_of_one_plan_that_differ_in_crop_get_their_own_data():
    study = catalogue.load("natural_images").study
    planned = Plan(study, study.resolve(preset="smoke"))
    whole, cropped = (planned.data(planned.runs[0].but(crop=crop)) for crop in (None, 40))
    assert not np.array_equal(whole.items[:4], cropped.items[:4])


@pytest.fixture
def released(cache):
    """An unfinished run of an hour, in the cache as the released library left it."""
    (folder := cache / "runs/0123456789abcdef0123").mkdir(parents=True)
    state = load_checkpoint(FIXTURES / "checkpoint-1.pt")
    state["settings"] |= {"steps": 12, "blur": 1.0}  # CT never read blur
    save_checkpoint(state | {"seconds": 3600.0}, folder / "checkpoint.pt")
    return RunSpec(state["settings"], dataset="normal")


def test_unfinished_work_of_other_code_goes_on_only_when_the_user_says(released, cache):
    with pytest.raises(UserError, match="trained to step 8 by other code") as refusal:
        executed(released)
    assert "--fresh" in str(refusal.value) and folders(cache) == 1
    subprocess.run(
        str(refusal.value).partition("code, ")[2].partition(";")[0], shell=True, check=True
    )
    resumed = executed(released)
    assert resumed.summary.steps_done == 12 and resumed.summary.seconds >= 3600


def test_fresh_trains_anew_and_leaves_other_codes_run(released, tmp_path):
    folder = cache.folder_of(released, data := released.load_data(), print, fresh=True)
    assert executed(released).summary.seconds < 3600 and folder.steps_done() == 12
    assert cache.folder_of(released, data, print, fresh=True).steps_done() == 0
    assert len(list(tmp_path.glob("cache/runs/*/checkpoint.pt"))) == 1


def test_a_notebooks_run_is_a_folder_like_any_other(tmp_path):
    np.save(tmp_path / "mine.npy", np.random.default_rng(0).normal([500, -3], [20, 0.1], (50, 2)))
    runs = trained(
        "fit_2d", steps=3, dataset=tmp_path / "mine.npy", output_dir=tmp_path / "out"
    ).runs
    (link,) = (tmp_path / "out/progress").iterdir()
    folder = shutil.copytree(link, tmp_path / "copy")
    assert np.array_equal(ctlib.load(folder).sample(5000), runs.samples[0])
    (row,) = ctlib.load_results(folder).itertuples()
    assert (row.status, row.steps_done) == ("finished", 3) and row.sliced_wasserstein > 0
    assert json.loads((folder / "settings.json").read_text())["made_by"]["code"] == runs.code[0]


@pytest.mark.parametrize(("name", "library"), [("fit_2d", "ct"), ("mnist", "adversarial_ct")])
def test_a_notebooks_cell_is_the_librarys_loss_that_made_its_records(name, library):
    def losses_and_slopes(spec):
        torch.manual_seed(0)
        objective = spec.build(spec.load_data().items.shape[1:])
        real, fake = torch.randn(2, 30, getattr(spec, "features", 2)).div(8).requires_grad_()
        found = [phase.loss(real, fake) for phase in objective.phases()]
        found = [loss if torch.is_tensor(loss) else loss[0] for loss in found]
        return [(loss, *torch.autograd.grad(loss, fake)) for loss in found]

    (spec,) = plan(name, rho=0.3)
    assert spec.objective.startswith("notebook:")
    torch.testing.assert_close(*map(losses_and_slopes, (spec, spec.but(objective=library))))
