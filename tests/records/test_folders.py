"""What a folder says of itself is what is on disk."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from places import FIXTURES
from studies import trained
from typer.testing import CliRunner

import ctlib
from ctlib.cli import app
from ctlib.files import atomic_write
from ctlib.launch import jobs
from ctlib.runs import status
from ctlib.runs.logger import Logger
from ctlib.runs.stopping import Stopped
from ctlib.study.experiment import Experiment

TRAIN = "train photos --preset smoke --batch-size 4 --objective dcgan -p samples 40"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(line, status=0):
    done = CliRunner().invoke(app, line.split())
    assert done.exit_code == status, (done.output, done.exception)
    return done.output


def states(folder):
    return [(one["state"], one["step"]) for one in json.loads(command(f"status {folder} --json"))]


def reported(folders):
    command(f"report {folders} --out r")
    lines = Path("r/table.md").read_text().replace("\\", "").splitlines()
    head, _, *rows = ([cell.strip() for cell in line[1:-1].split(" | ")] for line in lines)
    return [dict(zip(head, row, strict=True)) for row in rows]


def test_a_run_whose_last_save_fails_is_not_finished():
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    command(f"{TRAIN} --out a -p evaluate_every 0")
    room = Path("a/checkpoint.pt").stat().st_size // 2
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        for out in "ab":
            command(f"{TRAIN} --out {out} --steps 4 -p evaluate_every 0", 1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [status.read_log(Path(out))[-1]["step"] for out in "ab"] == [4, 4]
    assert states(".") == [("failed", 2), ("failed", 0)]
    assert "checkpoint.pt cannot be written" in command("status b")
    assert list(ctlib.load_results(".").status) == ["running"] * 2
    command("train photos --out a")
    assert states("a") == [("finished", 4)]


def test_a_stored_folder_stands_where_its_checkpoint_does_and_status_loads_no_torch():
    for name in ("cut", "whole"):
        shutil.copytree(FIXTURES / "run-1", name)
    os.truncate("cut/checkpoint.pt", 999)
    code = "import sys; sys.modules['torch'] = None; from ctlib.cli import app; app()"
    found = json.loads(
        subprocess.check_output([sys.executable, "-c", code, "status", ".", "--json"])
    )
    assert [(one["state"], one["step"]) for one in found] == [("waiting", 0), ("finished", 2)]


def test_reading_a_checkpoints_step_runs_no_code():
    class Marker:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    torch.save({"networks": Marker(), "step": 7}, "checkpoint.pt")
    assert status.saved_step(Path()) == 7 and not Path("ran").exists()


@pytest.mark.parametrize("change", ["-p extractor resnet18", "-p resolution 4"])
def test_other_features_score_a_finished_run_anew(change):
    def row(folder):
        return list(
            ctlib.load_results(folder).loc[0, ["extractor", "resolution", "frechet_distance"]]
        )

    command(f"{TRAIN} --out a")
    before = row("a")
    command(f"train photos --out a {change} -p evaluate_every 0")
    assert row("a") == before and before[:2] == ["pixels", 16]
    command(f"train photos --out a {change} -p evaluate_every 500")
    command(f"{TRAIN} --out b {change}")
    assert row("a") == row("b") and row("a")[2] != before[2]


def test_a_score_from_an_earlier_release_keeps_its_features():
    shutil.copytree(FIXTURES / "run-1", "a")
    (line,) = status.read_log(Path("a"))
    Path("a/metrics.jsonl").write_text(json.dumps(line | {"pixels/frechet_distance": 5.0}))
    assert reported("a")[0]["measured_on"] == "pixels 16"
    command("train mnist5k --out a -p extractor resnet18")
    (row,) = reported("a")
    assert (row["measured_on"], row["frechet_distance"]) == ("pixels", "5")


def test_an_earlier_steps_score_is_not_the_last_steps():
    command(f"{TRAIN} --out a")
    command("train photos --out a --steps 5 -p evaluate_every 0")
    assert "(scored at step 2)" in command("status a")
    assert reported("a") == [{"method": "DCGAN", "seeds": "1"}]


def test_distances_on_other_features_get_columns_of_their_own():
    command(f"{TRAIN} --out a")
    command(f"{TRAIN} --out b --objective sngan -p extractor resnet18")
    due = [f"{distance:.4g}" for distance in ctlib.load_results("a", "b").frechet_distance]
    names = ["frechet_distance (pixels 16)", "frechet_distance (resnet18)"]
    assert [[row[name] for name in names] for row in reported("a b")] == [
        [due[0], ""],
        ["", due[1]],
    ]
    assert Path("r/frechet_distance_resnet18.png").exists()


def test_an_interrupted_fresh_goes_on_and_a_finished_one_starts_over(monkeypatch):
    """The notebook's training runs in this process, where its steps can be counted."""

    def papermill(job, values, _launcher):
        Experiment(job.study, values).train()
        job.executed.write_text("{}")
        return jobs.Outcome(job, jobs.ResultsFolder.open(job.folder).results)

    def log(logger):
        steps.append((logger.trainer.spec.seed, logger.trainer.step))
        write_entry(logger)
        if len(steps) == 9:
            raise Stopped("the same command goes on")

    steps, write_entry = [], Logger.log
    monkeypatch.setattr(jobs, "_papermill", papermill)
    monkeypatch.setattr(Logger, "log", log)
    line = "reproduce fit_2d --preset smoke -p steps 2 -p log_every 1 -p seed 0 -p seed 1 -p seed 2"
    whole = [(seed, step) for seed in range(3) for step in (1, 2)]
    command(line)
    assert "the same command goes on" in command(f"{line} --fresh", 1)
    assert "Going on" in command(f"{line} --fresh") and sorted(steps) == sorted(whole * 2)
    command(f"{line} --fresh")
    assert sorted(steps) == sorted(whole * 3)


