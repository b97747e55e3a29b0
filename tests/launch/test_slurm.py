"""Jobs on a real Slurm, stopped in the middle of training."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import psutil
import pytest
import slurm_cluster
from places import ROOT
from processes import alive, wait_for
from typer.testing import CliRunner

from ctlib.cli import app
from ctlib.launch.submission import Submission
from ctlib.runs.checkpoint import load_checkpoint

NOTEBOOK = "natural_images"
STEPS = 150
SETTINGS = f"-p preset smoke -p methods adversarial_ct -p steps {STEPS}".split()
SETTINGS += ["-p", "batch_size", "8", "-p", "gpus", "2"]


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        folders = [str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"]
        patch.setenv("PATH", os.pathsep.join(folders))
        if not all(map(shutil.which, slurm_cluster.PROGRAMS)):
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop("Slurm is not installed: apt-get install slurm-wlm munge")
        if os.geteuid():
            pytest.skip("Slurm starts jobs only as root")
        # pytest's own folders are too long for a socket's name.
        with tempfile.TemporaryDirectory() as home, slurm_cluster.running(Path(home)) as variables:
            patch.setenv("SLURM_CONF", variables["SLURM_CONF"])
            yield


@pytest.fixture(autouse=True)
def here(cluster, tmp_path, monkeypatch):
    (tmp_path / "my work").mkdir()
    monkeypatch.chdir(tmp_path / "my work")
    yield
    run("scancel", "--me")
    wait_for(lambda: not run("squeue", "--noheader"))


def run(*command, status=0):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr * bool(status)


def fact(job, name):
    return re.search(rf"\b{name}=(\S+)", run("scontrol", "show", "job", job))[1]


def ended(job):
    return (state := fact(job, "JobState")) in ("COMPLETED", "FAILED", "CANCELLED") and state


def processes_of(job):
    found = psutil.process_iter(["environ"])
    return [p for p in found if (p.info["environ"] or {}).get("SLURM_JOB_ID") == job and alive(p)]


def interrupt(cache, job, *signal):
    """Signal a job as it trains. Returns the step that it saved, once it is back in the queue."""
    (origin,) = wait_for(lambda: list(cache.glob("runs/*/metrics.jsonl")))
    before = processes_of(job)
    run(*signal, job)
    wait_for(lambda: fact(job, "JobState") == "PENDING" or ended(job))
    assert len(before) > 2 and wait_for(lambda: not any(map(alive, before)), 10)
    return load_checkpoint(origin.with_name("checkpoint.pt"))["step"]


def resume(job):
    assert (fact(job, "JobState"), fact(job, "Restarts")) == ("PENDING", "1")
    run("scontrol", "update", f"JobId={job}", "StartTime=now")  # Slurm would wait two minutes


def submit(*extra):
    output = run("ctlib", "reproduce", NOTEBOOK, *SETTINGS, "--slurm", "--time", "30m", *extra)
    return re.findall(r"^[\d_]+", output, re.MULTILINE)


def test_a_job_requeues_at_its_time_limit_and_the_figures_follow(cache):
    training, figures = submit("--partition", "main")
    other = ["ctlib", "reproduce", NOTEBOOK, *SETTINGS, "-p", "rho", "1", "--slurm"]
    assert "still in the queue" in run(*other, status=1)
    assert (fact(training, "NumTasks"), fact(training, "TimeLimit")) == ("2", "00:30:00")
    step = interrupt(cache, training, "scancel", "--signal=USR2")
    assert step < STEPS and fact(figures, "Reason") == "Dependency"
    resume(training)
    assert wait_for(lambda: ended(figures), 400) == "COMPLETED"
    log = Path(f"runs/slurm/{NOTEBOOK}/{training}_0_log.out").read_text()
    assert f"saved at step {step} " in log and f": at step {step}\n" in log
    (done,) = json.loads(Path(f"runs/{NOTEBOOK}/results.json").read_text())["runs"]
    assert done["steps_done"] == STEPS and done["hardware"].startswith("2 ranks")
    (entry,) = json.loads(run("ctlib", "status", "runs", "--json"))
    assert (entry["state"], entry["step"]) == ("finished", STEPS)
    assert Path(entry["folder"], f"grids/step-{STEPS:08d}.png").is_file()
    assert submit() == []  # all is done


def preempt(job, cache):
    """Returns the step that it saved, once it is back in the queue."""
    (log,) = wait_for(lambda: list(cache.glob("runs/*/metrics.jsonl")))
    run("sbatch", "--partition=urgent", "--cpus-per-task=2", "--wrap=true")
    wait_for(lambda: fact(job, "JobState") == "PENDING" or ended(job))
    wait_for(lambda: not processes_of(job))
    return load_checkpoint(log.with_name("checkpoint.pt"))["step"]


def test_the_pages_first_block_runs_as_printed_through_a_preemption(cache):
    """One method stands in for all, with steps enough to be pre-empted."""
    text = re.sub(r"(?m)^# ?", "", (ROOT / "book/cluster.py").read_text())
    _, _, study, *lines, _ = re.search(r"```bash\n(.*?)```", text, re.S)[1].splitlines()
    small = "-p methods adversarial_ct -p batch_size 4 -p steps 1500"
    setup = f"preset=smoke; {study}; study+=' {small}'"
    steps = [partial(run, "bash", "-c", f"{setup}; {line}") for line in lines]
    fetch, estimate, pilot, piloted, send, status, record = steps
    Path("ctlib").mkdir(), Path("_toc.yml").touch()  # so that the record stays in this folder
    assert "are here" in fetch() and "0 by a pilot" in estimate()
    (job,) = re.findall(r"(?m)^\d+", pilot())
    assert wait_for(lambda: ended(job), 400) == "COMPLETED" and "1 by a pilot" in piloted()
    training, figures = re.findall(r"(?m)^[\d_]+", send())
    step = preempt(training, cache)
    assert step < 1500 and "waiting" in status() and fact(figures, "Reason") == "Dependency"
    resume(training)
    assert wait_for(lambda: ended(figures), 600) == "COMPLETED" and "finished" in status()
    log = Path(f"study/slurm/{NOTEBOOK}/{training}_0_log.out").read_text()
    assert f"saved at step {step:,} " in log and f": at step {step:,}\n" in log
    assert "Recorded in" in record() and list(Path("results").glob("*/smoke/*/samples.webp"))


def test_a_replaced_data_file_is_trained_anew_and_a_cells_loss_reaches_the_node():
    def fit(points):
        Path("mine.csv").write_text(points)
        words = ["-p", "preset", "smoke", "-p", "dataset", "mine.csv", "--slurm", "--out", "a b"]
        output = CliRunner().invoke(app, ["reproduce", "fit_2d", *words]).output
        assert "ctlib status 'a b' shows" in output
        return re.findall(r"(?m)^[\d_]+", output)

    _, figures = fit("1,2\n3,5\n4,4\n")
    assert wait_for(lambda: ended(figures), 400) == "COMPLETED"
    assert "1 to load" in Path("a b/fit_2d/fit_2d.ipynb").read_text()
    assert fit("1,2\n3,5\n4,4\n") == [] and len(fit("1,2\n3,5\n4,9\n")) == 2


@pytest.mark.parametrize("out", ["a\ntouch ran #", "a%j", "a\\b"])
def test_an_out_that_slurm_would_misread_is_refused(out):
    done = CliRunner().invoke(app, ["reproduce", "fit_2d", "--slurm", "--out", out])
    assert done.exit_code == 1 and "choose another --out" in done.output
    assert not list(Path().iterdir()) and not run("squeue", "--noheader")


def test_a_cancelled_job_saves_is_not_requeued_and_draws_nothing(cache):
    training, figures = submit()
    assert interrupt(cache, training, "scancel") < STEPS
    assert wait_for(lambda: ended(figures)) == ended(training) == "CANCELLED"
    assert not Path(f"runs/{NOTEBOOK}/results.json").exists()
    assert json.loads(run("ctlib", "status", "runs", "--json"))[0]["state"] == "waiting"


def send(*words, status=0):
    done = CliRunner().invoke(app, ["reproduce", "fit_2d", "--preset", "smoke", "--slurm", *words])
    assert done.exit_code == status, (done.output, done.exception)
    return done.output if status else re.findall(r"(?m)^[\d_]+", done.output)


def test_jobs_sent_from_an_allocation_get_the_sites_variables_and_none_of_its_own(monkeypatch):
    allocation = ["srun", "--job-name=jupyter", "--cpu-bind=mask_cpu:0x1", "--mem-per-cpu=1"]
    inside = dict(line.split("=", 1) for line in run(*allocation, "env", "-0").split("\0")[:-1])
    inside |= {"CUDA_VISIBLE_DEVICES": "3", "SBATCH_PARTITION": "gpu"}
    with monkeypatch.context() as patch:
        patch.setattr(Submission, "_call", lambda *_: (os.system, "env > seen"))
        for name, value in inside.items():
            patch.setenv(name, value)
        before, (training, figures) = dict(os.environ), send("--memory", "1M")
        assert dict(os.environ) == before and "SLURM_CPU_BIND" in before
    assert wait_for(lambda: ended(figures)) == "COMPLETED" and fact(training, "Partition") == "gpu"
    seen = " ".join(re.findall(r"(?m)^(?:SLURM|CUDA).*", Path("seen").read_text()))
    assert "SLURM_CONF" in seen and not re.search("jupyter|mask_cpu|MEM_PER_CPU|CUDA_VIS", seen)


def test_options_reach_sbatch_as_text_and_win_over_the_sites_variables(monkeypatch):
    monkeypatch.setenv("SBATCH_JOB_NAME", "site"), monkeypatch.setenv("SBATCH_PARTITION", "gpu")
    name = """it's "$(touch ran)" #1 --nice=9"""
    options = [f"--sbatch={text}" for text in ("hold", "nice=7", f"job-name={name}")]
    for job in send("--partition", "main", *options):
        assert (
            run("squeue", "-h", "-j", job, "--format=%j|%y|%P|%r") == f"{name}|7|main|JobHeldUser\n"
        )
    refusal = send("--out", "b", "--sbatch", "colour=red", status=1)
    assert "unrecognized option '--colour=red'" in refusal and not Path("ran").exists()


