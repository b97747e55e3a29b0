"""A run on disk: seeds, resumption, checkpoints and divergence."""

import dataclasses
import shutil
from pathlib import Path

import pytest
import torch
from places import FIXTURES

from ctlib.errors import UserError
from ctlib.runs.checkpoint import load_checkpoint, save_checkpoint
from ctlib.runs.spec import RunSpec
from ctlib.runs.trainer import RunTrainer
from ctlib.training import loop
from ctlib.training.loop import Diverged

SHORT = {"steps": 12, "batch_size": 8, "log_every": 4, "decay_steps": 10}
TOY = RunSpec(dataset="8gaussians", snapshot_steps=(3, 9), snapshot_size=5, **SHORT)
IMAGE = RunSpec(
    dataset="mnist5k",
    backbone="small_dcgan",
    objective="adversarial_ct",
    encoder_interval=5,
    **SHORT,
)


def trainer(spec, path, device="cpu", **changes):
    return RunTrainer(spec.model_copy(update=changes), spec.load_data(), path, device)


def trained(spec, path, **changes):
    result = trainer(spec, path, **changes)
    result.train()
    return result


def assert_same(a, b):
    torch.testing.assert_close(a.objective.state_dict(), b.objective.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(a.snapshots, b.snapshots, rtol=0, atol=0)
    assert torch.equal(a.sample(7), b.sample(7))


def sabotage(target, at, effect):
    """Pass the generator's loss through ``effect`` from step ``at`` on."""
    phase = target.phases[-1]

    def loss(*features):
        value, log = phase.loss(*features)
        return (effect(value) if target.step >= at else value), log

    target.phases[-1] = dataclasses.replace(phase, loss=loss)


def interrupt(_):
    raise KeyboardInterrupt


def test_the_seed_alone_decides_a_run(tmp_path):
    before = torch.get_rng_state()
    first = trained(TOY, tmp_path / "a")
    assert torch.equal(torch.get_rng_state(), before)
    torch.manual_seed(123)
    assert_same(first, trained(TOY, tmp_path / "b"))
    assert not torch.equal(first.sample(7), trained(TOY, tmp_path / "c", seed=1).sample(7))


@pytest.mark.parametrize("spec", [TOY, IMAGE], ids=["toy", "image"])
def test_interrupted_and_extended_runs_equal_a_straight_one(tmp_path, spec):
    straight = trained(spec, tmp_path / "straight")
    stopped = trainer(spec, tmp_path / "stopped")
    sabotage(stopped, 6, interrupt)
    with pytest.raises(KeyboardInterrupt):
        stopped.train()
    assert trainer(spec, tmp_path / "stopped").step == 4
    resumed = trained(spec, tmp_path / "stopped")
    assert_same(straight, resumed)
    assert resumed.history == straight.history
    trained(spec, tmp_path / "extended", steps=7)
    assert_same(straight, trained(spec, tmp_path / "extended"))


@pytest.mark.parametrize(("share", "last"), [(float("inf"), 9), (1e-12, 3)])
def test_checkpoints_are_written_as_often_as_their_cost_allows(tmp_path, monkeypatch, share, last):
    monkeypatch.setattr(loop, "SAVING_SHARE", share)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    running, on_disk = trainer(TOY, tmp_path / "c"), []
    sabotage(running, 11, lambda v: on_disk.append(load_checkpoint(tmp_path / "c")["step"]) or v)
    running.train()
    assert on_disk == [last]


@pytest.mark.parametrize(
    ("at", "effect"),
    [(5, lambda v: v + torch.inf), (7, lambda v: v + (v - v.detach()).sqrt())],
    ids=["infinite loss", "finite loss with a NaN gradient just before the log"],
)
def test_divergence_keeps_the_last_good_state(tmp_path, at, effect):
    doomed = trainer(TOY, tmp_path / "doomed")
    sabotage(doomed, at, effect)
    with pytest.raises(Diverged, match="between steps 4 and 8"):
        doomed.train()
    good = trained(TOY, tmp_path / "good", steps=4)
    assert_same(good, doomed)
    assert_same(good, trainer(TOY, tmp_path / "doomed"))


def test_a_failed_write_leaves_the_old_checkpoint(tmp_path):
    save_checkpoint({"step": 1}, tmp_path / "c")
    with pytest.raises(AttributeError):
        save_checkpoint({"step": 2, "unsaveable": lambda: 0}, tmp_path / "c")
    assert load_checkpoint(tmp_path / "c") == {"step": 1}
    assert [path.name for path in tmp_path.iterdir()] == ["c"]


def test_other_settings_are_refused_by_name(tmp_path):
    trained(TOY, tmp_path / "c")
    with pytest.raises(UserError, match="other rho:"):
        trainer(TOY, tmp_path / "c", rho=0.1)
    with pytest.raises(UserError, match="other data:"):
        trainer(TOY.model_copy(update={"dataset": "half_moons"}), tmp_path / "c")


def test_a_checkpoint_never_runs_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"format": 1, "step": Payload()}, tmp_path / "c")
    with pytest.raises(UserError, match="damaged"):
        load_checkpoint(tmp_path / "c")
    assert not (tmp_path / "ran").exists()


def test_a_format_1_checkpoint_resumes(tmp_path):
    shutil.copy(FIXTURES / "checkpoint-1.pt", tmp_path / "c")
    spec = RunSpec(dataset="normal", backbone="scale", navigator="gaussian", theta=1.0, **SHORT)
    assert trainer(spec, tmp_path / "c").step == 8
    resumed, fresh = trained(spec, tmp_path / "c"), trained(spec, tmp_path / "fresh")
    assert resumed.history == [pytest.approx(entry, rel=1e-5) for entry in fresh.history]


def test_the_encoder_ascends_on_its_own_steps(tmp_path):
    run = trained(IMAGE, tmp_path / "c", steps=6, log_every=1)
    assert [entry["step"] for entry in run.history if "encoder_loss" in entry] == [1, 6]
    still = {"learning_rate": 1e-30, "navigator_rate": 0.0, "encoder_interval": 1, "decay_steps": 0}
    history = trained(IMAGE, tmp_path / "d", **still).history
    assert history[-1]["generator_loss"] > 1.2 * history[0]["generator_loss"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("spec", [TOY, IMAGE], ids=["toy", "image"])
def test_a_run_moves_between_cpu_and_cuda(tmp_path, spec):
    trained(spec, tmp_path / "c", steps=4)
    moved = trained(spec, tmp_path / "c", device="cuda")
    expected = trained(spec, tmp_path / "cpu").history[-1]
    assert moved.history[-1] == pytest.approx(expected, rel=0.05)
