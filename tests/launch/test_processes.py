"""Which GPUs each process is given, and which error comes back from several."""

import os
import subprocess
import threading
from contextlib import suppress

import pytest
import torch
from studies import folder_of, plan
from tqdm import tqdm

from ctlib.errors import UserError
from ctlib.launch import jobs
from ctlib.runs import status
from ctlib.runs.processes import Launcher
from ctlib.runs.ranks import joined
from ctlib.study import execution


@pytest.fixture
def started(monkeypatch):
    """The GPUs that each process would see, on a machine that allots four. Two run at a time."""

    def run(command, **options):
        if "stdin" not in options:
            return really_run(command, **options)
        seen.append(options["env"]["CUDA_VISIBLE_DEVICES"].split(","))
        both.wait(30)
        return subprocess.CompletedProcess(command, 1)

    seen, both, really_run = [], threading.Barrier(2), subprocess.run
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 4)
    monkeypatch.setattr(subprocess, "run", run)
    return seen


@pytest.mark.parametrize(("device", "first"), [("cuda", "45"), ("cuda:2", "44")])
def test_a_notebooks_jobs_take_a_gpu_each_unless_one_is_named(started, device, first):
    specs = plan("fit_2d", preset="smoke", repeats=2)
    runs = [(spec, folder_of(spec)) for spec in specs]
    with suppress(UserError):
        execution.train_apart(runs, device, 2, tqdm)
    assert sorted(gpus[0] for gpus in started) == list(first)


@pytest.mark.parametrize(
    ("setting", "used"),
    [(("jobs", "1"), ["4", "5"]), (("jobs", "2"), ["45", "67"]), (("gpus", "2"), ["45", "67"])],
)
def test_notebooks_at_one_time_share_no_gpu(started, tmp_path, setting, used):
    settings = [("preset", "smoke"), ("seed", "0"), ("seed", "1"), setting]
    jobs.run_jobs(jobs.plan_jobs(jobs.choose(["natural_images"]), settings, tmp_path), 2)
    assert sorted("".join(gpus[: len(used[0])]) for gpus in started) == used


def test_a_finished_process_frees_its_gpu(tmp_path):
    launcher, log = Launcher(1, ["4", "5"]), tmp_path / "log"

    def task(_item):
        launcher.call(lambda: print(os.environ["CUDA_VISIBLE_DEVICES"]), log, gpus=1)
        return log.read_text()

    assert launcher.map(task, range(2), lambda: None) == ["4,5\n"] * 2


def test_the_first_ranks_cause_reaches_the_caller_and_the_folder(tmp_path):
    def work():
        with joined("cpu") as (ranks, _), status.running(tmp_path, ranks.index):
            ranks.agree(True)
            if ranks.index:
                raise torch.distributed.DistBackendError("NCCL error: no route to the switch")
            ranks.agree(True)

    launcher = Launcher(1, [])
    with pytest.raises(UserError, match=r"^rank 1 .*\(NCCL error: no route to the switch\)"):
        launcher.map(lambda _: launcher.call(work, tmp_path / "log", 0, 2), [0], lambda: None)
    assert status.entry(tmp_path)["error"] == "rank 1: NCCL error: no route to the switch"