@pytest.mark.parametrize(
    ("option", "training", "figures"),
    [
        ("qos=high", {"gres=gpu:2", "qos=high"}, {"gres=gpu:1", "qos=high"}),
        ("gres=gpu:a100", {"gres=gpu:a100:2"}, {"gres=gpu:a100:1"}),
        ("gres=gpu:4", {"gres=gpu:4"}, {"gres=gpu:4"}),
        ("gpus-per-task=1", {"gpus-per-task=1"}, {"gpus-per-task=1"}),
    ],
)
def test_each_job_asks_for_its_own_number_of_gpus(option, training, figures, monkeypatch):
    """This Slurm has no GPUs, so a stand-in for sbatch keeps the scripts."""
    Path("sbatch").write_text('#!/bin/sh\ncat "$1" >> scripts; echo "Submitted batch job $$"')
    Path("sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    words = ["reproduce", NOTEBOOK, *SETTINGS, "--slurm", "--gpus", "2", "--sbatch", option]
    assert CliRunner().invoke(app, words).exit_code == 0
    scripts = Path("scripts").read_text().split("#!/bin/bash")[1:]
    asked = [set(re.findall(r"#SBATCH --((?:gres|gpus|qos).*)", script)) for script in scripts]
    assert asked == [training, figures]


def test_status_shows_the_error_of_the_rank_that_failed_first(monkeypatch):
    def failing(train, *arguments):
        import torch

        from ctlib.runs.logger import Logger

        def on_one_rank(*_):
            raise torch.distributed.DistBackendError("NCCL error: no route to the switch")

        if os.environ["SLURM_PROCID"] == "1":
            train_steps = Logger.train
            Logger.train = lambda logger, *more: (
                setattr(logger.trainer, "gradients", on_one_rank) or train_steps(logger, *more)
            )
        train(*arguments)

    call = Submission._call
    monkeypatch.setattr(Submission, "_call", lambda *given: (failing, *call(*given)))
    output = CliRunner().invoke(app, ["reproduce", NOTEBOOK, *SETTINGS, "--slurm"]).output
    training, _ = re.findall(r"(?m)^[\d_]+", output)
    assert wait_for(lambda: ended(training)) == "FAILED"
    (entry,) = json.loads(run("ctlib", "status", "runs", "--json"))
    assert entry["state"] == "failed"
    assert entry["error"] == "rank 1: NCCL error: no route to the switch"


LIMITED_SBATCH = """#!/bin/sh
last=$(sed -n 's/^#SBATCH --array=0-\\([0-9]*\\).*/\\1/p' "$1")
if [ $(($(squeue --array --noheader | wc -l) + ${{last:-0}} + 1)) -gt $LIMIT ]; then
  echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2; exit 1
fi
exec {} --hold "$@"
"""


def test_at_a_submit_limit_what_was_accepted_stays_and_the_same_command_sends_the_rest(monkeypatch):
    Path("sbatch").write_text(LIMITED_SBATCH.format(shutil.which("sbatch")))
    Path("sbatch").chmod(0o755)  # a real limit would need an accounting database
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")

    def queue_after(limit, status):
        monkeypatch.setenv("LIMIT", str(limit))
        done = CliRunner().invoke(app, ["reproduce", "fit_2d", "-p", "repeats", "6", "--slurm"])
        assert done.exit_code == status, done.output
        return set(run("squeue", "--array", "--noheader", "--format=%i").split()), done.output

    first, output = queue_after(4, status=1)
    assert len(first) == 4 and "4 stay queued" in output and "sends the other 3" in output
    run("scancel", lost := min(first))
    wait_for(lambda: lost not in run("squeue", "--array", "--noheader"))
    second, _ = queue_after(100, status=0)
    (figures,) = (job for job in second - first if "_" not in job)
    assert len(second) == 7 and first - second == {lost}
    assert set(re.findall(r"afterok:([\d_]+)", fact(figures, "Dependency"))) == second - {figures}
    assert queue_after(100, status=0)[0] == second


def test_the_plain_script_requeues_a_notebook_on_two_ranks_and_its_results_can_be_recorded(cache):
    script, notebook = (
        ROOT / "examples/notebook.sbatch",
        ROOT / f"image_experiments/{NOTEBOOK}.ipynb",
    )
    job = run(
        "sbatch", "--parsable", "--cpus-per-task=2", script, notebook, "run{1}", *SETTINGS
    ).strip()
    assert interrupt(cache, job, "scancel", "--batch", "--signal=USR1") < STEPS
    assert "status 'running'" in run("ctlib", "record", "run{1}", "--results", "kept", status=1)
    resume(job)
    assert wait_for(lambda: ended(job), 400) == "COMPLETED"
    run("ctlib", "record", "run{1}", "--results", "kept", "--label", "out")
    assert Path(f"kept/{NOTEBOOK}/smoke/out/samples.webp").is_file()


def test_the_plain_script_goes_back_into_the_queue_when_it_is_preempted(cache):
    script, notebook = ROOT / "examples/notebook.sbatch", ROOT / "toy_experiments/fit_2d.ipynb"
    command = ["sbatch", "--parsable", "--cpus-per-task=1", script, notebook, "out"]
    job = run(*command, "-p", "steps", "1000000").strip()
    assert preempt(job, cache) > 0
    assert (fact(job, "JobState"), fact(job, "Restarts")) == ("PENDING", "1")
