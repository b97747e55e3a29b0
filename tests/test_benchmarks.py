"""The benchmarks run, and compare like with like. Their speeds are not judged here."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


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
