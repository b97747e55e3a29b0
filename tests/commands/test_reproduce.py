"""``ctlib reproduce``, as a user types it."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import jupytext
import pytest
from places import ROOT
from typer.testing import CliRunner

from ctlib.cli import app
from ctlib.launch import jobs as launch
from ctlib.runs.checkpoint import load_checkpoint

CTLIB = [sys.executable, "-m", "ctlib", "reproduce"]


def reproduce(line, folder):
    return subprocess.run([*CTLIB, *line.split()], cwd=folder, capture_output=True, text=True)


def test_the_list_names_every_notebook():
    entries = json.loads(CliRunner().invoke(app, ["reproduce", "--list", "--json"]).stdout)
    figures = {entry["name"]: entry["reproduces"] for entry in entries}
    assert figures.keys() == {path.stem for path in ROOT.glob("*_experiments/*.ipynb")}
    assert figures["stability"] == ["Fig. 7", "Fig. 8", "Fig. 9", "Fig. 10"]
    table = CliRunner().invoke(app, ["reproduce", "--list"]).stdout
    assert all(word in table for word in [*figures, "paper", "Fig. 13"])
    assert re.search(r"natural_images .* min +GPU +GPU ", table)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "name a notebook"),
        ("stabilty", "did you mean stability"),
        ("fit_2d -p roh 1", "did you mean rho"),
        ("fit_2d -p gamma 0.1", "no parameter called gamma"),
        ("fit_2d -p rho", "a name and then a value"),
        ("fit_2d -p rho=1 limits", "a name and then a value"),
        ("fit_2d --rho 1", "no option --rho"),
        ("fit_2d --preset fast", "choose from smoke"),
        ("fit_2d -p output_dir x", "--out"),
        ("gone.ipynb", "there is no gone.ipynb"),
        ("fit_2d --json", "goes with --list"),
    ],
)
def test_a_bad_command_gets_one_line(line, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["reproduce", *line.split()])
    assert result.exit_code == 1 and words in result.output and result.output.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_a_sweep_gives_each_combination_a_folder_of_its_own(tmp_path):
    studies = launch.choose(["toy_experiments/fit_2d.ipynb", "Rare-Mode"])
    paths = [("dataset", path) for path in ("a/p.csv", "b/p.csv", "../..", "a/p.csv")]
    jobs = launch.plan_jobs(
        studies, [("rho", "0"), ("rho", "1"), ("gamma", "0.1"), *paths], tmp_path
    )
    assert len({job.folder for job in jobs}) == len(jobs) == 2 * 3 + 2
    assert all(job.folder.resolve().parents[1] == tmp_path for job in jobs)
    assert jobs[-1].parameters == {"rho": "1", "gamma": "0.1"}


def test_a_failure_stops_no_other_run_and_nothing_is_overwritten(tmp_path, cache, monkeypatch):
    (foreign := tmp_path / "jupyter/kernels/python3").mkdir(parents=True)  # which must not be used
    kernel = {"argv": ["no-such-python"], "display_name": "other", "language": "python"}
    (foreign / "kernel.json").write_text(json.dumps(kernel))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    monkeypatch.setenv("TQDM_DISABLE", "1")  # a disabled bar lacks most attributes
    line = "fit_2d --preset smoke --out out --jobs 2 -p log_variance -1.5 -p rho 7 -p rho 0.5"
    done = reproduce(line, tmp_path)
    assert done.returncode == 1 and "Error in fit_2d/rho=7: rho is 7" in done.stderr
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["fit_2d/rho=7", "FAILED"] in rows and rows[2][3:6] == ["ct-fits-mixture", "not", "run"]

    folder = tmp_path / "out/fit_2d/rho=0.5"
    (checkpoint,) = cache.glob("runs/*/checkpoint.pt")
    first, trained_at = (folder / "fit_2d.ipynb").read_bytes(), checkpoint.stat().st_mtime_ns
    done = reproduce(f"{line} -p repeats 2", tmp_path)
    assert "moved to out/fit_2d/rho=0.5/earlier-1" in done.stdout
    assert (folder / "earlier-1/fit_2d.ipynb").read_bytes() == first
    assert json.loads((folder / "results.json").read_text())["parameters"]["log_variance"] == -1.5
    assert checkpoint.stat().st_mtime_ns == trained_at  # the first seed was not trained again
    assert reproduce(line.replace("-p rho 7", "--fresh"), tmp_path).returncode == 0
    assert checkpoint.stat().st_mtime_ns > trained_at


@pytest.mark.skipif(sys.platform != "linux", reason="looks for processes in /proc")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_study_saves_and_leaves_nothing_running(tmp_path, cache, name):
    def running():
        def here(link):
            return os.path.realpath(link) == str(tmp_path)

        return [
            link
            for link in Path("/proc").glob("[0-9]*/cwd")
            if os.access(link, os.R_OK) and here(link)
        ]

    def wait_until(condition):
        for _ in range(600):
            if condition():
                return True
            time.sleep(0.1)
        return False

    line = "fit_2d -p steps 10000000 -p seed 0 -p seed 1"
    pipes = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen([*CTLIB, *line.split()], cwd=tmp_path, **pipes) as child:
        started = (
            wait_until(lambda: list(cache.glob("runs/*/metrics.jsonl"))) and len(running()) >= 3
        )
        time.sleep(1)
        os.killpg(child.pid, getattr(signal, name))  # as a terminal does
        said = child.stderr.read()
    assert started and child.returncode != 0 and wait_until(lambda: not running())
    assert not (tmp_path / "runs/fit_2d/seed=1").exists()
    step = load_checkpoint(next(cache.glob("runs/*/checkpoint.pt")))["step"]
    assert step > 0 and (name == "SIGKILL" or f"stopped and saved at step {step:,}" in said)


def test_a_notebook_of_your_own_runs_as_the_book_shows(tmp_path):
    text = (ROOT / "book/extending.md").read_text()
    source = re.search(r"^```python\n(# %%.*?)^```", text, re.M | re.S)[1]
    jupytext.write(jupytext.reads(source, "py:percent"), tmp_path / "my_study.ipynb")
    planned, run = re.findall(r"^ctlib reproduce (.*)", text, re.M)
    assert "7 jobs, and none was submitted" in reproduce(planned, tmp_path).stdout
    done = reproduce(f"{run} --out res{{v2}}", tmp_path)
    assert done.returncode == 0, done.stderr
    results = json.loads((tmp_path / "res{v2}/my_study/results.json").read_text())
    assert len(results["runs"]) == 6 and results["claims"][0]["verdict"] == "reproduced"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("x = 1", "no cell tagged parameters"),
        ('# %% tags=["parameters"]\npreset = output_dir = None', "no cell tagged study"),
        ('# %% tags=["study"]\nstudy = Study()', "cell 1 of"),
    ],
)
def test_a_notebook_that_holds_no_study_says_what_it_lacks(tmp_path, source, words):
    jupytext.write(jupytext.reads(source, "py:percent"), tmp_path / "mine.ipynb")
    result = CliRunner().invoke(app, ["reproduce", str(tmp_path / "mine.ipynb")])
    assert result.exit_code == 1 and words in result.output and result.output.count("\n") == 1
