"""What runs on a compute node.

Slurm sends SIGUSR2 shortly before the time limit, and SIGTERM on pre-emption and on ``scancel``.
In the first two cases the job requeues itself: Slurm takes one that exits in its grace for failed.
"""

import os
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ctlib.devices import OTHER_BUILD, available
from ctlib.errors import UserError
from ctlib.launch import jobs, preflight
from ctlib.launch.slurm import ask
from ctlib.runs import status
from ctlib.runs.folder import RunFolder
from ctlib.runs.ranks import joined
from ctlib.runs.spec import RunSpec
from ctlib.runs.stopping import Stopped
from ctlib.study import execution

FRUITLESS_RESTARTS = 3  # a limit that always comes before the first step must not loop for ever


def train(spec: RunSpec, folder: RunFolder, device: str) -> None:
    """Each task of the job is one rank."""
    from submitit.helpers import TorchDistributedEnvironment

    rank = TorchDistributedEnvironment().export(set_cuda_visible_devices=False, overwrite=True).rank
    signals, bar = (signal.SIGUSR2, signal.SIGTERM), partial(tqdm, mininterval=30)
    with _one_line(), status.running(folder.path, rank), joined(_device(device)) as (ranks, device):
        data = execution.planned_data(spec, folder, ranks)
        if ranks.writes:
            print(f"{spec.title}, seed {spec.seed}: at step {folder.steps_done():,}", flush=True)
        try:
            execution.train(spec, data, folder, device, bar, ranks, signals)
        except Stopped as stopped:
            for number in signals:
                signal.signal(number, signal.SIG_IGN)
            print(stopped, flush=True)
            timed_out = ranks.agree(signal.SIGUSR2 in stopped.signals)
            if ranks.writes and (timed_out or _in_grace()):
                _requeue()
            ranks.agree(True)  # a rank that left first would fail the job before it is requeued
            raise


def pilot(spec: RunSpec, device: str, out: Path) -> None:
    with _one_line():
        print(preflight.pilot(spec, _device(device), out))


def _device(asked: str) -> str:
    device = available(asked)
    if asked == "auto" and device == "cpu" and os.environ.get("SLURM_JOB_GPUS"):
        raise UserError(f"this job has a GPU, but torch finds none: {OTHER_BUILD}")
    return device


def draw(job: jobs.Job) -> None:
    """Run the notebook, which finds its runs finished."""
    with _one_line():
        (outcome,) = jobs.run_jobs([job], 1)
        if outcome.problem:
            raise UserError(outcome.problem)
    for claim in outcome.results.claims if outcome.results else ():
        print(f"{claim.id}: {claim.verdict}")


@contextmanager
def _one_line() -> Iterator[None]:
    """Outside training there is nothing to save, so a signal ends the job at once."""

    def end(number: int, _frame: Any) -> None:
        if number == signal.SIGUSR2 or _in_grace():
            if int(os.environ.get("SLURM_PROCID", 0)):
                return
            restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
            if number == signal.SIGUSR2 and restarts >= FRUITLESS_RESTARTS:
                raise UserError("the time limit keeps coming too soon: submit with a longer --time")
            _requeue()
        raise Stopped("stopped by Slurm: the same command goes on from the last checkpoint")

    for number in (signal.SIGUSR2, signal.SIGTERM):
        signal.signal(number, end)
    try:
        yield
    except UserError as error:
        raise SystemExit(f"Error: {error}") from None


def _in_grace() -> bool:
    """Whether the job is pre-empted, but still runs. With no grace, Slurm has requeued it."""
    facts = ask("scontrol", "show", "job", _job_id())
    return "JobState=RUNNING" in facts and bool(re.search(r"\bPreemptTime=(?!None)", facts))


def _requeue() -> None:
    print("Requeueing.", flush=True)
    ask("scontrol", "requeue", _job_id())


def _job_id() -> str:
    from submitit import JobEnvironment

    return JobEnvironment().job_id  # for one task of an array, SLURM_JOB_ID is the whole array's
