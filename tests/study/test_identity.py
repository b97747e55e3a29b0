"""When two runs are the same, and what happens to a stored one."""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import cache as once
from pathlib import Path
from types import ModuleType

import cloudpickle
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from places import FIXTURES
from safetensors.torch import save_file
from studies import executed, folder_of, plan, trained
from torch.nn.functional import softplus
from typer.testing import CliRunner

import ctlib
from ctlib.cli import app
from ctlib.data import prepared
from ctlib.errors import Caution, UserError
from ctlib.objectives import gan
from ctlib.runs import probe
from ctlib.runs.checkpoint import load_checkpoint, save_checkpoint
from ctlib.runs.identity import Code, settings_digest
from ctlib.runs.profiling import stand_in
from ctlib.study import (
    IMAGE_METHODS,
    TOY_METHODS,
    RunSpec,
    catalogue,
    experiment,
    image_run,
    toy_run,
)
from ctlib.study.plan import Plan
from ctlib.training import loop

TOY = RunSpec(dataset="8gaussians", backbone="deep_mlp", objective="gan", steps=3)
PACKAGE = "def cost(gap):\n    return gap.abs().sum()"
CELLS = """
import torch
from torch import nn
import costly.costs
from ctlib.study import Objective
WEIGHTS = {"spread": 0.5}
WEIGHTS["late"] = 2.0
UNUSED = 1
huber = nn.HuberLoss(delta=0.01)
---
def spread(points, power=2):
    "One line."
    return points.std(0).pow(power)
def late(real, fake):
    return WEIGHTS["late"] * (real[:, 0] - fake[:, 0]).mean().square()
---
class Mine(Objective):
    "Its docstring."
    def build(self, backbone):
        self.register_buffer("calls", torch.tensor(0))
    def loss(self, real, fake):
        from torch import tanh as squash
        self.calls += 1
        gap = squash(real).mean(0) - squash(fake).mean(0)
        loss = costly.costs.cost(gap) + 50 * huber(fake.mean(0), real.mean(0))
        loss = loss + WEIGHTS["spread"] * (spread(real) - spread(fake)).abs().sum()
        return loss + late(real, fake) if self.calls > 2 else loss
CLAIMS = ["one"]
"""
# Each has a place of its own in the text. Only training says whether it matters.
EDITS = [
    ("delta=0.01", "delta=5"),
    ("tanh as", "sin as"),
    ("gap.abs()", "gap.square()"),  # in the package
    ('"spread": 0.5', '"spread": 0.501'),
    ("power=2", "power=3"),
    ("50 *", "-50 *"),
    ('"] = 2.0', '"] = 9.0'),  # these three act only from the third step
    ("fake[:, 0]", "fake[:, 1]"),
    ("calls > 2", "calls > 3"),
    ("One line.", "Other words."),
    ('"Its docstring."', "# a comment"),
    ("UNUSED = 1", "UNUSED = 2"),
    ('["one"]', '["two"]'),
    ("import Objective", "import Claim, Objective"),
    ("self.calls += 1", "self.calls  +=  (1)  # count\n"),
    ("    return gap", "    # a comment\n    return gap"),
    ("points.std(0)", "points.std(\n0,\n)"),
    ("if self.calls", "if  self.calls"),
]


def defined(text, name="Mine"):
    """As a kernel would, with ``---`` between the cells."""
    names = {"__name__": "__main__", "In": text.split("---")}
    for cell in names["In"]:
        exec(cell, names)
    return TOY.but(objective=names[name], steps=5, batch_size=20)


def code_of(spec):
    return Code.of(spec, stand_in(spec))


def folders(cache):
    return len(list(cache.glob("runs/*/checkpoint.pt")))


@once
def code_and_weights(edits):
    package, cells = PACKAGE, CELLS
    for old, new in edits:
        assert old in package + cells
        package, cells = package.replace(old, new), cells.replace(old, new)
    costly, costs = ModuleType("costly"), ModuleType("costly.costs")
    exec(package, vars(costs))
    costly.costs = costs
    with pytest.MonkeyPatch.context() as patch:
        for module in (costly, costs):
            patch.setitem(sys.modules, module.__name__, module)
        spec = defined(cells)
    torch.manual_seed(0)
    objective, data = spec.build((2,)), torch.randn(5, 20, 2)
    for real in data:  # a loop of its own, which no cache can answer for
        objective.zero_grad()
        objective.loss(real, objective.generator(torch.randn(20, 2))).backward()
        torch.optim.SGD(objective.parameters(), 0.001).step()
    return code_of(spec), torch.nn.utils.parameters_to_vector(objective.parameters())


