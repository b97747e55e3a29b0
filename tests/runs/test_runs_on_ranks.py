"""Runs on two real gloo processes, which stop and save together."""

import json
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from processes import alive, wait_for

from ctlib.data import load_images
from ctlib.errors import UserError
from ctlib.runs import status
from ctlib.runs.checkpoint import load_checkpoint
from ctlib.runs.ranks import RunRanks, StopVote
from ctlib.runs.spec import RunSpec

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
TRAIN = ["-m", "ctlib", "train", "--preset", "smoke", "-p", "evaluate_every", "0"]
TOY = RunSpec(dataset="8gaussians", backbone="deep_mlp", navigator="gaussian", steps=20)


@pytest.mark.parametrize(("seconds", "meetings"), [(0.01, range(10, 20)), (2, [1000])])
def test_ranks_vote_on_stopping_about_once_a_second(monkeypatch, seconds, meetings):
    met, step = [], 0
    monkeypatch.setattr("ctlib.runs.ranks.time", SimpleNamespace(monotonic=lambda: step * seconds))
    monkeypatch.setattr("torch.distributed.all_reduce", lambda *_: met.append(step))
    vote = StopVote(RunRanks(0, 2))
    while step < 1000:
        step += 1
        assert not vote(False)
    assert len(met) in meetings
    assert any(vote(True) for _ in range(101))


def test_torchrun_saves_on_sigterm_resumes_alone_and_ends_when_a_rank_dies(tmp_path):
    out = tmp_path / "run"
    np.save(few := tmp_path / "few.npy", load_images("photos", 32)[:20])
    command = [*TRAIN, str(few), "--out", str(out), "--batch-size", "7"]

    def logged():
        lines = (out / "metrics.jsonl").read_text() if (out / "metrics.jsonl").exists() else ""
        return [json.loads(line)["step"] for line in lines.splitlines(True) if line[-1] == "\n"]

    def on_two_ranks(end):
        before = len(logged())
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen([*TORCHRUN, *command, "--steps", "1000000"], **pipes) as job:
            try:
                wait_for(lambda: len(logged()) > before or job.poll())
                workers = psutil.Process(job.pid).children()
                end(job, next(w for w in workers if w.environ().get("RANK") == "1"))
                output = job.communicate(timeout=120)[0]
            finally:
                job.terminate()
        assert job.returncode and not psutil.wait_procs(workers, 10)[1]
        assert logged() == sorted(set(logged()))  # one rank writes
        return output, load_checkpoint(out / "checkpoint.pt")["step"]

    output, step = on_two_ranks(lambda job, worker: worker.terminate())
    assert output.count("on 2 ranks") == output.count(f"Stopped and saved at step {step}") == 1
    alone = [sys.executable, *command, "--steps", str(step + 1)]
    assert f"Resuming at step {step}" in subprocess.check_output(alone, text=True)
    output, later = on_two_ranks(lambda job, worker: worker.kill())
    assert f"Resuming at step {step + 1}" in output and "SIGKILL" in output and later > step + 1


def run(spec, **changes):
    from studies import executed  # make gpu-check reads this file where Jupyter is missing

    return executed(spec.model_copy(update=changes))


def test_a_notebook_run_on_two_ranks_is_the_one_on_one(tmp_path, monkeypatch):
    two = run(TOY, gpus=2)
    monkeypatch.setenv("CTLIB_CACHE", str(tmp_path / "other"))
    assert two.summary.hardware.startswith("2 ranks of") and two.summary.steps_done == 20
    assert two.samples == pytest.approx(run(TOY).samples, abs=1e-4)


def test_a_rank_s_error_reaches_the_notebook():
    with pytest.raises(UserError, match=r"^batch_size is 1, too few for 2 ranks"):
        run(TOY, batch_size=1, gpus=2)


@pytest.mark.parametrize("victim", ["notebook", "rank"])
def test_a_killed_process_leaves_none_behind_and_the_run_saved(cache, victim):
    code = "import test_runs_on_ranks as t; t.run(t.TOY, steps=10**7, log_every=5, gpus=2)"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as parent:
        try:
            (folder,) = wait_for(lambda: list(cache.glob("runs/*")))
            wait_for(lambda: status.entry(folder)["step"] > 10)
            workers = psutil.Process(parent.pid).children(recursive=True)
            last = next(w for w in workers if w.environ().get("RANK") == "1")
            os.kill(parent.pid if victim == "notebook" else last.pid, signal.SIGKILL)
            errors = parent.communicate(timeout=120)[1]
        finally:
            parent.kill()
    wait_for(lambda: not any(map(alive, workers)), 60)
    assert load_checkpoint(folder / "checkpoint.pt")["step"] >= 10
    if victim == "rank":
        assert "process.log" in errors and "SIGKILL" in (folder / "process.log").read_text()
