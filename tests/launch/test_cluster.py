"""What is done before jobs are queued, and after they end. None of it needs Slurm."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from places import FIXTURES
from typer.testing import CliRunner

from ctlib.cli import app
from ctlib.data import load_images
from ctlib.errors import UserError
from ctlib.launch import jobs as launch
from ctlib.launch import preflight, slurm


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CTLIB_OFFLINE", "1")


def ctlib(line, status=0):
    done = CliRunner().invoke(app, line.split())
    assert done.exit_code == status, done.output
    return done.output


@pytest.mark.parametrize(
    ("limit", "minutes"),
    {"90": 90, "1:30": 2, "4:00:00": 240, "2-12": 3600, "1-0:30": 1470, " 4H": 240}.items(),
)
def test_a_time_limit_is_read_as_sbatch_reads_it(limit, minutes):
    assert slurm.minutes_of(limit) == minutes


@pytest.mark.parametrize("limit", ["", "0", "-5", "1.5h", "1:2:3:4", "5\n#SBATCH"])
def test_another_time_limit_is_refused(limit):
    with pytest.raises(UserError, match="--time is"):
        slurm.minutes_of(limit)


def test_the_whole_paper_is_a_job_for_each_run_and_figures_come_after_theirs():
    jobs = launch.plan_jobs(launch.choose(["all"]), [("preset", "paper")], Path())
    plans = [preflight.plan(job) for job in launch.with_paper_datasets(jobs)]
    wanted = slurm.requests(plans, slurm.Cluster(None, None, 4, 2, 60, 1, None))
    queued = []
    for request in wanted:
        assert set(request.needs) <= set(queued)
        if run := request.training:
            queued.append(run.key)
            assert (request.nodes, request.ranks) == ((2, 4) if run.spec.on_images else (1, 1))
    assert len(set(queued)) == len(queued) < sum(len(plan.trainings) for plan in plans)
    assert len(wanted) == len(queued) + len(plans)
    images = {(r.training.spec.dataset, r.training.spec.size) for r in wanted if r.training}
    assert {("celeba", 64), ("lsun", 128), ("celeba_hq", 256), ("ffhq", 1024)} <= images


def test_a_dry_run_totals_its_timings_and_leaves_nothing(cache):
    output = ctlib("reproduce fit_2d -p steps 1000000 -p repeats 2 --dry-run --gpus 0")
    hours = [float(h) for h in re.findall(r"1,000,000 +([\d.]+)", output)]
    total = float(re.search(r"total ([\d.]+) hours", output)[1])
    assert len(hours) == 2 and total == pytest.approx(sum(hours), rel=0.15) and total > 0
    assert "3 jobs, and none was submitted" in output
    assert not Path("runs").exists() and not (cache / "runs").exists()


def test_a_dry_run_names_every_missing_input(monkeypatch):
    monkeypatch.delenv("CTLIB_OFFLINE")  # it must not download, as a node could not
    monkeypatch.setattr("pooch.retrieve", lambda *_, **__: pytest.fail("it downloaded"))
    line = "reproduce natural_images --preset paper -p methods ct -p weights gone.pt --gpus 0"
    output = ctlib(f"{line} -p dataset cifar10 -p dataset lsun -p dataset lost --dry-run", 1)
    errors = [line for line in output.splitlines() if line.startswith("Error")]
    for words in ("ctlib fetch", "--have lsun=PATH", "lost", "gone.pt"):
        assert any(words in line for line in errors), output


def test_a_missing_extra_is_one_more_missing_input(monkeypatch):
    monkeypatch.setitem(sys.modules, "geomloss", None)
    output = ctlib("reproduce debiased --preset smoke -p methods ct,sinkhorn --dry-run --gpus 0", 1)
    assert "none was submitted" in output and "pip install geomloss (for debiased)" in output


def test_a_set_that_you_have_goes_by_its_name():
    np.save("faces.npy", np.full((3, 8, 8, 3), 7, np.uint8))
    fetch = "fetch high_resolution --preset smoke -p dataset ffhq"
    assert "--have ffhq=PATH" in ctlib(fetch, 1)
    assert "3 images" in ctlib("fetch --have FFHQ=faces.npy")
    assert "All the data and weights are here" in ctlib(fetch)
    assert load_images("ffhq", 4)[2].unique().tolist() == [7]
    assert "choose from celeba" in ctlib("fetch --have faces=faces.npy", 1)
    assert "a path that exists" in ctlib("fetch --have ffhq=gone.npy", 1)
    assert len(load_images("ffhq", 4)) == 3


def test_a_cluster_s_flag_without_slurm_is_refused():
    assert "add --slurm, or set -p gpus N" in ctlib("reproduce mnist --gpus 2", 1)


def test_a_folder_of_results_is_recorded_but_for_the_unfinished():
    for name in ("a", "b/rho=1", "a/earlier-1", "c"):
        shutil.copytree(FIXTURES / "results-1", Path("study", name))
    file = Path("study/c/results.json")
    file.write_text(file.read_text().replace('"finished"', '"running"', 1))
    assert "has status 'running'" in ctlib("record study --results kept", 1)
    assert {path.name for path in Path("kept").glob("*/*/*")} == {"study-a", "study-b-rho-1"}
