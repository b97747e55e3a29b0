"""``ctlib train`` and ``ctlib sample``, as a user types them and as a cluster treats them."""

import errno
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image
from places import FIXTURES, ROOT
from typer.testing import CliRunner

from ctlib.cli import app
from ctlib.data import load_images, prepared
from ctlib.runs import logger
from ctlib.runs.checkpoint import load_checkpoint
from ctlib.runs.folder import RunFolder
from ctlib.training import loop

TRAIN = "train few --preset smoke --batch-size 8 -p evaluate_every 0"


@pytest.fixture(autouse=True)
def few(tmp_path, monkeypatch):
    """Five images, which is less than a batch."""
    monkeypatch.chdir(tmp_path)
    Path("few").mkdir()
    for i, pixels in enumerate(load_images("photos", 40)[:5]):
        Image.fromarray(pixels.permute(1, 2, 0).numpy()).save(f"few/{i}.png")


def ctlib(line, status=0):
    result = CliRunner().invoke(app, line.split())
    assert result.exit_code == status, (result.output, result.exception)
    return result.output


def samples(run):
    shutil.rmtree(f"{run}-samples", ignore_errors=True)
    ctlib(f"sample {run} --out {run}-samples --count 6")
    return load_images(f"{run}-samples", 32)[:]


def log(run):
    return [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]


def test_a_run_folder_and_its_samples():
    ctlib("train few --out a --preset smoke --steps 60 -p grid_every 50")
    assert sorted(path.name for path in Path("a/grids").iterdir()) == [
        "step-00000050.png",
        "step-00000060.png",
    ]
    assert [(e["step"], "pixels/frechet_distance" in e) for e in log("a")] == [
        (50, False),
        (60, True),
    ]
    assert (
        list(Path("a/tensorboard").glob("events.*"))
        and str(Path.cwd()) not in Path("a/settings.json").read_text()
    )
    shutil.rmtree("few")  # sampling needs no data
    first = samples("a")
    ctlib("sample a --out other --count 6 --seed 1")
    assert first.equal(samples("a")) and not first.equal(load_images("other", 32)[:])
    assert "not empty" in ctlib("sample a --out other", 1)


def test_sampling_can_be_given_again_and_its_folder_is_no_data():
    ctlib("train few --out a --preset smoke")
    count, line = len(load_images("few", 32)), "sample a --out few/samples --count 6"
    ctlib(line)
    whole = load_images("few/samples", 32)[:]
    Path("few/samples/000005.png").unlink()  # as an interruption leaves it
    ctlib(line)
    assert load_images("few/samples", 32)[:].equal(whole)
    assert "skipped 6 of the files" in ctlib("train few --out a --steps 3")
    assert json.loads(Path("a/settings.json").read_text())["data"]["shape"][0] == count
    assert "not empty" in ctlib(line, 1)  # the generator has changed


def test_a_run_says_how_it_is_going(monkeypatch):
    monkeypatch.setattr(logger, "animate", animate := Mock(wraps=logger.animate))
    small = "--width 0.03 --batch-size 4 -p samples 40 -p grid_every 50 -p evaluate_every 50"
    output = ctlib(f"train few --out a --steps 60 {small}")
    last = {name: log("a")[-1][name] for name in ("fixed_loss", "resnet18/frechet_distance")}
    said = ", ".join(f"{name} {value:.4g}" for name, value in last.items())
    assert (
        f"Step 60: {said}" in output
        and "Step 50: fixed_loss" in output
        and said in ctlib("status a")
    )
    assert not any("precision" in name or "f8" in name for name in log("a")[-1])
    (entry,) = json.loads(ctlib("status . --json"))
    assert (entry["state"], entry["step"], entry["score"]) == ("finished", 60, last)
    assert Image.open("a/training.gif").n_frames == 2 and Image.open("a/training.png").width > 500
    animate.assert_called_once()  # at the end, and not at each score


@pytest.mark.parametrize(("rate", "guesses"), [(1e-12, True), (3e-3, False)])
def test_a_discriminator_at_chance_is_not_called_finished(monkeypatch, rate, guesses):
    monkeypatch.setattr("ctlib.launch.reporting.SETTLED_STEPS", 40)
    dull = f"-p encoder_rate {rate} -p logit_scale {0.001 if guesses else 8}"
    output = ctlib(f"{TRAIN} --out a --objective dcgan --steps 50 {dull}")
    assert ("only guesses" in output, "Finished" in output) == (guesses, not guesses)


