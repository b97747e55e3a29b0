"""The benchmarks run, and compare like with like. Their speeds are not judged here."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from collections import defaultdict

import pytest
import torch
from places import ROOT
from torch.utils.flop_counter import FlopCounterMode

from ctlib.runs import profiling
from ctlib.runs.spec import RunSpec
from ctlib.runs.trainer import RunTrainer

BENCHMARKS = ROOT / "benchmarks"


@pytest.mark.skipif(sys.platform == "win32", reason="reads peak memory through resource")
def test_the_loss_benchmark_reports_every_method(tmp_path):
    out = tmp_path / "loss.json"
    options = ["--budget", "0.1", "--out", out]
    subprocess.run([sys.executable, BENCHMARKS / "loss.py", "toy", *options], check=True)
    case = json.loads(out.read_text())["cases"]["toy"]
    methods = {"ctlib", "debiased", "algorithm_1", "sinkhorn"}
    assert case["seconds"].keys() == case["bytes"].keys() == methods
    assert case["gradient_gap"] < 1e-4
    loss = runpy.run_path(BENCHMARKS / "loss.py")
    with FlopCounterMode(display=False) as counter:
        loss["prepare"](loss["CASES"]["toy"], "algorithm_1", "cpu")()
    assert case["flops"] == counter.get_total_flops()


@pytest.mark.parametrize("method", ["CT", "AdvCT"])
def test_the_plain_loop_takes_the_librarys_steps(method, tmp_path):
    step = runpy.run_path(BENCHMARKS / "step.py")
    spec = RunSpec(step["PUBLISHED"][method], dataset="8gaussians", steps=3, batch_size=20)
    trainer, log = RunTrainer(spec, spec.load_data(), tmp_path / "c"), defaultdict(list)
    plain = step["plain_loop"](trainer)
    for number in range(3):
        torch.manual_seed(number)
        loss = plain(trainer.batches[number].items)
        torch.manual_seed(number)
        trainer._step(log)
        torch.testing.assert_close(loss, log["generator_loss"][-1], rtol=1e-4, atol=0)


def test_the_cluster_benchmark_counts_a_known_product_and_takes_a_true_step():
    cluster = runpy.run_path(BENCHMARKS / "cluster.py")
    with profiling.Counter() as counter:
        for _ in range(2):
            torch.ones(3, 5, device="meta") @ torch.ones(5, 7, device="meta")
    assert (counter.flops, counter.peak, counter.held) == (2 * 210, 4 * (15 + 35 + 21), 0)
    step = cluster["step"](32, 4, width=1 / 32)
    assert {"r1_loss", "path_loss"} < step["log"].keys() and step["counted_bytes"] < step["bytes"]


def test_gpu_check_passes_on_a_cpu_without_jupyter_and_the_book_takes_its_figures(tmp_path):
    for name in ("IPython", "ipywidgets", "papermill", "jupytext", "playwright", "geomloss"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    out = tmp_path / "benchmarks/gpu.json"
    command = [sys.executable, BENCHMARKS / "gpu_check.py", "normal_normal", "mnist", "--out", out]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": f"{tmp_path}:{ROOT}"}, check=True)
    record = json.loads(out.read_text())
    assert record["resume_gaps"] == {"fit_2d": 0, "mnist": 0} and len(record["kinds"]) == 2
    assert record["failures"] == record["left_out"] == [] and record["loss"]["toy"]["ctlib"] > 0

    for file in BENCHMARKS.glob("*.json"):
        (tmp_path / "benchmarks" / file.name).exists() or shutil.copy(file, out.parent)
    tables = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ctlib.runs.recorded.results_root", lambda: tmp_path / "results")
        patch.setattr("ctlib.display.page.table", lambda rows, *_: tables.append(list(rows)))
        for page in ("cluster", "performance"):
            runpy.run_path(str(ROOT / f"book/{page}.py"))
    sources = {row["experiment"]: row["from"] for row in tables[0]}
    assert sources["natural_images"] == "estimate" and "CPU" in sources["normal_normal"]
    assert any("on the card" in rows[0] for rows in tables)