def test_sampling_leaves_a_strangers_partial_files():
    theirs = [Path("mine/dl/.big.iso.partial"), Path("mine/.big.iso.4194305.partial")]
    Path("mine/dl").mkdir(parents=True)
    for file in theirs:
        file.touch()
    assert "not empty" in command(f"sample {FIXTURES / 'generator-1'} --out mine", 1)
    assert all(file.exists() for file in theirs)


def test_what_a_killed_writer_left_in_the_cache_goes_and_what_a_live_one_writes_stays(cache):
    def decode(key, block="numpy.zeros(1)"):
        code = "import os, numpy; from ctlib.files import cached_array; "
        code += f"cached_array('images', {key}, 1, 1, lambda _: {block}, '')"
        subprocess.run([sys.executable, "-c", code])
        return set(cache.glob("images/.*"))

    (left,) = decode(1, "os._exit(9)")
    recent, old = (left.with_name(f".{name}.elsewhere.4194305{left.suffix}") for name in "ab")
    recent.touch(), old.touch()
    os.utime(old, (time.time() - 2 * 86_400,) * 2)
    with atomic_write(cache / "images/live", durable=False) as file:
        assert decode(2) == {recent, Path(file.name)}


def test_a_notebooks_runs_are_known_without_the_cache(cache):
    trained("fit_2d", steps=2, repeats=2, output_dir="out/fit_2d").finish({})
    for gone in (next(cache.glob("runs/*")), cache):
        shutil.rmtree(gone)
        assert states("out") == [("finished", 2)] * 2
    assert "8gaussians, seed 1" in command("status out")
    assert {state for state, _ in states(FIXTURES / "results-1")} == {"finished"}


def test_a_run_on_another_machine_is_alive_while_it_logs():
    shutil.copytree(FIXTURES / "run-1", "a", ignore=shutil.ignore_patterns("*.pt"))
    Path("a/state.json").write_text('{"state": "running", "host": "elsewhere", "pid": 1}')
    for file in Path("a").iterdir():
        os.utime(file, (time.time() - 3600,) * 2)
    assert states("a") == [("failed", 0)]
    Path("a/metrics.jsonl").touch()
    assert states("a") == [("running", 2)]