def test_the_books_lines_interpolate_and_export_a_generator_that_runs_without_ctlib():
    ctlib(f"{TRAIN} --out run")
    text = (ROOT / "book/training_images.md").read_text()
    *with_ctlib, without = re.findall(r"```python\n(.*?)```", text, flags=re.DOTALL)
    exec("".join(with_ctlib), names := {})
    ends = names["generator"](torch.cat([names["start"], names["end"]]))
    torch.testing.assert_close(names["walk"][[0, -1]], ends)
    alone = "import sys, torch; sys.modules['ctlib'] = None; torch.manual_seed(0)\n"
    code = (
        alone + without + "torch.manual_seed(0); torch.save((images, torch.randn(16, 128)), 'out')"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    images, noise = torch.load("out")
    torch.testing.assert_close(images, names["generator"](noise))


def test_what_is_left_out_comes_from_the_folder_and_moved_data_are_the_same():
    ctlib(f"{TRAIN} --out a --steps 7 --rho 0.3")
    ctlib(f"{TRAIN} --out b --steps 3 --rho 0.3")
    shutil.move("few", "moved")
    assert "Resuming at step 3" in ctlib(
        "train moved --out b --steps 7 --objective Perceptual_CT --device cpu"
    )
    assert samples("a").equal(samples("b")) and "already" in ctlib("train moved --out b")


def test_streamed_data_train_as_prepared_data_do(monkeypatch):
    ctlib(f"{TRAIN} --out a --steps 3")
    monkeypatch.setattr(prepared, "MAX_PREPARED_BYTES", 0)
    ctlib(f"{TRAIN} --out b --steps 3")
    assert samples("a").equal(samples("b"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train few --out a --rho 0.1 --size 64", "size 32, not 64, rho 0.5, not 0.1"),
        ("train few --out a -p encoder_rate 0.5", "encoder_rate"),
        ("train few --out a --objective dcgan", "objective perceptual_ct, not dcgan"),
        ("train few --out a --steps 1", "past --steps"),
        ("train photos --out a", "other data (few: 5 images, not"),
        ("train few --out new --rho 2", "rho is 2"),
        ("train few --out new --size 48", "size is 48"),
        ("train few --out new --objective vae", "one of adversarial_ct"),
        ("train few --out new --objective dcgan --rho 0.3", "rho means nothing to dcgan"),
        ("train few --out new -p gan_weight 0", "give --objective gan_debiased_ct"),
        ("train few --out new -p loss_floor 1", "give --objective adversarial_ct"),
        (
            "train few --out new --objective adversarial_ct -p navigator_width 8",
            "navigator_width means nothing",
        ),
        ("train few --out new -p encoder_rat 1", "did you mean encoder_rate"),
        ("train nowhere --out new --channels 3", "no file or folder"),
        ("sample few --out new", "holds no checkpoint"),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(line, words):
    def files():
        return {path: path.read_bytes() for path in Path("a").rglob("[!.]*") if path.is_file()}

    ctlib(f"{TRAIN} --out a")
    before, output = files(), ctlib(line, 1)
    assert words in output.splitlines()[-1] and "Traceback" not in output
    assert files() == before and not Path("new").exists()


@pytest.mark.parametrize("harm", ["cut", "flipped", "gone"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(harm):
    for out, steps in (("a", 6), ("b", 2), ("b", 4)):
        ctlib(f"{TRAIN} --out {out} --steps {steps}")
    file = Path("b/checkpoint.pt")
    content = bytearray(file.read_bytes())
    weights = load_checkpoint(file)["average"]["0.weight"].numpy().tobytes()
    content[content.index(weights[:64])] ^= 1
    file.unlink() if harm == "gone" else file.write_bytes(content[: 999 if harm == "cut" else None])
    output = ctlib(f"{TRAIN} --out b --steps 6")
    assert "Resuming at step 2" in output and ("checkpoint.pt is damaged" in output) == (
        harm != "gone"
    )
    assert samples("a").equal(samples("b")) and [entry["step"] for entry in log("b")] == [2, 6]


def test_a_notebooks_folder_is_not_trained_into():
    Path("a").mkdir()
    Path("a/results.json").write_text("{}")  # ctlib sample would draw from its generator
    assert "holds a notebook's results" in ctlib(f"{TRAIN} --out a", 1)
    assert [path.name for path in Path("a").iterdir()] == ["results.json"]


def test_a_full_disk_leaves_the_last_checkpoint(monkeypatch):
    def full(descriptor):
        if os.fstat(descriptor).st_size > 50_000:
            raise OSError(errno.ENOSPC, "No space left on device")

    ctlib(f"{TRAIN} --out a")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left on device): make room" in ctlib(f"{TRAIN} --out a --steps 4", 1)
    assert load_checkpoint(Path("a/checkpoint.pt"))["step"] == 2 and not list(
        Path("a").glob("*.partial")
    )


def test_running_out_of_memory_says_what_to_lower(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(loop.Trainer, "_update", lambda *_: torch.empty(2**60, dtype=torch.uint8))
        output = ctlib(f"{TRAIN} --out a", 1)
    assert "out of memory: set a micro_batch, or lower batch_size" in output
    assert "Finished" in ctlib(f"{TRAIN} --out a --batch-size 4")


@pytest.mark.parametrize("harm", ["", "{", None])
def test_a_checkpoint_outlives_its_settings(harm):
    ctlib(f"{TRAIN} --out a")
    Path("a/settings.json").unlink() if harm is None else Path("a/settings.json").write_text(harm)
    assert "lost its settings.json" in ctlib("sample a --out s", 1)
    assert "other rho" in ctlib(f"{TRAIN} --out a --rho 0.1", 1)
    assert "Resuming at step 2" in ctlib(f"{TRAIN} --out a --steps 3") and len(samples("a")) == 6


def test_a_stop_during_the_last_scoring_loses_no_score(monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    line = "train few --out a --preset smoke --batch-size 8"
    with monkeypatch.context() as patch:
        patch.setattr("ctlib.launch.train.image_distance", stop)
        assert CliRunner().invoke(app, line.split()).exit_code and log("a") == []
    shutil.rmtree("a/grids")
    assert "already" in ctlib(line) and "already" in ctlib(line)
    assert [(e["step"], "pixels/frechet_distance" in e) for e in log("a")] == [(2, True)]
    assert Path("a/grids/step-00000002.png").exists()


def test_two_commands_cannot_sample_into_one_folder():
    ctlib(f"{TRAIN} --out a")
    with RunFolder(Path("s")).locked():
        assert "another process is sampling" in ctlib("sample a --out s", 1)


def test_a_failed_write_names_its_file_and_the_remedy(monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    ctlib(f"{TRAIN} --out a")
    monkeypatch.setattr(os, "fsync", full)
    line = "a/settings.json cannot be written (No space left on device): make room"
    assert line in ctlib(f"{TRAIN} --out a --steps 4", 1)


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signalled_run_resumes_bit_for_bit_and_keeps_others_out(name):
    code = "import ctlib.training.loop as l, ctlib.cli as c; l.CHECKPOINT_SECONDS = 0; c.app()"
    command = [sys.executable, "-c", code, *f"{TRAIN} --out a --steps 1000000".split()]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as child:
        try:
            while not Path("a/checkpoint.pt").exists() and child.poll() is None:
                time.sleep(0.05)
            assert "another process is training" in ctlib(f"{TRAIN} --out a --steps 1000000", 1)
        finally:
            child.send_signal(getattr(signal, name))
        said = child.stdout.read()
    step = int(ctlib("sample a --out s --count 1").split("step ")[1].split()[0].replace(",", ""))
    if name != "SIGKILL":
        assert f"saved at step {step:,}" in said and child.returncode == 128 + getattr(signal, name)
    for out in "ab":
        ctlib(f"{TRAIN} --out {out} --steps {step + 3}")
    assert samples("a").equal(samples("b"))


def test_a_format_1_folder_samples_and_resumes():
    shutil.copytree(FIXTURES / "run-1", "a")
    stored = np.asarray(Image.open("a/sample.png")).astype(int)
    ctlib("sample a --out s --count 1")
    assert np.abs(np.asarray(Image.open("s/000000.png")) - stored).max() <= 1
    assert json.loads(ctlib("status a --json"))[0]["state"] == "finished"
    assert "Resuming at step 2" in ctlib("train mnist5k --out a --steps 3")
