"""What is done before jobs are queued, and after they end. None of it needs Slurm."""

import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from gpu_check import kinds_of_run
from places import FIXTURES, ROOT
from studies import plan
from typer.testing import CliRunner

from ctlib.cli import app
from ctlib.data import load_images
from ctlib.errors import UserError
from ctlib.launch import jobs as launch
from ctlib.launch import slurm
from ctlib.runs import profiling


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
    jobs = launch.with_paper_datasets(jobs)
    wanted = slurm.requests(jobs, slurm.Cluster(None, None, 4, 2, 60, 1, None))
    queued = []
    for request in wanted:
        if spec := request.spec:
            queued.append((spec.source, spec.settings()))
            assert (request.nodes, request.ranks) == ((2, 4) if spec.on_images else (1, 1))
        else:
            assert all((s.source, s.settings()) in queued for s in request.job.plan.runs)
    assert len(wanted) - len(jobs) == len(queued) < sum(len(job.plan.runs) for job in jobs)
    images = {(request.spec.dataset, request.spec.size) for request in wanted if request.spec}
    assert {("celeba", 64), ("lsun", 128), ("celeba_hq", 256), ("ffhq", 1024)} <= images


def hours(output):
    """Of each row: its runs, and its one figure of hours."""
    rows = re.findall(r"(?m)^(\S+) +(\d+) +[\d,]+ +([\d.,]+) +[\d.]+$", output)
    return {name: (int(runs), float(found.replace(",", ""))) for name, runs, found in rows}


def test_a_dry_run_has_a_row_for_each_notebook_and_leaves_nothing(cache):
    line = "reproduce fit_2d -p steps 1000000 -p repeats 2 -p rho 0 -p rho 1 --dry-run --gpus 0"
    *rows, total = hours(output := ctlib(line)).values()
    assert [runs for runs, _ in rows] == [2, 2] and total[1] > 0
    assert total == pytest.approx(np.sum(rows, axis=0), rel=0.15)
    assert "6 jobs, and none was submitted" in output
    assert not Path("runs").exists() and not (cache / "runs").exists()


def test_a_large_run_is_estimated_from_its_stored_count_and_counted_if_it_has_none(monkeypatch):
    def count(spec):
        counted.append(spec.batch_size)
        return real_count(spec)

    counted, real_count = [], profiling.count
    monkeypatch.setattr(profiling, "count", count)
    line = "reproduce natural_images --preset paper -p dataset celeba -p methods dcgan -p repeats 1"
    output = ctlib(f"{line} -p batch_size 64 -p batch_size 128 --dry-run --gpus 1", 1)
    (spec,) = plan("natural_images", preset="paper", dataset="celeba", methods="dcgan", repeats=1)
    due = profiling.estimate(spec, real_count(spec)).seconds_per_step * spec.steps / 3600
    assert counted == [size for size in (64, 128) if size != spec.batch_size]
    assert hours(output)[f"natural_images/batch_size={spec.batch_size}"][1] == pytest.approx(
        due, 0.05
    )
    assert "Runs estimated from their arithmetic: 2" in output


def test_every_published_run_has_a_stored_count():
    stored = json.loads((ROOT / "benchmarks/cluster.json").read_text())["kinds"]
    planned = kinds_of_run(["all"], "paper")
    assert planned.keys() == stored.keys(), "run: python benchmarks/cluster.py count"


def test_the_scoreboard_has_a_command_for_each_open_claim_at_the_dry_runs_cost(monkeypatch):
    """With the records of the published settings hidden, every claim of the papers is open."""
    tables, published = [], "ctlib.study.pools.Pool.published"
    monkeypatch.setattr("ctlib.display.page.table", lambda rows, *_: tables.append(list(rows)))
    monkeypatch.setattr(published, property(lambda _: False))
    monkeypatch.setattr(
        "ctlib.study.catalogue.book_notebooks",
        lambda: {
            "natural_images": ROOT / "image_experiments/natural_images.ipynb",
            "feature_spaces": ROOT / "toy_experiments/feature_spaces.ipynb",
        },
    )
    runpy.run_path(str(ROOT / "book/scoreboard.py"))
    rows = {row["command"].partition(" --out")[0]: row for row in tables[-1][:-1]}
    assert sum(len(row["claim"]) for row in rows.values()) == 6 + 8
    assert (
        "ctlib reproduce feature_spaces --preset paper -p dataset 8gaussians -p methods gan,gan_ct"
        in rows
    )
    main = "reproduce natural_images --preset paper -p methods dcgan,adversarial_ct"
    cost, runs = (cell.text for cell in rows[f"ctlib {main}"]["cost"])
    due = hours(ctlib(f"{main} --dry-run --gpus 1", 1))["all"]
    assert (runs, cost) == ("6 runs", f"{due[1]:g} GPU-hours")


def test_a_dry_run_names_every_missing_input(monkeypatch):
    monkeypatch.delenv("CTLIB_OFFLINE")  # it must not download, as a node could not
    monkeypatch.setattr("pooch.retrieve", lambda *_, **__: pytest.fail("it downloaded"))
    line = "reproduce natural_images --preset paper -p methods adversarial_ct"
    line += " -p weights gone.pt --gpus 0"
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
    assert "choose from cifar10, celeba" in ctlib("fetch --have faces=faces.npy", 1)
    assert "3 images" in ctlib("fetch --have CIFAR-10=faces.npy")
    assert len(load_images("cifar10", 32)) == 3
    assert "a path that exists" in ctlib("fetch --have ffhq=gone.npy", 1)
    assert len(load_images("ffhq", 4)) == 3


def test_a_cluster_s_flag_without_slurm_is_refused():
    assert "add --slurm, or set -p gpus N" in ctlib("reproduce mnist --gpus 2", 1)


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("qos=a\ntouch ran", "as qos=high"),
        ("qos high", "as qos=high"),
        ("qos=", "as qos=high"),
        ("C=a100", "long name"),
        ("mem=4G", "give --memory"),
        ("array=1-9", "leave it out"),
    ],
)
def test_an_option_that_would_break_the_jobs_is_refused(option, words):
    done = CliRunner().invoke(
        app, ["reproduce", "mnist", "--slurm", "--gpus=0", "--sbatch", option]
    )
    assert done.exit_code == 1 and words in done.output and done.output.count("\n") == 1


def test_a_folder_of_results_is_recorded_but_for_the_unfinished():
    for name in ("a", "b/rho=1", "a/earlier-1", "c"):
        shutil.copytree(FIXTURES / "results-1", Path("study", name))
    file = Path("study/c/results.json")
    file.write_text(file.read_text().replace('"finished"', '"running"', 1))
    assert "has status 'running'" in ctlib("record study --results kept", 1)
    assert {path.name for path in Path("kept").glob("*/*/*")} == {"study-a", "study-b-rho-1"}