def assert_known_by_training(first, second):
    (one, weights), (other, others) = (code_and_weights(frozenset(e)) for e in (first, second))
    assert bool(one.difference(other)) == (not weights.equal(others))


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit[0])
def test_an_edit_changes_the_identity_exactly_when_it_changes_the_training(edit):
    assert_known_by_training([], [edit])


@given(st.sets(st.sampled_from(EDITS)), st.sets(st.sampled_from(EDITS), max_size=2))
def test_so_do_several_edits_after_any_others(made, toggled):
    assert_known_by_training(made, made ^ toggled)


def test_a_module_that_a_loss_calls_counts_with_its_arguments():
    def code(rho):
        encoder = torch.nn.AvgPool2d(8)
        perceptual = ctlib.PerceptualCT(rho=rho, sinkhorn_steps=0, encoder=encoder)
        method = lambda real, fake: perceptual(real, fake)  # noqa: E731
        return code_of(RunSpec(dataset="", steps=1, backbone="dcgan", size=32, objective=method))

    assert not code(0.5).difference(code(0.5)) and code(0.5).difference(code(0.9))


@pytest.mark.parametrize(
    ("loss", "words"),
    [("fake.topk(20, dim=0)[0].sum()", "fails on a tiny"), ("fake.sum() * random()", "other num")],
)
def test_a_loss_that_cannot_be_probed_goes_by_its_text_and_says_so(loss, words, cache):
    text = f"from random import random\ndef mine(real, fake):\n    return {loss}"
    with pytest.warns(Caution, match=words):
        for cell in (text, text, text + " * 2"):
            executed(defined(cell, "mine"))
    assert folders(cache) == 2


