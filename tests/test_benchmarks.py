"""The benchmarks run, and compare like with like. Their speeds are not judged here."""

import json
import runpy
import subprocess
import sys

import pytest
import torch
from places import ROOT

BENCHMARKS = ROOT / "benchmarks"


@pytest.mark.skipif(sys.platform == "win32", reason="reads peak memory through resource")
def test_the_loss_benchmark_reports_every_method(tmp_path):
    out = tmp_path / "loss.json"
    subprocess.run(
        [sys.executable, BENCHMARKS / "loss.py", "toy", "--budget", "0.1", "--out", out], check=True
    )
    case = json.loads(out.read_text())["cases"]["toy"]
    assert case["seconds"].keys() == case["bytes"].keys() == {"ctlib", "algorithm_1", "sinkhorn"}
    assert case["gradient_gap"] < 1e-4
    assert case["flops"] == 6 * 100**2 * (2 * 100 + 100 * 50 + 50)


def test_the_race_stops_at_a_good_fit_and_keeps_finished_runs(tmp_path):
    out = tmp_path / "race.json"
    command = [sys.executable, BENCHMARKS / "time_to_fit.py", "ct", "--seeds", "1", "--out", out]
    subprocess.run(command, check=True)
    first = out.read_text()
    run = json.loads(first)["runs"]["ct/0"]
    assert run["arrived"] == (run["modes_found"] == 8 and run["near_share"] >= 0.9)
    assert run["near_share"] > 0.8
    subprocess.run(command, check=True)
    assert out.read_text() == first


@pytest.mark.skipif(sys.platform == "win32", reason="reads peak memory through wait4")
def test_the_curves_benchmark_reports_errors_and_memory():
    curves = runpy.run_path(BENCHMARKS / "curves.py")
    curves["accuracy"].__globals__.update(KINDS=["shifted by 3"], DIMS=[2])
    rows = curves["accuracy"](samples=1000, seeds=(0,))
    assert [row["estimator"] for row in rows] == ["classifier", "linear", "kmeans"]
    assert all(0 < abs(row["at_1"]) < 0.1 for row in rows)
    (row,) = curves["scale"](counts=(50,), width=4)
    assert row["bytes"] > 1e8  # torch alone


def test_the_step_profile_sees_the_wait_for_data():
    row = runpy.run_path(BENCHMARKS / "images.py")["profile"]("photos", True, 2, "smoke")
    assert row["streamed"] and 0 < row["loading_share"] < 1


@pytest.mark.skipif(sys.platform == "win32", reason="reads peak memory through resource")
def test_the_cluster_benchmark_counts_a_known_product_and_takes_a_true_step():
    cluster = runpy.run_path(BENCHMARKS / "cluster.py")
    with cluster["Counter"]() as counter:
        for _ in range(2):
            torch.ones(3, 5, device="meta") @ torch.ones(5, 7, device="meta")
    assert (counter.flops, counter.peak, counter.held) == (2 * 210, 4 * (15 + 35 + 21), 0)
    step = cluster["step"](32, 4, width=1 / 32)
    assert {"r1_loss", "path_loss"} < step["log"].keys() and step["counted_bytes"] < step["bytes"]