def test_another_instruction_set_and_reworded_messages_change_no_methods_identity(tmp_path):
    shutil.copytree(Path(ctlib.__file__).parent, tmp_path / "ctlib")
    text = (file := tmp_path / "ctlib/training/loop.py").read_text()
    assert "non-finite" in text
    file.write_text(text.replace("non-finite", "not finite.").replace('."""', '!"""'))
    on_points, on_images = (catalogue.load(n).study.resolve() for n in ("stability", "encoders"))
    specs = [toy_run(on_points, name, dataset="normal") for name in TOY_METHODS]
    specs += [image_run(on_images, name) for name in IMAGE_METHODS]
    program = """
import pickle, sys
from ctlib.runs import identity, profiling
specs = pickle.load(sys.stdin.buffer)
pickle.dump([identity.Code.of(s, profiling.stand_in(s)) for s in specs], sys.stdout.buffer)
"""
    older = {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41"}
    said = subprocess.check_output(
        [sys.executable, "-c", program],
        input=cloudpickle.dumps(specs),
        env=os.environ | older,
        cwd=tmp_path,
    )
    here, there = list(map(code_of, specs)), cloudpickle.loads(said)
    for spec, code in zip(specs, here, strict=True):
        same = [other for other, its in zip(specs, there, strict=True) if not code.difference(its)]
        assert spec in same and {other.objective for other in same} == {spec.objective}


def test_a_method_that_another_python_printed_is_the_same():
    printed = ("a, b = lambda: 1, 2", "(a, b) = (lambda : 1, 2)", "a, b = lambda: 1, 3")
    new, old, other = (code_of(TOY).model_copy(update={"source": text}) for text in printed)
    assert not new.difference(old) and new.difference(other)


def test_a_run_is_loaded_where_its_probe_rounds_differently(monkeypatch, cache):
    executed(TOY)
    exact = probe._numbers
    monkeypatch.setattr(
        probe, "_numbers", lambda *a: ((k, [x * 1.0001 for x in v]) for k, v in exact(*a))
    )
    assert folder_of(TOY).steps_done() == 3 and len(list(cache.glob("runs/*"))) == 1


def test_an_edit_to_the_library_trains_anew_and_is_gone_once_undone(monkeypatch, cache):
    first, other, said = executed(TOY), code_of(TOY.but(objective="ct")), []
    with monkeypatch.context() as patch:
        patch.setattr(gan.GAN, "loss", lambda _, fake: softplus(fake).mean())
        edited = executed(TOY, say=said.append)
        assert code_of(TOY.but(objective="ct")) == other
    assert "another loss or gradient, so training starts anew" in said[0]
    assert not np.allclose(first.samples, edited.samples)
    assert np.array_equal(executed(TOY).samples, first.samples) and folders(cache) == 2
    monkeypatch.setattr(loop, "VERSION", loop.VERSION + 1)
    assert folder_of(TOY, said.append).steps_done() == 0 and "training loop" in said[1]


def test_code_that_does_the_same_or_is_never_run_retrains_nothing(monkeypatch):
    executed(TOY)
    monkeypatch.setattr(gan.GAN, "loss", lambda _, fake: -fake.sigmoid().log().mean())
    monkeypatch.setattr("ctlib.objectives.stylegan2.R1_INTERVAL", 3)
    monkeypatch.setattr("ctlib.training.loop.CHECKPOINT_SECONDS", 5.0, raising=False)
    assert folder_of(TOY).steps_done() == 3


def test_one_line_covers_all_runs_and_all_earlier_versions(monkeypatch, tmp_path):
    monkeypatch.setattr(experiment.page, "say", (said := []).append)
    for version in range(3):
        said.clear()
        monkeypatch.setattr(loop, "VERSION", version)
        trained("fit_2d", steps=1, repeats=3, output_dir=tmp_path)
    (line,) = (line for line in said if "anew" in line)
    assert "seed 0, and 2 more, were trained" in line
    assert len(list(tmp_path.glob("earlier-*"))) == 2


def test_a_plan_probes_a_method_once_and_planning_not_at_all(monkeypatch):
    exact, calls = probe._numbers, []
    monkeypatch.setattr(probe, "_numbers", lambda *a: calls.append(a) or exact(*a))
    study = catalogue.load("stability").study
    planned = Plan(study, study.resolve(methods="gan", repeats=3))
    assert not calls
    planned.results(), planned.folders(print)
    assert len(calls) == 1


def command(line, status=0):
    result = CliRunner().invoke(app, line.split())
    assert result.exit_code == status, (result.output, result.exception)
    return result.output


@pytest.fixture
def train(tmp_path, monkeypatch):
    """The command for 300 images of noise."""
    monkeypatch.chdir(tmp_path)
    np.save("set", np.random.default_rng(0).integers(256, size=(300, 32, 32, 3), dtype=np.uint8))
    return "train set.npy --out run --preset smoke --batch-size 4 -p evaluate_every 0"


def test_other_weights_in_the_encoder_neither_resume_nor_load(train, encoder_weights, monkeypatch):
    def use(name, weights, **header):
        save_file(weights, name, metadata=header)
        monkeypatch.setenv("CTLIB_ENCODER", name)

    command(line := f"{train} --objective fixed_ct -p pretrained true")
    spec = RunSpec(json.loads(Path("run/settings.json").read_text())["spec"])
    executed(spec, count=2)
    use("copy", encoder_weights, note="another header")
    assert "was trained" not in command(f"{line} --steps 3")
    assert folder_of(spec).steps_done() == 2
    use("other", encoder_weights | {"bn1.bias": encoder_weights["bn1.bias"] + 1e-6})
    assert "which CTLIB_ENCODER chooses: give those" in command(f"{line} --steps 4", 1)
    assert folder_of(spec, (said := []).append).steps_done() == 0 and "CTLIB_ENCODER" in said[0]


def test_a_named_folder_goes_on_with_other_code_and_says_so_once(train, monkeypatch):
    shutil.copytree(FIXTURES / "run-1", "released")
    assert "to step 2 by an earlier release" in command("train mnist5k --out released --steps 3")
    command(line := f"{train} --objective dcgan")
    monkeypatch.setattr(gan.GAN, "loss", lambda _, fake: softplus(fake).mean())
    assert "step 2 by code with another loss" in command(f"{line} --steps 3")
    assert "was trained" not in command(f"{line} --steps 4")


def test_a_stored_record_of_code_is_read():
    stored = Code.read(FIXTURES / "code-1")
    assert not code_of(TOY).model_copy(update={"loop": 1}).difference(stored)


def test_one_changed_image_of_a_streamed_set_is_other_data(train, monkeypatch):
    monkeypatch.setattr(prepared, "MAX_PREPARED_BYTES", 0)
    command(line := f"{train} --objective dcgan")
    images = np.load("set.npy")
    np.save("set", images)
    assert "Resuming at step 2" in command(f"{line} --steps 3")
    images[np.random.default_rng(0).permutation(300)[-1]] = 0  # which no sample of 256 holds
    np.save("set", images)
    assert "as many, but not the same" in command(f"{line} --steps 4", 1)


def test_runs_that_knew_a_streamed_set_by_a_sample_go_on(train, monkeypatch):
    monkeypatch.setattr(prepared, "MAX_PREPARED_BYTES", 0)
    spec = RunSpec(
        dataset="set.npy", backbone="dcgan", size=32, width=0.1, objective="gan", steps=1
    )
    with monkeypatch.context() as patch:
        patch.setattr("ctlib.data.dataset.Dataset.fingerprint", "54b62d0f53e2be3d")  # as released
        command(line := f"{train} --objective dcgan")
        executed(spec, count=2)
    assert "Resuming at step 2" in command(f"{line} --steps 3")
    assert folder_of(spec).steps_done() == executed(spec, count=2).summary.steps_done == 1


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
        ("adversarial_ct", {"micro_batch": 16}, False),
        ("adversarial_ct", {"gpus": 2}, False),
        ("adversarial_ct", {"micro_batch": 256}, True),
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


def offered(spec):
    """The commands that keep a long run, and that train beside it."""
    with pytest.raises(UserError, match="trained for 60 minutes by an earlier release") as refusal:
        executed(spec)
    return re.findall("`(.*?)`", str(refusal.value))


def test_long_work_of_other_code_goes_on_only_when_the_user_says(released, cache):
    subprocess.run(offered(released)[0], shell=True, check=True)
    resumed = executed(released)
    assert resumed.summary.steps_done == 12 and resumed.summary.seconds >= 3600
    assert folders(cache) == 1


def test_long_work_that_is_finished_is_not_trained_again_in_silence(released, cache):
    folder = folder_of(finished := released.but(steps=2), fresh=True)
    executed(finished)
    state = load_checkpoint(folder.checkpoint) | {"seconds": 3600.0}
    save_checkpoint(state, folder.checkpoint)
    (folder.path / "code.json").unlink()
    folder.path.rename(folder.path.with_name(folder.path.name[:-10] + "0123456789"))
    subprocess.run(offered(finished)[1], shell=True, check=True)
    assert executed(finished).summary.seconds < 3600 and folders(cache) == 3


def test_fresh_trains_anew_and_leaves_other_codes_run(released, cache):
    folder = folder_of(released, fresh=True)
    assert executed(released).summary.seconds < 3600 and folder.steps_done() == 12
    assert folder_of(released, fresh=True).steps_done() == 0 and folders(cache) == 1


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


CELLS_AND_LIBRARY = [
    ("fit_2d", {}, "ct"),
    ("fit_2d", {"debiased": True}, "debiased_ct"),
    ("fit_2d", {"debias": 0.25}, "corrected_ct"),
    ("fit_2d", {"entropy": True}, "corrected_ct"),
    ("mnist", {}, "adversarial_ct"),
    ("mnist", {"debiased": True}, "gan_debiased_ct"),
]


@pytest.mark.parametrize(("name", "given", "library"), CELLS_AND_LIBRARY)
def test_a_notebooks_cell_is_the_librarys_loss_and_its_cost_acts(name, given, library, monkeypatch):
    def losses_and_slopes(spec):
        torch.manual_seed(0)
        objective = spec.build(spec.load_data().items.shape[1:])
        real, fake = torch.randn(2, 30, getattr(spec, "features", 2)).div(8).requires_grad_()
        own = [objective.between] if hasattr(objective, "between") else []
        found = [loss(real, fake) for loss in own or [phase.loss for phase in objective.phases()]]
        found = [loss if torch.is_tensor(loss) else loss[0] for loss in found]
        return [(loss, *torch.autograd.grad(loss, fake)) for loss in found]

    (spec,) = plan(name, rho=0.3, **given)
    assert spec.objective.startswith("notebook:")
    torch.testing.assert_close(*map(losses_and_slopes, (spec, spec.but(objective=library))))
    usual = code_of(spec).probe
    assert probe.agree(usual, code_of(spec.but(objective=library)).probe)
    monkeypatch.setitem(catalogue.load(name).cells, "pair_cost", torch.cdist)
    assert not probe.agree(usual, code_of(spec).probe)


@pytest.mark.parametrize(("name", "rates"), [("fit_2d", "DEBIASED"), ("mnist", "DEBIASED_SHORT")])
def test_the_debiased_rate_is_in_a_cell(name, rates, monkeypatch):
    monkeypatch.setitem(catalogue.load(name).cells[rates], "learning_rate", 0.123)
    assert plan(name, debiased=True)[0].learning_rate == 0.123


def test_a_file_gets_the_recipe_of_debiased_ct():
    assert catalogue.load("fit_2d").cells["DEBIASED"] == TOY_METHODS["debiased_ct"].short


def test_a_function_that_another_package_adds_to_torch_is_no_part_of_a_method(monkeypatch):
    (spec,) = plan("fit_2d", preset="smoke")
    before = Code.of(spec, spec.load_data()).source
    monkeypatch.setattr(torch.nn.Module, "added", json.dumps, raising=False)
    assert Code.of(spec, spec.load_data()).source == before and "class CT(" in before
